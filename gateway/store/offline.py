"""What the commands need to work on a store from outside the gateway, which may be running."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar

from sqlalchemy import Connection, select, union
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_fixed

from config.finding import Finding
from config.schema.channels import ChannelSettings
from gateway.store import schema
from gateway.store.credentials import Credentials
from gateway.store.database import Database, Sqlite, Work, create_database
from gateway.store.errors import StoreRefused, code_of
from gateway.store.platform_state import CHANNEL_NAME
from gateway.store.tables import REVISIONS, channel_state, conversations, inbox

T = TypeVar("T")
_CONFLICTS = ("SQLITE_BUSY", "40")
"""A lock that the gateway holds, or a deadlock with it."""


@asynccontextmanager
async def open_existing(url: str) -> AsyncIterator[Database]:
    """Raises `StoreRefused`, also for a fault in the block. It creates nothing, and upgrades nothing."""
    database = create_database(url)
    try:
        is_missing = isinstance(database, Sqlite) and not database.path.exists()
        if is_missing or not (revision := await transact_patiently(database, schema.revision_of, writes=False)):
            raise StoreRefused(f"there is no store at {database.name} yet. Check storage.url.")
        if revision != REVISIONS[-1]:
            raise StoreRefused(f"the store {database.name} is an older release's. `draftwire run` upgrades it.")
        yield database
    except BrokenPipeError:
        raise
    except database.outages as error:
        raise database.refusal(error) from None
    finally:
        await database.close()


@asynccontextmanager
async def open_beside_gateway(url: str, *, create: bool = True) -> AsyncIterator[Database]:
    """Opens the store beside a gateway that may be running. Raises `StoreRefused`, and never waits for a database.

    With `create`, a store that is missing or has an older schema is first prepared, as the gateway would prepare it.
    """
    database = create_database(url)
    try:
        if not await _is_current(database):
            if not create:
                raise StoreRefused("the store has not been prepared for this release yet")
            database.claim()
            await database.open()
        yield database
    finally:
        await database.close()


async def _is_current(database: Database) -> bool:
    if isinstance(database, Sqlite) and not database.path.exists():
        return False
    try:
        return await database.attempt(schema.revision_of) == REVISIONS[-1]
    except database.outages as error:
        raise database.refusal(error) from None


@asynccontextmanager
async def open_credentials(url: str, secret: str | None = None, *, create: bool = True) -> AsyncIterator[Credentials]:
    async with open_beside_gateway(url, create=create) as database:
        yield Credentials(database, secret)


async def transact_patiently(database: Database, work: Work[T], *, writes: bool = True) -> T:
    """For a transaction that may take long. It waits for the gateway's locks, but not for a database that is away."""

    def patient(db: Connection) -> T:
        if database.shared:
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        else:
            db.exec_driver_sql("PRAGMA busy_timeout = 5000")
            if writes:
                # A transaction that begins by reading could never write while the gateway is busy.
                db.exec_driver_sql("COMMIT")
                db.exec_driver_sql("BEGIN IMMEDIATE")
        return work(db)

    def is_conflict(error: BaseException) -> bool:
        return isinstance(error, database.outages) and code_of(error).startswith(_CONFLICTS)

    retry = retry_if_exception(is_conflict)
    retrying = AsyncRetrying(retry=retry, stop=stop_after_attempt(10), wait=wait_fixed(0.2), reraise=True)
    result: T = await retrying(database.transact, patient)
    return result


async def diagnose(url: str) -> Finding:
    try:
        database = create_database(url)
    except StoreRefused as error:
        return Finding("error", str(error))
    try:
        if isinstance(database, Sqlite) and not database.path.exists():
            return Finding("ok", f"{database.path} will be created")
        revision = await database.attempt(schema.revision_of)
        if isinstance(database, Sqlite) and (fault := await database.transact(_first_fault)):
            return Finding("error", f"the store {database.name} is damaged: {fault}. {database.remedy}")
        return Finding("ok", f"schema {revision or 'not yet created'}")
    except StoreRefused as error:
        return Finding("error", str(error))
    except database.outages as error:
        return Finding("error", str(database.refusal(error)))
    finally:
        await database.close()


def _first_fault(connection: Connection) -> str | None:
    verdict = str(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar())
    return None if verdict == "ok" else verdict.splitlines()[-1]


def channel_names(db: Connection, channels: Mapping[str, ChannelSettings]) -> dict[str, str]:
    """By bot. Records are kept by the bot's id on its platform, and each bot notes its channel's name as it connects.

    After a rename, a channel that is the only one of its type takes the bots that have no configured name.
    Any other bot keeps its last name, or goes by its id.
    """
    noted = select(channel_state.c.bot, channel_state.c.value).where(channel_state.c.key == CHANNEL_NAME)
    bots = db.scalars(union(select(conversations.c.bot), select(inbox.c.bot)))
    names = {bot: bot for bot in bots} | {row.bot: row.value for row in db.execute(noted)}
    for name, settings in channels.items():
        is_only_one = sum(other.type == settings.type for other in channels.values()) == 1
        if is_only_one and name not in names.values():
            orphans = [bot for bot in names if bot.startswith(f"{settings.type}:") and names[bot] not in channels]
            names |= dict.fromkeys(orphans, name)
    return names
