"""Every command by its name. It recognises them, however they were given, and carries them out."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import structlog

from channels.files import hash_of
from channels.inbound import Route
from channels.markup.page import Segment
from config.language import english, sentence, tr
from config.schema.agents import AgentSettings
from config.schema.channels import ChannelSettings
from config.schema.tools import ToolSettings
from gateway import access, notices
from gateway.commands.bans import BanCommands
from gateway.commands.connections import ConnectionCommands
from gateway.commands.conversation import ConversationCommands
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.commands.pairing import PairingCommands
from gateway.commands.records import RecordCommands
from gateway.commands.replies import ReplyCommands
from gateway.commands.sessions import SessionCommands
from gateway.commands.timezone import TimeZoneCommand
from gateway.commands.working_folder import WorkingFolderCommands
from gateway.delivery.notifier import Notifier
from gateway.job import Command, Notice, Outcome
from gateway.settings import TurnSettings
from gateway.store.inbox import Inbox

ADMINS_ONLY = sentence("Only an admin can do that.")
_TYPED = re.compile(r"[/!]([A-Za-z]+)(?:\s+(.+))?", re.DOTALL)
log = structlog.get_logger()


class HelpCommand:
    def __init__(self, prefix_at: Callable[[Route], str]) -> None:
        self._prefix_at = prefix_at

    # Some platforms send `/start`, with an argument of the link's choosing, when a person opens the bot.
    @ChatCommand("help", sentence("List the commands"), aliases=("start",))
    async def help(self, command: Command, settings: TurnSettings) -> Answer:
        prefix = self._prefix_at(command.route)
        listed = menu(settings.channel, settings.tools, settings.agent)
        lines = [f"- `{prefix}{name}`: {tr(text)}" for name, text in listed.items()]
        if settings.keep_after_new:
            lines += ["", tr(notices.KEPT_AFTER_NEW, prefix=prefix)]
        return Segment("answer", tr("Write to me and I will answer. Commands:") + "\n\n" + "\n".join(lines))


def _declared_in(group: type) -> Iterator[ChatCommand]:
    return (each for each in vars(group).values() if isinstance(each, ChatCommand))


_GROUPS = (
    ReplyCommands,
    ConversationCommands,
    SessionCommands,
    WorkingFolderCommands,
    RecordCommands,
    ConnectionCommands,
    TimeZoneCommand,
    BanCommands,
    PairingCommands,
    HelpCommand,
)
COMMANDS = {name: each for group in _GROUPS for each in _declared_in(group) for name in (each.name, *each.variants)}
_ALIASES = {alias: each.name for each in COMMANDS.values() for alias in each.aliases}


def menu(settings: ChannelSettings, tools: ToolSettings, agent: AgentSettings | None = None) -> dict[str, str]:
    """The commands that a channel lists, each with its English description."""
    listed = (each for each in COMMANDS.values() if each.help and each.suits(agent))
    usable = (each for each in listed if tools.per_user_servers or not each.needs_accounts)
    return {each.name: each.help for each in usable if each.is_offered(settings)}


def parse_command(text: str, settings: ChannelSettings) -> tuple[str, str]:
    """Gives the command's name and argument, or two empty strings."""
    if not (found := _TYPED.fullmatch(text.strip())):
        return "", ""
    typed, argument = found[1].lower(), found[2] or ""
    name = _ALIASES.get(typed, typed)
    if not (declared := COMMANDS.get(name)) or not declared.is_offered(settings):
        return "", ""
    pattern = WORD if typed in _ALIASES else declared.argument
    return (name, argument) if not argument or re.fullmatch(pattern, argument, re.IGNORECASE) else ("", "")


class Commands:
    def __init__(self, inbox: Inbox, notifier: Notifier, *groups: object) -> None:
        """`groups` holds one object of each group."""
        self._inbox = inbox
        self._notifier = notifier
        self._group_of = {each.name: group for group in groups for each in _declared_in(type(group))}

    async def run(self, command: Command, settings: TurnSettings) -> None:
        declared = COMMANDS[command.name]
        assert declared.handler
        log.info("command", command=command.name, sender=command.author.id)
        is_admin = (
            access.is_admin(settings) if declared.right == "admin" else settings.person.is_named_in(settings.admins)
        )
        if declared.right != "admitted" and not is_admin:
            answer: Answer = notices.Denial(tr(ADMINS_ONLY))
        else:
            answer = await declared.handler(self._group_of[declared.name], command, settings)
        # A command's answer may hold what people wrote, so it is no cause.
        outcome: Outcome = "answered"
        cause = ""
        if isinstance(answer, notices.Denial):
            outcome = "refused"
            cause = f"its sender lacks the right to this use of {command.name}"
            answer = notices.with_roles_fault(answer.text, command.author)
        # A "!stop" that does not address the bot may be meant for another.
        if not answer or (declared.order == "control" and not command.message.addressed):
            await self._inbox.close(replace(command, outcome=outcome, cause=cause))
        else:
            notice = _as_notice(command, declared, answer)
            await self._notifier.answer(notice if notice is answer else replace(notice, outcome=outcome, cause=cause))


def _as_notice(command: Command, declared: ChatCommand, answer: str | Segment | Notice) -> Notice:
    route, message = command.route, command.message
    if isinstance(answer, Notice):
        return answer
    if declared.order != "control":
        notice = command.as_notice(answer, topic="" if declared.repeats else f"/{command.name}")
        return replace(notice, command="" if message.clicked else message.text)
    # No limit counts a control, so each answer to one is given only once in a while.
    if isinstance(answer, Segment):
        # It may fill many messages, so the whole chat is not shown it again and again.
        topic = f"details/{hash_of(ascii((route.chat, route.thread, answer)).encode())}"
        return command.as_notice(answer, topic=topic, quiet_s=300)
    topic = f"refused/{command.author.id}/{route.chat}/{hash_of(ascii(english(answer)).encode())}"
    return command.as_notice(answer, topic=topic, quiet_s=30)
