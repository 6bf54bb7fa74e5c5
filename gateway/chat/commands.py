"""What each command does, and who may give it."""

from collections.abc import Callable, Iterable

import structlog

from channels.markup.page import Segment
from gateway import access
from gateway.chat.approvals import Approvals
from gateway.chat.bot import Bot
from gateway.chat.command import COMMANDS, Command
from gateway.chat.notices import ADMINS_ONLY, ASKER_ONLY
from gateway.chat.question import read_earlier
from gateway.chat.turn import Turn
from gateway.store.records import Entry

log = structlog.get_logger()


class Commands:
    def __init__(self, bot: Bot, approvals: Approvals, running: Callable[[], Iterable[Turn]]) -> None:
        self._bot, self._approvals, self._running = bot, approvals, running

    async def run(self, entry: Entry, command: Command) -> None:
        """Every command but `/retry`, which is a turn."""
        log.info("command", command=command.name, sender=entry.message.sender.id)
        answer: str | Segment | None
        match command.name:
            case "stop":
                answer = self._stop(entry, command.argument)
            case "approve" | "deny":
                answer = self._approvals.decide(entry.message, command.argument, granted=command.name == "approve")
            case "new":
                answer = await self._new(entry)
            case "model":
                answer = await self._model(entry, command.argument)
            case "status":
                answer = await self._status(entry)
            case _:
                answer = self._help()
        # A stray click, or a "!stop" that may be meant for another bot, gets no answer.
        if not answer or (command.controls and (entry.message.clicked or not entry.message.addressed)):
            await self._bot.journal.settle([entry])
        elif command.controls:
            # No limit counts these commands, so their refusals must not use up the chat's budget.
            await self._bot.say_once(entry, f"refused/{entry.message.sender.id}/{answer}", 30, answer)
        else:
            await self._bot.say(entry, answer)

    def _stop(self, entry: Entry, turn_id: str) -> str | None:
        route, user = entry.message.route, entry.message.sender.id
        in_chat = [turn for turn in self._running() if turn.route.chat == route.chat and not turn.answered]
        if entry.message.clicked and turn_id:
            meant = [turn for turn in in_chat if turn.id == turn_id]
        else:
            here = [turn for turn in in_chat if turn.route.thread == route.thread]
            meant = [turn for turn in here if turn.asker == user] or here
            # Slack's slash command names no thread, so from outside any it reaches the asker's own in all of them.
            if not meant and route.thread in ("", route.reply_to):
                meant = [turn for turn in in_chat if turn.asker == user]
        if not meant:
            return "There is no reply to stop."
        allowed = [turn for turn in meant if access.may_control(self._bot.settings, user, turn.asker)]
        for turn in allowed:
            turn.stop()
        return None if allowed else ASKER_ONLY

    async def _new(self, entry: Entry) -> str:
        if not access.may_manage(self._bot.settings, entry.message):
            return ADMINS_ONLY
        earlier, _ = await read_earlier(self._bot, entry.message)
        await self._bot.journal.forget(entry.conversation, [*(e.id for e in earlier), entry.message.route.reply_to])
        return "Started a fresh conversation."

    async def _model(self, entry: Entry, wanted: str) -> str:
        bot = self._bot
        current, permitted = await bot.models(entry, await bot.journal.conversation(entry.conversation))
        choices = f"Available: {', '.join(map(self._described, permitted))}."
        if not wanted:
            return f"The model is {self._described(current)}. {choices}"
        if not access.may_manage(bot.settings, entry.message):
            return ADMINS_ONLY
        for name in permitted:
            if wanted.lower() in (name.lower(), self._model_of(name).lower()):
                await bot.journal.choose_provider(entry.conversation, name)
                return f"The model is now {self._described(name)}."
        return f"There is no such model here. {choices}"

    async def _status(self, entry: Entry) -> str:
        bot = self._bot
        conversation = await bot.journal.conversation(entry.conversation)
        current, _ = await bot.models(entry, conversation)
        today = await bot.journal.tokens_today(entry.message.sender.id)
        return (
            f"Model: {self._described(current)}\n"
            f"This conversation: {conversation.input_tokens:,} tokens in, {conversation.output_tokens:,} out\n"
            f"You today: {today:,} of {bot.settings.limits.user_tokens_per_day:,} tokens"
        )

    def _help(self) -> Segment:
        prefix = self._bot.channel.command_prefix
        lines = [f"- `{prefix}{name}`: {description}" for name, description in COMMANDS.items()]
        return Segment("answer", "Write to me and I will answer. Commands:\n\n" + "\n".join(lines))

    def _model_of(self, provider: str) -> str:
        settings = self._bot.services.settings.providers.get(provider)
        return settings.model if settings else "scripted"

    def _described(self, provider: str) -> str:
        return f"{provider} ({self._model_of(provider)})"
