"""Daily limits count every billed token, also those that a vendor leaves out of its own pair of counts."""

import pytest

from gateway.turn.history import usage_of
from providers.factory import create_provider
from providers.messages import Usage
from tests.providers.wire import WireServer, ask, chat, gemini, sse

CACHED = {"input_tokens": 3, "cache_creation_input_tokens": 900, "cache_read_input_tokens": 97, "output_tokens": 50}
THOUGHT = {"promptTokenCount": 990, "toolUsePromptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 45}
STREAMS = {
    "anthropic": sse({"type": "message_start", "message": {"usage": CACHED}}, {"type": "message_stop"}),
    "gemini": gemini({"text": "a"}, finish="STOP", usageMetadata=THOUGHT),
    "openai_compatible": chat({}, "stop", usage={"prompt_tokens": 1000, "completion_tokens": 5, "total_tokens": 1050}),
}


@pytest.mark.parametrize("kind", STREAMS)
async def test_cached_input_and_reasoning_count(kind):
    async with (
        WireServer() as server,
        create_provider({"type": kind, "model": "m", "base_url": server.url}) as provider,
    ):
        server.send(STREAMS[kind])
        assert usage_of(await ask(provider), []) == Usage(1000, 50)
