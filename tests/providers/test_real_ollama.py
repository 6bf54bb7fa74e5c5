"""One real server, four formats. The model is tiny, so these assert on structure."""

import pytest

from providers.messages import AssistantMessage, TextContent, ToolCall, ToolResultMessage, UserMessage
from tests.providers.wire import WEATHER, ask
from tests.real.ollama import ollama  # noqa: F401

pytestmark = pytest.mark.ollama


@pytest.fixture(params=["ollama", "openai_compatible", "openai_responses", "anthropic"])
def kind(request):
    return request.param


@pytest.fixture
def provider(kind, ollama, connect):  # noqa: F811
    return connect(kind, base_url=f"{ollama.url}/v1", model=ollama.model, temperature=0, max_tokens=40)


def question(city):
    return UserMessage([TextContent(f"What is the weather in {city}?")])


def answered(city, call):
    return [AssistantMessage([call], "tool_use"), ToolResultMessage(call.id, call.name, [TextContent(f"{city}: sun")])]


async def test_text_streams_in_pieces_and_also_comes_whole(provider):
    prompt = [UserMessage([TextContent("Name three colours.")])]
    stream = await provider.stream(prompt, system_prompt="Be brief.")
    deltas = [event.delta async for event in stream if event.type == "text_delta"]
    message, whole = await stream.result(), await provider.chat(prompt)
    assert len(deltas) > 2 and "".join(deltas) == message.text
    for each in (message, whole):
        assert each.stop_reason in ("stop", "length"), each.error_message
        assert each.text and each.usage.input_tokens > 0 and each.usage.output_tokens > 0


async def test_a_tool_round(provider):
    history = []
    for city in ("Paris", "Rome"):
        history += [question(city), *answered(city, ToolCall(city, "weather", {"city": city}))]
        history.append(AssistantMessage([TextContent("Sunny.")]))
    message = await ask(provider, history := [*history, question("Oslo")], tools=[WEATHER])
    assert message.stop_reason == "tool_use", message
    call = message.tool_calls[0]
    assert (call.name, list(call.arguments)) == ("weather", ["city"])
    after = await ask(provider, [*history, message, answered("Oslo", call)[1]], tools=[WEATHER])
    assert after.stop_reason != "error" and after.content, after


async def test_an_unknown_model_is_named(provider):
    message = await ask(provider, model="absent")
    assert message.error_kind == "unknown_model" and "absent" in message.error_message


async def test_a_history_that_does_not_fit_is_refused_and_not_trimmed(ollama, connect):  # noqa: F811
    history = [UserMessage([TextContent("cat " * 40_000)]), AssistantMessage([TextContent("Yes.")]), question("Oslo")]
    message = await ask(connect("ollama", base_url=ollama.url, model=ollama.model, max_tokens=1), history)
    assert message.error_kind == "context_overflow"
