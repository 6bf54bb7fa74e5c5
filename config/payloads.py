"""Reads a platform's JSON so that one odd value costs only itself, and not the messages that came with it."""

import json
import re
from typing import Any

import orjson

Json = dict[str, Any]
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What reading a payload of the wrong shape raises."""
MAX_DEPTH = 100
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|[^"\[\]{}]++', re.S)


def parse(raw: str | bytes | bytearray) -> Any:
    """Raises `ValueError` only for what is not JSON.

    orjson refuses a whole document for half of a surrogate pair, an enormous number or very deep nesting.
    A sender can often choose those, and a platform would deliver the same document again and again.
    """
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        text = raw if isinstance(raw, str) else raw.decode(errors="replace")
    value = json.loads(_shallow(text), parse_int=_integer)
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _integer(digits: str) -> int | float:
    """As in orjson, an integer of over 64 bits becomes a float."""
    return int(digits) if len(digits) <= 20 else float(digits)


def _shallow(text: str) -> str:
    """Puts null in the place of whatever is nested too deeply."""
    kept, depth = [], 0
    for token in _TOKEN.findall(text):
        depth += token in ("[", "{")
        if depth <= MAX_DEPTH:
            kept.append(token)
        elif depth == MAX_DEPTH + 1 and token in ("]", "}"):
            kept.append("null")
        depth -= token in ("]", "}")
    return "".join(kept)
