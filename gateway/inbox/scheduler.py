"""Turns each schedule that falls due into a job. It runs only on the replica that owns the bot.

An occurrence fires once because its job is stored in the same transaction that moves the schedule on, and that
transaction fails for an owner whose lease is over. The next run is counted from now, so missed repeats collapse into
one. No schedule is held in memory: the scheduler asks the store for the earliest, and sleeps until then.

A schedule is paused when its chat refuses the bot or its owner has left. It keeps its rhythm but runs nothing, until
the bot has answered its owner there again.
"""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache

import structlog

from channels.errors import BadAddress, ChannelError, Misconfigured
from channels.inbound import Route, Sender
from channels.markup.page import Segment
from config import cron
from config.language import speaking, tr
from config.schema.root import Settings
from gateway import access
from gateway.access import Rights
from gateway.delivery.courier import Courier
from gateway.inbox.dispatcher import Submitter
from gateway.inbox.lanes import Lanes
from gateway.inbox.producer import Origin, Producer
from gateway.job import OCCURRENCE_PREFIX, SCHEDULE_PREFIX, Post, Question
from gateway.settings import BotSettings
from gateway.store.errors import LeaseLost
from gateway.store.inbox import Arrival
from gateway.store.schedules import Schedule, StoredSchedule
from gateway.tasks import wait_at_most

BATCH = 20
MAX_SLEEP_S = 30.0
"""Timers do not follow the wall clock when it is set or the machine is suspended, so it is read again this often."""
TRY_AGAIN_S = 10.0
LATE_S = 60.0
MAX_WAITING = 1000
"""While this many runs wait in the bot's lanes, due schedules stay in the store."""
log = structlog.get_logger()


class _OwnerLeft(ChannelError):
    """The person who made a schedule is no longer in its chat."""


class Scheduler:
    def __init__(
        self, courier: Courier, settings: BotSettings, rights: Rights, submitter: Submitter, lanes: Lanes
    ) -> None:
        self._courier = courier
        self._channel = courier.channel
        self._inbox = courier.store.inbox
        self._schedules = courier.store.schedules
        self._settings = settings
        self._rights = rights
        self._submitter = submitter
        self._lanes = lanes
        self._producer = Producer(courier.channel, courier.store)
        self._applied: Settings | None = None
        self._looked_at = math.inf
        """The clock's last reading. An earlier process's is unknown, and may have been any time."""

    async def run(self) -> None:
        with suppress(LeaseLost):
            while True:
                self._schedules.changed.clear()
                wait_s = await self._step()
                await wait_at_most(self._schedules.changed, wait_s)

    async def _step(self) -> float | None:
        """Gives how long there is nothing to do, which is None without any schedule."""
        if (now := time.time()) < self._looked_at:
            # An occurrence that thereby falls due again is not repeated, because its job's key is known.
            await self._schedules.rewind(cache(lambda expression, zone: cron.next_run(expression, zone, now)))
        self._looked_at = now
        if (settings := self._settings.root) is not self._applied:
            await self._apply(settings)
        if (wake_at := await self._schedules.next_wake()) is None:
            return None
        if wake_at > time.time():
            return min(wake_at - time.time(), MAX_SLEEP_S)
        if self._lanes.waiting_in_background[SCHEDULE_PREFIX] >= MAX_WAITING:
            return 1.0
        async with asyncio.TaskGroup() as batch:
            for due in await self._schedules.due(time.time(), BATCH):
                batch.create_task(self._guarded(due))
        return 0.0

    async def _apply(self, settings: Settings) -> None:
        wanted = []
        for name, each in settings.schedules.items():
            if each.channel != self._channel.name:
                continue
            timezone, author = settings.timezone_of_schedule(each), Sender(SCHEDULE_PREFIX + name, name)
            text, prompt = each.text.strip(), each.prompt.strip()
            schedule = Schedule(each.chat, each.thread, author, timezone, each.cron, text, prompt, name)
            if next_at := cron.next_run(each.cron, timezone, time.time()):
                wanted.append((schedule, next_at))
        await self._schedules.configure(wanted)
        self._applied = settings

    async def _guarded(self, due: StoredSchedule) -> None:
        """A fault of our own must not hold up the schedules behind this one."""
        try:
            await self._fire(due)
        except LeaseLost:
            return
        except Exception:
            log.exception("internal error", schedule=due.label)
            await self._postpone(due, "an internal error; the log has the cause")

    async def _fire(self, due: StoredSchedule) -> None:
        if due.paused:
            await self._schedules.skip(due, _next_run(due), due.fault)
            return
        if due.running:
            # Runs must not pile up behind a slow model or a platform that is down.
            await self._postpone(due, "the previous run has not ended")
            return
        try:
            async with asyncio.timeout(self._channel.call_timeout_s):
                origin = await self._origin(due)
        except TimeoutError:
            await self._postpone(due, "the platform did not say in time whether its owner is still allowed here")
            return
        except ChannelError as error:
            if error.transient or isinstance(error, Misconfigured):
                await self._postpone(due, str(error))
            else:
                await self._pause(due, f"`{error.part}` {error}" if isinstance(error, BadAddress) else str(error))
            return
        if not origin:
            await self._skip(due, "its owner is no longer allowed here")
            return
        with speaking(self._settings.language(origin.route, due.schedule.author)):
            arrival = self._arrival(due, origin)
        if job := await self._schedules.fire(
            due, _next_run(due), lambda db: self._inbox.store(db, arrival, advance=False)
        ):
            log.info("schedule fired", schedule=due.label, late_s=round(time.time() - due.due_at, 3))
            await self._submitter.start([job])

    async def _origin(self, due: StoredSchedule) -> Origin | None:
        """None if the person who made it is no longer answered there."""
        schedule, key = due.schedule, _key(due)
        if schedule.name:
            route = await self._producer.route(schedule.chat, schedule.thread, needs_audience=bool(schedule.prompt))
            return Origin(key, route, schedule.author)
        route = await self._producer.route(schedule.chat, schedule.thread, [schedule.author], needs_audience=True)
        is_still_theirs = route.private and route.person in ("", schedule.author.id)
        if schedule.private and self._channel.changing_audiences and not is_still_theirs:
            # Others have joined the chat since, so it goes to a private one.
            route = replace(await self._channel.private_chat(schedule.author.id), mentions=route.mentions)
        if access.is_denied(self._settings.channel, route, schedule.author.id):
            return None
        if await self._has_left(route, schedule):
            raise _OwnerLeft("its owner has left the chat")
        # The groups that they had when they made it may be theirs no longer.
        owner = await self._rights.admitted_now(route, replace(schedule.author, groups=()), with_roles=True)
        return Origin(key, route, owner, is_member=True, agent=schedule.agent) if owner else None

    async def _has_left(self, route: Route, schedule: Schedule) -> bool:
        owner = schedule.author
        # A visitor whom only `allow_chats` admits could be banned from the chat without our noticing.
        if schedule.by_visitor and await self._rights.admits(replace(route, chat="", formerly=""), owner):
            return False
        try:
            return await self._channel.has_left(route, owner.id)
        except ChannelError as error:
            log.info("member not looked up", channel=self._channel.name, cause=str(error))
            return False

    async def _postpone(self, due: StoredSchedule, why: str) -> None:
        await self._schedules.postpone(due, time.time() + TRY_AGAIN_S, why)

    async def _skip(self, due: StoredSchedule, why: str) -> None:
        log.warning("schedule skipped", schedule=due.label, cause=why)
        await self._courier.store.outcomes.refuse(_as_post(due), why)
        await self._schedules.skip(due, _next_run(due), why)

    async def _pause(self, due: StoredSchedule, why: str) -> None:
        """Its owner is told in private, with the reminder's text or the prompt that was not run."""
        schedule, next_at = due.schedule, _next_run(due)
        log.warning("schedule paused", schedule=due.label, cause=why)
        run = _as_post(due)
        await self._courier.store.outcomes.refuse(run, why)
        if not schedule.name:
            with self._settings.speaking_to(run):
                if post := await self._courier.copy_for_owner(run, paused=next_at is not None):
                    await self._submitter.start([post])
        await self._schedules.pause(due, next_at, why)

    def _arrival(self, due: StoredSchedule, origin: Origin) -> Arrival:
        schedule, notes = due.schedule, self._lateness(due)
        if schedule.text:
            return self._producer.post(origin, Segment("answer", schedule.text), *notes)
        arrival = self._producer.question(origin, schedule.prompt)
        assert isinstance(arrival.job, Question)
        return replace(arrival, job=replace(arrival.job, scheduled=True, notes=notes))

    def _lateness(self, due: StoredSchedule) -> tuple[Segment, ...]:
        was_away = due.due_at < self._courier.since
        if not was_away and time.time() - due.due_at < LATE_S:
            return ()
        return (
            Segment(
                "note", tr("This is late. It was due on {when}.", when=cron.in_words(due.due_at, due.schedule.timezone))
            ),
        )


def _key(due: StoredSchedule) -> str:
    return f"{OCCURRENCE_PREFIX}{due.id}/{due.due_at:.0f}"


def _as_post(due: StoredSchedule) -> Post:
    """Stands for an occurrence that is not run."""
    schedule = due.schedule
    route, said = Route(schedule.chat, schedule.thread), Segment("answer", schedule.text or schedule.prompt)
    return Post(key=_key(due), conversation="", route=route, author=schedule.author, source="member", segments=(said,))


def _next_run(due: StoredSchedule) -> float | None:
    # The clock may have been set back since it fell due.
    schedule, after = due.schedule, max(time.time(), due.due_at)
    return cron.next_run(schedule.cron, schedule.timezone, after) if schedule.cron else None
