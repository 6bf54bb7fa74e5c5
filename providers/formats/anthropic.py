"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from config.payloads import Json
from providers.builder import MessageBuilder, parse_arguments
from providers.errors import ProviderError, refusal
from providers.messages import (
    AssistantMessage,
    Block,
    ImageContent,
    Message,
    ServerToolCall,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    images_in,
)
from providers.wire import Decoder, Format, Request, present

SERVER_TOOLS: dict[str, Json] = {
    "web_search": {"type": "web_search_20250305", "name": "web_search"},
    "code_execution": {"type": "code_execution_20250825", "name": "code_execution"},
}
DEFAULT_MAX_TOKENS = 8192
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 23000}
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3|[a-z]+-4(?![-.][6-9]))")
_TAKES_TEMPERATURE = re.compile(r"claude-(3|[a-z]+-4(?![-.][7-9]))")
_THINKS_BY_DEFAULT = re.compile(r"fable|mythos|claude-[a-z]+-[5-9]")
_ALWAYS_THINKS = re.compile(r"fable|mythos|claude-[a-z]+-(5[-.][5-9]|[6-9])")
_CACHED = {"cache_control": {"type": "ephemeral"}}


def _body(request: Request) -> Json:
    settings = request.settings
    turns = _turns(request.messages)
    system: list[Json] = [{"type": "text", "text": request.system_prompt}] if request.system_prompt.strip() else []
    if settings.prompt_caching:
        for blocks in [system, *(turn["content"] for turn in turns[-1:] if turn["role"] == "user")]:
            if blocks:
                blocks[-1] = blocks[-1] | _CACHED
    reasoning = _reasoning(request, turns)
    thinks = reasoning.get("thinking", {}).get("type") in ("enabled", "adaptive")
    takes_temperature = "claude" not in request.model or _TAKES_TEMPERATURE.search(request.model)
    return present(
        model=request.model,
        system=system,
        messages=turns,
        stream=request.stream,
        temperature=settings.temperature if takes_temperature and not thinks else None,
        **_tools(request),
        **{"max_tokens": settings.max_tokens or DEFAULT_MAX_TOKENS} | reasoning,
    )


def _tools(request: Request) -> Json:
    tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
    if offered := tools + request.server_tools(SERVER_TOOLS):
        return {"tools": offered}
    # A history with calls needs their tools to be defined, even when none may be used.
    used = sorted({message.tool_name for message in request.messages if isinstance(message, ToolResultMessage)})
    retired = [{"name": name, "input_schema": {"type": "object"}} for name in used]
    return {"tools": retired, "tool_choice": {"type": "none"}} if used else {}


def _effort(request: Request) -> str | None:
    """The configured effort, or the nearest that the model has."""
    match request.settings.reasoning_effort:
        case "none" if _ALWAYS_THINKS.search(request.model):
            return "low"
        case "xhigh" if re.search(r"claude-\w+-4[-.]6", request.model):
            return "high"
    return request.settings.reasoning_effort


def _reasoning(request: Request, turns: list[Json]) -> Json:
    effort = _effort(request)
    if effort is None and _THINKS_BY_DEFAULT.search(request.model):
        # Its thinking counts toward `max_tokens`, and arrives as empty blocks unless a summary is asked for.
        limit = request.settings.max_tokens or DEFAULT_MAX_TOKENS + THINKING_BUDGETS["high"]
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "max_tokens": limit}
    if effort is None:
        return {}
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    budget = THINKING_BUDGETS[effort]
    limit = request.settings.max_tokens or DEFAULT_MAX_TOKENS + budget
    if "claude" in request.model and not _BEFORE_ADAPTIVE_THINKING.search(request.model):
        return {
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": "low" if effort == "minimal" else effort},
            "max_tokens": limit,
        }
    if limit <= THINKING_BUDGETS["minimal"] or _in_round_begun_without_thinking(turns):
        return {}
    budget = max(THINKING_BUDGETS["minimal"], min(budget, limit * 3 // 4))
    return {"thinking": {"type": "enabled", "budget_tokens": budget}, "max_tokens": limit}


def _in_round_begun_without_thinking(turns: list[Json]) -> bool:
    """Budgeted thinking cannot be switched on in the middle of a tool round, as it would be after a failover."""
    opening = None
    for turn in reversed(turns):
        first = turn["content"][0]["type"]
        if turn["role"] == "assistant":
            opening = first
        elif first != "tool_result":
            break
    return opening not in (None, "thinking", "redacted_thinking")


def _turns(messages: Sequence[Message]) -> list[Json]:
    turns: list[Json] = []
    unpaired = _unpaired_server_calls(messages)
    for message in messages:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        blocks = list(_blocks(message, unpaired))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return turns


def _unpaired_server_calls(messages: Sequence[Message]) -> set[str]:
    """A server call may wait for its result only until the user speaks again."""
    unpaired: set[str] = set()
    waiting: set[str] = set()
    for message in messages:
        if isinstance(message, UserMessage):
            unpaired |= waiting
            waiting.clear()
        for block in message.content:
            if isinstance(block, ServerToolCall):
                waiting.add(block.id)
            elif isinstance(block, ServerToolResult):
                if block.call_id not in waiting:
                    unpaired.add(block.call_id)
                waiting.discard(block.call_id)
    return unpaired


def _blocks(message: Message, unpaired: set[str]) -> Iterator[Json]:
    if isinstance(message, ToolResultMessage):
        yield {
            "type": "tool_result",
            "tool_use_id": message.tool_call_id,
            "content": list(_content(message.content, unpaired)) if images_in(message) else message.text,
            "is_error": message.is_error,
        }
    else:
        yield from _content(message.content, unpaired)


def _content(blocks: Sequence[Block], unpaired: set[str]) -> Iterator[Json]:
    gap = ""
    for block in blocks:
        if isinstance(block, TextContent) and not block.text.strip():
            gap += block.text  # A block of only white space is rejected.
        elif isinstance(block, TextContent):
            yield {"type": "text", "text": gap + block.text, **(block.native or {})}
            gap = ""
        elif encoded := _block(block, unpaired):
            yield encoded


def _block(block: Block, unpaired: set[str]) -> Json | None:
    match block:
        case ImageContent():
            return {"type": "image", "source": {"type": "base64", "media_type": block.media_type, "data": block.data}}
        case ToolCall():
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}
        case ThinkingContent(native={"signature": signature}):
            return {"type": "thinking", "thinking": block.thinking, "signature": signature}
        case ServerToolCall(id=call_id) | ServerToolResult(call_id=call_id) if call_id in unpaired:
            return None
    return block.native


@dataclass(slots=True)
class _OpenBlock:
    start: Json
    index: int
    pieces: list[str] = field(default_factory=list)
    """Of a thinking block's signature, or of a call's input."""
    citations: list[Json] = field(default_factory=list)


class MessagesDecoder(Decoder):
    def __init__(self, builder: MessageBuilder) -> None:
        super().__init__(builder)
        self._open: dict[int, _OpenBlock] = {}
        self._id: str | None = None
        self._stop_reason: str | None = None
        self._before_pause = builder.usage or Usage(0, 0)
        self._cached_before_pause = builder.cache_read_tokens, builder.cache_write_tokens
        self._usage: Json = {}

    def feed(self, payload: Json) -> None:
        match payload.get("type"):
            case "content_block_delta":
                self._delta(payload["index"], payload["delta"])
            case "content_block_start":
                self._start(payload["index"], payload["content_block"])
            case "content_block_stop":
                self._stop(payload["index"])
            case "message_start":
                earlier, self._id = self._id, payload["message"].get("id")
                if earlier and earlier != self._id:  # A proxy has retried, and joined the two streams.
                    raise ProviderError("truncated", "The reply was truncated: another began before its end marker")
                self._message(payload["message"])
            case "message_delta":
                self._message({"usage": payload.get("usage")} | (payload.get("delta") or {}))
            case "message_stop":
                self.ended = True

    def feed_whole(self, body: Json) -> None:
        self._message(body | {"content": body["content"]})
        self.ended = True

    def close(self) -> None:
        for position in list(self._open):
            self._stop(position)
        if self._stop_reason == "refusal":
            raise refusal("refusal")
        if self._stop_reason == "schema_enforcement_failed":
            raise ProviderError("unavailable", "The model's output did not fit its schema")
        if self._stop_reason == "model_context_window_exceeded" and not self.builder.message.text:
            raise ProviderError("context_overflow", "The context window filled up before the answer began")
        self.builder.cut_short = self._stop_reason in ("max_tokens", "model_context_window_exceeded")
        self.paused = self._stop_reason == "pause_turn"

    def _message(self, message: Json) -> None:
        for position, block in enumerate(message.get("content") or ()):
            self._start(position, block)
            self._stop(position)
        self._stop_reason = message.get("stop_reason") or self._stop_reason
        if usage := message.get("usage"):
            self._usage |= present(**usage)
            read, written = self._cached_before_pause
            self.builder.cache_read_tokens = read + self._usage.get("cache_read_input_tokens", 0)
            self.builder.cache_write_tokens = written + self._usage.get("cache_creation_input_tokens", 0)
            if cached := self.builder.cache_read_tokens + self.builder.cache_write_tokens:
                self.builder.extra_usage = Usage(cached, 0)
            self.builder.report_usage(
                self._before_pause.input_tokens + self._usage.get("input_tokens", 0),
                self._before_pause.output_tokens + self._usage.get("output_tokens", 0),
            )

    def _start(self, position: int, block: Json) -> None:
        builder, kind = self.builder, block["type"]
        if kind == "text":
            index = builder.begin("text")
            builder.text(block.get("text") or "")
        elif kind in ("thinking", "redacted_thinking"):
            index = builder.begin("thinking", block if kind == "redacted_thinking" else None)
            builder.thinking(block.get("thinking") or "")
        elif kind == "tool_use":
            index = builder.begin_call(block.get("id"), block["name"])
        elif kind.endswith("_tool_use"):
            index = builder.add(ServerToolCall(block["id"], block["name"]))
        elif kind.endswith("_tool_result"):
            index = builder.add(ServerToolResult(block.get("tool_use_id") or "", block))
        else:
            return
        self._open[position] = _OpenBlock(block, index, citations=list(block.get("citations") or ()))

    def _delta(self, position: int, delta: Json) -> None:
        kind = delta.get("type")
        if kind == "text_delta":
            self.builder.text(delta["text"])
        elif kind == "thinking_delta":
            self.builder.thinking(delta["thinking"])
        elif block := self._open.get(position):
            if kind == "citations_delta":
                block.citations.append(delta["citation"])
            elif piece := delta.get("partial_json") or delta.get("signature"):
                block.pieces.append(piece)
                if block.start["type"] == "tool_use":
                    self.builder.call_arguments(block.index, piece)

    def _stop(self, position: int) -> None:
        if not (block := self._open.pop(position, None)):
            return
        kind, joined = block.start["type"], "".join(block.pieces)
        if kind == "tool_use":
            self.builder.call_arguments(block.index, None if joined else block.start.get("input"))
            self.builder.end_call(block.index)
        elif kind == "thinking":
            self.builder.amend(block.index, native={"signature": joined or block.start.get("signature") or ""})
        elif kind.endswith("_tool_use"):
            arguments = parse_arguments(joined) or block.start.get("input") or {}
            self.builder.amend(block.index, native=block.start | {"input": arguments})
        elif block.citations:
            self.builder.amend(block.index, native={"citations": block.citations})
            for citation in block.citations:
                self.builder.cite(citation.get("url") or citation.get("source"), citation.get("title"))
        self.builder.end()


FORMAT = Format(
    path=lambda base, request: base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages",
    body=_body,
    decoder=MessagesDecoder,
    key_header="x-api-key",
    headers={"anthropic-version": "2023-06-01"},
    idle_timeout_s=90,
    takes_images_in_results=True,
)
