"""Builds an assistant message piece by piece, and queues an event for each step."""

import re
import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import orjson

from config.payloads import Json
from providers.errors import ProviderError
from providers.events import Checkpoint, EventType, StreamEvent, with_text
from providers.footprint import DATA_COPIES, TextFootprint
from providers.messages import (
    AssistantMessage,
    Block,
    Citation,
    ImageContent,
    ServerToolCall,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolCall,
    Usage,
)

MAX_REPLY_CHARS = 2_000_000
MAX_REPLY_CHARS_WITH_FILES = 16_000_000
MAX_FOOTPRINT_BYTES = 135_000_000
MAX_BLOCKS = 5_000
MAX_CITATIONS = 100
MAX_TOKENS = 10**9
MAX_PIECES = 500
"""A short string takes about ten times the memory of its characters, so this many deltas are joined into one."""
_TEXT_FIELDS = ("id", "call_id", "name", "data")
_WEB_ADDRESS = re.compile(r"https?://\S{1,2000}", re.I)

BeginRest = Callable[[Callable[[], None]], bool]
"""Says whether a stream should rest. If so, it calls the given function when the rest is over."""


class MessageBuilder:
    """At most one text or thinking block is open, the last. Any number of tool calls may be."""

    def __init__(self, origin: str = "") -> None:
        self.events: deque[StreamEvent] = deque()
        self.cut_short = False
        """Set when the token limit ended the reply."""
        self.begin_rest: BeginRest | None = None
        """Set by a reader that can sometimes wait for the next deltas."""
        self.merges_deltas = False
        """A delta joins the one before it, if that one's event has not been taken yet."""
        self.extra_usage: Usage | None = None
        self.cache_read_tokens = self.cache_write_tokens = 0
        self._state = Checkpoint(origin)
        self._open: Literal["text", "thinking"] | None = None
        self._last = -1
        self._pieces: list[str] = []
        self._arguments: dict[int, list[str]] = {}
        self._call_ids: set[str] = set()
        self._citations: dict[str, Citation] = {}
        self._text = TextFootprint()
        self._data_bytes = 0
        """Of the images in base64, and of what the provider's own tools gave."""
        self._max_size = MAX_REPLY_CHARS
        self._emit("start")

    @property
    def message(self) -> AssistantMessage:
        message, extra = self._state.message(len(self._pieces)), self.extra_usage
        return replace(
            message,
            extra_usage=extra and Usage(_tokens(extra.input_tokens), _tokens(extra.output_tokens)),
            cache_read_tokens=_tokens(self.cache_read_tokens),
            cache_write_tokens=_tokens(self.cache_write_tokens),
            citations=tuple(self._citations.values()),
        )

    @property
    def usage(self) -> Usage | None:
        return self._state.usage

    @property
    def footprint(self) -> int:
        return self._text.size + DATA_COPIES * self._data_bytes

    def text(self, delta: str) -> None:
        if delta:
            if self._open != "text":
                self.begin("text")
            self._extend("text_delta", delta)

    def thinking(self, delta: str) -> None:
        if delta:
            if self._open != "thinking":
                self.begin("thinking")
            self._extend("thinking_delta", delta)

    def begin(self, kind: Literal["text", "thinking"], native: Json | None = None) -> int:
        """Opens a new block and gives its index."""
        self._append(TextContent("", native) if kind == "text" else ThinkingContent("", native))
        self._open = kind
        self._state = self._state._replace(pieces=self._pieces)
        self._emit("text_start" if kind == "text" else "thinking_start", self._last)
        return self._last

    def end(self) -> None:
        """Closes the open text or thinking block, if there is one."""
        if self._open:
            self._put(self._last, with_text(self._state.blocks[-1], "".join(self._pieces)))
            kind = self._open
            self._open = None
            self._pieces = []
            self._state = self._state._replace(pieces=None)
            self._emit("text_end" if kind == "text" else "thinking_end", self._last)

    def amend(self, index: int, **fields: Any) -> None:
        """Fills in what arrived after a block began, such as a signature."""
        self._put(index, replace(self._state.blocks[index], **fields))

    def begin_call(self, call_id: str | None, name: str, native: Json | None = None) -> int:
        if not isinstance(call_id, str) or not call_id or call_id in self._call_ids:
            call_id = secrets.token_hex(5)[:9]  # Nine alphanumerics is the one shape that every server takes.
        self._call_ids.add(call_id)
        call = ToolCall(call_id, name, {}, native=native)
        self._append(call)
        self._arguments[self._last] = []
        self._emit("toolcall_start", self._last, call)
        return self._last

    def call_arguments(self, index: int, arguments: Any) -> None:
        """Adds a piece of JSON text, or the whole arguments if they come already parsed."""
        if arguments:
            delta = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
            self._count(delta)
            append_piece(self._arguments[index], delta)
            self.events.append(StreamEvent("toolcall_delta", index, delta, self._state, len(self._pieces)))

    def end_call(self, index: int) -> None:
        source = "".join(self._arguments.pop(index))
        if (arguments := parse_arguments(source)) is None:
            self.amend(index, malformed_arguments=source)
        else:
            self.amend(index, arguments=arguments)
        self._emit("toolcall_end", index, self._state.blocks[index])

    def add(self, block: Block) -> int:
        """Adds a block that is already whole, and gives its index."""
        match block:
            case TextContent():
                self.begin("text", block.native)
                self.text(block.text)
            case ThinkingContent():
                self.begin("thinking", block.native)
                self.thinking(block.thinking)
            case ToolCall():
                index = self.begin_call(block.id, block.name, block.native)
                self.call_arguments(index, block.malformed_arguments or block.arguments)
                self.end_call(index)
            case ImageContent():
                self._count_data(len(block.data))
                self._append(block)
            case ServerToolCall() | ServerToolResult():
                self._count_data(len(str(block.native)))
                self._append(block)
                self._emit(block.type, self._last, block)
        self.end()
        return self._last

    def cite(self, url: object, title: object = None) -> None:
        """Adds a source, once. Anything but a web address is ignored, such as the name of an uploaded document."""
        if not isinstance(url, str) or not _WEB_ADDRESS.fullmatch(url):
            return
        known = self._citations.get(url)
        if len(self._citations) < MAX_CITATIONS and not (known and known.title):
            self._citations[url] = Citation(url, title[:500] if isinstance(title, str) else "")

    def report_usage(self, input_tokens: int | None, output_tokens: int | None) -> None:
        usage = Usage(_tokens(input_tokens), _tokens(output_tokens))
        if (input_tokens, output_tokens) != (None, None) and usage != self.usage:
            self._state = self._state._replace(usage=usage)
            self._emit("usage")

    def finish(self) -> AssistantMessage:
        self.end()
        if self.cut_short:
            return replace(without_calls(self.message), stop_reason="length")
        for index in list(self._arguments):
            self.end_call(index)
        message = self.message
        return replace(message, stop_reason="tool_use") if message.tool_calls else message

    def fail(self, error: ProviderError) -> AssistantMessage:
        self.end()
        return replace(
            without_calls(self.message),
            stop_reason="error",
            error_kind=error.kind,
            error_message=error.cause,
            retries_spent=error.retries_spent,
        )

    def _extend(self, event: EventType, delta: str) -> None:
        self._count(delta)
        if self.merges_deltas and self.events and (waiting := self.events[-1]).type == event:
            waiting.delta = self._pieces[-1] = waiting.delta + delta
        else:
            if len(self._pieces) == MAX_PIECES:
                # This makes a new list, because earlier events still read their text from the old one.
                self._pieces = ["".join(self._pieces)]
                self._state = self._state._replace(pieces=self._pieces)
            self._pieces.append(delta)
            self.events.append(StreamEvent(event, self._last, delta, self._state, len(self._pieces)))

    def _count(self, delta: str) -> None:
        if delta.__class__ is not str:
            raise TypeError("a delta is not text")
        self._text.add(delta)
        if self._text.chars <= MAX_REPLY_CHARS:
            return
        self._check_footprint()
        # One picture written as a `data:` address can be this long.
        if self._max_size == MAX_REPLY_CHARS and ";base64," in self.message.text + delta:
            self._max_size = MAX_REPLY_CHARS_WITH_FILES
        if self._text.chars > self._max_size:
            raise ProviderError("too_large", f"The reply is longer than {self._max_size:,} characters")

    def _count_data(self, size: int) -> None:
        self._data_bytes += size
        self._check_footprint()

    def _check_footprint(self) -> None:
        if self.footprint > MAX_FOOTPRINT_BYTES:
            raise ProviderError("too_large", f"The reply would take over {MAX_FOOTPRINT_BYTES // 10**6} MB of memory")

    def _append(self, block: Block) -> None:
        self.end()
        if self._last + 1 == MAX_BLOCKS:
            raise ProviderError("too_large", f"The reply has more than {MAX_BLOCKS:,} blocks")
        self._last += 1
        self._put(self._last, block)

    def _put(self, index: int, block: Block) -> None:
        # A block with anything else in these fields could be stored, but never loaded again.
        if not all(isinstance(getattr(block, field, ""), str) for field in _TEXT_FIELDS):
            raise TypeError("a field of a block is not text")
        blocks = self._state.blocks
        self._state = self._state._replace(blocks=(*blocks[:index], block, *blocks[index + 1 :]))

    def _emit(self, event: EventType, index: int | None = None, block: Block | None = None) -> None:
        self.events.append(StreamEvent(event, index, "", self._state, len(self._pieces), block))


def append_piece(pieces: list[str], delta: str) -> None:
    if len(pieces) >= MAX_PIECES:
        pieces[:] = ["".join(pieces)]
    pieces.append(delta)


def _tokens(reported: object) -> int:
    """A count that makes no sense is taken as 0, because the reply is still good."""
    return int(reported) if isinstance(reported, int | float) and 0 <= reported <= MAX_TOKENS else 0


def parse_arguments(source: str) -> Json | None:
    """None if the text is not a JSON object. Nothing at all, or null, means no arguments."""
    try:
        value = orjson.loads(source.strip() or "null")
    except orjson.JSONDecodeError:
        return None
    return {} if value is None else value if isinstance(value, dict) else None


def without_calls(message: AssistantMessage) -> AssistantMessage:
    return replace(message, content=[block for block in message.content if not isinstance(block, ToolCall)])
