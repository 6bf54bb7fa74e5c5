import json
import tracemalloc

import pytest

from gateway.http.api.bodies import ApiError, parse_json, parsed_size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_body_counts_as_its_values_and_not_as_the_punctuation_in_its_text(encoding):
    def size_of(body):
        return parsed_size(json.dumps(body, ensure_ascii=False).encode(encoding), 1000)

    assert size_of([{}] * 400) > 4 * size_of("{}, " * 400)
    assert size_of({"text": '• "a", [{' * 2000})
    for body in ([{}] * 600, [""] * 5000, dict.fromkeys(map(str, range(1001)), "")):
        with pytest.raises(ApiError, match="limit of 1,000 JSON values"):
            size_of(body)


@pytest.mark.parametrize(("encoding", "escaped"), [("utf-8", False), ("utf-8", True), ("utf-8-sig", False)])
def test_an_emoji_does_not_multiply_a_large_body(encoding, escaped):
    def encoded(body):
        return bytearray(json.dumps(body, ensure_ascii=escaped).encode(encoding))

    body = {"text": "🙂", "files": [{"content": "A" * 5_000_000}]}
    raw = encoded(body)
    tracemalloc.start()
    try:
        assert parsed_size(raw, 1000) and parse_json(raw) == body
        assert tracemalloc.get_traced_memory()[1] < 3.5 * len(raw)
    finally:
        tracemalloc.stop()
    with pytest.raises(ApiError, match="limit of 250,000 characters"):
        parsed_size(encoded({"text": "🙂" + "A" * 5_000_000}), 1000)
    with pytest.raises(ApiError, match="not JSON"):
        parse_json(raw[:-1])
