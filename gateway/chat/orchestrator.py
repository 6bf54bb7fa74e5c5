"""Works through one bot's inbox: each conversation in order, and conversations side by side."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

import structlog

from channels.markup.page import Segment
from gateway import access
from gateway.chat import notices
from gateway.chat.answering import Answering
from gateway.chat.approvals import Approvals
from gateway.chat.bot import Bot
from gateway.chat.command import Command, parse
from gateway.chat.commands import Commands
from gateway.chat.seats import Seats
from gateway.chat.turn import Turn
from gateway.store.errors import LeaseLost
from gateway.store.journal import DAY_S
from gateway.store.records import Delivery, Entry

MAX_WAITING_IN_CONVERSATION = 100
MAX_WAITING = 20_000
LOAD_BATCH = 500
log = structlog.get_logger()


@dataclass(slots=True)
class _Lane:
    """A conversation with work to do. An idle one has no lane, and costs nothing."""

    queue: deque[Entry | Delivery] = field(default_factory=deque)
    turn: Turn | None = None


class Orchestrator:
    def __init__(self, bot: Bot) -> None:
        self.waiting = 0
        self.draining = False
        """No further turn is begun."""
        self._bot = bot
        self._lanes: dict[str, _Lane] = {}
        self._taken: set[int] = set()
        self._approvals = Approvals(bot)
        self._commands = Commands(bot, self._approvals, self.running)
        self._seats = Seats(lambda: bot.settings.limits.concurrent_runs)
        self._last_chance = asyncio.Lock()

    def running(self) -> list[Turn]:
        return [lane.turn for lane in self._lanes.values() if lane.turn]

    async def recover(self) -> None:
        bot = self._bot
        for scope, seconds in (await bot.journal.pauses()).items():
            bot.outlet.budget.pause(scope, seconds)
        for delivery in await bot.journal.undelivered():
            if delivery.conversation:
                self._enqueue(delivery)
            else:
                bot.tasks.spawn(bot.deliver(delivery))
        await self.scan()

    async def scan(self) -> None:
        """Takes up entries that were stored by another replica, or before a restart."""
        taken_before, pending = set(self._taken), await self._bot.journal.pending_ids()
        self._taken -= taken_before.difference(pending)
        new = [entry_id for entry_id in pending if entry_id not in self._taken]
        for start in range(0, len(new), LOAD_BATCH):
            for entry in await self._bot.journal.entries(new[start : start + LOAD_BATCH]):
                self.dispatch(entry)

    def dispatch(self, entry: Entry) -> None:
        if entry.id in self._taken:
            return
        self._taken.add(entry.id)
        command = parse(entry.message)
        if refusal := self._refusal(entry, command):
            self._bot.tasks.spawn(self._guarded(entry, refusal))
        elif command and not command.queues:
            self._bot.tasks.spawn(self._guarded(entry, partial(self._commands.run, entry, command)))
        else:
            self._interrupt(entry, command.name if command else None)
            self._enqueue(entry)

    def _refusal(self, entry: Entry, command: Command | None) -> Callable[[], Awaitable[None]] | None:
        bot, message, user = self._bot, entry.message, entry.message.sender.id
        verdict, say_once = access.judge(bot.settings, message), partial(bot.say_once, entry)
        if command and command.controls:
            return None
        if verdict == "stranger" and message.route.private:
            return partial(say_once, f"stranger/{user}", 3600, notices.STRANGER, Segment("code", user))
        if verdict == "no_direct_messages":
            return partial(say_once, f"stranger/{user}", 3600, notices.NO_DIRECT_MESSAGES)
        if verdict != "admitted" or not entry.conversation:
            return partial(self._drop, entry)
        if message.unreadable:
            # One message that is hidden concerns its sender; a room that is closed, everyone.
            topic, lasts_s = (user, 3600) if message.route.reply_to else (message.route.chat, 365 * DAY_S)
            return partial(say_once, f"unreadable/{topic}", lasts_s, message.unreadable)
        if entry.nth_in_minute > bot.settings.limits.user_messages_per_minute:
            return partial(say_once, f"too fast/{user}", 60, notices.TOO_FAST)
        if command and not command.queues:
            return None
        lane = self._lanes.get(entry.conversation)
        if self.waiting >= MAX_WAITING or (lane and len(lane.queue) >= MAX_WAITING_IN_CONVERSATION):
            return partial(say_once, f"queue full/{entry.conversation}", 60, notices.QUEUE_FULL)
        return None

    async def _drop(self, entry: Entry) -> None:
        await self._bot.journal.settle([entry])

    def _interrupt(self, entry: Entry, command: str | None) -> None:
        settings, lane = self._bot.settings, self._lanes.get(entry.conversation)
        if not lane or not lane.turn or not access.may_control(settings, entry.message.sender.id, lane.turn.asker):
            return
        if command == "new" and not access.may_manage(settings, entry.message):
            return
        if command or settings.on_busy == "interrupt":
            lane.turn.stop()

    def _enqueue(self, work: Entry | Delivery) -> None:
        if not (lane := self._lanes.get(work.conversation)):
            lane = self._lanes[work.conversation] = _Lane()
            self._bot.tasks.spawn(self._work_through(work.conversation, lane))
        lane.queue.append(work)
        self.waiting += 1

    def _next(self, lane: _Lane) -> Entry | Delivery:
        self.waiting -= 1
        return lane.queue.popleft()

    async def _work_through(self, conversation: str, lane: _Lane) -> None:
        structlog.contextvars.bind_contextvars(channel=self._bot.channel.name, conversation=conversation)
        try:
            while lane.queue and not self.draining:
                work = self._next(lane)
                if isinstance(work, Delivery):
                    await self._guarded(None, partial(self._bot.deliver, work))
                elif access.judge(self._bot.settings, work.message) != "admitted":
                    # The rules were reloaded while it waited.
                    await self._guarded(work, partial(self._drop, work))
                elif (command := parse(work.message)) and command.name == "new":
                    await self._guarded(work, partial(self._commands.run, work, command))
                else:
                    lane.turn = Turn(self._bot, work)
                    with structlog.contextvars.bound_contextvars(run=lane.turn.id):
                        await self._guarded(work, partial(self._take_turn, lane, lane.turn))
                    lane.turn = None
        finally:
            if not self._bot.closing:
                del self._lanes[conversation]

    async def _take_turn(self, lane: _Lane, turn: Turn) -> None:
        bot, entry = self._bot, turn.entry
        async with AsyncExitStack() as stack:
            if entry.attempts and entry.attempts == bot.services.settings.recovery.max_attempts - 1:
                # One at a time, so that a message that kills the process takes no other's last attempt with it.
                await stack.enter_async_context(self._last_chance)
            if self._seats.full and await bot.journal.first_time(f"waiting/{entry.conversation}", 600):
                bot.tasks.spawn(bot.say(entry, notices.WAITING, closes=()))
            async with turn.until_stopped():
                await stack.enter_async_context(self._seats.take())
            if self.draining:
                return
            delivery = Delivery(bot.delivery_id(entry), entry.conversation, turn.route)
            if opening := await bot.journal.begin(entry, delivery):
                turn.begun = True
                provider, _ = await bot.models(entry, opening.conversation)
                await Answering(bot, turn, opening, provider, self._approvals, partial(self._burst, lane, turn)).run()

    def _burst(self, lane: _Lane, turn: Turn) -> list[Entry]:
        """Takes the asker's messages that wait right behind this one."""
        burst = []
        while lane.queue and isinstance(entry := lane.queue[0], Entry) and not turn.stopped:
            if entry.message.sender.id != turn.asker or parse(entry.message):
                break
            self._next(lane)
            burst.append(entry)
        return burst

    async def _guarded(self, entry: Entry | None, work: Callable[[], Awaitable[None]]) -> None:
        """A fault of our own costs one reply, and is never met with silence."""
        try:
            await work()
        except LeaseLost:
            raise
        except Exception:
            log.exception("internal error", channel=self._bot.channel.name)
            if entry:
                await self._bot.journal.delivered(self._bot.delivery_id(entry))
                await self._bot.say(entry, notices.INTERNAL)
