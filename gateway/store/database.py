"""Runs transactions, and waits out a database that is full, locked or away."""

import asyncio
import fcntl
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, ClassVar, TypeVar

import structlog
from sqlalchemy import URL, Connection, create_engine, make_url
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from channels.base import Finding
from gateway.store import schema
from gateway.store.errors import StoreRefused

T = TypeVar("T")
Work = Callable[[Connection], T]
TIMEOUT_S = 10.0
log = structlog.get_logger()


class Database(ABC):
    shared: ClassVar[bool]
    """Other replicas may be using it."""
    outages: tuple[type[Exception], ...] = (DBAPIError, PoolTimeout, OSError)

    def __init__(self) -> None:
        self._stalled: dict[object, str] = {}

    @property
    def error(self) -> str | None:
        """Why a transaction is waiting, if one is."""
        return next(iter(self._stalled.values()), None)

    def claim(self) -> None:  # noqa: B027
        """Refuses a store that only one process may use, if another is using it."""

    async def open(self) -> None:
        await self.run(schema.prepare)

    async def run(self, work: Work[T]) -> T:
        """Runs `work` in one transaction, again and again until that commits. So `work` must bear repeating."""
        ticket, delay = object(), 0.05
        try:
            while True:
                try:
                    return await self.attempt(work)
                except (IntegrityError, DataError):
                    raise
                except self.outages as error:
                    if not self._stalled:
                        log.error("the store is unavailable; waiting for it", cause=cause_of(error))
                    self._stalled[ticket] = cause_of(error)
                await asyncio.sleep(delay := min(1.0, delay * 2))
        finally:
            self._stalled.pop(ticket, None)

    @abstractmethod
    async def attempt(self, work: Work[T]) -> T: ...

    @abstractmethod
    async def close(self) -> None: ...


class Sqlite(Database):
    """One connection on one thread: a whole transaction costs the event loop a single hand-over."""

    shared = False

    def __init__(self, url: URL) -> None:
        super().__init__()
        self.path = Path(url.database or "")
        self._engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 1, "isolation_level": None})
        self._thread = ThreadPoolExecutor(1, "store")
        self._connection: Connection | None = None
        self._lock: IO[str] | None = None

    async def open(self) -> None:
        await super().open()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._use_wal)

    async def attempt(self, work: Work[T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()
        if self._lock:
            self._lock.close()

    def claim(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = Path(f"{self.path.resolve()}.lock").open("a")  # noqa: SIM115
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreRefused(
                f"another Draftwire process is using {self.path}, and two would answer everything twice. "
                "Stop it, or set storage.url to PostgreSQL to run several."
            ) from None
        except OSError as error:
            raise StoreRefused(f"cannot write to {self.path.parent}: {error.strerror}. Check storage.url.") from None

    def _transact(self, work: Work[T]) -> T:
        connection = self._connection = self._connection or self._engine.connect()
        with connection.begin():
            connection.exec_driver_sql("BEGIN")
            return work(connection)

    def _use_wal(self) -> None:
        assert self._connection
        with self._connection.begin():
            self._connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            self._connection.exec_driver_sql("PRAGMA synchronous=FULL")

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._engine.dispose()


class Postgres(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        import asyncpg
        from sqlalchemy.ext.asyncio import create_async_engine

        super().__init__()
        self.outages += (asyncpg.PostgresError, asyncpg.InterfaceError)
        dsn = url.set(drivername="postgresql").render_as_string(hide_password=False)
        # A frozen replica must not keep its locks past its lease.
        settings = {"idle_in_transaction_session_timeout": "3000"}
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=lambda: asyncpg.connect(dsn, timeout=TIMEOUT_S, server_settings=settings),
            hide_parameters=True,
        )

    async def attempt(self, work: Work[T]) -> T:
        async with asyncio.timeout(TIMEOUT_S), self._engine.begin() as connection:
            return await connection.run_sync(work)

    async def close(self) -> None:
        await self._engine.dispose()


def create_database(url: str) -> Database:
    parsed = make_url(url)
    return Sqlite(parsed) if parsed.get_backend_name() == "sqlite" else Postgres(parsed)


def cause_of(error: Exception) -> str:
    return str(getattr(error, "orig", None) or error) or type(error).__name__


async def diagnose(url: str) -> Finding:
    database = create_database(url)
    try:
        if isinstance(database, Sqlite) and not database.path.exists():
            return Finding("ok", f"{database.path} will be created")
        return Finding("ok", f"schema {await database.attempt(schema.revision_of) or 'not yet created'}")
    except StoreRefused as error:
        return Finding("error", str(error))
    except database.outages as error:
        return Finding("error", f"{cause_of(error)}. Check storage.url.")
    finally:
        await database.close()
