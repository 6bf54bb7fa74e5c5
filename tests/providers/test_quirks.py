"""One small case for each way in which real servers depart from the common path."""

import pytest

from providers.http.remote import MAX_CONTINUATIONS
from providers.messages import TextContent, ToolResultMessage, Usage
from tests.providers.wire import HELLO, ask, block, chat, end, gemini, item, message_stop, response_end, sse, text

DONE = b"data: [DONE]\n\n"
SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}


def piece(index=None, id=None, name=None, arguments=None, **extra):
    fields = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return chat({"tool_calls": [{key: value for key, value in fields.items() if value is not None} | extra]})


async def next_request(server, provider, message):
    results = [ToolResultMessage(call.id, call.name, [TextContent("ok")]) for call in message.tool_calls]
    await ask(provider, [*HELLO, message, *(results or HELLO)])
    return server.bodies[-1]


A, B = ("a", {"x": 1}), ("b", {})
CALLS = {
    "no index": ([piece(None, "1", "a", '{"x"'), piece(arguments=":1}"), piece(None, "2", "b", "{}")], [A, B]),
    "index always 0": ([piece(0, "1", "a", '{"x":1}'), piece(0, "2", "b", "{"), piece(0, arguments="}")], [A, B]),
    "first index not 0": ([piece(3, "1", "a"), piece(3, arguments='{"x":1}')], [A]),
    "interleaved": ([piece(0, "1", "a", '{"x"'), piece(1, "2", "b", "{}"), piece(0, arguments=":1}")], [A, B]),
    "no id": ([piece(0, None, "a", '{"x":1}'), piece(1, None, "b", "{}")], [A, B]),
    "no id or index": ([piece(None, None, "a", '{"x":1}'), piece(None, None, "b", "{}")], [A, B]),
    "one id for two": ([piece(0, "1", "a", '{"x":1}'), piece(1, "1", "b", "{}")], [A, B]),
    "empty id and name later": ([piece(0, "1", "a", '{"x"'), piece(0, "", "", ":1}")], [A]),
    "new id on each piece": ([piece(0, "1", "a", '{"x"'), piece(0, "2", None, ":1}")], [A]),
    "name repeated": ([piece(0, "1", "a", '{"x"'), piece(0, "1", "a", ":1}")], [A]),
    "name late": ([piece(0, "1"), piece(0, None, "a", '{"x":1}')], [A]),
    "no arguments": ([piece(0, "1", "b"), piece(1, "2", "b", ""), piece(2, "3", "b", "null")], [B, B, B]),
    "arguments as an object": ([piece(0, "1", "a", {"x": 1})], [A]),
    "finish repeated": ([piece(0, "1", "b"), chat(None, "tool_calls"), chat(None, "stop")], [B]),
    "no choices": ([sse({"choices": []}, {"prompt_filter_results": []}), piece(0, "1", "b")], [B]),
}


@pytest.mark.parametrize("case", CALLS)
async def test_chat_tool_calls(case, server, connect):
    pieces, expected = CALLS[case]
    server.send(*pieces, DONE)
    message = await ask(connect())
    assert [(call.name, call.arguments) for call in message.tool_calls] == expected
    assert len({call.id for call in message.tool_calls if call.id}) == len(expected)
    assert message.stop_reason == "tool_use"


@pytest.mark.parametrize("arguments", ['{"x":', "[1]"])
async def test_malformed_arguments_are_kept_but_not_sent_back(arguments, server, connect):
    server.send(piece(0, "1", "a", arguments), DONE)
    message = await ask(provider := connect())
    assert (message.tool_calls[0].arguments, message.tool_calls[0].malformed_arguments) == ({}, arguments)
    body = await next_request(server, provider, message)
    assert body["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "hmm"},
        {"reasoning": "hmm", "reasoning_content": "hmm"},
        {"reasoning": "hmm", "reasoning_details": [{"type": "reasoning.text", "text": "hmm"}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "hmm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}]},
    ],
)
async def test_chat_reasoning_is_shown_once_and_never_as_text(delta, server, connect):
    server.send(chat(delta), chat({"content": [{"type": "text", "text": "<think>"}]}), DONE)
    message = await ask(provider := connect())
    assert (message.reasoning, message.text) == ("hmm", "<think>")
    turn = (await next_request(server, provider, message))["messages"][1]
    assert ("reasoning_content" in turn) == ("reasoning_content" in delta)


async def test_openrouter_details_go_back_joined(server, connect):
    plain, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "X", "index": 0}
    details = [
        plain | {"text": "a", "signature": ""},
        plain | {"text": "b"},
        plain | {"signature": "S"},
        sealed,
        sealed,
    ]
    server.send(*(chat({"reasoning_details": [detail]}) for detail in details), piece(0, "1", "a"), DONE)
    body = await next_request(server, provider := connect(), await ask(provider))
    assert body["messages"][1]["reasoning_details"] == [plain | {"text": "ab", "signature": "S"}, sealed, sealed]


async def test_geminis_chat_signature_goes_back_on_its_call(server, connect):
    extra = {"google": {"thought_signature": "S"}}
    server.send(piece(None, "1", "a", "{}"), piece(extra_content=extra), piece(None, "2", "b", "{}"), DONE)
    body = await next_request(server, provider := connect(), await ask(provider))
    assert [call.get("extra_content") for call in body["messages"][1]["tool_calls"]] == [extra, None]


async def test_chat_usage_is_the_latest_and_groq_tools_count_once(server, connect):
    tool = {"index": 0, "type": "search"}
    server.send(
        chat({"executed_tools": [tool]}, usage={"prompt_tokens": 1, "completion_tokens": 1}),
        chat({"executed_tools": [tool | {"output": "x"}]}, "stop"),
        sse({"choices": [], "x_groq": {"usage": {"prompt_tokens": 1, "completion_tokens": 7}}}),
    )
    message = await ask(connect())
    assert [part.type for part in message.content] == ["server_tool_call", "server_tool_result"]
    assert message.usage == Usage(1, 7)


async def test_a_very_long_line_is_read(kind, server, connect):
    server.send(text(kind, "é" * 600_000), end(kind))
    assert (await ask(connect(kind))).text == "é" * 600_000


@pytest.mark.parametrize("where", ["done", "completed"])
async def test_responses_items_that_had_no_deltas(where, server, connect):
    output = [
        {"type": "web_search_call", "id": "ws", "status": "completed"},
        {"type": "message", "id": "m", "phase": "commentary", "content": [{"type": "output_text", "text": "a"}]},
        {"type": "function_call", "id": "f1", "call_id": "1", "name": "a", "arguments": '{"x":1}'},
        {"type": "function_call", "id": "f2", "call_id": "2", "name": "b", "arguments": ""},
    ]
    server.send(*[item("done", 0, **each) for each in output if where == "done"], response_end(output=output))
    message = await ask(provider := connect("openai_responses"))
    assert (message.text, [(call.name, call.arguments) for call in message.tool_calls]) == ("a", [A, B])
    assert [call.name for call in message.server_tool_calls] == ["web_search_call"]
    sent = (await next_request(server, provider, message))["input"]
    assert (sent[1], sent[2]["phase"]) == (output[0], "commentary")


async def test_responses_ids_that_change_double_nothing(server, connect):
    done = {"type": "message", "content": [{"type": "output_text", "text": "ab"}]}
    delta = {"type": "response.output_text.delta", "output_index": 0}
    server.send(
        item("added", 0, type="message", id="1"),
        sse(delta | {"item_id": "2", "delta": "a"}, delta | {"item_id": "3", "delta": "b"}),
        item("done", 0, id="4", **done),
        response_end(output=[done | {"id": "5"}]),
    )
    assert (await ask(connect("openai_responses"))).text == "ab"


async def test_responses_reasoning_without_its_data_is_not_sent_back(server, connect):
    kind = "openai_responses"
    server.send(item("done", 0, type="reasoning", id="rs_1", summary=[]), text(kind, "a"), end(kind))
    assert "rs_1" not in str(await next_request(server, provider := connect(kind), await ask(provider)))


async def test_pause_turn_continues_within_one_stream(server, connect):
    query = {"type": "input_json_delta", "partial_json": '{"query":"x"}'}
    server.send(block(0, {"type": "text", "text": "a"}), block(1, SEARCH, query), message_stop("pause_turn"))
    server.send(block(0, FOUND), block(1, {"type": "text", "text": "b"}), message_stop("end_turn"))
    stream = await connect("anthropic", server_tools=["web_search"]).stream(HELLO)
    events = [event async for event in stream if not event.type.startswith(("text", "usage"))]
    message = await stream.result()
    assert [event.type for event in events] == ["start", "server_tool_call", "server_tool_result", "done"]
    assert (events[1].block.name, events[2].block.call_id) == ("web_search", "s1")
    assert (message.text, message.tool_calls, message.usage) == ("ab", [], Usage(6, 10))
    first, second = server.bodies
    content = [{"type": "text", "text": "a"}, SEARCH | {"input": {"query": "x"}}]
    assert second["messages"][1:] == [{"role": "assistant", "content": content}]
    assert second["tools"] == first["tools"]


async def test_pauses_are_capped_and_the_open_server_call_is_not_sent_back(server, connect):
    server.send(block(0, {"type": "text", "text": "a"}), block(1, SEARCH), message_stop("pause_turn"))
    message = await ask(provider := connect("anthropic"))
    assert (message.stop_reason, len(server.bodies)) == ("length", 1 + MAX_CONTINUATIONS)
    server.send(end("anthropic"))
    assert "server_tool_use" not in str((await next_request(server, provider, message))["messages"][:2])


async def test_anthropic_redacted_thinking_and_citations_go_back_in_order(server, connect):
    redacted, empty = {"type": "redacted_thinking", "data": "X"}, {"type": "thinking", "thinking": "", "signature": "S"}
    cited = {"type": "citations_delta", "citation": {"url": "u"}}
    server.send(
        block(0, redacted) + sse({"type": "ping"}, {"type": "novel"}) + block(1, empty) + block(2, {"type": "novel"}),
        block(3, {"type": "text", "text": "\n"}) + block(4, {"type": "text", "text": "a"}, cited),
        end("anthropic"),
    )
    body = await next_request(server, provider := connect("anthropic"), await ask(provider))
    assert body["messages"][1]["content"] == [
        redacted,
        empty,
        {"type": "text", "text": "\na", "citations": [{"url": "u"}]},
    ]


async def test_gemini_parts_go_back_unchanged(server, connect):
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "1"}, "thoughtSignature": "A"},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK"}},
        {"text": "a"},
        {"text": "", "thoughtSignature": "B"},
        {"functionCall": {"id": "g1", "name": "a", "args": {}}, "thoughtSignature": "C"},
        {"functionCall": {"name": "b"}},
    ]
    server.send(gemini(*parts, finish="STOP"))
    message = await ask(provider := connect("gemini"))
    _, turn, results = (await next_request(server, provider, message))["contents"]
    assert [call.name for call in message.server_tool_calls] == ["code_execution"]
    assert turn["parts"] == parts
    assert [part["functionResponse"].get("id") for part in results["parts"]] == ["g1", None]


async def test_responses_items_of_any_other_kind_go_back_in_their_place(server, connect):
    output = [
        {"type": "mcp_list_tools", "id": "l", "tools": []},
        {"type": "shell_call", "id": "s", "call_id": "1"},
        {"type": "shell_call_output", "id": "o", "call_id": "1", "output": []},
    ]
    events = [item(stage, n, **each) for n, each in enumerate(output) for stage in ("added", "done")]
    server.send(*events, item("done", 3, type="mcp_approval_request", id="a"), response_end(output=output))
    message = await ask(provider := connect("openai_responses"))
    assert [call.name for call in message.server_tool_calls] == ["shell_call"]
    assert (await next_request(server, provider, message))["input"][1:-1] == output


@pytest.mark.parametrize(("second", "outcome"), [("one", (None, "ab")), ("two", ("truncated", "a"))])
async def test_an_anthropic_stream_that_starts_another_message_is_broken(second, outcome, server, connect):
    first, again = (sse({"type": "message_start", "message": {"id": name}}) for name in ("one", second))
    server.send(first, text("anthropic", "a"), again, text("anthropic", "b"), end("anthropic"))
    message = await ask(connect("anthropic"))
    assert (message.error_kind, message.text) == outcome


async def test_a_gemini_reply_that_wants_continuing_is_cut_and_not_asked_for_again(server, connect):
    server.send(gemini({"text": "a"}, finish="CONTINUATION"))
    message = await ask(connect("gemini"))
    assert (message.stop_reason, message.text) == ("length", "a")


@pytest.mark.parametrize(("reported", "counted"), [(5.0, 5), ("many", 0), (-1, 0), (1e30, 0), ([5], 0)])
async def test_a_count_that_makes_no_sense_is_left_out(server, connect, reported, counted):
    counts = {"promptTokenCount": 3, "candidatesTokenCount": reported, "cachedContentTokenCount": reported}
    server.send(gemini({"text": "Hi"}, finish="STOP", usageMetadata=counts))
    message = await ask(connect("gemini"))
    assert (message.text, message.usage, message.cache_read_tokens) == ("Hi", Usage(3, counted), counted)


async def test_a_call_whose_name_is_not_text_fails_the_reply(server, connect):
    server.send(text("openai_compatible", "Hi"), piece(0, "1", ["a"], "{}"), DONE)
    message = await ask(connect())
    assert (message.text, message.error_kind, message.tool_calls) == ("Hi", "unavailable", [])
