"""Ollama's own chat API."""

import re

from config.payloads import Json
from providers.builder import MessageBuilder
from providers.http.framing import JsonLines
from providers.messages import AssistantMessage, ImageContent, Message, ToolResultMessage, images_in
from providers.wire import Decoder, Format, Request, function_spec, present

CONTEXT_TOKENS = 32_768
"""Holds an agent's default `history_tokens`. Ollama's own default is 4,096 on most machines."""
_THINKING_LEVELS = {"minimal": "low", "xhigh": "high"}


def _body(request: Request) -> Json:
    settings = request.settings
    system = [{"role": "system", "content": request.system_prompt}] if request.system_prompt else []
    return present(
        model=request.model,
        messages=system + [_message(message) for message in request.messages],
        stream=request.stream,
        tools=[{"type": "function", "function": function_spec(tool)} for tool in request.tools],
        think=_think(request),
        # Otherwise Ollama silently drops the oldest part of a prompt, or of a prompt and its answer, that does not fit.
        truncate=False,
        shift=False,
        options=present(num_ctx=CONTEXT_TOKENS, temperature=settings.temperature, num_predict=settings.max_tokens),
    )


def _think(request: Request) -> bool | str | None:
    if (effort := request.settings.reasoning_effort) is None:
        return None
    if request.is_for("gpt-oss") and effort != "none":  # It takes a level, and the others a switch.
        return _THINKING_LEVELS.get(effort, effort)
    return effort != "none"


def _message(message: Message) -> Json:
    if isinstance(message, ToolResultMessage):
        role, extra = "tool", present(tool_name=message.tool_name, tool_call_id=message.tool_call_id)
    elif isinstance(message, AssistantMessage):
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in message.tool_calls
        ]
        role, extra = "assistant", present(thinking=message.reasoning, tool_calls=calls)
    else:
        role, extra = "user", present(images=[image.data for image in images_in(message)])
    return {"role": role, "content": message.text, **extra}


class OllamaDecoder(Decoder):
    def __init__(self, builder: MessageBuilder) -> None:
        super().__init__(builder)
        self._has_thought = False

    def feed(self, payload: Json) -> None:
        builder, message = self.builder, payload.get("message") or {}
        if thought := message.get("thinking"):
            if not self._has_thought:
                self._has_thought = True
                builder.begin("thinking", {"field": "thinking"})
            builder.thinking(thought)
        builder.text(message.get("content") or "")
        for image in message.get("images") or ():
            builder.add(ImageContent(image, "image/jpeg" if image.startswith("/9j/") else "image/png"))
        for call in message.get("tool_calls") or ():
            index = builder.begin_call(call.get("id"), call["function"]["name"])
            builder.call_arguments(index, call["function"].get("arguments"))
            builder.end_call(index)
        if payload.get("done"):
            builder.report_usage(payload.get("prompt_eval_count"), payload.get("eval_count"))
            builder.cut_short = payload.get("done_reason") == "length"
            self.ended = True


FORMAT = Format(
    path=lambda base, request: re.sub("/(v1|api|api/chat)$", "", base) + "/api/chat",
    body=_body,
    decoder=OllamaDecoder,
    framing=JsonLines,
)
