"""The state of one `prompt()` or `resume()`: who listens to it, and how it is aborted."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any, cast

import structlog

from gateway.agent.events import (
    AgentEvent,
    MessageEnd,
    MessageStart,
)
from providers.messages import Message

log = structlog.get_logger()

Listener = Callable[[AgentEvent, asyncio.Event], Awaitable[object] | object]


class AgentRun:
    """A run takes place in its caller's task.

    An abort cancels that task, but only while it waits inside `interruptible()`, which is where it waits for the model
    and for tools. Listeners are never interrupted by an abort, because they may be storing a message.

    A cancellation from outside is treated as an abort too. The run ends in the usual way, so that every start event
    gets its end event, and `raise_if_cancelled` then passes the cancellation on to the caller.
    """

    def __init__(self, listeners: tuple[Listener, ...]) -> None:
        self.listeners = listeners
        self.signal = asyncio.Event()
        self.on_abort: Callable[[], object] | None = None
        """Stops the model call or the tools at once, even while the run is waiting for a listener."""
        self._task = cast(asyncio.Task[Any], asyncio.current_task())
        self._earlier_cancellations = self._task.cancelling()
        self._cancellation = asyncio.CancelledError()
        self._interruptible = False
        self.interrupted = False
        """True from when an abort cancels the task until the task leaves `interruptible()`."""

    def abort(self) -> None:
        if self.signal.is_set():
            return
        self.signal.set()
        if self._interruptible:
            self.interrupted = self._task.cancel()
        if self.on_abort:
            self.on_abort()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """An abort leaves this block without an exception. If a listener is running, it finishes first."""
        self._interruptible = True
        try:
            yield
        except asyncio.CancelledError as cancellation:
            self._cancellation = cancellation
            self.signal.set()
        finally:
            self._interruptible = False
            if self.interrupted:
                self.interrupted = False
                self._task.uncancel()

    async def emit(self, event: AgentEvent) -> None:
        interruptible, self._interruptible = self._interruptible, False
        for listener in self.listeners:
            try:
                outcome = listener(event, self.signal)
                if outcome is not None and isawaitable(outcome):
                    await outcome
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and self._cancelled:
                    self._cancellation = error
                    self.abort()
                else:
                    log.exception("listener failed", event_type=event.type)
        if interruptible and self.signal.is_set():
            raise self._cancellation
        self._interruptible = interruptible

    async def add(self, message: Message, history: list[Message], position: int | None = None) -> None:
        """Adds a finished message to the history, between its `message_start` and `message_end` events."""
        await self.emit(MessageStart(message))
        history.insert(len(history) if position is None else position, message)
        await self.emit(MessageEnd(message))

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise self._cancellation

    @property
    def _cancelled(self) -> bool:
        return self._task.cancelling() > self._earlier_cancellations
