"""A response gives the same payloads wherever it is cut into chunks, or fails at the same one with a declared error."""

import json
from itertools import pairwise
from random import Random

from providers.errors import ProviderError
from providers.http.framing import JsonLines, ServerSentEvents
from tests.fuzz.mutation import changed_text

SEEDS = [
    b'\xef\xbb\xbfdata: {"a":"\xf0\x9f\x98\x80"}\n\n: ping\r\n',
    b'id: 1\r\nevent: delta\r\ndata:{"b":[1,null]}\r\n\r\ndata: [DONE]\n\n',
    b'data: {"a":\rdata: "b"}\r\revent: error\ndata: busy\n\nerror: {"code":500}\n\n',
    b'data: {"a":"x\\ud83d"}\n\ndata: {"a":"\\ude00y"}\n\ndata: {"a":"\xe2\x82"}\n\n',
    b'{"a":"x\\ud83d"}\n{"a":"\\ude00"}\r\n\n{"done":true}',
]
_SCRAPS = [
    *(
        "\n",
        "\r",
        "\r\n",
        "\n\n",
        "data:",
        "data: ",
        "event: error",
        "error:",
        "[DONE]",
        ":",
        " ",
        "\xef\xbb\xbf",
        "\xff",
    ),
    *("{", "}", "[", '"', "\\", "\\ud83d", "\\ude00", "NaN", "1e999", "\0", "\x0b", "\x0c", "\xc2\x85", "{}", "null"),
]


def mutate(data, random):
    text = data.decode("latin-1")
    for _ in range(random.randint(1, 3)):
        text = changed_text(text, random, _SCRAPS)
    return text[:3000].encode("latin-1")


def _read(framing, chunks):
    payloads = []
    try:
        for chunk in filter(None, [*chunks, b"\n\n"]):
            payloads += framing.feed(chunk)
    except (ValueError, RecursionError, ProviderError) as error:
        return payloads, type(error)
    return payloads, None


async def check(data):
    random = Random(data)
    anywhere = sorted(random.randint(0, len(data)) for _ in range(8))
    after_each_cr = [at + 1 for at, byte in enumerate(data) if byte == ord("\r")]
    for framing in (ServerSentEvents, JsonLines):
        whole = _read(framing(), [data])
        # This fails on half of a surrogate pair, which no platform takes.
        json.dumps(whole[0], ensure_ascii=False, default=str).encode()
        for cuts in (anywhere, after_each_cr, range(min(len(data), 200))):
            assert _read(framing(), [data[start:end] for start, end in pairwise([0, *cuts, None])]) == whole
