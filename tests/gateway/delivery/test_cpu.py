"""What gives way when many replies share the event loop."""

import asyncio
from contextlib import ExitStack, contextmanager

import pytest

from channels.base import Limit
from channels.inbound import Route
from gateway.delivery.cpu import Cpu
from tests.gateway.delivery.stage import Live, Stage
from tests.virtual_time import now, on_virtual_clock


@contextmanager
def crowded(cpu, streams=300):
    with ExitStack() as stack:
        for _ in range(streams):
            stack.enter_context(cpu.streaming())
        yield


@pytest.mark.parametrize(("streams", "rest_s"), [(1, 0), (20, 0), (100, 0.1), (5000, 0.3)])
def test_streams_rest_longer_the_more_there_are(streams, rest_s):
    cpu = Cpu()
    with crowded(cpu, streams):
        assert cpu.rest_s == rest_s
    assert cpu.rest_s == 0


@on_virtual_clock
async def test_a_stream_does_not_rest_before_its_first_words():
    stage = Stage()
    with crowded(stage.outlet.cpu):
        live = Live(stage)
        await live.say(["<think>Let me see."], 1)
        assert not live.writer.begin_rest(lambda: None)
        await live.say(["</think>Hello"], 0.1)
        assert live.writer.begin_rest(lambda: None)
        assert await live.finish()


@pytest.mark.parametrize("limits", [(), (Limit("bot", 1, 2),)], ids=["when it is due", "when it gets a slot"])
@on_virtual_clock
async def test_a_draft_carries_what_came_during_a_rest(limits):
    stage = Stage(limits=lambda op, route: limits if op != "typing" else ())
    with crowded(stage.outlet.cpu):
        live = Live(stage)
        await live.say(["Hello"], 0.1)

        def read():
            live.delta(f" {now():.3f}")
            live.writer.begin_rest(read)

        read()
        await asyncio.sleep(7)
        drafts = stage.made("edit")
        assert await live.finish()

    assert len(drafts) >= 3
    for draft in drafts:
        assert draft.at - float(draft.text.split()[-1]) == pytest.approx(stage.latency("edit"), abs=0.005)


@on_virtual_clock
async def test_first_words_and_a_final_write_overtake_the_drafts_that_are_due():
    stage = Stage(limits=lambda op, route: ())
    stage.latency = lambda op: 0
    lives = [Live(stage, Route(str(chat), private=True)) for chat in range(100)]
    for text in ("Hello", " there"):
        for live in lives:
            live.delta(text)
        await asyncio.sleep(0.1)
    newcomer = Live(stage, Route("new", private=True))

    def on_first_draft(call):
        if call.op == "edit" and len(stage.made("edit")) == 1:
            newcomer.delta("Hi")
            lives[-1].reply.finish()

    stage.fault = on_first_draft
    await asyncio.sleep(1)
    order = [call.route.chat for call in stage.made("send", "edit")[100:]]

    assert len(order) == 101
    assert {"new", "99"} <= set(order[:10])
    await asyncio.gather(*(live.finish() for live in (*lives, newcomer)))
