"""Simplifies a tool's schema for a server that would reject it, and with it the whole request."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from providers.messages import Json, ToolSpec

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_REJECTED_AT_THE_TOP = {*_COMBINATORS, "not", "enum", "$ref"}
_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_MAX_DEPTH = 4
_UNICODE_CLASS = r"\\p{"  # As a pattern has it in JSON.


def is_awkward(tool: ToolSpec) -> bool:
    """Whether the schema has something that Anthropic or OpenAI is known to reject."""
    schema = tool.parameters
    if schema.get("type") != "object" or _REJECTED_AT_THE_TOP & schema.keys():
        return True
    return _UNICODE_CLASS in _as_text(schema)


def _as_text(schema: Json) -> str:
    return json.dumps(schema, ensure_ascii=False, separators=(",", ":"), default=str)


def simplified(tool: ToolSpec) -> ToolSpec:
    """Keeps only the arguments' names, types and descriptions in the schema, and moves the whole to the description.

    The model therefore loses nothing, and its calls are still checked against the tool's own schema.
    """
    schema = tool.parameters
    properties: Json = {}
    for part in _parts(schema, schema, _MAX_DEPTH):
        if isinstance(declared := part.get("properties"), dict):
            properties |= {name: _plain(value) for name, value in declared.items()}
    parameters: Json = {"type": "object", "properties": properties}
    if isinstance(required := schema.get("required"), list):
        parameters["required"] = [name for name in properties if name in required]
    description = f"{tool.description}\n\nIts arguments must match this JSON Schema: {_as_text(schema)}"
    return replace(tool, description=description, parameters=parameters)


def _parts(schema: Any, root: Json, depth: int) -> Iterator[Json]:
    """The schema and those that it is combined from."""
    if not isinstance(schema, dict) or depth == 0:
        return
    yield schema
    match str(schema.get("$ref")).split("/"):
        case ["#", section, name] if isinstance(root.get(section), dict):
            yield from _parts(root[section].get(name), root, depth - 1)
    for combinator in _COMBINATORS:
        for part in schema.get(combinator) or ():
            yield from _parts(part, root, depth - 1)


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
