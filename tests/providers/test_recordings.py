"""Responses recorded from real servers. They are other projects' data, so they are not in this repository."""

import json
import random
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import pytest

from providers.messages import TextContent, ToolResultMessage, UserMessage
from tests.providers.wire import HELLO, ask

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "streams"
RECORDINGS = sorted([*FOLDER.glob("*/*.sse"), *FOLDER.glob("*/*.ndjson")])

pytestmark = [
    pytest.mark.skipif(not RECORDINGS, reason="no recorded streams in ../shared/streams"),
    pytest.mark.parametrize("path", RECORDINGS or [FOLDER], ids=lambda path: f"{path.parent.name}/{path.stem}"),
]


@pytest.mark.parametrize("cuts", [0, 300])
async def test_a_recording_gives_its_expected_message(path, cuts, server, connect):
    data, expected = path.read_bytes(), json.loads(path.with_suffix(".json").read_bytes())
    points = sorted(random.Random(path.name).sample(range(1, len(data)), min(cuts, len(data) - 1)))
    server.send(*(data[start:stop] for start, stop in pairwise([0, *points, len(data)])))
    stream = await connect(path.parent.name).stream(HELLO)
    events = [event async for event in stream]
    message = await stream.result()

    assert (message.stop_reason == "error") == expected["error"], message.error_message
    assert message.text == expected["text"] == "".join(e.delta for e in events if e.type == "text_delta")
    assert message.reasoning == expected["reasoning"] == "".join(e.delta for e in events if e.type == "thinking_delta")
    assert [(c.name, c.arguments) for c in message.tool_calls] == [
        (c["name"], c["arguments"]) for c in expected["tool_calls"]
    ]
    assert all(c.id == (e.get("id") or c.id) for c, e in zip(message.tool_calls, expected["tool_calls"], strict=True))
    assert [call.name for call in message.server_tool_calls] == expected["server_tool_calls"]
    assert (message.usage and asdict(message.usage)) == expected["usage"]


async def test_a_recordings_opaque_data_is_sent_back(path, server, connect):
    server.send(path.read_bytes())
    provider = connect(path.parent.name)
    message = await ask(provider)
    results = [ToolResultMessage(call.id, call.name, [TextContent("done")]) for call in message.tool_calls]
    await ask(provider, [*HELLO, message, *(results or [UserMessage([TextContent("more")])])])

    sent = json.dumps(server.bodies[1])
    assert ("more" if not results else "done") in sent
    if results:
        assert all(json.dumps(value) in sent for value in _signatures(path))


def _signatures(path):
    found = []

    def collect(fields):
        found.extend(fields[key] for key in ("signature", "thoughtSignature", "encrypted_content") if fields.get(key))
        return fields

    for line in path.read_bytes().splitlines():
        # Responses encrypts an item afresh in each event. The copy in `output_item.done` is the one to keep.
        if line.startswith(b"data: {") and (path.parent.name != "openai_responses" or b"output_item.done" in line):
            json.loads(line[5:], object_hook=collect)
    return found
