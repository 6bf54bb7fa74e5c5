"""Runs SQLite's short transactions in groups that share one commit."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, cast

from sqlalchemy import Connection

MAX_GROUP = 100
_Job = tuple[Callable[[Connection], Any], asyncio.Future[Any]]


class GroupCommit:
    """Statements run on the event loop, and only the commit, which waits for the disk, on a thread.

    A statement takes microseconds, but a thread must win the interpreter's lock back after each one,
    and beside a busy loop that takes milliseconds.
    """

    def __init__(self, connect: Callable[[], Connection], thread: Executor) -> None:
        self.lock = asyncio.Lock()
        """Held while the connection is in a transaction."""
        self._connect, self._thread = connect, thread
        self._jobs: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    def submit(self, work: Callable[[Connection], Any]) -> asyncio.Future[Any]:
        """The future is done once the work is on the disk."""
        self._jobs.append((work, done := asyncio.get_running_loop().create_future()))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work_through())
        return done

    async def finish(self) -> None:
        if self._worker:
            await self._worker

    async def _work_through(self) -> None:
        while self._jobs:
            async with self.lock:
                group, self._jobs = self._jobs[:MAX_GROUP], self._jobs[MAX_GROUP:]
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
            self._jobs[:0] = [job for job in group if job not in at_fault]
            for _, done in at_fault:
                if not done.done():
                    done.set_exception(error)
            return
        for (_, done), result in zip(group, results, strict=True):
            if not done.done():
                done.set_result(result)
