"""Validates documents against the schema and puts pydantic's errors in plain words."""

import re
from copy import deepcopy
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from config.mistakes import Key, Mistake, closest, suggestion
from config.platform import Platforms
from config.schema.root import Settings, channel_type, settings_model

EXPECTED = {
    "dict_type": "`key: value` lines, indented under it",
    "model_type": "`key: value` lines, indented under it",
    "model_attributes_type": "`key: value` lines, indented under it",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "one value; put it in quotes if it holds a colon or brackets",
    "int_parsing": "a whole number, with no unit",
    "float_parsing": "a number such as 1.5, with no unit",
    "bool_parsing": "true or false",
}


def validate(data: dict[str, Any], platforms: Platforms) -> tuple[Settings, list[Mistake]]:
    """With mistakes, the settings are what is left without them, so that checking can go on."""
    data, mistakes = deepcopy(data), list[Mistake]()
    while True:
        try:
            return settings_model(platforms).model_validate(data), mistakes
        except ValidationError as failure:
            errors = [(_key(error), error) for error in failure.errors()]
        # Only the first round counts. Later errors come from the keys that were removed here.
        mistakes = mistakes or _explained(errors, data, platforms)
        for parent, name in [_nearest(data, key) for key, _ in errors]:
            parent.pop(name, None)


def _key(error: ErrorDetails) -> Key:
    location = error["loc"]
    if location[0] == "channels":  # After a channel's name pydantic inserts its `type`, which is not a key in the file.
        return (*location[:2], *location[3:])
    return location


def _nearest(data: dict[str, Any], key: Key) -> tuple[dict[str, Any], str]:
    """The last mapping on the way to `key` that has the next part of it, and that part."""
    name, *rest = key
    child = data.get(str(name))
    if rest and isinstance(child, dict) and rest[0] in child:
        return _nearest(child, tuple(rest))
    return data, str(name)


def _explained(errors: list[tuple[Key, ErrorDetails]], data: dict[str, Any], platforms: Platforms) -> list[Mistake]:
    mistakes, misspelt = [], set()
    for key, error in errors:
        if error["type"] == "extra_forbidden":
            mistakes.append(_unknown_key(key, data, platforms))
            misspelt.add((*key[:-1], closest(str(key[-1]), _keys_at(key[:-1], data, platforms))))
    for key, error in errors:
        if error["type"] == "union_tag_invalid":
            hint = suggestion(error["ctx"]["tag"], platforms)
            mistakes.append(Mistake((*key, "type"), f"unknown platform (`type` defaults to the name); {hint}"))
        elif error["type"] != "extra_forbidden" and not (error["type"] == "missing" and key in misspelt):
            # pydantic also names the member of a union that failed, which means nothing in the file.
            own = tuple(part for part in key if not re.fullmatch(r"str|(function-\w+|dict)\[.*\]", str(part)))
            mistakes.append(Mistake(own, _message(error)))
    return mistakes


def _message(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        match = closest(str(error["input"]), choices)
        return f"expected one of {', '.join(choices)}" + (f"; did you mean `{match}`?" if match else "")
    if error["type"] in EXPECTED:
        return f"expected {EXPECTED[error['type']]}"
    return error["msg"].removeprefix("Value error, ").replace("Input should be", "must be")


def _unknown_key(key: Key, data: dict[str, Any], platforms: Platforms) -> Mistake:
    name, parent = str(key[-1]), key[:-1]
    if "\xa0" in name:
        return Mistake(key, "this line has a non-breaking space; use ordinary spaces")
    if not re.fullmatch(r"[A-Za-z_ .-]{1,30}", name):  # as in `{token:secret}`
        return Mistake(parent, "has a key that is not a setting; write `key: value`, with a space after the colon")
    known = _keys_at(parent, data, platforms)
    if parent and name in _keys_at(parent[:-1], data, platforms):
        return Mistake(key, "unknown key here; it belongs one level up, so indent it less")
    if not closest(name, known) and key[0] == "channels" and len(key) == 3:
        kinds = [kind for kind, platform in platforms.items() if name in platform.settings.model_fields]
        if kinds:
            return Mistake(key, f"this key is only for {', '.join(kinds)}")
    return Mistake(key, f"unknown key; {suggestion(name, known)}")


def _keys_at(key: Key, data: dict[str, Any], platforms: Platforms) -> list[str]:
    kind: Any = Settings
    for depth, part in enumerate(map(str, key)):
        if key[0] == "channels" and depth == 1:
            kind = platforms[channel_type(part, data["channels"][part])].settings
        else:
            kind = get_args(kind)[1] if get_origin(kind) is dict else kind.model_fields[part].annotation
        if get_origin(kind) is UnionType:  # It is an optional section.
            kind = get_args(kind)[0]
    return list(kind.model_fields) if get_origin(kind) is None and issubclass(kind, BaseModel) else []
