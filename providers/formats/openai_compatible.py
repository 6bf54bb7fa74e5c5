"""Chat Completions, as OpenAI and the many servers that imitate it speak it."""

import re
from dataclasses import dataclass
from typing import Any

import orjson

from config.payloads import Json
from providers.builder import MessageBuilder
from providers.errors import ProviderError, refusal, reported
from providers.formats.openai_models import always_reasons, effort_for, reasons_by_default, temperature_for
from providers.messages import (
    AssistantMessage,
    ImageContent,
    Message,
    ServerToolCall,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from providers.wire import Decoder, Format, Request, data_url, function_spec, present

_TOKEN_LIMIT_REASONS = ("length", "model_length", "max_tokens", "max_output_tokens")


def _body(request: Request) -> Json:
    settings = request.settings
    system = [{"role": "system", "content": request.system_prompt}] if request.system_prompt else []
    functions = [{"type": "function", "function": function_spec(tool)} for tool in request.tools]
    effort = effort_for(request)
    if effort is None and functions and reasons_by_default(request.model) and not always_reasons(request.model):
        effort = "none"
    body = present(
        model=request.model,
        messages=system + [_message(request, message) for message in request.messages],
        stream=request.stream,
        stream_options={"include_usage": True} if request.stream else None,
        tools=functions + [tool for tool in settings.server_tools if isinstance(tool, dict)],
        temperature=temperature_for(request, effort),
        reasoning_effort=effort,
    )
    if settings.max_tokens:
        # OpenAI's reasoning models reject the old name, and many other servers ignore the new one.
        renamed = request.is_for("api.openai.com", "openai.azure.com", "cognitiveservices.azure.com")
        renamed = renamed or bool(re.match(r"o\d|gpt-[5-9]", request.model))
        body["max_completion_tokens" if renamed else "max_tokens"] = settings.max_tokens
    if "web_search" in settings.server_tools:
        body["web_search_options"] = {}
    return body


def _message(request: Request, message: Message) -> Json:
    match message:
        case ToolResultMessage():
            return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
        case AssistantMessage():
            return _assistant(request, message)
        case UserMessage() if all(isinstance(block, TextContent) for block in message.content):
            return {"role": "user", "content": message.text}
    parts = [
        {"type": "text", "text": block.text}
        if isinstance(block, TextContent)
        else {"type": "image_url", "image_url": {"url": data_url(block)}}
        for block in message.content
    ]
    return {"role": "user", "content": parts}


def _assistant(request: Request, message: AssistantMessage) -> Json:
    turn: Json = {"role": "assistant", "content": message.text}
    # These servers, and Google's below, reject a turn that has no reasoning data, so another provider's gets a filler.
    if request.is_for("api.deepseek.com", "api.moonshot."):
        turn["reasoning_content"] = " "
    if calls := message.tool_calls:
        turn["content"] = message.text or None
        turn["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": orjson.dumps(call.arguments).decode()},
                **(call.native or {}),
            }
            for call in calls
        ]
        if request.is_for("googleapis.com") and not calls[0].native:
            turn["tool_calls"][0]["extra_content"] = {
                "google": {"thought_signature": "skip_thought_signature_validator"}
            }
    for block in message.content:
        if isinstance(block, ThinkingContent) and block.native:
            if details := block.native.get("reasoning_details"):
                turn["reasoning_details"] = details
            elif block.native.get("field") == "reasoning_content":
                turn["reasoning_content"] = message.reasoning
            elif calls:  # The other servers use reasoning again only to go on after a tool.
                turn |= _reasoning_before_calls(message, block.native.get("field"))
    return turn


def _reasoning_before_calls(message: AssistantMessage, field: str | None) -> Json:
    """Reasoning goes back in the field that it came in. Mistral's comes as parts of `content`."""
    if field != "content":
        return {"reasoning": message.reasoning}
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}
    return {"content": [thinking, {"type": "text", "text": message.text}] if message.text else [thinking]}


@dataclass(slots=True)
class _Call:
    block: int
    id: str | None
    name: str
    has_arguments: bool = False


class ChatDecoder(Decoder):
    def __init__(self, builder: MessageBuilder) -> None:
        super().__init__(builder)
        self._finish: str | None = None
        self._refused = False
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._thinking_block: int | None = None
        self._details: list[tuple[Json, dict[str, list[str]]]] = []
        self._executed: dict[Any, bool] = {}
        self._sources: list[Any] = []

    def feed(self, payload: Json) -> None:
        for choice in payload.get("choices") or ():
            if choice.get("index"):
                continue
            if error := choice.get("error"):
                raise reported(error)
            if delta := choice.get("delta"):
                if len(delta) == 1 and (text := delta.get("content")).__class__ is str:
                    self.builder.text(text)
                else:
                    self._delta(delta)
            if finish := choice.get("finish_reason"):
                self._finish = finish
                self.may_end = True
                # Some gateways follow the model's own finish reason with a plain "stop".
                self.builder.cut_short |= str(finish).lower() in _TOKEN_LIMIT_REASONS
        if "citations" in payload or "search_results" in payload:  # Perplexity repeats these in every chunk.
            self._sources = [*(payload.get("citations") or ()), *(payload.get("search_results") or ())] or self._sources
        groq = payload.get("x_groq")
        if groq and groq.get("error"):
            raise reported(groq)
        if usage := payload.get("usage") or (groq and groq.get("usage")):
            read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
            self.builder.report_usage(read, written)
            self.builder.cache_read_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            if (unlisted := (usage.get("total_tokens") or 0) - (read or 0) - (written or 0)) > 0:
                self.builder.extra_usage = Usage(0, unlisted)
        if payload.get("object") == "error":  # vLLM
            raise reported(payload)

    def feed_whole(self, body: Json) -> None:
        choice = body["choices"][0]
        message = choice["message"]
        calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self.feed(body | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]})
        self.ended = True

    def feed_done(self) -> None:
        self.ended = True

    def close(self) -> None:
        for source in self._sources:
            self._cite(source)
        if self._thinking_block is not None and self._details:
            details = [entry | {key: "".join(text) for key, text in texts.items()} for entry, texts in self._details]
            self.builder.amend(self._thinking_block, native={"reasoning_details": details})
        if self._refused or self._finish in ("content_filter", "sensitive"):
            raise refusal("refusal" if self._refused else "content filter")
        if self._finish in ("error", "network_error", "insufficient_system_resource", "abort"):
            raise ProviderError("unavailable", f"The server gave up mid-reply ({self._finish})")

    def _delta(self, delta: Json) -> None:
        details = delta.get("reasoning_details") or ()
        if thought := delta.get("reasoning_content"):
            self._think(thought, {"field": "reasoning_content"})
        elif thought := delta.get("reasoning"):
            self._think(thought, {"field": "reasoning"})
        elif details:
            self._think("".join(detail.get("text") or detail.get("summary") or "" for detail in details))
        for detail in details:
            self._keep_detail(detail)
        for tool in delta.get("executed_tools") or ():
            self._executed_tool(tool)
        if isinstance(content := delta.get("content"), list):
            for part in content:
                self._part(part)
        elif content:
            self.builder.text(content)
        for part in delta.get("images") or ():
            self._part(part)
        for annotation in delta.get("annotations") or ():
            self._cite(annotation.get("url_citation") or annotation)
        if declined := delta.get("refusal"):
            self._refused = True
            self.builder.text(declined)
        for piece in delta.get("tool_calls") or ():
            self._call_piece(piece)

    def _think(self, text: str, native: Json | None = None) -> None:
        if self._thinking_block is None:
            self._thinking_block = self.builder.begin("thinking", native)
        self.builder.thinking(text)

    def _part(self, part: Json) -> None:
        if part.get("type") == "thinking":
            thought = part.get("thinking") or ""
            text = thought if isinstance(thought, str) else "".join(item.get("text", "") for item in thought)
            self._think(text, {"field": "content"})
        elif part.get("type") == "text":
            self.builder.text(part["text"])
        elif image := part.get("image_url"):
            self._image(image if isinstance(image, str) else image["url"])

    def _image(self, url: str) -> None:
        if inline := re.match(r"data:(image/[\w.+-]+);base64,", url):
            self.builder.add(ImageContent(url[inline.end() :], inline[1]))
        else:
            self.builder.text(f"\n\n{url}\n\n")  # An address that a model names is shown, and never fetched.

    def _cite(self, source: Any) -> None:
        if isinstance(source, dict):
            self.builder.cite(source.get("url"), source.get("title"))
        else:
            self.builder.cite(source)

    def _keep_detail(self, detail: Json) -> None:
        """OpenRouter wants its details back with the pieces of each joined, and encrypted ones untouched."""
        last = self._details[-1][0] if self._details else {}
        continues = all(last.get(key) == detail.get(key) for key in ("type", "index")) and not last.get("signature")
        if not (last and continues) or "data" in detail:
            self._details.append((dict(detail), {}))
        entry, texts = self._details[-1]
        entry.update(present(**detail))
        for key in ("text", "summary"):
            if isinstance(detail.get(key), str):
                texts.setdefault(key, []).append(detail[key])

    def _executed_tool(self, tool: Json) -> None:
        """Groq repeats an entry under its index when the output is known."""
        index = tool.get("index")
        if isinstance(found := tool.get("search_results"), dict):
            for source in found.get("results") or ():
                self._cite(source)
        if index not in self._executed:
            self._executed[index] = False
            self.builder.add(ServerToolCall(f"executed_{index}", tool.get("type") or tool.get("name") or "tool"))
        if tool.get("output") is not None and not self._executed[index]:
            self._executed[index] = True
            self.builder.add(ServerToolResult(f"executed_{index}"))

    def _call_piece(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), piece.get("id"), function.get("name") or ""
        arguments = function.get("arguments")
        call = self._by_index.get(index)
        if call_id and index is None and call_id in self._by_id:
            call = self._by_id[call_id]
        elif call and call_id and call.id and call_id != call.id and (name or call_id in self._by_id):
            call = self._by_id.get(call_id)
        elif call and index is None and name and call.has_arguments and _opens_object(arguments):
            call = None  # With neither index nor id, a name and fresh arguments are the only sign of a new call.
        if call is None:
            call = _Call(self.builder.begin_call(call_id, name), call_id, name)
        if call_id and not call.id:
            call.id = call_id
            self.builder.amend(call.block, id=call_id)
        if name and not call.name:
            call.name = name
            self.builder.amend(call.block, name=name)
        self._by_index[index] = self._by_index[None] = call
        if call.id:
            self._by_id[call.id] = call
        if extra := piece.get("extra_content"):
            self.builder.amend(call.block, native={"extra_content": extra})
        call.has_arguments |= bool(arguments)
        self.builder.call_arguments(call.block, arguments)


def _opens_object(arguments: object) -> bool:
    return isinstance(arguments, dict) or str(arguments).startswith("{")


FORMAT = Format(
    path=lambda base, request: base.removesuffix("/chat/completions") + "/chat/completions",
    body=_body,
    decoder=ChatDecoder,
)
