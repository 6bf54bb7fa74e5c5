"""Owners for background tasks, and ways to stop, restart and wait for them."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

T = TypeVar("T")

log = structlog.get_logger()


class Tasks:
    """Unlike a task group's, these fail alone: an error is logged and the others go on."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def close(self, grace_s: float = 0) -> None:
        """Cancels all that do not end by themselves within `grace_s`, and waits until they have ended."""
        if grace_s and self._running:
            await asyncio.wait(self._running, timeout=grace_s)
        while self._running:
            self.cancel()
            await asyncio.wait(self._running, timeout=2)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("task failed", exc_info=error)


class BotTasks(Tasks):
    """The tasks that run one bot's jobs, for as long as this process owns it."""

    def __init__(self) -> None:
        super().__init__()
        self.closing = False
        """They are being cancelled. What they leave unfinished is recovered, so they record nothing more."""
        self._idle = 0

    @property
    def is_busy(self) -> bool:
        """Some task will end by itself, so an orderly stop should wait for it."""
        return len(self) > self._idle

    @contextmanager
    def idle(self) -> Iterator[None]:
        """Marks a wait that may never end, and that loses nothing when it is cancelled."""
        self._idle += 1
        try:
            yield
        finally:
            self._idle -= 1

    def cancel(self) -> None:
        self.closing = True
        super().cancel()


class StopScope:
    """How a stop reaches a running job, whatever stage it is in."""

    def __init__(self) -> None:
        self.stopped = False
        self.superseded = False
        """It was stopped because another job takes over its chat messages."""
        self.has_handed_over = False
        """It has ended so that its author's follow-up can go on with its work."""
        self._timeout: asyncio.Timeout | None = None

    def stop(self) -> None:
        self.stopped = True
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    @asynccontextmanager
    async def until_stopped(self) -> AsyncIterator[None]:
        """A stop cancels whatever the block is waiting for, and the code after the block goes on."""
        timeout = asyncio.timeout(0 if self.stopped else None)
        try:
            async with timeout:
                self._timeout = timeout
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
        finally:
            self._timeout = None


async def keep_running(name: str, work: Callable[[], Awaitable[None]]) -> None:
    """For work that must not stay dead: after an unexpected error it is logged and begun again."""

    def report(state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        log.error("background task failed; restarting it", task=name, exc_info=error)

    wait = wait_exponential(0.25, max=30)
    async for attempt in AsyncRetrying(retry=retry_if_exception_type(Exception), wait=wait, before_sleep=report):
        with attempt:
            await work()


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    """Returns when the event is set or the time is up. With None there is no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def in_thread(call: Callable[..., T], *arguments: Any) -> T:
    """Like `asyncio.to_thread`, but a call that hangs holds up neither the exit nor the pool that DNS needs."""
    loop, finished, outcome = asyncio.get_running_loop(), asyncio.Event(), Future[T]()

    def work() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        if not loop.is_closed():
            loop.call_soon_threadsafe(finished.set)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    await finished.wait()
    return outcome.result()
