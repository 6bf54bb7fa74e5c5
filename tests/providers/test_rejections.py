"""A part of a request that the server rejects must not fail, or double, every later request."""

import json

import pytest

from providers.messages import AssistantMessage, TextContent, ThinkingContent, ToolCall, ToolSpec
from tests.providers.sdk_types import check
from tests.providers.test_requests import result, tool_round, user
from tests.providers.wire import HELLO, WEATHER, ask, dumps, end

CHAT = "openai_compatible"


def rejecting(server, kind, *errors):
    server.replies.clear()
    server.bodies.clear()
    for said in errors:
        server.send(dumps({"error": {"message": said}}), status=400)
    server.send(end(kind))


def carried(server, *words):
    return [[word for word in words if word in json.dumps(body)] for body in server.bodies]


@pytest.mark.parametrize(
    ("rejections", "expected"),
    [(1, [["OLD", "NEW"], ["NEW"], ["NEW"]]), (2, [["OLD", "NEW"], ["NEW"], [], []])],
    ids=["the turn that awaits its result keeps its thinking", "unless that is rejected too"],
)
async def test_rejected_reasoning_is_not_sent_again(rejections, expected, server, connect):
    provider = connect("anthropic")
    origin = (await tool_round("anthropic", server, provider))[1].origin
    old = AssistantMessage([ThinkingContent("a", {"signature": "OLD"}), TextContent("Hi.")], origin=origin)
    new = AssistantMessage([ThinkingContent("b", {"signature": "NEW"}), ToolCall("c", "weather", {})], origin=origin)
    rejecting(server, "anthropic", *["Invalid `signature` in `thinking` block"] * rejections)
    for _ in range(2):
        assert (await ask(provider, [*HELLO, old, user("and?"), new, result("c")])).stop_reason == "stop"
    assert carried(server, "OLD", "NEW") == expected


async def test_a_part_whose_absence_did_not_help_is_sent_again(server, connect):
    provider = connect("anthropic")
    history = await tool_round("anthropic", server, provider)
    rejecting(server, "anthropic", *["thinking.type is wrong"] * 2)
    assert [(await ask(provider, history)).stop_reason for _ in range(2)] == ["error", "stop"]
    assert carried(server, "UNSHARED") == [["UNSHARED"], [], ["UNSHARED"]]


async def test_a_server_that_does_not_know_the_field_is_sent_no_more_reasoning(server, connect):
    provider = connect()
    history = await tool_round(CHAT, server, provider)
    later = AssistantMessage(
        [ThinkingContent("hmm?", {"field": "reasoning_content"}), TextContent("Sun.")], origin=history[1].origin
    )
    rejecting(server, CHAT, "property 'reasoning_content' is unsupported")
    await ask(provider, history)
    await ask(provider, [*history, later, user("thanks")])
    assert carried(server, "hmm") == [["hmm"], [], []]


@pytest.mark.parametrize(
    ("kind", "said", "simplified"),
    [
        (CHAT, "Invalid schema for function 'find': array schema missing items", 1),
        ("anthropic", "tools.1.custom.input_schema: JSON schema is invalid", 1),
        ("gemini", "tools[0].function_declarations[1].parameters.properties[ids].items: missing field", 1),
        (CHAT, "JSON schema conversion failed", 2),
    ],
)
async def test_a_schema_that_a_server_rejects_is_simplified_from_then_on(kind, said, simplified, server, connect):
    provider = connect(kind)
    find = ToolSpec("find", "Finds.", {"type": "object", "properties": {"ids": {"type": "array"}}})
    rejecting(server, kind, said)
    for _ in range(2):
        assert (await ask(provider, tools=[WEATHER, find])).stop_reason == "stop"
    assert [json.dumps(body).count("must match this JSON Schema") for body in server.bodies] == [0, *[simplified] * 2]
    assert '"ids": {"type": "array", "items": {}}' in json.dumps(server.bodies[-1])
    check(kind, server.bodies[-1])
