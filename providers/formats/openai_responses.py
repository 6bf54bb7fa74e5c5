"""OpenAI's Responses API, used without state on the server."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import orjson

from config.payloads import Json
from providers.builder import MessageBuilder
from providers.errors import refusal, reported
from providers.formats.openai_models import effort_for, temperature_for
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
    images_in,
)
from providers.wire import Decoder, Format, Request, data_url, function_spec, present

SERVER_TOOLS: dict[str, Json] = {
    "web_search": {"type": "web_search"},
    "code_execution": {"type": "code_interpreter", "container": {"type": "auto"}},
}
# Calls for the client to answer, of kinds that are never offered from here.
_CLIENT_CALLS = ("custom_tool_call", "computer_call", "local_shell_call", "apply_patch_call", "mcp_approval_request")
_REASONING_DELTAS = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)


def _body(request: Request) -> Json:
    settings, effort = request.settings, effort_for(request)
    # Strict mode is the default here, and would make every optional parameter required.
    functions = [{"type": "function", **function_spec(tool), "strict": False} for tool in request.tools]
    cannot_reason = re.match(r"(ft:)?(gpt-[34]|chatgpt)", request.model)
    return present(
        model=request.model,
        instructions=request.system_prompt,
        input=[item for message in request.messages for item in _items(message)],
        stream=request.stream,
        store=False,
        include=None if cannot_reason else ["reasoning.encrypted_content"],
        tools=functions + request.server_tools(SERVER_TOOLS),
        temperature=temperature_for(request, effort),
        max_output_tokens=settings.max_tokens,
        reasoning=effort and present(effort=effort, summary=None if effort == "none" else "auto"),
    )


def _items(message: Message) -> Iterator[Json]:
    if isinstance(message, ToolResultMessage):
        output = _input_parts(message.content) if images_in(message) else message.text
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": output}
    elif isinstance(message, AssistantMessage):
        if message.text and not any(block.native for block in message.content):
            yield {"role": "assistant", "content": message.text}
            yield from filter(None, map(_output_item, message.tool_calls))
        else:
            yield from filter(None, map(_output_item, message.content))
    else:
        yield {"role": "user", "content": _input_parts(message.content)}


def _input_parts(content: list[TextContent | ImageContent]) -> list[Json]:
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, TextContent)
        else {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
        for block in content
    ]


def _output_item(block: Block) -> Json | None:
    native = block.native or {}
    match block:
        case TextContent() if "id" in native:
            content = [{"type": "output_text", "text": block.text, "annotations": []}]
            return {"type": "message", "role": "assistant", "status": "completed", "content": content, **native}
        case TextContent():
            return {"role": "assistant", "content": block.text, **native}
        case ToolCall():
            arguments = orjson.dumps(block.arguments).decode()
            return {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": arguments, **native}
        case ThinkingContent() if not (native.get("encrypted_content") or native.get("content")):
            return None  # The server stored nothing, so it would reject the bare id.
    return block.native


@dataclass(slots=True)
class _Item:
    block: int | None = None
    streamed: bool = False
    done: bool = False


class ResponsesDecoder(Decoder):
    """Servers differ in which events they send, so whatever came in no delta is taken from the finished item."""

    def __init__(self, builder: MessageBuilder) -> None:
        super().__init__(builder)
        self._by_id: dict[str, _Item] = {}
        self._by_position: dict[tuple[str, int | None], _Item] = {}
        self._refused = False

    def feed(self, payload: Json) -> None:
        event = payload.get("type")
        if event == "response.output_text.delta" or event == "response.refusal.delta":
            self._refused |= event == "response.refusal.delta"
            self._write("message", self._find("message", payload.get("item_id"), payload), payload["delta"])
        elif event in _REASONING_DELTAS:
            self._write("reasoning", self._find("reasoning", payload.get("item_id"), payload), payload["delta"])
        elif event in ("response.function_call_arguments.delta", "response.function_call_arguments.done"):
            item = self._find("function_call", payload.get("item_id"), payload)
            self._write(
                "function_call", item, payload.get("delta") or ("" if item.streamed else payload.get("arguments"))
            )
        elif event == "response.output_text.annotation.added":
            self._cite(payload.get("annotation") or {})
        elif event == "response.output_item.added":
            self._by_position.pop((payload["item"]["type"], payload.get("output_index")), None)
            self._begin(payload["item"], payload)
        elif event == "response.output_item.done":
            self._complete(payload["item"], self._begin(payload["item"], payload))
        elif event in ("response.completed", "response.incomplete", "response.failed", "response.done"):
            self._finish({"status": event.removeprefix("response.")} | payload["response"])
        elif event == "error":
            raise reported(payload)

    def feed_whole(self, body: Json) -> None:
        self._finish(body | {"output": body["output"]})

    def _find(self, kind: str, item_id: str | None, event: Json) -> _Item:
        """Some servers change an item's id from event to event, and others give all items one position."""
        if item_id and (item := self._by_id.get(item_id)) and not (item.done and kind == "function_call"):
            return item
        position = (kind, event.get("output_index"))
        if (item := self._by_position.get(position)) is None or item.done:
            item = self._by_position[position] = _Item()
            if item_id:
                self._by_id[item_id] = item
        return item

    def _begin(self, native: Json, event: Json) -> _Item:
        kind = native["type"]
        item = self._find(kind, native.get("id"), event)
        if item.block is None:
            if kind == "reasoning":
                item.block = self.builder.begin("thinking")
            elif kind == "function_call":
                item.block = self.builder.begin_call(native.get("call_id"), native.get("name") or "")
            elif kind.endswith("_call") and kind not in _CLIENT_CALLS:
                item.block = self.builder.add(ServerToolCall(native.get("id") or "", kind))
            elif kind != "message" and kind not in _CLIENT_CALLS:  # Such as a hosted shell's output.
                item.block = self.builder.add(ServerToolResult(native.get("id") or ""))
        return item

    def _write(self, kind: str, item: _Item, delta: str | None) -> None:
        if not delta or (kind == "function_call" and item.block is None):
            return
        if item.block is None:
            item.block = self.builder.begin("text" if kind == "message" else "thinking")
        item.streamed = True
        if kind == "message":
            self.builder.text(delta)
        elif kind == "reasoning":
            self.builder.thinking(delta)
        else:
            self.builder.call_arguments(item.block, delta)

    def _complete(self, native: Json, item: _Item) -> None:
        if item.done:
            return
        item.done, kind = True, native["type"]
        if not item.streamed and kind in ("message", "reasoning", "function_call"):
            parts = [*(native.get("summary") or ()), *(native.get("content") or ())]
            self._refused |= any(part.get("type") == "refusal" for part in parts)
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            self._write(kind, item, native.get("arguments") or text)
        if item.block is None:
            return
        if kind == "message":
            for part in native.get("content") or ():
                for annotation in part.get("annotations") or ():
                    self._cite(annotation)
            self.builder.amend(item.block, native=present(id=native.get("id"), phase=native.get("phase")))
        elif kind == "function_call":
            self.builder.amend(item.block, **present(id=native.get("call_id"), name=native.get("name")))
            self.builder.amend(item.block, native=present(id=native.get("id")))
            self.builder.end_call(item.block)
        else:
            self.builder.amend(item.block, native=None if kind == "image_generation_call" else native)
            if kind.endswith("_call"):
                self.builder.add(ServerToolResult(native.get("id") or ""))
            if kind == "image_generation_call" and native.get("result"):
                self.builder.add(ImageContent(native["result"], f"image/{native.get('output_format') or 'png'}"))

    def _cite(self, annotation: Json) -> None:
        self.builder.cite(annotation.get("url"), annotation.get("title"))

    def close(self) -> None:
        # The item that made an image is too large to keep, and the server rejects the other items without it.
        message = self.builder.message
        if images_in(message):
            for index, block in enumerate(message.content):
                if block.native:
                    self.builder.amend(index, native=None)

    def _finish(self, response: Json) -> None:
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise reported(response.get("error") or "the response failed")
        seen = {kind for (kind, _), item in self._by_position.items() if item.block is not None}
        for position, native in enumerate(response.get("output") or ()):
            item = self._by_id.get(native.get("id")) or self._by_position.get((native["type"], position))
            if native["type"] not in seen:
                self._complete(native, self._begin(native, {"output_index": position}))
            elif item:
                self._complete(native, item)
        if usage := response.get("usage"):
            self.builder.report_usage(usage.get("input_tokens"), usage.get("output_tokens"))
            self.builder.cache_read_tokens = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
        self.ended = True
        if self._refused or (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise refusal("refusal" if self._refused else "content filter")
        self.builder.cut_short = response.get("status") == "incomplete"


FORMAT = Format(
    path=lambda base, request: base.removesuffix("/responses").removesuffix("/chat/completions") + "/responses",
    body=_body,
    decoder=ResponsesDecoder,
    takes_images_in_results=True,
)
