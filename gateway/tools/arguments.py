"""Takes the quotes off a number, flag, list or object in a tool's arguments, where the schema leaves one meaning.

Some models and servers write every argument as a string. A string that the schema accepts is never touched.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from config.payloads import Json
from gateway.tools.schemas import errors_in

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_DEPTH = 4
"""A quoted list may hold quoted numbers."""
_Path = tuple[str | int, ...]


def unquoted(arguments: Json, schema: Json) -> Json:
    """Gives the arguments as they are, unless taking quotes off makes them fit."""
    mended = arguments
    for _ in range(MAX_DEPTH + 1):
        if not (errors := list(errors_in(mended, schema))):
            return mended
        if not (remedies := _remedies(errors)):
            break
        mended = deepcopy(mended)
        for (*parents, last), value in remedies.items():
            holder: Any = mended
            for step in parents:
                holder = holder[step]
            holder[last] = value
    return arguments


def _remedies(errors: Iterable["ValidationError"]) -> dict[_Path, object] | None:
    """The values that belong in place of strings. None if an error has some other cause, or several cures."""
    remedies: dict[_Path, object] = {}
    for error in errors:
        if error.context:
            branches = defaultdict(list)
            for each in error.context:
                branches[each.relative_schema_path[0] if each.relative_schema_path else None].append(each)
            cures = [cure for branch in branches.values() if (cure := _remedies(branch))]
            if not cures or any(cure != cures[0] for cure in cures):
                return None
            remedies |= cures[0]
        elif isinstance(error.instance, str) and error.validator in ("type", "enum", "const") and error.absolute_path:
            try:
                remedies[tuple(error.absolute_path)] = _value_of(error.instance)
            except (ValueError, RecursionError):
                return None
        else:
            return None
    return remedies


def _value_of(text: str) -> object:
    value = json.loads({"True": "true", "False": "false"}.get(text, text))
    if isinstance(value, str):
        raise ValueError("it is text either way")
    # Python reads NaN and 1e999, which JSON does not have.
    json.dumps(value, allow_nan=False)
    return value
