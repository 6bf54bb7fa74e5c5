"""The JSON Schema for editors. It describes the file as people write it, before variables are filled in."""

from typing import Any

from config.platform import Platforms
from config.schema.root import settings_model

Schema = dict[str, Any]
VARIABLE = {"type": "string", "pattern": r"\$\{"}
NOTHING = {"type": "null"}
ANNOTATIONS = ("description", "default")


def json_schema(platforms: Platforms) -> Schema:
    strict = settings_model(platforms).model_json_schema()
    sections = {name: _loose(section) for name, section in strict.pop("$defs").items()}
    sections["ToolRule"] = {"anyOf": [sections["ToolRule"], sections["ToolRule"]["properties"]["policy"]]}
    references = strict["properties"]["channels"]["additionalProperties"]["discriminator"]["mapping"]
    by_name = {kind: {"$ref": references[kind]} for kind in platforms}
    by_type = [
        {"if": {"required": ["type"], "properties": {"type": {"pattern": _any_case(kind)}}}, "then": channel}
        for kind, channel in by_name.items()
    ]
    typed = {"type": "object", "required": ["type"], "allOf": by_type}
    channels = {
        "type": ["object", "null"],
        "description": strict["properties"].pop("channels")["description"],
        "properties": {
            kind: {"if": {"type": "object", "required": ["type"]}, "then": typed, "else": channel}
            for kind, channel in by_name.items()
        },
        "additionalProperties": typed | {"properties": {"type": _loose({"enum": list(platforms)})}},
    }
    root = _loose(strict)
    root["properties"]["channels"] = channels
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Draftwire", **root, "$defs": sections}


def _loose(strict: Schema) -> Schema:
    """Widens a schema to all that the loader accepts: variables, empty values, any letter case and quoted numbers."""
    schema = {key: value for key, value in strict.items() if key not in ("title", "format", "writeOnly", *ANNOTATIONS)}
    notes = {key: strict[key] for key in ANNOTATIONS if key in strict and "writeOnly" not in strict}
    notes |= {"description": strict["description"]} if "description" in strict else {}
    kind = schema.get("type")
    if "anyOf" in schema:
        schema["anyOf"] = [_loose(option) for option in schema["anyOf"]]
    elif choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        spelt = {"type": "string", "pattern": _any_case(*choices)}
        schema = {"anyOf": [{"enum": choices}, spelt, VARIABLE, NOTHING]}
        if "off" in choices:  # An editor's YAML parser may read an unquoted `off` as false.
            schema["anyOf"].append({"const": False})
    elif kind == "object":
        schema["type"] = ["object"] if "required" in schema else ["object", "null"]
        if "properties" in schema:
            schema["properties"] = {name: _loose(field) for name, field in schema["properties"].items()}
        if isinstance(schema.get("additionalProperties"), dict):
            schema["additionalProperties"] = _loose(schema["additionalProperties"])
    elif kind == "array":
        schema |= {"type": ["array", "string", "number", "null"], "items": _loose(schema["items"])}
    elif kind == "string":
        schema["type"] = ["string", "number", "boolean", "null"]
    elif kind in ("integer", "number", "boolean"):
        quoted = _any_case("true", "false", "yes", "no", "on", "off") if kind == "boolean" else r"^[\d.]+$"
        schema = {"anyOf": [schema, VARIABLE, {"type": "string", "pattern": quoted}, NOTHING]}
    return schema | notes


def _any_case(*words: str) -> str:
    spelt = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return f"^({'|'.join(spelt)})$"
