"""Runs transactions, and waits out a database that is full, locked or away."""

import asyncio
import fcntl
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, Any, ClassVar, TypeVar, cast

import structlog
from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from tenacity import AsyncRetrying, retry_if_exception, wait_exponential

from gateway import faults
from gateway.store import schema
from gateway.store.errors import WRONG_SETUP, StoreDamaged, StoreRefused, cause_of, code_of
from gateway.store.group_commit import GroupCommit
from gateway.store.postgres_url import PostgresUrl, read_postgres_url

T = TypeVar("T")
Work = Callable[[Connection], T]
TIMEOUT_S = 10.0
CONNECTIONS = 8
_SQLITE_SETTINGS = "PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
STEPS_BETWEEN_CHECKS = 10_000
"""How many of its instructions SQLite runs before it asks whether a long transaction has been cancelled."""
SHORT_LOCK_S = 0.5
"""A command such as `forget` takes SQLite's lock for many short steps. Meeting one of those is no outage."""
log = structlog.get_logger()


class Database(ABC):
    shared: ClassVar[bool]
    """Other replicas may be using it."""
    bad_data: ClassVar[tuple[str, ...]]
    """How the codes begin of errors that the same transaction would always meet."""
    bad_setup: ClassVar[tuple[str, ...]]
    """How the codes begin of errors that, at the start, mean a wrong `storage.url`."""
    damage_codes: ClassVar[tuple[str, ...]]
    remedy: ClassVar[str]
    """What to do about damage."""
    outages: tuple[type[Exception], ...] = (DBAPIError, OSError)

    def __init__(self, name: str) -> None:
        self.name = name
        """Fit for a message: it holds no password."""
        self._stalled: set[object] = set()
        self._is_damaged = False

    @property
    def health(self) -> faults.Record:
        """It is failing while a transaction is waiting, and for good once damage has been found."""
        return faults.record_of("store", self.name)

    def claim(self) -> None:  # noqa: B027
        """Refuses a store that only one process may use, if another is using it."""

    async def open(self) -> None:
        """Waits for the database, and brings it to this release's schema."""
        try:
            await self._persist(lambda: self.transact(schema.prepare), self.bad_data + self.bad_setup)
        except self.outages as error:
            raise self.refusal(error) from None

    async def run(self, work: Work[T], *, urgent: bool = False, slow: bool = False) -> T:
        """Runs `work` in one transaction, again and again until that commits. So `work` must bear repeating."""
        if slow and not self.shared:
            return await self._persist(lambda: self.transact(work), self.bad_data)
        return await self._persist(lambda: self.attempt(work, urgent=urgent), self.bad_data)

    async def attempt(self, work: Work[T], *, urgent: bool = False) -> T:
        """One try at a short transaction. An urgent one does not queue for a connection."""
        return await self.transact(work)

    async def read(self, work: Work[T], timeout_s: float = TIMEOUT_S) -> T:
        """One try for a page, which must not wait out an outage. A timeout is among the `outages` that it raises."""
        async with asyncio.timeout(timeout_s):
            return await self.transact(work)

    @abstractmethod
    async def transact(self, work: Work[T]) -> T:
        """One try, however long it takes."""

    @abstractmethod
    async def close(self) -> None: ...

    def refusal(self, error: Exception) -> StoreRefused:
        if code_of(error).startswith(self.damage_codes):
            return StoreDamaged(f"the store {self.name} is damaged: {cause_of(error)}. {self.remedy}")
        return StoreRefused(f"cannot use the store {self.name}: {cause_of(error)}. Check storage.url.")

    async def _persist(self, attempt: Callable[[], Awaitable[T]], permanent: tuple[str, ...]) -> T:
        """Waits out an outage. Damage, and an error whose code begins with one of `permanent`, are raised."""
        ticket = object()

        def is_outage(error: BaseException) -> bool:
            if not isinstance(error, self.outages):
                return False
            if code_of(error).startswith(self.damage_codes):
                raise self._damaged(error) from None
            if code_of(error).startswith(permanent):
                return False
            if not self._stalled:
                log.error("the store is unavailable; waiting for it", cause=cause_of(error))
            self._stalled.add(ticket)
            if not self._is_damaged:
                faults.failed("store", self.name, cause_of(error))
            return True

        try:
            # Nearly every transaction passes at once, and should not pay for setting up a retry.
            try:
                return await attempt()
            except Exception as error:
                if not is_outage(error):
                    raise
            retrying = AsyncRetrying(retry=retry_if_exception(is_outage), wait=wait_exponential(0.1, max=1))
            async for each in retrying:
                with each:
                    result = await attempt()
            return result
        finally:
            if self._stalled == {ticket} and not self._is_damaged:
                faults.worked("store", self.name)
            self._stalled.discard(ticket)

    def _damaged(self, error: Exception) -> StoreRefused:
        refusal = self.refusal(error)
        if not self._is_damaged:
            log.error("the store is damaged", cause=str(refusal))
        self._is_damaged = True
        faults.failed("store", self.name, str(refusal))
        return refusal


class Sqlite(Database):
    shared = False
    bad_data = ("SQLITE_CONSTRAINT", "SQLITE_TOOBIG", "SQLITE_MISMATCH")
    bad_setup = ("SQLITE_NOTADB", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_ERROR")
    damage_codes = ("SQLITE_CORRUPT",)
    remedy = "Stop Draftwire, then restore a backup or rebuild the file with sqlite3's `.recover` command."

    def __init__(self, url: URL) -> None:
        self.path = Path(url.database or "")
        super().__init__(str(self.path))
        # Waiting for another program's lock would block the event loop, so `run` does the waiting.
        options = {"timeout": 0, "isolation_level": None}
        self.engine = create_engine(url.set(drivername="sqlite"), hide_parameters=True, connect_args=options)
        event.listen(self.engine, "connect", lambda driver, _: driver.executescript(_SQLITE_SETTINGS))
        self._thread = ThreadPoolExecutor(1, "store")
        self._connection: Connection | None = None
        self._lock: IO[str] | None = None
        self._file: IO[bytes] | None = None
        self._groups = GroupCommit(self._connect, self._thread)

    @property
    def descriptor(self) -> int:
        """Of the file itself. It stays open, because closing any descriptor of a file ends SQLite's locks on it."""
        self._file = self._file or self.path.open("r+b")
        return self._file.fileno()

    def claim(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = Path(f"{self.path.resolve()}.lock").open("a")  # noqa: SIM115
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self.path.exists():
                self.path.touch(0o600)
        except BlockingIOError:
            raise StoreRefused(
                f"another Draftwire process is using {self.path}, and two would answer everything twice. "
                "Stop it, or set storage.url to PostgreSQL to run several."
            ) from None
        except OSError as error:
            raise StoreRefused(f"cannot write to {self.path.parent}: {error.strerror}. Check storage.url.") from None

    async def open(self) -> None:
        await super().open()
        # Only now, because it rewrites the header of a file that might have been refused.
        await self._persist(lambda: self.transact(_use_wal), self.bad_data)
        try:
            await self.transact(schema.rewrite_once)
        except DBAPIError as error:
            log.warning("the store's file was not rewritten, so replies will wait for `forget`", cause=cause_of(error))

    async def attempt(self, work: Work[T], *, urgent: bool = False) -> T:
        deadline = time.monotonic() + SHORT_LOCK_S
        while True:
            try:
                return cast(T, await self._groups.submit(work))
            except DBAPIError as error:
                if not code_of(error).startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.005)

    async def transact(self, work: Work[T]) -> T:
        cancelled = threading.Event()
        async with self._groups.alone():
            running = asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work, cancelled)
            try:
                return await asyncio.shield(running)
            finally:
                # The next transaction must not get the connection while the thread still uses it.
                cancelled.set()
                while not running.done():
                    with suppress(asyncio.CancelledError, Exception):
                        await asyncio.shield(running)

    async def close(self) -> None:
        await self._groups.finish()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()
        if self._file:
            self._file.close()
        if self._lock:
            self._lock.close()

    def _connect(self) -> Connection:
        self._connection = self._connection or self.engine.connect()
        return self._connection

    def _transact(self, work: Work[T], cancelled: threading.Event) -> T:
        connection = self._connect()
        driver = cast(sqlite3.Connection, connection.connection.driver_connection)
        with connection.begin():
            connection.exec_driver_sql("BEGIN")
            connection.info[schema.CANCELLED] = cancelled
            driver.set_progress_handler(cancelled.is_set, STEPS_BETWEEN_CHECKS)
            try:
                return work(connection)
            finally:
                driver.set_progress_handler(None, 0)
                del connection.info[schema.CANCELLED]

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self.engine.dispose()


def _use_wal(connection: Connection) -> None:
    for statement in ("COMMIT", "PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL"):
        connection.exec_driver_sql(statement)


class Postgres(Database):
    shared = True
    # SQLSTATE classes: bad data, a broken constraint, a limit passed.
    bad_data = ("22", "23", "54")
    # A refused login, an unknown database or schema, a missing privilege, or an unknown or fixed option.
    bad_setup = ("28", "3D", "3F", "42", "55P02", WRONG_SETUP)
    # Corrupt data, and a corrupt index.
    damage_codes = ("XX001", "XX002")
    remedy = "Restore a backup, or run REINDEX if the cause names an index. Then restart Draftwire."

    def __init__(self, url: PostgresUrl) -> None:
        import asyncpg
        from sqlalchemy.ext.asyncio import create_async_engine

        super().__init__(url.name)
        self.outages += (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
        for warning in url.warnings:
            log.warning(warning)

        self._url = url
        self._engine = create_async_engine(
            "postgresql+asyncpg://", async_creator=self.connect, hide_parameters=True, pool_size=CONNECTIONS + 1
        )
        self._queue = asyncio.Semaphore(CONNECTIONS)

    async def connect(self) -> Any:
        """A connection of asyncpg's, outside the pool."""
        import asyncpg

        try:
            connection = await asyncpg.connect(**{"timeout": TIMEOUT_S} | self._url.arguments)
        except asyncpg.ClientConfigurationError as error:
            raise self.refusal(error) from None
        # A frozen replica must not keep its locks past its lease. A pooler would refuse this as a start-up option.
        await connection.execute("SET idle_in_transaction_session_timeout = 3000")
        return connection

    async def attempt(self, work: Work[T], *, urgent: bool = False) -> T:
        async with nullcontext() if urgent else self._queue, asyncio.timeout(TIMEOUT_S):
            return await self.transact(work)

    async def transact(self, work: Work[T]) -> T:
        async with self._engine.begin() as connection:
            return await connection.run_sync(work)

    async def close(self) -> None:
        await self._engine.dispose()


def create_database(url: str) -> Database:
    if postgres := read_postgres_url(url):
        return Postgres(postgres)
    with suppress(ArgumentError, ValueError):
        if (parsed := make_url(url)).get_backend_name() == "sqlite":
            return Sqlite(parsed)
    raise StoreRefused(
        "the store's URL is neither sqlite:///path/to/file.db nor postgresql://user:password@host:port/database. "
        "In a password, write @ as %40."
    )
