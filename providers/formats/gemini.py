"""Google's Gemini API."""

import re
from collections.abc import Iterator

from config.payloads import Json
from providers.builder import MessageBuilder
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
)
from providers.wire import Decoder, Format, Request, present

SERVER_TOOLS: dict[str, Json] = {"web_search": {"googleSearch": {}}, "code_execution": {"codeExecution": {}}}
THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}
_THINKING_LEVELS = {"none": "low", "xhigh": "high"}  # From Gemini 3 on, thinking is never off.
_TAKES_MINIMAL_THINKING = re.compile(r"gemini-3(\.[0-6])?-flash")
_REFUSALS = re.compile("SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED|SPII")


def _path(base: str, request: Request) -> str:
    base = base.removesuffix("/models")
    versioned = base if re.search(r"/v\d", base) else f"{base}/v1beta"
    model = request.model if re.match("(models|tunedModels)/", request.model) else f"models/{request.model}"
    return f"{versioned}/{model}:{'streamGenerateContent' if request.stream else 'generateContent'}"


def _body(request: Request) -> Json:
    settings = request.settings
    # `parameters` takes only a subset of JSON Schema, and rejects the rest.
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        for tool in request.tools
    ]
    combined = functions and settings.server_tools and "gemini-2" not in request.model
    return present(
        contents=_contents(request),
        systemInstruction=request.system_prompt and {"parts": [{"text": request.system_prompt}]},
        tools=([{"functionDeclarations": functions}] if functions else []) + request.server_tools(SERVER_TOOLS),
        toolConfig={"includeServerSideToolInvocations": True} if combined else None,
        generationConfig=present(
            temperature=settings.temperature, maxOutputTokens=settings.max_tokens, thinkingConfig=_thinking(request)
        ),
    )


def _thinking(request: Request) -> Json | None:
    if (effort := request.settings.reasoning_effort) is None:
        return None
    shown: Json = {} if effort == "none" else {"includeThoughts": True}
    if "gemini-2" in request.model:
        return shown | {"thinkingBudget": max(THINKING_BUDGETS[effort], 128 if "-pro" in request.model else 0)}
    if effort == "minimal" and not _TAKES_MINIMAL_THINKING.search(request.model):
        effort = "low"
    return shown | {"thinkingLevel": _THINKING_LEVELS.get(effort, effort).upper()}


def _contents(request: Request) -> list[Json]:
    contents: list[Json] = []
    ids_from_server: set[str] = set()
    previous = None
    for message in request.messages:
        parts = list(_parts(message, ids_from_server))
        if message.role == previous:  # The results of one batch must share a turn.
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": "model" if message.role == "assistant" else "user", "parts": parts})
        previous = message.role
    return contents


def _parts(message: Message, ids_from_server: set[str]) -> Iterator[Json]:
    if isinstance(message, ToolResultMessage):
        call_id = message.tool_call_id if message.tool_call_id in ids_from_server else None
        response = {"error" if message.is_error else "output": message.text}
        yield {"functionResponse": present(id=call_id, name=message.tool_name, response=response)}
        return
    first_call = next(iter(message.tool_calls), None) if isinstance(message, AssistantMessage) else None
    for block in message.content:
        part = _part(block)
        if call_id := part.get("functionCall", {}).get("id"):
            ids_from_server.add(call_id)
        if block is first_call and not first_call.native:
            part["thoughtSignature"] = "skip_thought_signature_validator"  # Google's value for another model's call.
        yield part


def _part(block: Block) -> Json:
    match block:
        case ImageContent(media_type="image/gif"):
            return {"text": "[A GIF image was attached, which this model cannot see.]"}
        case ImageContent():
            return {"inlineData": {"mimeType": block.media_type, "data": block.data}}
        case TextContent():
            return {"text": block.text, **(block.native or {})}
        case ThinkingContent():
            return {"text": block.thinking, **(block.native or {})}
        case ToolCall():
            part = block.native or {"functionCall": {"args": block.arguments}}
            return part | {"functionCall": part["functionCall"] | {"name": block.name}}
    return block.native or {}


class GeminiDecoder(Decoder):
    def __init__(self, builder: MessageBuilder) -> None:
        super().__init__(builder)
        self._in_thought = False
        self._server_calls = 0
        self._server_call_id = ""

    def feed(self, payload: Json) -> None:
        candidate = (payload.get("candidates") or [{}])[0]
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._part(part)
        for chunk in (candidate.get("groundingMetadata") or {}).get("groundingChunks") or ():
            source = chunk.get("web") or chunk.get("maps") or chunk.get("retrievedContext") or {}
            self.builder.cite(source.get("uri"), source.get("title"))
        if usage := payload.get("usageMetadata"):
            self.builder.report_usage(usage.get("promptTokenCount"), usage.get("candidatesTokenCount"))
            self.builder.cache_read_tokens = usage.get("cachedContentTokenCount") or 0
            if any(extra := [usage.get(key) or 0 for key in ("toolUsePromptTokenCount", "thoughtsTokenCount")]):
                self.builder.extra_usage = Usage(*extra)
        if blocked := (payload.get("promptFeedback") or {}).get("blockReason"):
            raise refusal(blocked)
        if (finish := candidate.get("finishReason")) and finish != "FINISH_REASON_UNSPECIFIED":
            if _REFUSALS.search(finish):
                raise refusal(finish)
            if finish not in ("STOP", "MAX_TOKENS", "CONTINUATION"):
                raise ProviderError("unavailable", f"The model gave up mid-reply ({finish})")
            self.builder.cut_short = finish != "STOP"
            self.ended = True

    def _part(self, part: Json) -> None:
        builder, text = self.builder, part.get("text")
        was_in_thought, self._in_thought = self._in_thought, False
        if text is not None and "thoughtSignature" not in part:
            if not part.get("thought"):
                builder.text(text)
                return
            if not was_in_thought:
                builder.begin("thinking", {"thought": True})
            self._in_thought = True
            builder.thinking(text)
        elif call := part.get("functionCall"):
            index = builder.begin_call(call.get("id"), call["name"], part)
            builder.call_arguments(index, call.get("args"))
            builder.end_call(index)
        elif call := part.get("executableCode") or part.get("toolCall"):
            self._server_calls += 1
            self._server_call_id = call.get("id") or f"server_{self._server_calls}"
            builder.add(ServerToolCall(self._server_call_id, call.get("toolType", "code_execution").lower(), part))
        elif result := part.get("codeExecutionResult") or part.get("toolResponse"):
            builder.add(ServerToolResult(result.get("id") or self._server_call_id, part))
        elif (inline := part.get("inlineData")) and inline.get("mimeType", "").startswith("image/"):
            if not part.get("thought"):  # An image among the thoughts is a sketch.
                builder.add(ImageContent(inline["data"], inline["mimeType"]))
        elif "thoughtSignature" in part:  # A signed part goes back as it came, joined to no other.
            native = present(thought=part.get("thought"), thoughtSignature=part["thoughtSignature"])
            builder.add((ThinkingContent if part.get("thought") else TextContent)(text or "", native))


FORMAT = Format(
    path=_path,
    body=_body,
    decoder=GeminiDecoder,
    key_header="x-goog-api-key",
    stream_query={"alt": "sse"},
)
