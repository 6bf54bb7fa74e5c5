"""Forgets a person beside a gateway that may be running.

A gateway holds questions and histories in memory, and would write them back. So the person is erased, the bot's owner
is given a job that ends all work which holds their words, and what that work wrote meanwhile is erased in turn.
"""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from sqlalchemy import URL, Connection, func, select

from channels.inbound import Route, Sender
from gateway.job import Forget
from gateway.store import schema
from gateway.store.backups import backups_of, delete_partial_backups
from gateway.store.bot_store import BotStore
from gateway.store.database import Database, Sqlite
from gateway.store.errors import StoreRefused, cause_of
from gateway.store.forget.backups import clean_backup
from gateway.store.forget.erasure import Erasure, Step
from gateway.store.forget.remains import can_be_cleared, clear_remains
from gateway.store.forget.traces import Traces
from gateway.store.inbox import Arrival
from gateway.store.leases import NOW
from gateway.store.offline import transact_patiently
from gateway.store.scope import under
from gateway.store.tables import inbox, leases, sources, turns
from gateway.store.upkeep import MAX_REST_S, REST

GATEWAY_ANSWERS_WITHIN_S = 30.0
LOG_EMPTIES_WITHIN_S = 30.0
TELL_EVERY_S = 5.0


@dataclass(slots=True)
class Report:
    removed: Counter[str] = field(default_factory=Counter)
    unattributed: int = 0
    """Turns in shared chats from a release that did not record whose words a turn holds."""
    unfinished: list[str] = field(default_factory=list)
    """Why it must be run again."""
    cleaned_backups: list[Path] = field(default_factory=list)
    other_copies: list[Path] = field(default_factory=list)
    """Those that the gateway did not make, and does not touch."""


class _Teller:
    """Says now and then how far a stage has come, if it takes long."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._part_done: float | None = None

    def reach(self, part_done: float) -> None:
        self._part_done = part_done

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._part_done = None
        telling = asyncio.create_task(self._keep_telling(name))
        try:
            yield
        finally:
            telling.cancel()

    async def _keep_telling(self, name: str) -> None:
        for times in count(1):
            await asyncio.sleep(TELL_EVERY_S)
            part = "" if self._part_done is None else f"{self._part_done:.0%}, "
            self._tell(f"{name} ({part}{times * TELL_EVERY_S:.0f} s so far)")


async def forget(
    database: Database, bots: list[str], person: str, tell: Callable[[str], None] = lambda line: None
) -> Report:
    """`tell` is given a line now and then about a step that takes long."""
    report, teller, is_sole_user = Report(), _Teller(tell), _claim(database)
    for bot in bots:
        with teller.stage("deleting their records"):
            await _forget_in(database, bot, Traces(person), report, teller, is_sole_user)
    if isinstance(database, Sqlite):
        with teller.stage("clearing the store's file"):
            if not await _clear_file(database, teller):
                report.unfinished.append("another program is reading the store, so its write-ahead log was not emptied")
        delete_partial_backups(database.path)
        for backup in backups_of(database.path):
            with teller.stage(f"cleaning {backup.name}"):
                await _forget_in_backup(backup, bots, person, report, teller)
        report.other_copies = _other_copies_of(database.path)
    return report


async def _forget_in_backup(path: Path, bots: list[str], person: str, report: Report, teller: _Teller) -> None:
    backup = Sqlite(URL.create("sqlite", database=str(path)))
    try:
        if await transact_patiently(backup, lambda db: clean_backup(db, bots, person)):
            report.cleaned_backups.append(path)
        if not await _clear_file(backup, teller):
            report.unfinished.append(f"another program is reading the backup {path}")
    except Exception as error:
        # It runs the migrations, which are arbitrary code, on a file that may be damaged.
        report.unfinished.append(f"the backup {path} could not be cleaned ({cause_of(error)}), so delete it")
    finally:
        await backup.close()


async def _forget_in(
    database: Database, bot: str, traces: Traces, report: Report, teller: _Teller, is_sole_user: bool
) -> None:
    def take(step: Step, db: Connection) -> Counter[str]:
        return Erasure(db, bot, traces).take(step)

    async def erase() -> None:
        steps = await transact_patiently(database, lambda db: Erasure(db, bot, traces).plan(), writes=False)
        for done, step in enumerate(steps):
            teller.reach(done / len(steps))
            began_at = time.monotonic()
            report.removed += await transact_patiently(database, partial(take, step))
            if not is_sole_user:
                await asyncio.sleep(min(MAX_REST_S, REST * (time.monotonic() - began_at)))

    await erase()
    if not is_sole_user and await _has_owner(database, bot):
        if not await _end_work(database, bot, traces):
            report.unfinished.append("a gateway is running, but did not confirm that it has ended their replies")
        await erase()
    report.unattributed += await transact_patiently(database, lambda db: _count_unattributed(db, bot), writes=False)


def _claim(database: Database) -> bool:
    """Whether no gateway has the SQLite file open. None can then open it until this is done."""
    try:
        database.claim()
    except StoreRefused:
        return False
    return not database.shared


async def _has_owner(database: Database, bot: str) -> bool:
    held = select(leases.c.bot).where(leases.c.bot == bot, leases.c.expires_at > NOW)
    return not database.shared or await database.run(lambda db: db.scalar(held)) is not None


async def _end_work(database: Database, bot: str, traces: Traces) -> bool:
    """False if the bot's owner does not answer in time."""
    job = Forget(
        key=f"forget/{uuid.uuid4().hex}",
        conversation="",
        route=Route(""),
        author=Sender(traces.person or ""),
        conversations=tuple(traces.conversations),
        sources=tuple(traces.sources),
        private_chats=tuple(traces.private_chats),
    )
    await BotStore(database, bot).inbox.receive([Arrival(job)])
    this = (inbox.c.bot == bot, inbox.c.key == job.key)
    deadline = time.monotonic() + GATEWAY_ANSWERS_WITHIN_S
    while waiting := await database.run(
        lambda db: db.scalar(select(inbox.c.id).where(*this, inbox.c.job.is_not(None)))
    ):
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(0.1)
    await database.run(lambda db: db.execute(inbox.delete().where(*this)))
    return not waiting


def _count_unattributed(db: Connection, bot: str) -> int:
    unknown = select(func.count()).select_from(sources.join(turns)).where(sources.c.kind == "unknown")
    return db.scalar(unknown.where(under(turns.c.conversation, bot))) or 0


async def _clear_file(database: Sqlite, teller: _Teller) -> bool:
    """Deleted rows leave remains in the file and in its log, also those that were deleted long ago."""

    def clear(db: Connection) -> bool:
        return clear_remains(database.name, database.descriptor, db.info[schema.CANCELLED], teller.reach)

    if not await transact_patiently(database, can_be_cleared, writes=False):
        await transact_patiently(database, _vacuum)
    elif not await database.transact(clear):
        return False
    # SQLite does not wait for a checkpoint that is under way, and the gateway begins one now and then.
    deadline = time.monotonic() + LOG_EMPTIES_WITHIN_S
    while not await transact_patiently(database, _empty_log, writes=False):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.2)
    return True


def _vacuum(db: Connection) -> None:
    db.exec_driver_sql("COMMIT")
    db.exec_driver_sql("VACUUM")


def _empty_log(db: Connection) -> bool:
    db.exec_driver_sql("COMMIT")
    # This does the copying while replies go on. They must wait for the next, so each try of that is short.
    db.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
    db.exec_driver_sql("PRAGMA busy_timeout = 100")
    is_blocked, *_ = db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
    return not is_blocked


def _other_copies_of(store: Path) -> list[Path]:
    """The files beside it that are named after it, apart from the backups that upgrades made."""
    own = {f"{store.name}{ending}" for ending in ("", "-wal", "-shm", ".lock")}
    own.update(backup.name for backup in backups_of(store))
    others = (path for path in store.parent.iterdir() if path.name.startswith(store.stem) and path.name not in own)
    return sorted(path for path in others if ".db" in path.suffixes or path.name.startswith(store.name))
