import json

import pytest

from config.payloads import MAX_DEPTH, parse


@pytest.mark.parametrize(
    ("odd", "read"),
    [
        (rb'"\ud83d \ud83d\ude00 ]\""', '? 😀 ]"'),
        (b'"\xff"', "\ufffd"),
        (b"9" * 5000, float("inf")),
        (b"[" * 5000 + b"]" * 5000, json.loads("[" * (MAX_DEPTH - 1) + "null" + "]" * (MAX_DEPTH - 1))),
    ],
    ids=["surrogate", "not UTF-8", "number", "nesting"],
)
def test_an_odd_value_costs_only_itself(odd, read):
    assert parse(b'[1, %s, {"a": 2}]' % odd) == [1, read, {"a": 2}]


@pytest.mark.parametrize("raw", ["", "<html>", '{"a": "b', "[" * 5000, "]"], ids=lambda raw: raw[:9])
def test_what_is_not_json_is_refused(raw):
    with pytest.raises(ValueError, match=r"line 1"):
        parse(raw)
