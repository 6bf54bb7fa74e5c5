"""Checks a request body against the types in its vendor's SDK, unknown keys included."""

import json
from collections import abc
from functools import cache
from types import UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


def check(kind, body):
    if kind == "gemini":
        from google.genai import types

        body = json.loads(json.dumps(body), object_hook=None if hasattr(types, "ThinkingLevel") else _for_older_genai)
        assert set(body) <= {"contents", "systemInstruction", "tools", "generationConfig"}
        parts = [(types.Content, content) for content in [*body["contents"], body.get("systemInstruction", {})]]
        parts += [(types.Tool, tool) for tool in body.get("tools", ())]
        for model, value in [*parts, (types.GenerateContentConfig, body.get("generationConfig", {}))]:
            model.model_validate_json(json.dumps(value))
    elif kind == "ollama":
        from ollama._types import ChatRequest

        # The SDK wraps each image, and predates the ids that the server gives to calls.
        messages = [m | {"images": [{"value": image} for image in m.get("images", ())]} for m in body["messages"]]
        ChatRequest.model_validate(body | {"messages": messages})
        assert set(body) <= {*ChatRequest.model_fields, "truncate", "shift"}  # The server has two more than the SDK.
    else:
        assert not (found := mismatch(body, _request_type(kind))), found


def _for_older_genai(fields):
    return {name: value for name, value in fields.items() if name not in ("parametersJsonSchema", "thinkingLevel")}


def _request_type(kind):
    if kind == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif kind == "openai_responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params
    else:
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    return Params


@cache
def _fields(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def mismatch(value, expected):
    """What is wrong, or None. Pydantic will not do: it checks an `Iterable` only when that is read."""
    origin, arguments = get_origin(expected), get_args(expected)
    if origin in (Required, Annotated):
        return mismatch(value, arguments[0])
    if origin in (Union, UnionType):
        return f"{value!r} fits no alternative" if all(mismatch(value, each) for each in arguments) else None
    if is_typeddict(expected) and isinstance(value, dict):
        fields = _fields(expected)
        wrong = [name for name, hint in fields.items() if get_origin(hint) is Required and name not in value]
        if wrong := wrong + [name for name in value if name not in fields]:
            return f"missing or unknown in {expected.__name__}: {wrong}"
        return next(filter(None, (mismatch(item, fields[name]) for name, item in value.items())), None)
    if origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        return next(filter(None, (mismatch(item, arguments[0]) for item in value)), None)
    if origin is Literal:
        fits = value in arguments
    else:
        fits = not is_typeddict(expected) and origin is not abc.Iterable and isinstance(value, origin or expected)
    return None if fits else f"{value!r} is not {expected}"
