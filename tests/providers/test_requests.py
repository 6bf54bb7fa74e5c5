import base64
import json
import re

import pytest
from yarl import URL

from config.network import proxy_for_model
from providers.messages import (
    AssistantMessage,
    ImageContent,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from tests.providers.sdk_types import check
from tests.providers.wire import FORMATS, HELLO, KEY, WEATHER, ask, call, end, text, thought

IMAGE = ImageContent(base64.b64encode(b"picture").decode(), "image/png")


def user(words):
    return UserMessage([TextContent(words)])


def result(call_id, words="sunny", **options):
    return ToolResultMessage(call_id, "weather", [TextContent(words)], **options)


async def tool_round(kind, server, provider):
    server.replies.clear()
    server.send(thought(kind), text(kind, "Looking."), call(kind), call(kind, "Rome", 3), end(kind))
    message = await ask(provider, tools=[WEATHER])
    first, second = message.tool_calls
    return [*HELLO, message, result(first.id), result(second.id, "failed", is_error=True)]


async def sent(kind, server, provider, messages=HELLO, **options):
    server.replies.clear()
    server.send(end(kind))
    assert (await ask(provider, messages, **options)).stop_reason == "stop"
    return server.bodies[-1]


async def test_the_request_after_a_tool_round_fits_the_vendors_types(kind, server, connect):
    provider = connect(kind, reasoning_effort="high", max_tokens=4000)
    history = [*await tool_round(kind, server, provider), UserMessage([TextContent("and this?"), IMAGE])]
    body = await sent(kind, server, provider, history, system_prompt="Be brief.", tools=[WEATHER])
    wanted = ["Be brief.", "hmm", "Looking.", "Oslo", "Rome", "sunny", "failed", IMAGE.data, "The weather.", "4000"]
    assert [word for word in wanted if word not in json.dumps(body)] == []
    if kind == "openai_compatible":
        assert body["messages"][2].pop("reasoning_content") == "hmm"  # DeepSeek's addition, so not in OpenAI's types.
    elif kind != "ollama":
        assert json.dumps(body).count("UNSHARED") == 1
    check(kind, body)


async def test_the_type_check_can_fail(kind, server, connect):
    provider = connect(kind)
    body = await sent(kind, server, provider, await tool_round(kind, server, provider), tools=[WEATHER])
    with pytest.raises((AssertionError, ValueError)):
        check(kind, json.loads(json.dumps(body).replace('"weather"', "7")))


@pytest.mark.parametrize("maker", FORMATS)
async def test_another_providers_round_keeps_its_calls_and_loses_its_reasoning(maker, kind, server, connect):
    history = await tool_round(maker, server, connect(maker, model="other"))
    body = await sent(kind, server, connect(kind), history, tools=[WEATHER])
    check(kind, body)
    assert not re.search("UNSHARED|hmm|fc_2", json.dumps(body))
    assert re.search("Looking.*Oslo.*Rome.*sunny.*failed", json.dumps(body))
    assert json.dumps(body).count("skip_thought_signature_validator") == (kind == "gemini")


ROUGH_HISTORY = [
    result("orphan", "lost"),
    AssistantMessage([TextContent("earlier")]),
    user("one"),
    AssistantMessage(),
    user(" "),
    AssistantMessage([ThinkingContent("only thought", {"signature": "S"})], "length"),
    user("two"),
    AssistantMessage([TextContent("half")], "aborted"),
    AssistantMessage([ToolCall("fn.weather:0", "weather", {}, "{bad"), ToolCall("call_0", "weather", {})], "tool_use"),
    result("fn.weather:0", ""),
    user("three"),
    AssistantMessage([TextContent("\n"), ToolCall("call_0", "weather", {})], "tool_use"),
    result("call_0"),
    AssistantMessage([TextContent("broke")], "error"),
]


async def test_a_rough_history_is_valid_without_tools(kind, server, connect):
    body = await sent(kind, server, connect(kind), ROUGH_HISTORY)
    check(kind, body)
    assert re.search("earlier.*one.*two.*half.*three.*sunny.*broke.*Continue", json.dumps(body))
    assert not re.search("lost|only thought|fn.weather", json.dumps(body))


async def test_a_rough_history_meets_anthropics_rules(server, connect):
    body = await sent("anthropic", server, connect("anthropic"), ROUGH_HISTORY)
    turns = body["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 4 + ["user"]
    assert all(block["text"].strip() for turn in turns for block in turn["content"] if "text" in block)
    ids = [[block["id"] for block in turn["content"] if "id" in block] for turn in turns[1::2]]
    assert ids == [
        [block["tool_use_id"] for block in turn["content"] if "tool_use_id" in block] for turn in turns[2::2]
    ]
    assert len({call_id for batch in ids for call_id in batch}) == 3
    assert ([tool["name"] for tool in body["tools"]], body["tool_choice"]) == (["weather"], {"type": "none"})


async def test_mistral_gets_ids_of_nine_alphanumerics(server, connect):
    body = await sent("openai_compatible", server, connect(model="mistral-small"), ROUGH_HISTORY)
    ids = [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    assert ids == [each["id"] for message in body["messages"] for each in message.get("tool_calls", ())]
    assert [bool(re.fullmatch("[A-Za-z0-9]{9}", call_id)) for call_id in ids] == [True] * 3


async def test_a_model_without_images_gets_a_note(kind, server, connect):
    body = json.dumps(await sent(kind, server, connect(kind, images=False), [UserMessage([IMAGE])]))
    assert "cannot see" in body and IMAGE.data not in body


@pytest.mark.parametrize(
    ("kind", "bases", "path", "header"),
    [
        ("openai_compatible", ["/v1", "/v1/", "/v1/chat/completions"], "/v1/chat/completions", "Authorization"),
        ("openai_responses", ["/v1", "/v1/responses"], "/v1/responses", "Authorization"),
        ("anthropic", ["", "/", "/v1", "/v1/messages"], "/v1/messages", "x-api-key"),
        ("ollama", ["", "/v1/", "/api"], "/api/chat", "Authorization"),
        ("gemini", ["", "/v1beta/"], "/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
    ],
)
async def test_addresses_and_keys_as_people_type_them(kind, bases, path, header, server, connect):
    for base in bases:
        await sent(kind, server, connect(kind, base_url=server.url + base, api_key=f"{KEY}\n"))
    assert {(each.path_qs, each.headers[header].removeprefix("Bearer ")) for each in server.requests} == {(path, KEY)}


async def test_azure_and_extras(server, connect):
    extras = {"extra_headers": {"X-Team": "a"}, "extra_body": {"stream_options": None, "seed": 1}}
    provider = connect(model="o3", max_tokens=9, temperature=0, api_key_header="api-key", api_version="v", **extras)
    body, request = await sent("openai_compatible", server, provider), server.requests[0]
    assert (request.headers["api-key"], request.headers["X-Team"], request.query["api-version"]) == (KEY, "a", "v")
    assert "Authorization" not in request.headers
    del body["messages"]
    assert body == {"model": "o3", "stream": True, "temperature": 0, "max_completion_tokens": 9, "seed": 1}


async def test_extra_body_merges_into_mappings(server, connect):
    provider = connect("ollama", temperature=0, reasoning_effort="none", extra_body={"options": {"num_ctx": 9}})
    body = await sent("ollama", server, provider)
    assert (body["options"], body["think"]) == ({"temperature": 0, "num_ctx": 9}, False)


@pytest.mark.parametrize("kind", ["openai_compatible", "openai_responses", "anthropic", "gemini"])
async def test_server_tools_by_name(kind, server, connect):
    names = ["web_search"] if kind == "openai_compatible" else ["web_search", "code_execution"]
    body = await sent(kind, server, connect(kind, server_tools=names))
    check(kind, body)
    assert len(body.get("tools") or [body["web_search_options"]]) == len(names)


async def test_gemini_is_told_when_its_tools_and_ours_are_combined(server, connect):
    body = await sent("gemini", server, connect("gemini", server_tools=["web_search"]), tools=[WEATHER])
    assert body["toolConfig"] == {"includeServerSideToolInvocations": True}


@pytest.mark.parametrize(
    ("model", "thinking"),
    [("claude-haiku-4-5", "enabled"), ("claude-sonnet-4-20250514", "enabled"), ("claude-opus-4-6", "adaptive")],
)
async def test_anthropic_thinking_follows_the_model(model, thinking, server, connect):
    provider = connect("anthropic", model=model, reasoning_effort="high", temperature=0.5)
    body = await sent("anthropic", server, provider)
    check("anthropic", body)
    assert body["thinking"]["type"] == thinking and body["thinking"].get("budget_tokens", 0) < body["max_tokens"]
    foreign = await tool_round("ollama", server, connect("ollama"))
    assert ("thinking" in await sent("anthropic", server, provider, foreign)) == (thinking == "adaptive")


@pytest.mark.parametrize(("caching", "marks"), [(True, 2), (False, 0)])
async def test_prompt_caching(caching, marks, server, connect):
    body = await sent("anthropic", server, connect("anthropic", prompt_caching=caching), system_prompt="s")
    assert json.dumps(body).count("cache_control") == marks


async def test_the_proxy_setting(server, connect):
    async with type(server)() as origin:
        await sent("ollama", server, connect("ollama", base_url=origin.url, proxy=server.url))
    assert server.requests[0].raw_path == f"{origin.url}/api/chat" and not origin.requests


def test_proxy_variables(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "inside.example")
    found = [proxy_for_model(URL(f"https://{host}")) for host in ("a.example", "inside.example", "localhost")]
    assert found == ["http://proxy.example:3128", None, None]
