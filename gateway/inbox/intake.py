"""Turns each message into a job, or into nothing, and stores it before the platform hears that it arrived.

This is the only place where a message is parsed as a command and its sender is judged. It works on any replica.
"""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

import structlog
from sqlalchemy.exc import StatementError

from channels.abilities import OpensThreads
from channels.base import Channel
from channels.errors import ChannelError, within
from channels.files import hash_of
from channels.inbound import (
    ChatMoved,
    Deferred,
    Deletion,
    Earlier,
    Edit,
    Event,
    Inbound,
    Reaction,
    Route,
    Said,
    Sender,
    message_of,
)
from config.admission import Verdict
from config.language import sentence, speaking, tr
from config.payloads import MALFORMED
from gateway import access, notices
from gateway.access import Rights
from gateway.commands.pairing import PAIRING_REQUEST
from gateway.commands.replies import DECISIONS
from gateway.commands.table import COMMANDS, parse_command
from gateway.delivery.budget import Budget
from gateway.inbox.conversations import PARTS_ARRIVE_WITHIN_S, AgentChoices, conversation_of, conversation_of_place
from gateway.inbox.dispatcher import Submitter
from gateway.job import AdapterWork, Command, Job, Question
from gateway.quoting import one_line
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.inbox import Arrival
from gateway.store.keys import with_agent
from gateway.turn.question import parts

STRANGERS_A_MINUTE = 20
NEXT_PART_S = 0.25
"""How long a message that is known to be only a part waits for the next, so that no model is paid to answer half."""
ROLES_UNKNOWN = sentence("I could not look up your roles, so I have not answered. Try again in a minute.")
ROLES_FORBIDDEN = sentence("I could not look up your roles, so I have not answered.")
log = structlog.get_logger()


class Intake:
    def __init__(self, channel: Channel[Any], store: BotStore, settings: BotSettings, submitter: Submitter) -> None:
        self.catching_up = 0
        """While missed messages are fetched no cursor advances, or a crash would skip them."""
        self.budget: Budget | None = None
        """Set while this replica owns the bot."""
        self._channel = channel
        self._store = store
        self._settings = settings
        self._rights = Rights(channel, settings, store.pairings)
        self._choices = AgentChoices(store, settings)
        self._submitter = submitter
        self._strangers: set[tuple[str, bool]] = set()
        self._strangers_since = 0.0

    async def receive(self, *events: Event) -> None:
        # A webhook may come before the owner has begun to fetch what was missed.
        caught_up = self._submitter.dispatcher is not None and not self.catching_up
        jobs: list[Job] = []
        # Messages that come together are stored together, and started together so that they can be merged.
        for are_messages, group in groupby(events, key=lambda event: isinstance(event, Said)):
            if are_messages:
                jobs += await self._store_all(cast(list[Said], list(group)), advance=caught_up)
            else:
                jobs += [job for event in group if (job := await self._apply(event))]
        await self._submitter.start(jobs)

    async def _apply(self, event: Event) -> Job | None:
        match event:
            case Deletion():
                keep = self._settings.root.storage.keep_after_new
                return await self._store.corrections.delete(event, keep_for_export=keep)
            case ChatMoved():
                log.info("chat moved", channel=self._channel.name, old_id=event.old, new_id=event.new)
                await self._store.chats.move(event)
            case Reaction():
                await self._note_reaction(event)
            case Deferred():
                return await self._defer(event)
        return None

    async def _defer(self, work: Deferred) -> Job | None:
        """Its sender need not be admitted, because the API and schedules also offer files to people who are not."""
        route, sender = work.route, work.sender
        if access.is_denied(self._settings.channel, route, sender.id, sender.groups):
            return None
        job = AdapterWork(key=work.key, conversation="", route=route, author=sender, work=work)
        with self._settings.speaking_to(job):
            arrival = self._counted(job)
        return next(iter(await self._store.inbox.receive([arrival])), None)

    async def _note_reaction(self, reaction: Reaction) -> None:
        """Only people who may ask can judge an answer, but anyone can take their thumb back."""
        if self._channel.moving_chats and not reaction.route.private:
            reaction = replace(reaction, route=await self._store.chats.resolve(reaction.route))
        if reaction.removed:
            await self._store.feedback.remove(reaction)
        elif await self._rights.judge(reaction.route, reaction.sender) == "admitted":
            await self._store.feedback.add(reaction)

    async def _store_all(self, messages: Sequence[Said], *, advance: bool) -> list[Job]:
        """A message that can never be stored is skipped, or the platform would deliver its whole batch for ever."""
        refused_before = set(self._strangers)
        try:
            return await self._store_batch(messages, advance=advance)
        except (*MALFORMED, StatementError):  # The store waits out an outage, and raises this only for bad data.
            if len(messages) == 1:
                log.exception("unstorable message skipped", channel=self._channel.name)
                return []
            # The notices to this batch's strangers were not stored, so they are still due.
            self._strangers &= refused_before
            return [job for message in messages for job in await self._store_all([message], advance=advance)]

    async def _store_batch(self, messages: Sequence[Said], *, advance: bool) -> list[Job]:
        kept: list[Arrival] = []
        for said in messages:
            message = message_of(said)
            if self._channel.moving_chats and not message.route.private:
                message = replace(message, route=await self._store.chats.resolve(message.route))
            with speaking(self._settings.language(message.route, message.sender)):
                arrival = await self._consider(said, message, kept)
            if arrival:
                is_moved = arrival.job.route.thread != message.route.thread
                kept.append(replace(arrival, asked_in=message.route) if is_moved else arrival)
        return await self._store.inbox.receive(kept, advance=advance and not self.catching_up) if kept else []

    async def admits_invitation(self, route: Route, sender: Sender) -> bool:
        """With pairing, a stranger's invitation asks the admins, because they cannot write until it is accepted."""
        settings = self._channel.settings
        verdict = await self._rights.judge(route, sender)
        if verdict == "stranger" and settings.pairing:
            if access.is_admin(self._settings.resolve(route, sender)):
                return True
            invitation = Inbound(f"invitation/{route.chat}", route, sender, "", 0)
            # An invitation that stays pending is asked about again and again, but is one stranger's one attempt.
            if await self._store.inbox.would_take(invitation.key, sender.id, 1) and self._newly_refused(
                sender.id, True
            ):
                await self._submitter.submit([self._pairing_request(invitation)])
        return verdict == "admitted"

    async def _consider(self, said: Said, message: Inbound, batch: Sequence[Arrival]) -> Arrival | None:
        """`message` is the form in which `said` would be stored."""
        settings, sender = self._channel.settings, message.sender
        command, argument = parse_command(message.text, settings)
        is_control = bool(command) and COMMANDS[command].order == "control"
        if command and message.text.startswith(self._channel.command_prefix):
            # Other bots share the prefix, so only a command of our own needs no mention.
            message = replace(message, addressed=True)
        if isinstance(said, Edit):
            # Whoever wrote it, other people's questions may have brought it along.
            await self._store.corrections.reword_quotes(message)
        verdict = await self._rights.judge(message.route, sender)
        if command and COMMANDS[command].is_official and verdict != "denied" and self._holds_office(sender):
            verdict = "admitted"
        if verdict != "denied" and not command:
            await self._keep_as_recent(message)
        if verdict != "admitted":
            return await self._refusal(message, verdict, command)
        if isinstance(said, Edit):
            if command or not (message.addressed or await self._answers_unasked(message, "")):
                await self._store.corrections.reword(message)
                return None
            as_first_sent = replace(message, key=said.message.key, edited=False)
            if await self._adds_mention(as_first_sent, batch):
                message = as_first_sent
        if message.unreadable:
            return Arrival(self._unreadable(message), message.cursor)
        if not is_control and not message.addressed and not await self._answers_unasked(message, command):
            return None if command else await self._possible_part(message, batch)
        if not command and not message.edited:
            message = await self._in_own_thread(message)
        return self._request(message, command, argument, await self._conversation(message, batch, command, argument))

    async def _conversation(
        self, message: Inbound, batch: Sequence[Arrival], command: str = "", argument: str = ""
    ) -> str:
        key = await conversation_of(self._store, self._channel.settings, message, command, [each.job for each in batch])
        return with_agent(key, await self._choices.agent_for(message, command, argument))

    def _holds_office(self, sender: Sender) -> bool:
        channel = self._settings.channel
        return access.holds_office(self._settings.root, channel, channel.person(sender.id, sender.groups))

    async def _adds_mention(self, reworded: Inbound, batch: Sequence[Arrival]) -> bool:
        """Whether its edit is the first time that this message asks the bot."""
        if not reworded.addressed or reworded.route.private:
            return False
        # After a downtime a question and its edit arrive together, and the question is not stored yet.
        if any(each.per_minute and each.job.key == reworded.key for each in batch):
            return False
        return not await self._store.outcomes.message(reworded.route, reworded.id)

    def _request(self, message: Inbound, command: str, argument: str, conversation: str) -> Arrival:
        blobs, files = {}, []
        for file in message.attachments:
            if file.content:
                blobs[blob := hash_of(file.content)] = file.content
                file = replace(file, content=b"", blob=blob)
            files.append(file)
        message = replace(message, attachments=tuple(files))
        order = COMMANDS[command].order if command else "question"
        is_steer = command == "steer" and bool(argument or message.attachments)
        if is_steer:
            message, order = replace(message, text=argument), "question"
        steers = is_steer or (self._channel.settings.on_busy == "steer" and not command and parts.asks(message))
        job: Job = replace(
            self._question(message, conversation, retry=command == "retry"), steers=steers, seeks_turn=is_steer
        )
        if order != "question":
            job = Command(**job.envelope(), name=command, argument=argument, message=message)
        if order == "control":
            return Arrival(job)
        return replace(self._counted(job), cursor=message.cursor, blobs=blobs)

    def _counted(self, job: Job) -> Arrival:
        too_fast = job.as_notice(tr(notices.TOO_FAST), topic=f"too fast/{job.author.id}", quiet_s=60)
        return Arrival(job, per_minute=self._per_minute(job.route), if_too_fast=too_fast)

    def _per_minute(self, route: Route) -> int:
        return self._settings.channel.limits_at(route.place).user_messages_per_minute

    def _question(self, message: Inbound, conversation: str = "", *, retry: bool = False) -> Question:
        route, sender = message.route, message.sender
        is_part = (message.album or message.incomplete) and not message.edited
        return Question(
            key=message.key,
            conversation=conversation or conversation_of_place(self._store.bot, self._channel.settings, message),
            route=route,
            author=sender,
            not_before=time.time() + NEXT_PART_S if is_part else 0.0,
            messages=(message,),
            retry=retry,
        )

    async def _answers_unasked(self, message: Inbound, command: str) -> bool:
        """Whether the chat's `respond` setting takes in a message that does not address the bot."""
        route = message.route
        respond = self._settings.resolve(route, message.sender).respond
        if respond == "always":
            return True
        in_thread = bool(route.thread) and (respond == "thread" or bool(command))
        return in_thread and await self._store.conversations.knows(route)

    async def _possible_part(self, message: Inbound, batch: Sequence[Arrival]) -> Arrival | None:
        """Keeps a message that may belong to one that mentions the bot. If it does not, its turn drops it."""
        if not self._channel.splits_messages or message.edited:
            return None
        job = self._question(replace(message, overheard=True), await self._conversation(message, batch))
        asker = job.conversation, job.author.id
        asked = [each.job for each in batch if each.per_minute]
        if any((other.conversation, other.author.id) == asker for other in asked):
            return Arrival(job)
        if await self._store.inbox.has_asked(*asker, PARTS_ARRIVE_WITHIN_S):
            return Arrival(job)
        # The caption that mentions the bot may be on a later part.
        return Arrival(replace(job, not_before=time.time() + PARTS_ARRIVE_WITHIN_S)) if message.album else None

    async def _in_own_thread(self, message: Inbound) -> Inbound:
        """Opens no thread for a repeat or for a message past its sender's limit."""
        channel, budget = self._channel, self.budget
        if not isinstance(channel, OpensThreads) or not channel.wants_thread(message):
            return message
        if not await self._store.inbox.would_take(message.key, message.sender.id, self._per_minute(message.route)):
            return message
        # A replica that is handing the bot over has no budget, and the answer still belongs in a thread.
        limits = channel.limits("open_thread", message.route)
        async with budget.spend(limits) if budget else nullcontext():
            with suppress(ChannelError):
                return await within(channel.call_timeout_s, channel.open_thread(message))
        return message

    async def _keep_as_recent(self, message: Inbound) -> None:
        if self._channel.settings.keeps_messages and not message.route.private and not message.clicked:
            sender = message.sender
            said = Earlier(message.id, sender.name, message.text, message.attachments, sender.id)
            await self._store.recent.keep(
                message.route, replace(said, sent_at=message.sent_at, foreign=message.forwarded)
            )

    def _unreadable(self, message: Inbound) -> Job:
        # A sender is told each reason once an hour in a chat. A chat that is wholly unreadable is told once.
        route, topic, quiet_s = message.route, f"unreadable/{message.route.chat}", 365 * DAY_S
        if route.reply_to:
            topic, quiet_s = f"{topic}/{message.sender.id}/{message.unreadable[:100]}", 3600
        return self._question(message).as_notice(tr(message.unreadable), topic=topic, quiet_s=quiet_s)

    async def _refusal(self, message: Inbound, verdict: Verdict, command: str) -> Arrival | None:
        """Only the notice is stored, and never what a stranger wrote."""
        route, sender = message.route, message.sender.id
        if not message.addressed or not self._newly_refused(sender, route.private):
            return None
        # A stranger who writes in private can ask to be paired, whatever their roles are.
        may_pair = verdict == "stranger" and route.private and self._channel.settings.pairing
        if not may_pair and await self._rights.lacks_only_roles(route, message.sender):
            return Arrival(self._roles_unknown(self._question(message), verdict))
        cause = access.explain(self._settings.channel, route, message.sender).cause
        configured = self._settings.root.channels[self._settings.name]
        if verdict == "denied" and access.judge(configured, route, message.sender) != "denied":
            cause = "an admin has banned its sender"
        if verdict == "denied" or not (route.private or message.clicked):
            await self._store.outcomes.refuse(self._question(message), cause)
        if verdict == "denied":
            return None
        log.info(
            "message refused", channel=self._channel.name, sender=sender, chat=route.chat, why=verdict, cause=cause
        )
        if message.clicked and command in DECISIONS:
            why = tr(notices.APPROVERS_ONLY, name=one_line(message.sender.name or sender))
            notice = self._question(message).as_notice(why, topic=f"stranger's click/{route.chat}", quiet_s=30)
            return Arrival(replace(notice, conversation="", cause=cause))
        if not route.private or message.clicked:
            return None
        job = self._question(message)
        if verdict == "no_direct_messages":
            notice = job.as_notice(tr(notices.NO_DIRECT_MESSAGES), topic=f"stranger/{sender}", quiet_s=3600)
        elif self._channel.settings.pairing:
            return self._pairing_request(message)
        else:
            notice = notices.how_to_join(job)
        return Arrival(replace(notice, conversation=""))

    def _roles_unknown(self, job: Question, verdict: Verdict) -> Job:
        sender = job.author
        why = notices.with_roles_fault(tr(ROLES_FORBIDDEN if sender.roles_fault else ROLES_UNKNOWN), sender)
        # A role may list people too, so they may only need to be added.
        how = notices.how_to_join(job).segments if verdict == "stranger" and job.route.private else ()
        notice = job.as_notice(why, *how, topic=f"roles/{sender.id}", quiet_s=60)
        return replace(notice, conversation="", cause="its sender's roles could not be looked up")

    def _pairing_request(self, message: Inbound) -> Arrival:
        wordless = Inbound(message.key, message.route, message.sender, "", message.sent_at)
        envelope = replace(self._question(wordless), conversation="").envelope()
        return Arrival(Command(**envelope, name=PAIRING_REQUEST, message=wordless))

    def _newly_refused(self, sender: str, private: bool) -> bool:
        """Keeps a raid of strangers out of the store, the log and the budget."""
        if time.monotonic() - self._strangers_since > 60:
            self._strangers = set()
            self._strangers_since = time.monotonic()
        if (sender, private) in self._strangers or len(self._strangers) >= STRANGERS_A_MINUTE:
            return False
        self._strangers.add((sender, private))
        return True
