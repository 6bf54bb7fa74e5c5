"""Checks arguments against a JSON Schema, and rewrites schemas that a provider would refuse.

A provider that dislikes one tool's schema refuses the whole request, so a single tool could fail every reply.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from config.payloads import Json

if TYPE_CHECKING:
    from jsonschema import ValidationError

PATTERN_TIMEOUT_S = 0.1
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_HOLD_SCHEMAS = (
    *_COMBINATORS, "not", "if", "then", "else", "items", "prefixItems", "contains", "additionalProperties",
    "propertyNames", "unevaluatedItems", "unevaluatedProperties",
)  # fmt: skip
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NOT_IN_EVERY_DIALECT = re.compile(r"\(\?[^:]|\\[pPk1-9]")
"""Lookarounds, named groups, flags, Unicode classes and back references."""


def fault_in(arguments: Json, schema: Json) -> str | None:
    """Says how the arguments fail to fit the schema, if they do."""
    from jsonschema.exceptions import best_match

    error = best_match(errors_in(arguments, schema))
    return f"{error.message} (at {error.json_path})" if error else None


def errors_in(arguments: Json, schema: Json) -> Iterator["ValidationError"]:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    draft = validators.validator_for(schema, default=Draft202012Validator)
    validator_class = validators.extend(draft, {"pattern": _check_pattern})  # type: ignore[no-untyped-call]
    # With the default registry, a remote $ref would be downloaded.
    yield from validator_class(schema, registry=Registry()).iter_errors(arguments)


def _check_pattern(validator: object, pattern: str, value: object, schema: Json) -> Iterator[Exception]:
    """Schemas use JavaScript's regular expressions. `regex` reads nearly all of them, which `re` does not."""
    import regex
    from jsonschema import ValidationError

    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_TIMEOUT_S):
            yield ValidationError(f"{value!r} does not match {pattern!r}")
    except (regex.error, TimeoutError):
        return  # A pattern that cannot be checked here is left for the tool to check.


def repaired(schema: Json) -> Json:
    """Returns a valid schema of draft 2020-12, by dropping each keyword that is invalid or cannot be followed."""
    from jsonschema import Draft202012Validator

    schema = deepcopy(schema)
    metaschema = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    while error := next(metaschema.iter_errors(schema), None):
        _remove_nearest_key(schema, list(error.absolute_path))
    for part in _subschemas(schema):
        part.pop("$schema", None)
        part.pop("$id", None)
        if "$ref" in part and not metaschema.is_valid(_target_of(part["$ref"], schema)):
            del part["$ref"]
        if not all(map(_python_reads, part.get("patternProperties", ()))):
            del part["patternProperties"]
            part.pop("additionalProperties", None)
    return schema


def portable(schema: Json) -> Json:
    """Returns a schema that accepts at least the same arguments, without the forms that providers refuse."""
    schema = deepcopy(_as_one_object(schema, schema))
    for part in _subschemas(schema):
        pattern = part.get("pattern")
        if isinstance(pattern, str) and (_NOT_IN_EVERY_DIALECT.search(pattern) or not _python_reads(pattern)):
            del part["pattern"]
            part["description"] = f"{part.get('description', '')} Must match the regular expression {pattern}".strip()
        if str(part.get("$ref")).startswith(tuple(f"#/{key}/" for key in _COMBINATORS)):
            del part["$ref"]  # Its target went when the top level was merged.
        types = part.get("type")
        if types == "array" or (isinstance(types, list) and "array" in types):
            part.setdefault("items", {})
    return schema


def _as_one_object(schema: Json, root: Json, followed: tuple[str, ...] = ()) -> Json:
    """Merges `$ref`, `allOf`, `anyOf` and `oneOf` into one list of properties, since the top level may have none."""
    reference = schema.get("$ref")
    required_parts = _schemas_in(schema.get("allOf"))
    if isinstance(reference, str) and reference not in followed:
        required_parts += _schemas_in(_target_of(reference, root))
        followed += (reference,)
    required_parts = [_as_one_object(part, root, followed) for part in required_parts]
    choices = _schemas_in(schema.get("anyOf")) + _schemas_in(schema.get("oneOf"))
    choices = [_as_one_object(choice, root, followed) for choice in choices]

    variants: dict[str, list[Any]] = {}
    for part in (schema, *required_parts, *choices):
        for name, variant in (part.get("properties") or {}).items():
            if variant not in variants.setdefault(name, []):
                variants[name].append(variant)
    required = [name for part in (schema, *required_parts) for name in part.get("required", ())]
    required += [name for name in variants if choices and all(name in each.get("required", ()) for each in choices)]

    merged = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "$ref", "not", "enum")}
    merged["type"] = "object"
    merged["properties"] = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in variants.items()}
    if required:
        merged["required"] = list(dict.fromkeys(required))
    return merged


def _subschemas(schema: Json) -> Iterator[Json]:
    yield schema
    children = [child for key in _HOLD_SCHEMAS for child in _schemas_in(schema.get(key))]
    for key in _HOLD_NAMED_SCHEMAS:
        children += _schemas_in(list((schema.get(key) or {}).values()))
    for child in children:
        yield from _subschemas(child)


def _schemas_in(value: object) -> list[Json]:
    """A keyword holds one schema or a list of them. The schemas `true` and `false` are left out."""
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _target_of(reference: str, root: Json) -> Any:
    """Returns None for a reference to something that is missing, or is in another document."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except (Unresolvable, ValueError, TypeError, AttributeError):  # The library expects a valid schema and pointer.
        return None


def _remove_nearest_key(document: Any, path: list[str | int]) -> None:
    while isinstance(path[-1], int):
        path.pop()
    for step in path[:-1]:
        document = document[step]
    del document[path[-1]]


def _python_reads(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True
