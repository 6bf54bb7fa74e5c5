"""Tells from a daemon's store which replies have ended. Replicas share a store, and so they share these too."""

import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache

import asyncpg

from tests.daemon import until

COMMIT_S = 0.03
READ_AGAIN_S = 0.5
# A turn that hands over to another, or whose question is changed, goes on as the same reply to those who read it.
ENDED_REPLIES = """
    SELECT answered_at FROM outcomes
    WHERE answered_at IS NOT NULL AND outcome != 'merged' AND cause != 'the question was changed'
"""


def ended_replies(daemon):
    """For each reply that is delivered or given up, when the model was done. Empty while the store cannot be read."""
    return [answered_at for (answered_at,) in stored_rows(daemon, ENDED_REPLIES)]


def stored_rows(daemon, query):
    url = daemon.config.get("storage", {}).get("url", "sqlite:///data/draftwire.db")
    try:
        if url.startswith("sqlite"):
            return _from_sqlite(daemon.home / url.partition(":///")[2], query)
        return _POSTGRES.fetch(url, query)
    except (sqlite3.OperationalError, asyncpg.PostgresError, asyncpg.InterfaceError, OSError):
        return []


async def replied(daemon, count=1):
    await until(lambda: len(ended_replies(daemon)) >= count, 90)


def _from_sqlite(path, query):
    """Opening a store costs far more than the query, so one that nobody writes to is read only now and then."""
    log = path.with_name(f"{path.name}-wal")
    with suppress(FileNotFoundError):
        if time.time() - (written_at := log.stat().st_mtime) > COMMIT_S:
            return _read_at_rest(path, query, written_at, time.time() // READ_AGAIN_S)
    return _read(path, query)


@lru_cache(maxsize=8)
def _read_at_rest(path, query, *moment):
    return _read(path, query)


def _read(path, query):
    # A reader that may write would tidy up the write-ahead log of a killed daemon, which is the next daemon's work.
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as store:
        return store.execute(query).fetchall()


class _PostgresReader:
    """Keeps its latest connection, because signing in costs more than many queries. Callers need not await it."""

    def __init__(self):
        self._thread = ThreadPoolExecutor(1)
        self._runner = asyncio.Runner()
        self._url = None
        self._connection = None

    def fetch(self, url, query):
        return self._thread.submit(self._runner.run, self._fetch(url, query)).result()

    async def _fetch(self, url, query):
        if self._connection and url != self._url:
            self._connection.terminate()
        if not self._connection or self._connection.is_closed():
            self._connection = await asyncpg.connect(url, timeout=10)
            self._url = url
        return await self._connection.fetch(query, timeout=10)


_POSTGRES = _PostgresReader()
