import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.http.framing import DONE, JsonLines, ServerSentEvents
from tests.providers.wire import dumps


def decode(framing, data, size):
    return [payload for at in range(0, len(data), size) for payload in framing.feed(data[at : at + size])]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text("aé😀\u2028\x85\n:", max_size=5), max_size=4),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.integers(1, 30),
)
def test_any_line_ending_and_any_split_give_the_same_payloads(texts, newline, size):
    payloads = [{"text": text} for text in texts]
    lines = [dumps(payload) + newline for payload in payloads]
    folded = [b"data:" + line.replace(b"{", b"{" + newline + b"data: ", 1) + newline for line in lines]
    assert decode(JsonLines(), b"".join(lines), size) == payloads
    assert decode(ServerSentEvents(), b"".join(b"data: " + line + newline for line in lines), size) == payloads
    assert decode(ServerSentEvents(), b"".join(folded), size) == payloads


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("data", "payloads"),
    [
        (b'\xef\xbb\xbfdata:{"a":1}\n\n', [{"a": 1}]),
        (b': busy\nid: 1\nretry: 5\nevent: ping\ndata: ping\n\ndata:\n\ndata: null\n\ndata: {"a":1}\n', [{"a": 1}]),
        (b'data: {"a":1}\ndata: [DONE]\n', [{"a": 1}, DONE]),
        (b'event: error\ndata: {"message":"x"}\n\ndata: {"a":1}\n\n', [{"error": {"message": "x"}}, {"a": 1}]),
        (b"event: error\ndata: overloaded\n\n", [{"error": "overloaded"}]),
        (b'error: {"code":500}\n\n', [{"error": {"code": 500}}]),
        (b'data: {"a":"x\xe2\x82"}\n\ndata: {"a":"\\ud83dy"}\n\n', [{"a": "x\ufffd"}, {"a": "?y"}]),
    ],
)
def test_what_servers_really_send(data, payloads, size):
    assert decode(ServerSentEvents(), data, size) == payloads
