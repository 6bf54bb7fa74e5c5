import json
from random import Random

import pytest
from jsonschema import Draft202012Validator

from gateway.tools.schemas import fault_in, portable, repaired

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [(r"^\p{L}+$", "Łódź", "12"), (r"^(?<y>\d{4})$", "2026", "26"), (r"^(?!-)\w+$", "é", "-"), ("^a+$", "a", "b")],
)
def test_javascript_patterns_are_checked(pattern, good, bad):
    schema = holding(a={"type": "string", "pattern": pattern})
    assert fault_in({"a": good}, schema) is None
    assert "does not match" in fault_in({"a": bad}, schema)


def test_a_pattern_that_cannot_be_read_refuses_no_call():
    assert fault_in({"a": "x"}, holding(a={"pattern": "[^]"})) is None


def test_the_model_gets_an_unusual_pattern_as_a_description():
    schema = holding(pattern={"pattern": "^(?:a|b)$"}, names={"type": "array", "items": {"pattern": r"\p{L}"}})
    properties = portable(schema)["properties"]
    assert properties["pattern"] == {"pattern": "^(?:a|b)$"}
    assert properties["names"]["items"] == {"description": r"Must match the regular expression \p{L}"}
    assert schema["properties"]["names"]["items"] == {"pattern": r"\p{L}"}


@pytest.mark.parametrize(
    ("schema", "required", "valid"),
    [
        ({"oneOf": [holding(id=TEXT, a=TEXT), holding(id=NUMBER)]}, ["id"], [{"id": "1", "a": ""}, {"id": 1}]),
        ({"allOf": [holding(a=TEXT), {"anyOf": [holding(b=TEXT), holding(c=TEXT)]}]}, ["a"], [{"a": "", "c": ""}]),
        (holding(a=TEXT) | {"anyOf": [{"required": ["b"]}, {"required": ["c"]}]}, ["a"], [{"a": "", "b": 1}]),
        ({"$ref": "#/$defs/A", "$defs": {"A": holding(a=TEXT)}}, ["a"], [{"a": ""}]),
        ({"anyOf": [holding(a=TEXT), holding(b={"$ref": "#/anyOf/0/properties/a"})]}, [], [{"b": ""}]),
    ],
)
def test_the_top_level_becomes_one_object_that_takes_the_same_calls(schema, required, valid):
    told = portable(schema)
    assert told.keys() <= {"type", "properties", "required", "$defs"} and told["type"] == "object"
    assert told.get("required", []) == required
    assert [(fault_in(each, schema), fault_in(each, told)) for each in valid] == [(None, None)] * len(valid)


def test_a_schema_that_refers_to_itself_is_merged_once():
    assert portable({"allOf": [{"$ref": "#"}, holding(a=TEXT)]}) == holding(a=TEXT)


def test_an_ordinary_schema_is_left_alone():
    schema = holding(a={"anyOf": [TEXT, NUMBER]}, b={"$ref": "#/$defs/B"}) | {"$defs": {"B": TEXT}}
    assert json.dumps(portable(repaired(schema))) == json.dumps(schema)


@pytest.mark.parametrize(
    "awkward",
    [
        {"type": "string", "required": True},
        {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        {"type": "array", "items": [TEXT, NUMBER]},
        {"type": ["str", "null"], "description": None},
        {"$ref": "#/definitions/Missing"},
        {"$ref": "other.json"},
        {"anyOf": ["string"]},
        {"patternProperties": {r"^\p{L}+$": TEXT}, "additionalProperties": False},
    ],
)
def test_an_invalid_schema_is_repaired_and_the_rest_is_still_checked(awkward):
    schema = repaired(holding(a=awkward, b=TEXT) | {"$schema": "http://json-schema.org/draft-04/schema#"})
    Draft202012Validator.check_schema(portable(schema))
    value = {"string": "", "number": 1, "array": []}.get(str(awkward.get("type")), {"é": ""})
    assert fault_in({"a": value, "b": ""}, schema) is None
    assert "$.b" in fault_in({"a": value, "b": 1}, schema)


def test_whatever_a_server_lists_as_a_schema_becomes_a_valid_one():
    random = Random(7)
    keys = ["type", "properties", "required", "items", "anyOf", "allOf", "$ref", "$defs", "definitions", "pattern"]
    keys += ["patternProperties", "dependencies", "$id", "$anchor", "description", "a"]
    leaves = [None, True, 1, "a", "array", "#", "#a", "#/anyOf/0", "#/anyOf/a", "#/type/0", "#/a/a", "//[", "(", {}]

    def value(depth):
        kind = random.random()
        if not depth or kind < 0.35:
            return random.choice(leaves)
        if kind < 0.55:
            return [value(depth - 1) for _ in range(random.randrange(3))]
        return {key: value(depth - 1) for key in random.sample(keys, random.randrange(4))}

    for _ in range(200):
        schema = {key: value(3) for key in random.sample(keys, 4)} | {"type": "object"}
        Draft202012Validator.check_schema(portable(repaired(schema)), format_checker=None)
