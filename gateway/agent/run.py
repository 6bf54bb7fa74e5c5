"""One run's listeners and its abort: which waits may be cut short, and which may not."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any, cast

import structlog

from gateway.agent.events import AgentEvent
from providers.messages import Message

log = structlog.get_logger()

Listener = Callable[[AgentEvent, asyncio.Event], Awaitable[object] | object]


class Run:
    """A run takes place in its caller's task.

    Cancelling that task counts as an abort, so the run winds down by its usual path, with every event paired,
    and `raise_if_cancelled` then lets the cancellation go on.
    """

    def __init__(self, listeners: tuple[Listener, ...]) -> None:
        self.listeners = listeners
        self.signal = asyncio.Event()
        self.on_abort: Callable[[], object] | None = None
        """Stops the work in hand at once, even while a listener holds the run."""
        self._task = cast(asyncio.Task[Any], asyncio.current_task())
        self._earlier_cancellations = self._task.cancelling()
        self._cancellation = asyncio.CancelledError()
        self._interruptible = False
        self.interrupted = False
        """An abort has cancelled the wait that the run is in."""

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
        """An abort ends the block early and quietly: at once, or as soon as the listeners have returned."""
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
        """Announces a message that is already whole. The history has it by its `message_end`."""
        await self.emit(AgentEvent("message_start", message))
        history.insert(len(history) if position is None else position, message)
        await self.emit(AgentEvent("message_end", message))

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise self._cancellation

    @property
    def _cancelled(self) -> bool:
        return self._task.cancelling() > self._earlier_cancellations
