"""Requests that a vendor would refuse. A vendor's host stands in the path, so that only loopback is called."""

import json

import pytest

from providers.factory import create_provider
from providers.messages import AssistantMessage, ImageContent, TextContent, ToolCall, ToolResultMessage, UserMessage
from tests.providers.sdk_types import check
from tests.providers.test_requests import result, sent, tool_round, user
from tests.providers.wire import HELLO, WEATHER, ask, call, chat, dumps, end, text

CHAT = "openai_compatible"
FOREIGN = [
    *HELLO,
    AssistantMessage([ToolCall("c", "weather", {})], "tool_use"),
    result("c"),
    AssistantMessage([TextContent("Sunny.")]),
    user("thanks"),
]


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("anthropic", {"message": "messages.1.content.0: Invalid `signature` in `thinking` block"}),
        ("gemini", {"message": "Thought signature is not valid."}),
        ("openai_responses", {"message": "The encrypted content for item rs_1 could not be verified."}),
        (CHAT, {"message": "Provider returned error", "metadata": {"raw": "reasoning_content is unsupported"}}),
    ],
)
async def test_reasoning_that_its_maker_rejects_is_left_out(kind, said, server, connect):
    provider = connect(kind)
    history = await tool_round(kind, server, provider)
    server.replies.clear()
    server.send(dumps({"error": said}), status=400)
    server.send(end(kind))
    assert (await ask(provider, history, tools=[WEATHER])).stop_reason == "stop"
    _, rejected, accepted = map(json.dumps, server.bodies)
    assert "hmm" in rejected and "hmm" not in accepted and "UNSHARED" not in accepted and "sunny" in accepted
    check(kind, server.bodies[-1])


@pytest.mark.parametrize(
    ("own", "said", "requests"), [(True, b"signature", 2), (True, b"no", 1), (False, b"signature", 1)]
)
async def test_reasoning_is_left_out_once_and_only_where_that_may_help(own, said, requests, server, connect):
    history = await tool_round("anthropic", server, connect("anthropic", model="m" if own else "other"))
    server.replies.clear()
    server.send(said, status=400)
    assert (await ask(connect("anthropic", max_retries=2), history)).error_kind == "bad_request"
    assert len(server.bodies) == 1 + requests


@pytest.mark.parametrize(("host", "filler"), [("api.deepseek.com", " "), ("api.moonshot.ai", " "), ("groq", None)])
async def test_every_assistant_turn_has_reasoning_where_that_is_required(host, filler, server, connect):
    provider = connect(base_url=f"{server.url}/{host}", model="moonshotai/kimi-k2")
    turns = (await sent(CHAT, server, provider, FOREIGN))["messages"]
    assert [turn.get("reasoning_content") for turn in turns if turn["role"] == "assistant"] == [filler] * 2


async def test_mistral_gets_no_user_turn_straight_after_a_result(server, connect):
    stopped = [*FOREIGN[:3], user("never mind")]
    body = await sent(CHAT, server, connect(model="mistral-small"), stopped)
    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize(("name", "valid"), [("functions.weather<|x|>", "functions_weather__x__"), ("", "_")])
async def test_a_tool_name_that_a_model_garbled_goes_back_valid(name, valid, kind, server, connect):
    unknown = ToolResultMessage("c", name, [TextContent("no such tool")], is_error=True)
    body = await sent(kind, server, connect(kind), [*HELLO, AssistantMessage([ToolCall("c", name, {})]), unknown])
    assert f'"name": "{valid}"' in json.dumps(body) and f'name": "{name}"' not in json.dumps(body)


async def test_half_an_emoji_costs_only_itself(kind, server, connect):
    assert "a?b" in json.dumps(await sent(kind, server, connect(kind), [user("a\ud83db")]))


@pytest.mark.parametrize(
    ("model", "configured", "tools", "effort"),
    [
        ("gpt-5.6-luna", None, [WEATHER], "none"),
        ("gpt-6-luna", None, [WEATHER], "none"),
        ("gpt-6-astra", None, [WEATHER], None),
        ("gpt-6-astra", "none", [], "low"),
        ("gpt-5.6-luna", None, [], None),
        ("gpt-5.6-luna", "low", [WEATHER], "low"),
        ("gpt-5.4-mini", None, [WEATHER], None),
    ],
)
async def test_openais_chat_takes_tools_only_without_reasoning(model, configured, tools, effort, server, connect):
    body = await sent(CHAT, server, connect(model=model, reasoning_effort=configured), tools=tools)
    assert body.get("reasoning_effort") == effort


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        ("gemini-2.5-flash", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", {"thinkingBudget": 128}),
        ("gemini-flash-latest", {"thinkingLevel": "LOW"}),
    ],
)
async def test_gemini_without_reasoning_thinks_as_little_as_it_can(model, thinking, server, connect):
    body = await sent("gemini", server, connect("gemini", model=model, reasoning_effort="none"))
    assert body["generationConfig"]["thinkingConfig"] == thinking


@pytest.mark.parametrize(
    ("model", "configured", "thinking", "effort"),
    [
        ("claude-sonnet-4-6", "xhigh", "adaptive", "high"),
        ("claude-opus-4-7", "xhigh", "adaptive", "xhigh"),
        ("claude-fable-5", "none", "adaptive", "low"),
        ("claude-sonnet-5", "none", "disabled", None),
        ("claude-sonnet-5-6", "none", "adaptive", "low"),
        ("claude-opus-5-5", "none", "adaptive", "low"),
        ("claude-sonnet-5-6", None, "adaptive", None),
    ],
)
async def test_claude_gets_an_effort_that_it_has(model, configured, thinking, effort, server, connect):
    body = await sent("anthropic", server, connect("anthropic", model=model, reasoning_effort=configured))
    assert (body["thinking"]["type"], body.get("output_config", {}).get("effort")) == (thinking, effort)


@pytest.mark.parametrize(
    ("kind", "model", "effort", "is_sent"),
    [
        ("anthropic", "claude-haiku-4-5", None, True),
        ("anthropic", "claude-sonnet-4-6", None, True),
        ("anthropic", "claude-opus-4-7", None, False),
        ("anthropic", "claude-sonnet-5", "none", False),
        ("anthropic", "claude-sonnet-5-6", None, False),
        ("anthropic", "glm-5", None, True),
        (CHAT, "gpt-5.6-luna", None, False),
        (CHAT, "gpt-5.6-luna", "none", True),
        ("openai_responses", "gpt-6-sol", None, False),
    ],
)
async def test_a_temperature_goes_only_to_a_model_that_takes_one(kind, model, effort, is_sent, server, connect):
    body = await sent(kind, server, connect(kind, model=model, reasoning_effort=effort, temperature=0.5))
    assert ("temperature" in body) == is_sent


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"model": "gpt-6-astra"}, "openai_responses"),
        (
            {"model": "gpt-5.6-luna", "reasoning_effort": "low", "base_url": "https://api.openai.com/v1"},
            "openai_responses",
        ),
        ({"model": "gpt-5.6-luna"}, CHAT),
        ({"model": "gpt-6-astra", "base_url": "http://127.0.0.1/v1"}, CHAT),
        ({"model": "gpt-6-astra", "extra_body": {"seed": 1}}, CHAT),
    ],
)
def test_openais_models_that_must_reason_are_called_through_responses(settings, kind):
    assert create_provider(settings).settings.type == kind


@pytest.mark.parametrize(
    ("model", "level"), [("gemini-3-flash", "MINIMAL"), ("gemini-3.8-flash", "LOW"), ("gemini-3-pro", "LOW")]
)
async def test_gemini_gets_minimal_thinking_only_where_it_has_that(model, level, server, connect):
    body = await sent("gemini", server, connect("gemini", model=model, reasoning_effort="minimal"))
    assert body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == level


async def test_gemini_gets_a_note_for_a_gif(server, connect):
    body = await sent("gemini", server, connect("gemini"), [UserMessage([ImageContent("R0lG", "image/gif")])])
    assert "GIF" in body["contents"][0]["parts"][0]["text"]


async def test_a_region_of_australia_is_not_mistral(server, connect):
    provider = connect(base_url=f"{server.url}/australiaeast")
    body = await sent(CHAT, server, provider, [*FOREIGN[:3], user("never mind")])
    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant", "tool", "user"]


@pytest.mark.parametrize(
    "delta", [{"reasoning": "hmm"}, {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}]}]
)
async def test_reasoning_before_a_call_goes_back_as_it_came(delta, server, connect):
    provider = connect()
    server.send(chat(delta), call(CHAT), end(CHAT))
    server.send(chat(delta), text(CHAT, "Sunny."), end(CHAT))
    history = [*HELLO, await ask(provider), result("call_2"), await ask(provider), user("thanks")]
    _, calling, _, answering, _ = (await sent(CHAT, server, provider, history))["messages"]
    assert delta.items() <= calling.items() and answering == {"role": "assistant", "content": "Sunny."}
