"""One model call, pulled event by event."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from typing import Any, Self

from providers.builder import BeginRest, MessageBuilder, without_calls
from providers.errors import ProviderError
from providers.events import StreamEvent
from providers.messages import AssistantMessage

Source = AsyncGenerator[AssistantMessage | None, None]


class MessageStream:
    """`source` writes to the builder that it is given, and yields whenever there is something to pass on:

        async def source(builder):
            for word in ("Hello ", "there"):
                builder.text(word)
                yield

    It ends by returning, by raising `ProviderError`, or by yielding a finished message of its own.
    It runs only while somebody waits for an event, so nothing queues up.
    """

    def __init__(self, source: Callable[[MessageBuilder], Source], origin: str = "") -> None:
        self._builder = MessageBuilder(origin)
        self._events = self._builder.events
        self._source: Source | None = source(self._builder)
        self._latest = self._events[0]
        self._reader: asyncio.Task[Any] | None = None
        self._waiting = False
        self._interrupted = False

    def rest_when(self, begin_rest: BeginRest) -> None:
        """Between two reads, a stream from a server then asks whether its next deltas can wait."""
        self._builder.begin_rest = begin_rest

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StreamEvent:
        while not self._events:
            if self._source is None:
                raise StopAsyncIteration
            if self._waiting:
                raise RuntimeError("another task is already reading this stream")
            if (reader := asyncio.current_task()) is not self._reader:
                self._follow(reader)
            self._waiting = True
            try:
                if message := await self._source.__anext__():
                    self._end(message)
            except StopAsyncIteration:
                self._end(self._builder.finish())
            except ProviderError as error:
                self._end(self._builder.fail(error))
            except asyncio.CancelledError:
                self._abort()
                if not (self._interrupted and reader and reader.uncancel() == 0):
                    raise
            except BaseException:  # A source that crashed must not look finished to the next reader.
                self._abort()
                raise
            finally:
                self._waiting = False
        self._latest = event = self._events.popleft()
        return event

    async def result(self) -> AssistantMessage:
        """Drains the events that are left, and gives the message."""
        async for _ in self:
            pass
        return self._latest.partial

    async def aclose(self) -> None:
        """Closes the connection now, from any task. The message keeps the text that was read."""
        source, reader = self._source, self._reader
        self._abort()
        if source and self._waiting and reader:
            # A running generator cannot be closed, so its reader is woken as `asyncio.timeout` would wake it.
            self._interrupted = True
            reader.cancel()
            await asyncio.sleep(0)
        elif source:
            await source.aclose()

    def _follow(self, reader: asyncio.Task[Any] | None) -> None:
        """Watches the reading task, which may be cancelled between two events, where the stream cannot see it."""
        if self._reader:
            self._reader.remove_done_callback(self._reader_ended)
        if reader:
            reader.add_done_callback(self._reader_ended)
        self._reader = reader

    def _reader_ended(self, reader: asyncio.Task[Any]) -> None:
        if reader.cancelled() or reader.cancelling():
            self._abort()

    def _abort(self) -> None:
        if self._latest.type not in ("done", "error"):
            self._events.clear()
            message = without_calls(self._latest.partial)
            self._end(replace(message, stop_reason="aborted", error_message="The call was aborted."))

    def _end(self, message: AssistantMessage) -> None:
        self._source = None  # asyncio closes a generator that is dropped unfinished.
        self._follow(None)
        failed = message.stop_reason in ("error", "aborted")
        self._events.append(
            StreamEvent("error" if failed else "done", None, "", message, 0, None, message.error_message)
        )
