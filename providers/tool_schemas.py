"""Simplifies a tool's schema for a server that has rejected it, and with it the whole request."""

import json
from dataclasses import replace
from typing import Any

from config.payloads import Json
from providers.messages import ToolSpec

_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_MAX_DEPTH = 4


def simplified(tool: ToolSpec) -> ToolSpec:
    """Keeps only the arguments' names, types and descriptions in the schema, and moves the whole to the description.

    The model therefore loses nothing, and its calls are still checked against the tool's own schema.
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
