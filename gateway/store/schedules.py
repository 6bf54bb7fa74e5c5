"""A bot's schedules: those that people made in chats, and a copy of those in the configuration."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import structlog
from sqlalchemy import ColumnElement, Connection, bindparam, func, literal, select

from channels.inbound import Route, Sender
from gateway.job import Job
from gateway.store.codec import Codec
from gateway.store.errors import UnreadableRow
from gateway.store.keys import key_part, storable
from gateway.store.scope import AnyRow, BotScope
from gateway.store.tables import inbox, is_pending, schedules

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Schedule:
    chat: str
    thread: str
    author: Sender
    timezone: str
    cron: str = ""
    """Empty for one that runs once."""
    text: str = ""
    prompt: str = ""
    name: str = ""
    """Its key in the configuration. Empty for one that a person made."""
    private: bool = False
    """It was made in a private chat, and stays private even if that chat does not."""
    by_visitor: bool = False
    """Its owner had not joined the chat, so their absence does not mean that they have left."""
    agent: str = ""
    """The agent that made it, if `/agent` had chosen that one."""


@dataclass(frozen=True, slots=True)
class StoredSchedule:
    id: int
    schedule: Schedule
    due_at: float
    running: bool
    """The job of its previous occurrence has not ended."""
    fault: str
    """What went wrong with its latest occurrence, if anything."""
    fault_at: float | None = None
    paused: bool = False
    """Its occurrences pass without a run, and `fault` says why."""

    @property
    def label(self) -> str:
        return self.schedule.name or str(self.id)


_SCHEDULE = Codec[Schedule](Schedule)
_RESUMED = {"paused": False, "fault": "", "last_job": None}
# It is built once, because it runs after every reply.
_PAUSED = select(schedules).where(
    schedules.c.bot == bindparam("bot"), schedules.c.author.in_([literal(""), bindparam("author")]), schedules.c.paused
)


class Schedules:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope
        self._own = schedules.c.bot == scope.bot
        self.changed = asyncio.Event()
        """Set when something may be due sooner than the scheduler thinks."""

    async def add(self, schedule: Schedule, due_at: float, most: int) -> int | None:
        """Gives its id, also if the very same was stored before. None if its author has `most` schedules already."""
        row = self._row(schedule) | {"due_at": due_at, "wake_at": due_at}
        by_author = select(schedules).where(self._own, schedules.c.author == row["author"])

        def work(db: Connection) -> int | None:
            # The calls of one batch run side by side, and must not all take the last place.
            self._scope.lock(db, schedules.name)
            others = db.execute(by_author).all()
            for other in others:
                if (other.schedule, other.due_at) == (row["schedule"], due_at):
                    return int(other.id)
            return db.scalar(schedules.insert().returning(schedules.c.id), row) if len(others) < most else None

        try:
            return await self._scope.run(work)
        finally:
            # The write may go through even though its caller is stopped.
            self.changed.set()

    async def cancel(self, ids: Collection[int]) -> None:
        await self._scope.run(lambda db: db.execute(schedules.delete().where(self._own, schedules.c.id.in_(ids))))

    async def configure(self, wanted: Sequence[tuple[Schedule, float]]) -> None:
        """Makes these, each with its next run, the configured ones. Unless its timing changed, one stays due."""

        def work(db: Connection) -> None:
            known = {each.schedule.name: each for each in self._read(db, schedules.c.name != "")}
            kept = []
            for schedule, due_at in wanted:
                row, old = self._row(schedule) | {"due_at": due_at, "wake_at": due_at}, known.get(schedule.name)
                if not old:
                    kept.append(db.scalar(schedules.insert().returning(schedules.c.id), row))
                    continue
                kept.append(old.id)
                if old.schedule != schedule:
                    if (old.schedule.cron, old.schedule.timezone) == (schedule.cron, schedule.timezone):
                        row = self._row(schedule)
                    db.execute(schedules.update().where(schedules.c.id == old.id).values(row | _RESUMED))
            db.execute(schedules.delete().where(self._own, schedules.c.name != "", schedules.c.id.not_in(kept)))

        await self._scope.run(work)

    async def rewind(self, next_run: Callable[[str, str], float | None]) -> None:
        """Brings forward what was put off on a clock that has been set back. `next_run` takes a `cron` and its zone."""

        def work(db: Connection) -> None:
            postponed = self._own, schedules.c.wake_at > schedules.c.due_at
            db.execute(schedules.update().where(*postponed).values(wake_at=schedules.c.due_at))
            for each in self._read(db, schedules.c.due_at > time.time()):
                due_at = next_run(each.schedule.cron, each.schedule.timezone) if each.schedule.cron else None
                if due_at and due_at < each.due_at:
                    db.execute(
                        schedules.update().where(schedules.c.id == each.id).values(due_at=due_at, wake_at=due_at)
                    )

        await self._scope.run(work)

    async def next_wake(self) -> float | None:
        query = select(func.min(schedules.c.wake_at)).where(self._own)
        earliest: float | None = await self._scope.run(lambda db: db.scalar(query))
        return earliest

    async def due(self, now: float, limit: int) -> list[StoredSchedule]:
        return await self._scope.run(lambda db: self._read(db, schedules.c.wake_at <= now, limit=limit))

    async def made_in(self, route: Route) -> list[StoredSchedule]:
        """Those that people made in this chat and its threads."""
        here = schedules.c.chat.in_([key_part(id) for id in route.chat_ids]), schedules.c.name == ""
        return await self._scope.run(lambda db: self._read(db, *here))

    async def made_by(self, author: str) -> list[StoredSchedule]:
        return await self._scope.run(lambda db: self._read(db, schedules.c.author == key_part(author)))

    async def overview(self, limit: int) -> list[StoredSchedule]:
        """The configured ones followed by up to `limit` others, the soonest first."""
        return await self._scope.run(lambda db: overview(db, [self._scope.bot], limit)[0])

    async def postpone(self, due: StoredSchedule, until: float, fault: str) -> None:
        """The occurrence stays due, and is tried again then."""
        change = schedules.update().where(schedules.c.id == due.id).values(wake_at=until, **_fault(fault))
        await self._scope.run(lambda db: db.execute(change))

    async def fire(
        self, due: StoredSchedule, next_at: float | None, store_job: Callable[[Connection], Job | None]
    ) -> Job | None:
        """Stores the occurrence's job and moves on to the next, or does neither. None if it was cancelled meanwhile."""

        def work(db: Connection) -> Job | None:
            if not self._advance(db, due, next_at, "") or not (job := store_job(db)):
                return None
            db.execute(schedules.update().where(schedules.c.id == due.id).values(last_job=job.id))
            return job

        return await self._scope.run(work)

    async def skip(self, due: StoredSchedule, next_at: float | None, fault: str) -> None:
        await self._scope.run(lambda db: self._advance(db, due, next_at, fault))

    async def pause(self, due: StoredSchedule, next_at: float | None, fault: str) -> None:
        """Like `skip`, and the following occurrences are skipped too."""
        await self._scope.run(lambda db: self._advance(db, due, next_at, fault, paused=True))

    async def pause_after(self, job: Job, fault: str) -> bool:
        """Pauses the schedule whose run this job is. False if there is none, as after one that runs once."""
        change = (
            schedules.update().where(self._own, schedules.c.last_job == job.id).values(paused=True, **_fault(fault))
        )
        return await self._scope.run(lambda db: bool(db.execute(change).rowcount))

    def resume(self, db: Connection, route: Route, author: str) -> None:
        """The bot has just answered this person there, so their schedules and the configured ones can run again."""
        for row in db.execute(_PAUSED, {"bot": self._scope.bot, "author": key_part(author)}).all():
            with suppress(UnreadableRow):
                schedule = _SCHEDULE.load(row.schedule)
                # A private schedule follows its owner to another private chat.
                in_chat = schedule.chat in route.chat_ids or (schedule.private and route.private)
                if in_chat and schedule.thread in ("", route.thread):
                    db.execute(schedules.update().where(schedules.c.id == row.id).values(_RESUMED))

    def _advance(
        self, db: Connection, due: StoredSchedule, next_at: float | None, fault: str, *, paused: bool = False
    ) -> bool:
        change = schedules.update().values(due_at=next_at, wake_at=next_at)
        if not due.paused:
            change = change.values(paused=paused, **_fault(fault))
        statement = schedules.delete() if next_at is None else change
        return bool(db.execute(statement.where(schedules.c.id == due.id, schedules.c.due_at == due.due_at)).rowcount)

    def _row(self, schedule: Schedule) -> dict[str, object]:
        row = {"bot": self._scope.bot, "name": key_part(schedule.name), "chat": key_part(schedule.chat)}
        author = "" if schedule.name else key_part(schedule.author.id)
        return {**row, "author": author, "schedule": _SCHEDULE.dump(schedule)}

    def _read(self, db: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[StoredSchedule]:
        return _select(db, self._own, *conditions, limit=limit)


def overview(db: Connection, bots: Collection[str], limit: int) -> tuple[list[StoredSchedule], int]:
    """The configured ones followed by up to `limit` others, the soonest first, and how many are left out."""
    here = schedules.c.bot.in_(bots)
    others = here, schedules.c.name == "", schedules.c.wake_at.is_not(None)
    omitted = max(0, (db.scalar(select(func.count()).where(*others)) or 0) - limit)
    return _select(db, here, schedules.c.name != "") + _select(db, *others, limit=limit), omitted


def _select(db: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[StoredSchedule]:
    query = (
        select(schedules, inbox.c.failure, inbox.c.received_at, is_pending.label("running"))
        .outerjoin_from(schedules, inbox, inbox.c.id == schedules.c.last_job)
        .where(schedules.c.wake_at.is_not(None), *conditions)
        .order_by(schedules.c.wake_at, schedules.c.id)
        .limit(limit)
    )
    return [stored for row in db.execute(query).all() if (stored := _stored(db, row))]


def owned_by(db: Connection, bot: str, person: str) -> list[StoredSchedule]:
    return _select(db, schedules.c.bot == bot, schedules.c.author == key_part(person))


def _fault(cause: str) -> dict[str, object]:
    return {"fault": storable(cause), "fault_at": time.time()}


def _stored(db: Connection, row: AnyRow) -> StoredSchedule | None:
    """A row that cannot be read never falls due again, and costs nothing else."""
    try:
        schedule = _SCHEDULE.load(row.schedule)
    except UnreadableRow as error:
        log.error("unreadable row set aside", table=schedules.name, row=row.id, cause=str(error))
        db.execute(schedules.update().where(schedules.c.id == row.id).values(wake_at=None))
        return None
    fault, fault_at = (row.failure, row.received_at) if row.failure and not row.fault else (row.fault, row.fault_at)
    return StoredSchedule(
        row.id, schedule, row.due_at, bool(row.running), fault, fault_at if fault else None, row.paused
    )
