"""Remembers the parts of requests that a server has rejected, so that later requests go without them.

Two kinds of part are sent with every request, and could otherwise fail every one: the opaque reasoning data of earlier
turns, and the schema of a tool. A part is known by a key, which is a hash of its content.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from config.payloads import Json
from providers.errors import ProviderError
from providers.messages import AssistantMessage, Message, ToolSpec, UserMessage
from providers.wire import Request

MAX_REMEMBERED = 20_000
_ABOUT_REASONING = re.compile("signature|encrypted|thinking|reasoning|container", re.I)
_UNKNOWN_FIELD = re.compile("unsupported|not permitted|not allowed|unrecognized|unknown (field|parameter|name)", re.I)
_ABOUT_A_SCHEMA = re.compile(r"schema|(function|function_?declarations\[\d+\]|tools\[\d+\])\.parameters", re.I)
_TOOL_POSITION = re.compile(r"function_?declarations\[(\d+)|tools[.\[](\d+)(?!\]\.function_?decl)", re.I)
_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_MAX_DEPTH = 4


class Rejections:
    def __init__(self) -> None:
        self._keys: dict[int, None] = {}

    def remember(self, keys: Collection[int]) -> None:
        """To be called once a request has passed without these parts, which shows that they were at fault."""
        self._keys |= dict.fromkeys(keys)
        for oldest in list(islice(self._keys, max(0, len(self._keys) - MAX_REMEMBERED))):
            del self._keys[oldest]

    def avoided(self, request: Request, suspects: Collection[int]) -> Request:
        """The request without the parts that are remembered or suspected."""

        def is_rejected(key: int) -> bool:
            return key in self._keys or key in suspects

        if not self._keys and not suspects:  # Hashing every part would be wasted.
            return request
        takes_none = is_rejected(_key_of_all_reasoning(request))
        messages = [
            # Only the text and the calls of another origin's message are sent.
            replace(each, origin="")
            if isinstance(each, AssistantMessage) and (takes_none or is_rejected(_key_of_reasoning(each)))
            else each
            for each in request.messages
        ]
        tools = [simplified(tool) if is_rejected(_key_of(tool)) else tool for tool in request.tools]
        return replace(request, messages=messages, tools=tools)

    def suspects(self, error: ProviderError, request: Request, tried: Collection[int]) -> set[int]:
        """The next parts to try without. None are left if the error is about something else."""
        for keys in _candidates(error, request):
            if untried := {key for key in keys if key not in self._keys and key not in tried}:
                return untried
        return set()


def _candidates(error: ProviderError, request: Request) -> Iterator[list[int]]:
    """Groups of parts that the error may be about, beginning with those whose loss costs least."""
    if error.kind in ("rate_limit", "quota", "auth", "context_overflow", "refusal"):
        return
    if _ABOUT_A_SCHEMA.search(error.cause):
        yield [_key_of(tool) for tool in _tools_named(error.cause, request.tools)]
    elif error.kind != "unavailable" and _ABOUT_REASONING.search(error.cause):
        if request.settings.type == "openai_compatible" and _UNKNOWN_FIELD.search(error.cause):
            yield [_key_of_all_reasoning(request)]
        # Signatures expire, or are bound to a key, a prompt or turns that have since been summarised.
        # A turn that awaits its tool's result keeps its reasoning unless that is rejected too.
        questions = [index for index, each in enumerate(request.messages) if isinstance(each, UserMessage)]
        yield _keys_of_reasoning(request.messages[: max(questions, default=0)])
        yield _keys_of_reasoning(request.messages)


def _tools_named(said: str, tools: Sequence[ToolSpec]) -> Sequence[ToolSpec]:
    """All of them, if the server does not say which."""
    positions = {int(found[1] or found[2]) for found in _TOOL_POSITION.finditer(said)}
    quoted = set(re.findall(r"['\"`]([\w-]+)['\"`]", said))
    return [tool for position, tool in enumerate(tools) if position in positions or tool.name in quoted] or tools


def _key_of(tool: ToolSpec) -> int:
    return hash(repr(tool))


def _key_of_reasoning(message: AssistantMessage) -> int:
    return hash(repr([block for block in message.content if block.native]))


def _keys_of_reasoning(messages: Sequence[Message]) -> list[int]:
    answers = [each for each in messages if isinstance(each, AssistantMessage)]
    return [_key_of_reasoning(each) for each in answers if any(block.native for block in each.content)]


def _key_of_all_reasoning(request: Request) -> int:
    return hash(request.origin)


def simplified(tool: ToolSpec) -> ToolSpec:
    """For a server that has rejected the schema. It keeps only the arguments' names, types and descriptions.

    The whole schema moves to the description, so the model loses nothing. Its calls are still checked against it.
    """
    schema = tool.parameters
    declared = schema.get("properties")
    properties = {name: _plain(value) for name, value in declared.items()} if isinstance(declared, dict) else {}
    parameters: Json = {"type": "object", "properties": properties}
    if isinstance(required := schema.get("required"), list):
        parameters["required"] = [name for name in properties if name in required]
    in_full = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    description = f"{tool.description}\n\nIts arguments must match this JSON Schema: {in_full}"
    return replace(tool, description=description, parameters=parameters)


def _plain(schema: Any, depth: int = _MAX_DEPTH) -> Json:
    plain: Json = {}
    if isinstance(schema, dict) and depth > 0:
        if schema.get("type") in _TYPES:
            plain["type"] = schema["type"]
        if schema.get("type") == "array":
            plain["items"] = _plain(schema.get("items"), depth - 1)
        if isinstance(schema.get("description"), str):
            plain["description"] = schema["description"]
    return plain
