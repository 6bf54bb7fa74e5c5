"""Turns each message into a job, or into nothing, and stores it before the platform hears that it arrived.

This is the only place where a message is parsed as a command and its sender is judged. It works on any replica.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import structlog
from sqlalchemy.exc import StatementError

from channels.base import Channel
from channels.errors import ChannelError, within
from channels.files import hash_of
from channels.inbound import Earlier, Inbound, Route, Sender
from channels.payloads import MALFORMED
from config.language import speaking, tr
from config.schema.root import Settings
from gateway import access
from gateway.commands.parsing import APPROVAL_COMMANDS, CONTROLS, PAIRING_COMMANDS, PAIRING_REQUEST, parse_command
from gateway.inbox.orchestrator import Orchestrator
from gateway.job import Command, Job, Question
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key
from gateway.turn import notices
from gateway.turn.approvals.wording import one_line

STRANGERS_A_MINUTE = 20
NEXT_PART_S = 0.25
"""How long a message that is known to be only a part waits for the next, so that no model is paid to answer half."""
PARTS_ARRIVE_WITHIN_S = 3.0
"""The parts of one Send are expected within this time, and only one of them may mention the bot."""
log = structlog.get_logger()


class Intake:
    def __init__(
        self,
        channel: Channel[Any],
        store: BotStore,
        owner: Callable[[], Orchestrator | None],
        settings: Callable[[], Settings],
    ) -> None:
        """`owner` gives the bot's orchestrator while this replica runs its jobs."""
        self.store = store
        self.catching_up = 0
        """While missed messages are fetched no cursor advances, or a crash would skip them."""
        self._channel, self._owner, self._settings = channel, owner, settings
        self._strangers: set[tuple[str, bool]] = set()
        self._strangers_since = 0.0

    async def receive(self, *messages: Inbound) -> None:
        """A message that can never be stored is skipped, or the platform would deliver its whole batch for ever."""
        refused_before = set(self._strangers)
        try:
            await self._receive(messages)
        except (*MALFORMED, StatementError):  # The store waits out an outage, and raises this only for bad data.
            if len(messages) == 1:
                log.exception("unstorable message skipped", channel=self._channel.name)
                return
            # The notices to this batch's strangers were not stored, so they are still due.
            self._strangers &= refused_before
            for message in messages:
                await self.receive(message)

    async def _receive(self, messages: Sequence[Inbound]) -> None:
        kept: list[Arrival] = []
        moved: list[Inbound] = []
        for message in messages:
            language = self._settings().language_of(self._channel.settings, message.route.chat, message.sender.language)
            with speaking(language):
                arrival = await self._consider(message, kept)
            if arrival:
                kept.append(arrival)
                if arrival.job.route.thread != message.route.thread:
                    moved.append(message)
        if not kept:
            return
        # A webhook may come before the owner has begun to fetch what was missed.
        caught_up = self._owner() is not None and not self.catching_up
        jobs = await self.store.inbox.receive(kept, advance=caught_up)
        # Another replica may just have stored the message before these, which the next scan would find too late.
        if (owner := self._owner()) and (missed := owner.not_taken(await self.store.inbox.overtaken_by(jobs))):
            jobs = [*await self.store.inbox.load(missed), *jobs]
        if owner := self._owner():
            owner.dispatch(jobs)
        for message in moved:
            await self.store.conversations.mark_read(message.route, message.cursor, advance=caught_up)

    async def admits_invitation(self, route: Route, sender: Sender) -> bool:
        """With pairing, a stranger's invitation asks the admins, because they cannot write until it is accepted."""
        settings = self._channel.settings
        verdict = await access.judge_with_pairings(settings, route, sender, self.store.pairings)
        if verdict == "stranger" and settings.pairing:
            if access.is_admin(settings, sender.id):
                return True
            invitation = Inbound(f"invitation/{route.chat}", route, sender, "", 0)
            # An invitation that stays pending is asked about again and again, but is one stranger's one attempt.
            if await self.store.inbox.would_take(invitation.key, sender.id, 1) and self._newly_refused(sender.id, True):
                jobs = await self.store.inbox.receive([self._pairing_request(invitation)])
                if owner := self._owner():
                    owner.dispatch(jobs)
        return verdict == "admitted"

    async def _consider(self, message: Inbound, batch: Sequence[Arrival]) -> Arrival | None:
        settings, sender = self._channel.settings, message.sender
        command, argument = parse_command(message.text, pairing=settings.pairing)
        if command and message.text.startswith(self._channel.command_prefix):
            # Other bots share the prefix, so only a command of our own needs no mention.
            message = replace(message, addressed=True)
        verdict = await access.judge_with_pairings(settings, message.route, sender, self.store.pairings)
        is_official = command in (*CONTROLS, *PAIRING_COMMANDS) and access.is_admin_or_approver(settings, sender.id)
        if is_official and verdict != "denied":
            verdict = "admitted"
        if verdict != "denied" and not command:
            await self._keep_as_recent(message)
        if verdict != "admitted":
            return self._refusal(message, verdict, command)
        if message.edited and command:
            return None
        if message.unreadable:
            return Arrival(self._unreadable(message), message.cursor)
        if command not in CONTROLS and not message.addressed and not await self._answers_unasked(message, command):
            return None if command else await self._possible_part(message, batch)
        if not command:
            message = await self._in_own_thread(message)
        return self._request(message, command, argument)

    def _request(self, message: Inbound, command: str, argument: str) -> Arrival:
        blobs, files = {}, []
        for file in message.attachments:
            if file.content:
                blobs[blob := hash_of(file.content)] = file.content
                file = replace(file, content=b"", blob=blob)
            files.append(file)
        message = replace(message, attachments=tuple(files))
        job: Job = self._question(message, retry=command == "retry")
        if command and command != "retry":
            job = Command(**job.envelope(), name=command, argument=argument, message=message)
        if command in CONTROLS:
            return Arrival(job)
        too_fast = job.as_notice(tr(notices.TOO_FAST), topic=f"too fast/{job.author.id}", quiet_s=60)
        return Arrival(job, message.cursor, blobs, self._channel.settings.limits.user_messages_per_minute, too_fast)

    def _question(self, message: Inbound, *, retry: bool = False) -> Question:
        route, sender = message.route, message.sender
        owner = access.history_owner(self._channel.settings, route, sender.id)
        is_part = (message.album or message.incomplete) and not message.edited
        return Question(
            key=message.key,
            conversation=conversation_key(self.store.bot, route, owner),
            route=route,
            author=sender,
            not_before=time.time() + NEXT_PART_S if is_part else 0.0,
            messages=(message,),
            retry=retry,
        )

    async def _answers_unasked(self, message: Inbound, command: str) -> bool:
        """Whether the chat's `respond` setting takes in a message that does not address the bot."""
        settings, route = self._channel.settings, message.route
        respond = access.chat_settings(settings, route).respond or settings.respond
        if respond == "always":
            return True
        in_thread = bool(route.thread) and (respond == "thread" or bool(command))
        return in_thread and await self.store.conversations.knows(route)

    async def _possible_part(self, message: Inbound, batch: Sequence[Arrival]) -> Arrival | None:
        """Keeps a message that may belong to one that mentions the bot. If it does not, its turn drops it."""
        if not self._channel.splits_messages or message.edited:
            return None
        job = self._question(replace(message, overheard=True))
        asker = job.conversation, job.author.id
        asked = [each.job for each in batch if each.per_minute]
        if any((other.conversation, other.author.id) == asker for other in asked):
            return Arrival(job)
        if await self.store.inbox.has_asked(*asker, PARTS_ARRIVE_WITHIN_S):
            return Arrival(job)
        # The caption that mentions the bot may be on a later part.
        return Arrival(replace(job, not_before=time.time() + PARTS_ARRIVE_WITHIN_S)) if message.album else None

    async def _in_own_thread(self, message: Inbound) -> Inbound:
        """Opens no thread for a repeat or for a message past its sender's limit."""
        channel, owner = self._channel, self._owner()
        if not channel.wants_thread(message):
            return message
        per_minute = channel.settings.limits.user_messages_per_minute
        if not await self.store.inbox.would_take(message.key, message.sender.id, per_minute):
            return message
        # A replica that is handing the bot over has no budget, and the answer still belongs in a thread.
        limits = channel.limits("open_thread", message.route)
        async with owner.bot.outlet.budget.spend(limits) if owner else nullcontext():
            with suppress(ChannelError):
                return await within(channel.call_timeout_s, channel.open_thread(message))
        return message

    async def _keep_as_recent(self, message: Inbound) -> None:
        if self._channel.settings.keeps_messages and not message.route.private and not message.clicked:
            sender = message.sender
            said = Earlier(message.route.reply_to, sender.name, message.text, message.attachments, sender.id)
            await self.store.recent.keep(
                message.route, replace(said, sent_at=message.sent_at, foreign=message.forwarded)
            )

    def _unreadable(self, message: Inbound) -> Job:
        # A sender is told each reason once an hour in a chat. A chat that is wholly unreadable is told once.
        route, topic, quiet_s = message.route, f"unreadable/{message.route.chat}", 365 * DAY_S
        if route.reply_to:
            topic, quiet_s = f"{topic}/{message.sender.id}/{message.unreadable[:100]}", 3600
        return self._question(message).as_notice(tr(message.unreadable), topic=topic, quiet_s=quiet_s)

    def _refusal(self, message: Inbound, verdict: access.Verdict, command: str) -> Arrival | None:
        """Only the notice is stored, and never what a stranger wrote."""
        route, sender = message.route, message.sender.id
        if not message.addressed or verdict == "denied" or not self._newly_refused(sender, route.private):
            return None
        log.info("message refused", channel=self._channel.name, sender=sender, chat=route.chat, why=verdict)
        if message.clicked and command in APPROVAL_COMMANDS:
            why = tr(notices.APPROVERS_ONLY, name=one_line(message.sender.name or sender))
            notice = self._question(message).as_notice(why, topic=f"stranger's click/{route.chat}", quiet_s=30)
            return Arrival(replace(notice, conversation=""))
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

    def _pairing_request(self, message: Inbound) -> Arrival:
        wordless = Inbound(message.key, message.route, message.sender, "", message.sent_at)
        envelope = replace(self._question(wordless), conversation="").envelope()
        return Arrival(Command(**envelope, name=PAIRING_REQUEST, message=wordless))

    def _newly_refused(self, sender: str, private: bool) -> bool:
        """Keeps a raid of strangers out of the store, the log and the budget."""
        if time.monotonic() - self._strangers_since > 60:
            self._strangers, self._strangers_since = set(), time.monotonic()
        if (sender, private) in self._strangers or len(self._strangers) >= STRANGERS_A_MINUTE:
            return False
        self._strangers.add((sender, private))
        return True
