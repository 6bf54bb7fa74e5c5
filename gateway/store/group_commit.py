"""Runs SQLite's short transactions in groups that share one commit."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from typing import Any, cast

from sqlalchemy import Connection

from gateway.batching import Batcher

MAX_GROUP = 100
_Job = tuple[Callable[[Connection], Any], asyncio.Future[Any]]


class GroupCommit:
    """Statements run on the event loop, and only the commit, which waits for the disk, on a thread.

    A statement takes microseconds, but a thread must win the interpreter's lock back after each one,
    and beside a busy loop that takes milliseconds.
    """

    def __init__(self, connect: Callable[[], Connection], thread: Executor) -> None:
        self._lock = asyncio.Lock()
        """Held while the connection is in a transaction."""
        self._long_work = asyncio.Lock()
        self._connect = connect
        self._thread = thread
        self._jobs = Batcher(self._commit_locked, MAX_GROUP)

    def submit(self, work: Callable[[Connection], Any]) -> asyncio.Future[Any]:
        """The future is done once the work is on the disk."""
        self._jobs.add((work, done := asyncio.get_running_loop().create_future()))
        return done

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Lends the connection to a long transaction. Those queue among themselves, so a group waits for only one.

        Behind them all, the id of a message that has been sent would stay unstored, and a crash would leave a copy.
        """
        async with self._long_work, self._lock:
            yield

    async def finish(self) -> None:
        await self._jobs.finish()

    async def _commit_locked(self, group: list[_Job]) -> None:
        async with self._lock:
            # What has come during the wait joins in, or it would wait for the next long transaction too.
            room = MAX_GROUP - len(group)
            group += self._jobs.waiting[:room]
            del self._jobs.waiting[:room]
            await self._commit([job for job in group if not job[1].done()])

    async def _commit(self, group: list[_Job]) -> None:
        results, at_fault = [], group
        try:
            connection = self._connect()
            driver = cast(sqlite3.Connection, connection.connection.driver_connection)
            changes_before = driver.total_changes
            try:
                connection.exec_driver_sql("BEGIN")
                for job in group:
                    at_fault = [job]
                    results.append(job[0](connection))
                at_fault = group
                if driver.total_changes == changes_before:
                    # With nothing written there is no disk to wait for.
                    connection.commit()
                else:
                    await asyncio.get_running_loop().run_in_executor(self._thread, connection.commit)
            except Exception:
                connection.rollback()
                raise
        except Exception as error:
            self._jobs.waiting[:0] = [job for job in group if job not in at_fault]
            for _, done in at_fault:
                if not done.done():
                    done.set_exception(error)
            return
        for (_, done), result in zip(group, results, strict=True):
            if not done.done():
                done.set_result(result)
