"""Forgets a person beside a gateway that may be running.

A gateway holds questions and histories in memory, and would write them back. So the person is erased, the bot's owner
is given a job that ends all work which holds their words, and what that work wrote meanwhile is erased in turn.
"""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from sqlalchemy import URL, Connection, func, select

from channels.inbound import Route, Sender
from gateway.job import Forget
from gateway.store.bot_store import BotStore
from gateway.store.database import Database, Sqlite
from gateway.store.errors import StoreRefused, cause_of
from gateway.store.forget.backups import backups_of, clean_backup, delete_partial_backups
from gateway.store.forget.erasure import Erasure, Step
from gateway.store.forget.traces import Traces
from gateway.store.inbox import Arrival
from gateway.store.leases import NOW
from gateway.store.offline import transact_patiently
from gateway.store.scope import under
from gateway.store.tables import inbox, is_pending, leases, sources, turns
from gateway.store.upkeep import MAX_REST_S, REST

T = TypeVar("T")
GATEWAY_ANSWERS_WITHIN_S = 30.0
LOG_EMPTIES_WITHIN_S = 30.0
LULL_COMES_WITHIN_S = 60.0
QUICKLY_REWRITTEN_BYTES = 50_000_000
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


async def forget(
    database: Database, bots: list[str], person: str, tell: Callable[[str], None] = lambda line: None
) -> Report:
    """`tell` is given a line now and then about a step that takes long."""

    async def step(name: str, work: Awaitable[T]) -> T:
        async def keep_telling() -> None:
            for times in count(1):
                await asyncio.sleep(TELL_EVERY_S)
                tell(f"{name} ({times * TELL_EVERY_S:.0f} s so far)")

        telling = asyncio.create_task(keep_telling())
        try:
            return await work
        finally:
            telling.cancel()

    report, is_sole_user = Report(), _claim(database)
    for bot in bots:
        await step("deleting their records", _forget_in(database, bot, Traces(person), report, is_sole_user))
    if isinstance(database, Sqlite):
        if not is_sole_user and database.path.stat().st_size > QUICKLY_REWRITTEN_BYTES:
            await step("waiting for the replies under way", _wait_for_lull(database))
        if not await step("rewriting the store's file", _rewrite_file(database)):
            report.unfinished.append("another program is reading the store, so its write-ahead log was not emptied")
        delete_partial_backups(database.path)
        for backup in backups_of(database.path):
            await step(f"cleaning {backup.name}", _forget_in_backup(backup, bots, person, report))
        report.other_copies = _other_copies_of(database.path)
    return report


async def _forget_in_backup(path: Path, bots: list[str], person: str, report: Report) -> None:
    backup = Sqlite(URL.create("sqlite", database=str(path)))
    try:
        if await transact_patiently(backup, lambda db: clean_backup(db, bots, person)):
            report.cleaned_backups.append(path)
        if not await _rewrite_file(backup):
            report.unfinished.append(f"another program is reading the backup {path}")
    except Exception as error:
        # It runs the migrations, which are arbitrary code, on a file that may be damaged.
        report.unfinished.append(f"the backup {path} could not be cleaned ({cause_of(error)}), so delete it")
    finally:
        await backup.close()


async def _forget_in(database: Database, bot: str, traces: Traces, report: Report, is_sole_user: bool) -> None:
    def take(step: Step, db: Connection) -> Counter[str]:
        return Erasure(db, bot, traces).take(step)

    async def erase() -> None:
        for step in await transact_patiently(database, lambda db: Erasure(db, bot, traces).plan(), writes=False):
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


async def _wait_for_lull(database: Sqlite) -> None:
    """Rewriting the file cannot be done in steps, and nothing can be stored meanwhile. So the replies go first."""
    at_work = select(inbox.c.id).where(is_pending).limit(1)
    deadline = time.monotonic() + LULL_COMES_WITHIN_S
    while await transact_patiently(database, lambda db: db.scalar(at_work), writes=False):
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(0.1)


async def _rewrite_file(database: Sqlite) -> bool:
    """Deleted rows stay in the file's free pages and in its log, also those that were deleted long ago."""
    await transact_patiently(database, _vacuum)
    # SQLite does not wait for a checkpoint that is under way, and a log this large makes the gateway begin one.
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
