"""A stream whose caller can wait leaves its deltas in the socket."""

import asyncio

import pytest

from draftwire import TextContent, UserMessage, create_provider
from providers.http.transport import resting
from tests.daemon import until
from tests.fakes.model import Answer, prose


def for_s(seconds):
    return lambda end_rest: bool(asyncio.get_running_loop().call_later(seconds, end_rest))


@pytest.fixture
async def ask(model):
    async with create_provider(model.config() | {"max_retries": 0, "idle_timeout_s": 1}) as provider:
        yield lambda: provider.stream([UserMessage([TextContent("hello")])])


async def test_deltas_that_came_during_a_rest_are_one_event(model, ask):
    gate, rests, deltas = asyncio.Event(), [], prose(30)

    def answer():
        yield from (deltas[0], gate, *deltas[1:])
        rests.pop()()

    model.script = [Answer(answer(), usage=False)]
    seen = []
    with resting(lambda end_rest: not rests.append(end_rest)):
        async for event in await ask():
            if event.type == "text_delta":
                gate.set()
                seen.append((event.delta, event.partial.text))
            if len(seen) == 2:
                break

    assert seen == [(deltas[0], deltas[0]), ("".join(deltas[1:]), "".join(deltas))]


async def test_without_a_rest_deltas_that_arrive_together_stay_apart(model, ask):
    model.script = [Answer(deltas := prose(30), delay_s=0)]
    stream = await ask()
    await asyncio.sleep(0.05)

    assert [event.delta async for event in stream if event.type == "text_delta"] == deltas


async def test_a_rest_is_no_silence_of_the_server(model, ask):
    model.script = [Answer(deltas := prose(10), delay_s=0.02)]
    with resting(for_s(1.2)):
        message = await (await ask()).result()

    assert (message.stop_reason, message.text) == ("stop", "".join(deltas))


async def test_a_server_that_falls_silent_during_a_rest_still_times_out(model, ask):
    model.script = [Answer(["So far", asyncio.Event()])]
    with resting(for_s(0.05)):
        message = await (await ask()).result()

    assert message.text == "So far"
    assert "silent for 1 s" in message.error_message


async def test_closing_a_resting_stream_hangs_up(model, ask):
    model.script, rests = [Answer(["So far", asyncio.Event()])], []
    with resting(lambda end_rest: not rests.append(end_rest)):
        stream = await ask()
        reading = asyncio.create_task(stream.result())
    await until(lambda: rests)
    await stream.aclose()

    assert (await reading).stop_reason == "aborted"
    await until(lambda: model.hung_up)
    rests[0]()
