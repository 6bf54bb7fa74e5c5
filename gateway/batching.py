"""Lets those who come while a write is under way share the next one."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Batcher(Generic[T]):
    """Hands what has been added to `write`, one batch at a time and in order. It has no task while it is idle.

    Those who add wait for their write, or add once for each turn in progress, and that bounds the queue.
    """

    def __init__(
        self,
        write: Callable[[list[T]], Awaitable[None]],
        most: int,
        before: Callable[[], Awaitable[object]] | None = None,
        context: contextvars.Context | None = None,
    ) -> None:
        """`before` is awaited ahead of each batch, which takes in what comes meanwhile.

        The writes run in `context`. By default that is empty, so a shared write has no one caller's log fields.
        """
        self.waiting: list[T] = []
        self._write = write
        self._most = most
        self._before = before
        self._context = context
        self._failure: Exception | None = None
        self._worker: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._worker and not self._worker.done())

    def add(self, item: T) -> None:
        self.waiting.append(item)
        if not self.is_busy:
            self._worker = asyncio.create_task(self._work_through(), context=self._context or contextvars.Context())

    async def finish(self, patience_s: float | None = None) -> None:
        """Waits until all is written, and raises the first failure. What is left after `patience_s` is given up."""
        if self._worker:
            try:
                await asyncio.wait([self._worker], timeout=patience_s)
            finally:
                if self._worker.cancel():
                    await asyncio.wait([self._worker])
        if self._failure:
            raise self._failure

    async def _work_through(self) -> None:
        while self.waiting:
            if self._before:
                await self._before()
            batch, self.waiting = self.waiting[: self._most], self.waiting[self._most :]
            try:
                await self._write(batch)
            except Exception as error:
                self._failure = self._failure or error
