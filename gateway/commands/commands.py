"""What each command does, and who may give it. `/retry` is not here, because it is a question."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import structlog

from channels.files import hash_of
from channels.markup.page import Segment
from config.language import english, tr
from gateway import access
from gateway.backends.model import providers_for
from gateway.commands.memory import memory_command
from gateway.commands.pairing import PairingCommands
from gateway.commands.parsing import APPROVAL_COMMANDS, COMMANDS, CONTROLS, PAIRING_COMMANDS, PAIRING_REQUEST
from gateway.commands.schedules import schedules_command
from gateway.inbox.lanes import Lanes
from gateway.job import Command, Job, Post, Question
from gateway.turn import notices
from gateway.turn.approvals.approvals import grants_in
from gateway.turn.approvals.wording import one_line
from gateway.turn.posts.posting import button_id
from gateway.turn.question.surroundings import read_surroundings
from gateway.turn.turns import Turns

Answer = str | Segment | None
log = structlog.get_logger()


class Commands:
    def __init__(self, turns: Turns, lanes: Lanes) -> None:
        self._bot, self._turns, self._lanes = turns.bot, turns, lanes
        self._pairing = PairingCommands(turns)
        self._handlers: dict[str, Callable[[Command], Awaitable[Answer]]] = {
            "stop": self._stop,
            **dict.fromkeys(APPROVAL_COMMANDS, self._decide),
            **dict.fromkeys(("admit", "refuse", "revoke"), self._pairing.decide),
            "paired": self._pairing.listing,
            "new": self._new,
            "model": self._model,
            "status": self._status,
            "schedules": partial(schedules_command, self._bot),
            "memory": partial(memory_command, self._bot),
            "help": self._help,
        }

    async def run(self, command: Command) -> None:
        if command.name == PAIRING_REQUEST:
            await self._pairing.request(command)
            return
        log.info("command", command=command.name, sender=command.author.id)
        answer = await self._handlers[command.name](command)
        message, is_control = command.message, command.name in CONTROLS
        # A stray click on Stop, or a "!stop" that may be meant for another bot, gets no answer.
        if not answer or (command.name == "stop" and message.clicked) or (is_control and not message.addressed):
            await self._bot.store.inbox.close(command)
        elif command.name == "details" and isinstance(answer, Segment):
            # The arguments may fill many messages, so a chat is not shown them again and again.
            topic = f"details/{hash_of(ascii((command.route.chat, command.route.thread, answer)).encode())}"
            await self._turns.notifier.answer(command.as_notice(answer, topic=topic, quiet_s=300))
        elif is_control and isinstance(answer, str):
            # No limit counts these commands, so each answer to them is given only once in a while.
            topic = f"refused/{command.author.id}/{command.route.chat}/{hash_of(ascii(english(answer)).encode())}"
            await self._turns.notifier.answer(command.as_notice(answer, topic=topic, quiet_s=30))
        else:
            # A newer answer to the same command replaces one that is waiting, unless they are about different people.
            topic = "" if command.name in PAIRING_COMMANDS else f"/{command.name}"
            notice = command.as_notice(answer, topic=topic)
            await self._turns.notifier.answer(replace(notice, command="" if message.clicked else message.text))

    def make_way_for_new(self, command: Command) -> None:
        """Drops the sender's waiting messages, and stops the replies in the conversation that they may stop."""
        settings, user = self._bot.settings, command.author.id
        queued = self._lanes.queued(command.conversation)
        if dropped := [job for job in queued if job.author.id == user and job.from_chat and not job.started]:
            self._lanes.remove(dropped)
            self._bot.tasks.spawn(self._bot.store.inbox.drop(dropped))
        self._turns.summaries.stop(command.conversation)
        running = {job.id for job, _ in self._lanes.running(command.conversation)}
        for job in self._replies():
            begun = job.conversation == command.conversation and (job.started or job.id in running)
            if begun and access.may_control(settings, user, job.author.id):
                self._lanes.stop(job)

    async def _stop(self, command: Command) -> Answer:
        settings, user, summaries = self._bot.settings, command.author.id, self._turns.summaries
        meant = self._meant_by(command)
        allowed = [job for job in meant if self._may_stop(user, job)]
        for job in allowed:
            self._lanes.stop(job)
        asker = None if command.message.clicked else summaries.asker(command.conversation)
        if asker and access.may_control(settings, user, asker):
            summaries.stop(command.conversation)
            return None if allowed else tr(notices.STOPPED)
        if not meant:
            return tr("There is no reply to stop.")
        return None if allowed else tr(notices.ASKER_ONLY)

    def _may_stop(self, user: str, job: Job) -> bool:
        """A person may also stop what a client or a schedule began in their private chat."""
        is_theirs = job.source == "operator" and job.route.private
        return is_theirs or access.may_control(self._bot.settings, user, job.author.id)

    def _meant_by(self, stop: Command) -> list[Job]:
        route, user = stop.route, stop.author.id
        in_chat = [job for job in self._replies() if job.route.chat == route.chat]
        if stop.message.clicked and stop.argument:
            return [job for job in in_chat if button_id(self._bot, job) == stop.argument]
        here = [job for job in in_chat if job.route.thread == route.thread]
        meant = [job for job in here if job.author.id == user] or here
        # Some platforms' slash commands name no thread, so from outside any it reaches the sender's own in all.
        if not meant and route.thread in ("", route.reply_to):
            return [job for job in in_chat if job.author.id == user]
        return meant

    def _replies(self) -> list[Job]:
        return [job for job in self._lanes.current() if isinstance(job, Question | Post)]

    async def _decide(self, command: Command) -> Answer:
        return self._turns.requests.answer(command)

    async def _new(self, command: Command) -> Answer:
        user = command.author.id
        only_of = "" if access.owns_conversation(self._bot.settings, command.route, user) else user
        around = await read_surroundings(self._bot, command.message, is_first=True)
        forgotten = [*(earlier.id for earlier in around.messages), command.route.reply_to]
        # What has been spent so far belongs to the conversation that ends here.
        await self._bot.services.ledger.flush()
        keep = self._bot.services.settings.storage.keep_after_new
        await self._bot.store.transcript.clear(command.conversation, forgotten, only_of=only_of, keep_after_new=keep)
        return tr("Started a fresh conversation.")

    async def _model(self, command: Command) -> Answer:
        bot, wanted = self._bot, command.argument.lower()
        if bot.agent_for(command.route).is_outside:
            return tr(
                "The agent {agent} answers here, and it chooses its own model.", agent=bot.agent_name(command.route)
            )
        current, permitted = await providers_for(bot, command, await bot.store.conversations.get(command.conversation))
        choices = tr("Available: {models}.", models=", ".join(map(self._described, permitted)))
        if not wanted:
            return tr("The model is {model}.", model=self._described(current)) + f" {choices}"
        if not access.may_switch_model(bot.settings, command.route, command.author.id):
            return tr(notices.ADMINS_ONLY)
        for name in permitted:
            if wanted in (name.lower(), self._model_of(name).lower()):
                await bot.store.conversations.choose_provider(command.conversation, name)
                return tr("The model is now {model}.", model=self._described(name))
        return tr("There is no such model here.") + f" {choices}"

    async def _status(self, command: Command) -> Answer:
        bot, limits = self._bot, self._bot.settings.limits
        await bot.services.ledger.flush()
        conversation = await bot.store.conversations.get(command.conversation)
        if (agent := bot.agent_for(command.route)).is_outside:
            answerer = tr("Agent: {agent} ({type})", agent=bot.agent_name(command.route), type=agent.type)
        else:
            current, _ = await providers_for(bot, command, conversation)
            answerer = tr("Model: {model}", model=self._described(current))
        today = await bot.store.counters.spent_today(command.author.id)
        lines = [
            answerer,
            tr(
                "This conversation: {input:,} tokens in, {output:,} out",
                input=conversation.input_tokens,
                output=conversation.output_tokens,
            ),
            tr("You today: {used:,} of {limit:,} tokens", used=today.user_tokens, limit=limits.user_tokens_per_day),
        ]
        if budget := limits.user_usd_per_day:
            lines.append(
                tr("Your cost today: {used} of {limit}", used=f"${today.user_usd:,.2f}", limit=f"${budget:,.2f}")
            )
        return "\n".join([*lines, *await self._granted(command)])

    async def _granted(self, command: Command) -> list[str]:
        """A line for each person who has lasting grants in this conversation."""
        tools: dict[str, list[str]] = {}
        for grant in await grants_in(self._bot, command.conversation):
            who = tr("you") if grant.asker == command.author.id else one_line(grant.asker_name or grant.asker)
            tools.setdefault(who, []).append(one_line(grant.tool))
        return [
            tr("Allowed without asking, for {who}: {tools}", who=who, tools=", ".join(names))
            for who, names in tools.items()
        ]

    async def _help(self, command: Command) -> Answer:
        prefix = self._bot.channel.command_prefix
        lines = [f"- `{prefix}{name}`: {tr(description)}" for name, description in COMMANDS.items()]
        if self._bot.services.settings.storage.keep_after_new:
            lines += ["", tr(notices.KEPT_AFTER_NEW, prefix=prefix)]
        return Segment("answer", tr("Write to me and I will answer. Commands:") + "\n\n" + "\n".join(lines))

    def _model_of(self, provider: str) -> str:
        settings = self._bot.services.settings.providers.get(provider)
        return settings.model if settings else "scripted"

    def _described(self, provider: str) -> str:
        return f"{provider} ({self._model_of(provider)})"
