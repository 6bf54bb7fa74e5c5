import pytest

from gateway.tools.arguments import unquoted

TEXT, WHOLE, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
POINT = {"type": "object", "properties": {"x": WHOLE, "label": TEXT}}


@pytest.mark.parametrize(
    ("schema", "given", "meant"),
    [
        (WHOLE, "600", 600),
        ({"type": "boolean"}, "False", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [WHOLE, NULL]}, "7", 7),
        ({"type": "array", "items": WHOLE}, '["1", 2]', [1, 2]),
        ({"anyOf": [POINT, NULL]}, {"x": "1", "label": "2"}, {"x": 1, "label": "2"}),
        (POINT, '{"x": "1"}', {"x": 1}),
    ],
)
def test_quotes_come_off_where_the_schema_leaves_one_meaning(schema, given, meant):
    arguments = {"a": given}
    assert unquoted(arguments, {"properties": {"a": schema}}) == {"a": meant}
    assert arguments == {"a": given}


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        ({"anyOf": [WHOLE, TEXT]}, "5"),
        (WHOLE, "1,000"),
        (WHOLE, "1.5"),
        (WHOLE, "007"),
        ({"type": "number"}, "NaN"),
        ({"type": "boolean"}, "1"),
        ({"type": "array"}, "rice, leeks"),
        ({"type": "integer", "maximum": 9}, "10"),
        ({"anyOf": [{"properties": {"x": WHOLE}}, {"properties": {"y": WHOLE}}]}, {"x": "1", "y": "2"}),
    ],
)
def test_anything_else_stays_as_it_was_written(schema, given):
    assert unquoted({"a": given}, {"properties": {"a": schema}}) == {"a": given}
