"""What a provider needs sent back, from its stream through the store and a restart to the next request."""

import json

import pytest

from tests.conftest import only
from tests.providers.sdk_types import check
from tests.providers.wire import FORMATS, WireServer, call, end, text, thought


@only("telegram")
@pytest.mark.parametrize("kind", FORMATS)
async def test_a_tool_round_is_replayed_unchanged_after_a_restart(kind, platform, begin):
    async with WireServer() as server:
        server.send(thought(kind), text(kind, "Looking."), call(kind), end(kind))
        server.send(text(kind, "Sunny."), end(kind))
        provider = {"type": kind, "base_url": server.url, "prompt_caching": False}
        scene = await begin(providers={"main": provider})
        await scene.ask()
        await scene.daemon.kill()
        await scene.daemon.start(platform)
        await scene.ask("thanks")

    key = {"openai_responses": "input", "gemini": "contents"}.get(kind, "messages")
    live, stored = server.bodies[1][key], server.bodies[-1][key]
    assert stored[:-2] == live and "thanks" in json.dumps(stored[-1])
    assert "hmm" in json.dumps(live)
    assert ("UNSHARED" in json.dumps(live)) == (kind not in ("openai_compatible", "ollama"))
    if kind != "openai_compatible":  # OpenAI's types lack `reasoning_content`.
        check(kind, server.bodies[-1])
