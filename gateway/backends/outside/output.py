"""Turns what an outside agent says and does into agent events.

An outside agent cannot be asked to write its answer again, so the text is stored before the chat sees it. The methods
that take the agent's output only queue events. `flush` stores the text so far and then emits them, and it runs in the
background for as long as the `async with` block lasts.
"""

import asyncio
import base64
import contextvars
import mimetypes
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Self

from channels.files import File
from gateway.agent.events import (
    AgentEvent,
    MessageEnd,
    MessageUpdate,
    ToolEnd,
    ToolStart,
    ToolUpdate,
)
from gateway.backends.outside.faults import AgentFault
from gateway.batching import Batcher
from gateway.byte_budget import MB, TOTAL_BYTES
from gateway.delivery.checklist import PlanStep
from gateway.growing_share import GrowingShare
from gateway.tasks import wait_at_most
from gateway.tools.errors import ToolError
from providers.events import StreamEvent
from providers.footprint import TEXT_COPIES, TextFootprint
from providers.messages import AssistantMessage, ServerToolCall, ToolCall, ToolResultMessage

MAX_CHARS = 2_000_000
"""Of the text and the reasoning together."""
MAX_LACKING_BYTES = 2 * MB
"""An answer of ordinary length is never cut off for lack of memory."""
MAX_TOOL_CALLS = 5000
TOOL_TIMEOUT_S = 3600.0
"""A build or a test run may say nothing for far longer than a model."""
FLUSH_INTERVAL_S = 0.1
STORED_CHARS_PER_S = 100_000
"""The whole text is stored each time, so a long one is stored less often."""


class Output:
    def __init__(
        self,
        emit: Callable[[AgentEvent], Awaitable[None] | None],
        attach: Callable[[File], Awaitable[None]],
        note: Callable[[str], None],
        save: Callable[[str], Awaitable[None]],
        show_plan: Callable[[Sequence[PlanStep]], None],
        share: GrowingShare | None = None,
    ) -> None:
        self.note = note
        self.show_plan = show_plan
        self._emit = emit
        self._attach = attach
        self._save = save
        self._share = share or GrowingShare(None, "")
        self._footprint = TextFootprint()
        self._pieces: list[str] = []
        self._after_tool = False
        self._message_id: str | None = None
        self._tools: dict[str, ToolCall] = {}
        self._running: set[str] = set()
        self._waiting: deque[AgentEvent | File] = deque()
        self._saved = ""
        self._flushing = asyncio.Lock()
        self._flushes = Batcher[None](self._flush_and_pause, 1, context=contextvars.copy_context())
        self._ended = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self._ended.set()
        await self._flushes.finish()
        await self.flush()

    @property
    def text(self) -> str:
        self._pieces[:] = ["".join(self._pieces)] if self._pieces else []
        return "".join(self._pieces)

    @property
    def awaits_tool(self) -> bool:
        """Some agents report no result, so text that follows a call also ends the wait."""
        return bool(self._running) and self._after_tool

    def add_text(self, delta: str, message_id: str | None = None) -> None:
        """Agents put no separator between their messages, so a new `message_id` begins a new paragraph."""
        if not delta:
            return
        self._count(delta)
        is_new_message = message_id is not None and message_id != self._message_id
        if self._pieces and self._after_tool:
            # The reply begins a new passage after a tool by itself.
            self._pieces.append("\n\n")
        elif self._pieces and is_new_message:
            delta = "\n\n" + delta
        self._after_tool = False
        self._message_id = message_id or self._message_id
        self._pieces.append(delta)
        self._stream(StreamEvent("text_delta", delta=delta))

    def set_text(self, text: str) -> None:
        """Replaces the whole text."""
        if not text.startswith(self.text):
            self._pieces = []
            self._footprint = TextFootprint()
            self._after_tool = False
            self._queue(MessageEnd(AssistantMessage(), discarded=True))
        self.add_text(text.removeprefix(self.text))

    def add_reasoning(self, delta: str) -> None:
        self._count(delta)
        self._stream(StreamEvent("thinking_delta", delta=delta))

    def add_file(self, name: str | None, content: bytes | str, media_type: str | None) -> None:
        name = name or "file" + (mimetypes.guess_extension(media_type or "") or "")
        self._queue(File(name, content, media_type or ""))

    def start_tool(self, call_id: str, name: str) -> None:
        """The agent runs the tool itself. Nothing happens if this call has been started before."""
        if call_id not in self._tools:
            self._begin(call_id, name)
            self._after_tool = True
            self._stream(StreamEvent("server_tool_call", block=ServerToolCall(call_id, str(name))))

    def update_tool(self, call_id: str, update: str) -> None:
        if call_id in self._running:
            self._queue(ToolUpdate(self._tools[call_id], update=str(update)))

    def end_tool(self, call_id: str, *, failed: bool = False) -> None:
        if call_id in self._running:
            self._running.remove(call_id)
            call = self._tools[call_id]
            result = ToolResultMessage(call.id, call.name, [], is_error=failed)
            self._queue(ToolEnd(call, result=result))

    def show_progress(self, name: str, update: str) -> None:
        """Work that is not a tool call shows in the status line as one does, until `end_tool(name)`."""
        if name not in self._running:
            self._queue(ToolStart(self._begin(name, name)))
        self.update_tool(name, update)

    async def make_room(self, size: int) -> None:
        """Waits for the memory to go on reading an event, of which so many bytes have arrived."""
        await self._share.grow(TEXT_COPIES * size)

    async def end_event(self) -> None:
        """Gives back the room that the event took, once its files are stored. Its text keeps a share."""
        if self._share.is_held and any(isinstance(item, File) for item in self._waiting):
            await self.flush()
        await self._share.keep(self._footprint.size)

    async def end_update(self) -> None:
        """For an agent that cannot be held up, because all its conversations come through one pipe."""
        await self.end_event()
        if self._share.lacking > MAX_LACKING_BYTES:
            raise AgentFault("too_large", f"too many long answers at once for the limit of {TOTAL_BYTES // MB} MB")

    async def flush(self) -> None:
        async with self._flushing:
            await self._release(self.text)

    async def end_message(self, record: Callable[[str], Awaitable[None]]) -> None:
        """Shows the text so far and hands it to `record`. What follows is a new message, and `text` begins again."""
        async with self._flushing:
            text, self._pieces = self.text, []
            await self._release(text)
            if not text:
                return
            await record(text)
            self._saved = ""
            # The reply takes the end of a message as the end of the tools that ran within it.
            for call_id in self._running:
                self._queue(ToolStart(self._tools[call_id]))

    async def _release(self, text: str) -> None:
        # What is queued during the write has not been stored, and waits for the next flush.
        count = len(self._waiting)
        if text != self._saved:
            await self._save(text)
            self._saved = text
        for _ in range(count):
            item = self._waiting.popleft()
            if isinstance(item, File):
                await self._send(item)
            elif storing := self._emit(item):
                await storing

    async def _flush_and_pause(self, _: object) -> None:
        await self.flush()
        await wait_at_most(self._ended, FLUSH_INTERVAL_S + len(self._saved) / STORED_CHARS_PER_S)

    async def _send(self, file: File) -> None:
        try:
            await self._attach(file)
        except ToolError as error:
            self.note(str(error))

    def _begin(self, call_id: str, name: str) -> ToolCall:
        if len(self._tools) >= MAX_TOOL_CALLS:
            raise AgentFault("too_large", f"the answer has over {MAX_TOOL_CALLS} tool calls")
        self._running.add(call_id)
        self._tools[call_id] = ToolCall(call_id, str(name), {})
        return self._tools[call_id]

    def _count(self, delta: object) -> None:
        if not isinstance(delta, str):
            raise AgentFault("malformed", f"expected text, and got {type(delta).__name__}")
        self._footprint.add(delta)
        if self._footprint.chars > MAX_CHARS:
            raise AgentFault("too_large", f"the answer has over {MAX_CHARS} characters")

    def _stream(self, event: StreamEvent) -> None:
        self._queue(MessageUpdate(event))

    def _queue(self, item: AgentEvent | File) -> None:
        self._waiting.append(item)
        if not self._flushes.waiting and not self._ended.is_set():
            self._flushes.add(None)


def in_base64(file: File) -> str:
    return base64.b64encode(file.content).decode()
