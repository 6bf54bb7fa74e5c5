"""What the commands need to work on a store from outside the gateway, which may be running."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from sqlalchemy import Connection
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_fixed

from config.finding import Finding
from gateway.store import schema
from gateway.store.credentials import Credentials
from gateway.store.database import Database, Sqlite, Work, create_database
from gateway.store.errors import StoreRefused, code_of
from gateway.store.tables import REVISIONS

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
