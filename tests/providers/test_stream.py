"""The provider stream's contract, on every format."""

import asyncio
from itertools import accumulate

import pytest

from draftwire import Agent, UserMessage, create_provider
from providers.base import Provider
from providers.errors import ProviderError
from providers.messages import AssistantMessage, TextContent, ToolCall, Usage
from providers.stream import MessageStream
from tests.providers.wire import HELLO, HOLD, RESET, ask, call, chat, end, text, thought, whole


async def until(stream, event_type):
    async for event in stream:
        if event.type == event_type:
            return event
    raise AssertionError(f"no {event_type}")


async def test_events_come_in_order_with_their_block(kind, server, connect):
    server.send(thought(kind), text(kind, "a"), text(kind, "b"), call(kind), call(kind, "Rome", 3), end(kind))
    stream = await connect(kind).stream(HELLO)
    events = [event async for event in stream]
    message = await stream.result()

    def of(index):
        return list(dict.fromkeys(event.type for event in events if event.content_index == index))

    assert [event.type for event in events if event.content_index is None] == ["start", "usage", "done"]
    assert (events[0].type, events[-1].type) == ("start", "done")
    assert of(0) == ["thinking_start", "thinking_delta", "thinking_end"]
    assert of(1) == ["text_start", "text_delta", "text_end"]
    assert of(2) == of(3) == ["toolcall_start", "toolcall_delta", "toolcall_end"]
    assert "".join(event.delta for event in events if event.content_index == 2) == '{"city":"Oslo"}'
    assert (message.text, message.reasoning, message.usage) == ("ab", "hmm", Usage(3, 5))
    assert [(c.name, c.arguments["city"]) for c in message.tool_calls] == [("weather", "Oslo"), ("weather", "Rome")]
    assert len({c.id for c in message.tool_calls}) == 2
    assert message.stop_reason == "tool_use"


async def test_partial_is_the_message_as_of_its_event(kind, server, connect):
    server.send(thought(kind) + text(kind, "a") + text(kind, "b") + call(kind) + end(kind))
    events = [event async for event in await connect(kind).stream(HELLO)]
    by_type = {event.type: event.partial for event in events}
    assert [event.partial.text for event in events if event.type.startswith("text")] == ["", "a", "ab", "ab"]
    assert (by_type["start"].content, by_type["thinking_delta"].reasoning) == ([], "hmm")
    assert by_type["toolcall_start"].tool_calls[0].arguments == {}
    assert by_type["toolcall_end"].tool_calls[0].arguments == {"city": "Oslo"}
    assert by_type["text_end"].usage is None


async def test_partial_stays_right_when_a_long_streams_pieces_are_joined(server, connect):
    deltas = [f"{number} " for number in range(1200)]
    server.send(b"".join(chat({"content": delta}) for delta in deltas), end("openai_compatible"))
    events = [event async for event in await connect().stream(HELLO) if event.type == "text_delta"]
    assert [event.partial.text for event in events] == list(accumulate(deltas))


async def test_partial_is_not_built_unless_read(server, connect, monkeypatch):
    built = []
    monkeypatch.setattr("providers.events.with_text", lambda *arguments: built.append(arguments))
    server.send(chat({"content": "a"}) * 50, end("openai_compatible"))
    assert (await ask(connect())).text == "a" * 50
    assert not built


async def test_result_drains_the_rest_and_replays_nothing(kind, server, connect):
    server.send(text(kind, "a"), rest := asyncio.Event(), text(kind, "b"), end(kind))
    stream = await connect(kind).stream(HELLO)
    await until(stream, "text_delta")
    rest.set()
    message = await stream.result()
    assert (message.text, message.stop_reason) == ("ab", "stop")
    assert [event async for event in stream] == []
    assert await stream.result() is message


async def test_a_source_runs_only_as_far_as_it_is_read():
    written = []

    async def source(builder):
        for word in "abc":
            written.append(word)
            builder.text(word)
            yield

    stream = MessageStream(source)
    await until(stream, "text_delta")
    await asyncio.sleep(0.01)
    assert written == ["a"]
    assert (await stream.result()).text == "abc"


async def test_a_source_fails_by_raising():
    async def source(builder):
        builder.text("a")
        yield
        raise ProviderError("quota", "spent")

    *_, last = [event async for event in MessageStream(source)]
    assert (last.type, last.error_message, last.partial.text, last.partial.error_kind) == (
        "error",
        "spent",
        "a",
        "quota",
    )


async def test_a_provider_with_only_chat_declares_nothing_and_still_streams():
    message = AssistantMessage([TextContent("a"), ToolCall("1", "t", {"x": 1})], "tool_use")

    class Plain(Provider):
        async def chat(self, messages, **options):
            return message

    async with Plain() as provider:
        assert not provider.supports_streaming and not provider.supports_streaming_tool_events
        stream = await provider.stream(HELLO)
        assert [event.delta async for event in stream if event.delta] == ["a", '{"x":1}']
        assert await stream.result() is message
    with pytest.raises(NotImplementedError):
        await Provider().chat(HELLO)


async def test_without_streaming_the_whole_reply_is_asked_for(kind, server, connect):
    server.send(whole(kind))
    provider = connect(kind, streaming=False)
    assert not provider.supports_streaming and connect(kind).supports_streaming_tool_events
    for message in (await connect(kind).chat(HELLO), await ask(provider)):
        assert (message.text, message.reasoning, message.usage) == ("Hi", "hmm", Usage(3, 5))
        assert [c.arguments for c in message.tool_calls] == [{"city": "Oslo"}]
    assert not any(body.get("stream") for body in server.bodies)
    assert not any("stream" in request.path for request in server.requests)


async def test_a_whole_reply_to_a_request_for_a_stream_is_understood(kind, server, connect):
    server.send(whole(kind))
    assert (await ask(connect(kind))).text == "Hi"


async def test_the_model_can_be_overridden(kind, server, connect):
    server.send(end(kind))
    message = await ask(connect(kind), model="other")
    assert server.bodies[0].get("model") == "other" or "/models/other:" in server.requests[0].path
    assert (message.content, message.stop_reason) == ([], "stop")
    assert message.origin.endswith(" other")


async def test_the_token_limit_keeps_the_text_and_runs_no_call(kind, server, connect):
    server.send(text(kind, "a"), call(kind), end(kind, cut=True))
    message = await ask(connect(kind))
    assert (message.stop_reason, message.text, message.tool_calls) == ("length", "a", [])


@pytest.mark.parametrize("ending", [b"", b'data: {"cho', RESET], ids=["clean", "mid-line", "reset"])
async def test_a_close_before_the_marker_is_truncation(kind, ending, server, connect):
    server.send(text(kind, "a"), call(kind), ending)
    *events, last = [event async for event in await connect(kind).stream(HELLO)]
    assert last.type == "error" and last.error_message == last.partial.error_message
    assert not {"done", "error"} & {event.type for event in events}
    assert (last.partial.error_kind, last.partial.text, last.partial.tool_calls) == ("truncated", "a", [])


@pytest.mark.parametrize(("ending", "stop_reason"), [(b"", "stop"), (RESET, "error")], ids=["clean", "reset"])
async def test_a_chat_finish_reason_needs_a_clean_end(ending, stop_reason, server, connect):
    server.send(chat({"content": "a"}, "stop"), ending)
    message = await ask(connect())
    assert (message.stop_reason, message.usage) == (stop_reason, None)


async def test_a_slow_reader_gets_what_came_before_a_reset(kind, server, connect):
    server.send(text(kind, "a"), rest := asyncio.Event(), text(kind, "b"), end(kind), RESET)
    stream = await connect(kind).stream(HELLO)
    await until(stream, "text_delta")
    rest.set()
    await asyncio.sleep(0.05)
    message = await stream.result()
    assert (message.text, message.stop_reason) == ("ab", "stop")


async def test_a_server_that_stays_open_after_its_marker_is_not_waited_for(kind, server, connect):
    server.send(text(kind, "a"), end(kind) + text(kind, "late"), HOLD)
    message = await ask(connect(kind))
    assert (message.text, message.stop_reason) == ("a", "stop")
    await server.hung_up.wait()


async def test_a_stall_ends_at_the_idle_timeout(kind, server, connect):
    server.send(text(kind, "a"), HOLD)
    message = await ask(connect(kind, idle_timeout_s=0.5))
    assert (message.text, message.error_kind) == ("a", "unavailable")
    assert "idle_timeout_s" in message.error_message
    assert connect(kind).idle_timeout_s == (90 if kind == "anthropic" else 300)
    await server.hung_up.wait()


async def test_a_trickle_outlasts_both_timeouts_but_only_when_streaming(server, connect):
    server.send(*[b"\n", 0.05] * 30, chat({"content": "a"}, "stop"))
    provider = connect(idle_timeout_s=1, request_timeout_s=0.2)
    streamed, whole_call = await asyncio.gather(ask(provider), provider.chat(HELLO))
    assert (streamed.text, streamed.stop_reason) == ("a", "stop")
    assert "request_timeout_s" in whole_call.error_message


async def test_a_slow_reader_is_not_a_silent_server(server, connect):
    server.send(chat({"content": "a"}), rest := asyncio.Event(), chat({"content": "b"}, "stop"))
    stream = await connect(idle_timeout_s=0.5).stream(HELLO)
    await until(stream, "text_delta")
    await asyncio.sleep(0.6)
    rest.set()
    assert (await stream.result()).text == "ab"


@pytest.mark.parametrize(("status", "error_kind"), [(None, "unavailable"), (401, "auth")], ids=["headers", "error"])
async def test_headers_and_error_bodies_are_bounded(status, error_kind, server, connect):
    server.send(HOLD, status=status)
    assert (await ask(connect(idle_timeout_s=0.5))).error_kind == error_kind


@pytest.mark.parametrize("how", ["aclose", "aclose while reading", "cancel while reading", "cancel between events"])
async def test_giving_up_closes_the_connection_and_keeps_the_text(how, server, connect):
    server.send(chat({"content": "a"}), call("openai_compatible"), HOLD)
    stream, seen = await connect().stream(HELLO), asyncio.Event()

    async def read():
        await until(stream, "toolcall_start")
        seen.set()
        return await (stream.result() if "reading" in how else asyncio.Event().wait())

    reader = asyncio.create_task(read())
    await seen.wait()
    await stream.aclose() if "aclose" in how else reader.cancel()
    await server.hung_up.wait()
    message = await stream.result()
    assert (message.stop_reason, message.text, message.tool_calls) == ("aborted", "a", [])
    if how == "aclose while reading":
        assert await reader is message
        assert not reader.cancelling()
    else:
        assert reader.cancelled() == (how != "aclose")
        reader.cancel()


async def test_closing_interrupts_the_wait_for_a_retry(server, connect):
    server.send(status=429, headers={"Retry-After": "59"})
    stream = await connect(max_retries=2).stream(HELLO)
    reader = asyncio.create_task(stream.result())
    while not server.requests:
        await asyncio.sleep(0.01)
    await stream.aclose()
    assert (await reader).stop_reason == "aborted"
    assert len(server.requests) == 1


async def test_closing_a_finished_stream_changes_nothing(server, connect):
    server.send(chat({"content": "a"}, "stop"))
    stream = await connect().stream(HELLO)
    await stream.result()
    await stream.aclose()
    assert (await stream.result()).stop_reason == "stop"


async def test_a_connection_is_reused_when_the_body_ends_after_the_marker(kind, server, connect, monkeypatch):
    monkeypatch.setattr("providers.http.transport.LINGER_S", 60)
    server.send(end(kind), body_end := asyncio.Event())
    provider = connect(kind)
    await ask(provider)
    body_end.set()
    await asyncio.sleep(0.1)
    await ask(provider)
    assert server.peers[0] == server.peers[1]


async def test_the_public_api_streams_by_itself_and_under_an_agent(server):
    def weather(city: str) -> str:
        return f"sunny in {city}"

    for piece in (text("anthropic", "Hi"), call("anthropic"), text("anthropic", "Sunny.")):
        server.send(piece, end("anthropic"))
    async with create_provider({"type": "anthropic", "api_key": "k", "model": "m", "base_url": server.url}) as provider:
        stream = await provider.stream(messages=[UserMessage(content=[TextContent(text="hello")])])
        assert [event.delta async for event in stream if event.delta] == ["Hi"]
        assert (await stream.result()).text == "Hi"

        agent, heard = Agent(provider, tools=[weather], system_prompt="Be brief."), []
        agent.subscribe(lambda event, signal: heard.append(event.type))
        await agent.prompt("hello")
    assert [message.text for message in agent.messages] == ["hello", "", "sunny in Oslo", "Sunny."]
    assert (heard[0], heard[-1]) == ("agent_start", "agent_end")


async def test_an_emoji_that_is_cut_between_two_deltas_is_whole(kind, server, connect):
    halves = {b"FIRST": rb"\ud83d", b"SECOND": rb"\ude00"}
    data = text(kind, "aFIRST") + text(kind, "SECONDFIRST") + text(kind, "SECONDb")
    for name, half in halves.items():
        data = data.replace(name, half)
    server.send(data, end(kind))
    assert [event.delta async for event in await connect(kind).stream(HELLO) if event.delta] == ["a", "😀", "😀b"]


async def test_the_token_limit_is_reported_although_the_server_hides_it(kind, server, connect):
    server.send(text(kind, "a"), end(kind))
    assert [(await ask(connect(kind, max_tokens=n))).stop_reason for n in (5, 6)] == ["length", "stop"]


async def test_a_second_finish_reason_does_not_hide_the_token_limit(server, connect):
    server.send(chat({"content": "a"}, "length"), end("openai_compatible"))
    assert (await ask(connect())).stop_reason == "length"
