"""What arrives piece by piece holds a share as it grows, and never waits for good."""

import asyncio
from contextlib import aclosing

import pytest

from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import Output
from gateway.byte_budget import MB, MemoryBudget
from gateway.growing_share import GrowingShare
from providers.footprint import UNCOUNTED_BYTES
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.remote_agent import FakeRemoteAgent
from tests.gateway.desk import open_desk  # noqa: F401

LONG = "word " * 100_000


async def is_waiting(task):
    return not (await asyncio.wait([task], timeout=0.05))[0]


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(MemoryBudget, "room_for_arriving", 2 * MB)


def is_free(memory):
    return not (memory.arriving or memory.workers.held or memory.has_share_ahead)


async def test_shares_that_outgrow_the_room_go_on_one_at_a_time():
    memory = MemoryBudget()
    ann, bob, cat, dan = shares = [GrowingShare(memory, name) for name in ("ann", "bob", "cat", "dan")]
    await dan.grow(UNCOUNTED_BYTES)
    assert is_free(memory)
    await cat.grow(MB // 2)
    assert memory.arriving and not memory.workers.held

    await ann.grow(20 * MB)
    large, modest = asyncio.create_task(bob.grow(2 * MB)), asyncio.create_task(dan.grow(MB // 2))
    assert await is_waiting(large) and await is_waiting(modest)
    async with memory.workers.hold(memory.workers.largest // 2, "a reader"):
        pass

    await ann.keep(100)
    await large
    assert await is_waiting(modest)
    await cat.aclose()
    await bob.aclose()
    await modest
    for share in shares:
        await share.aclose()
    await ann.grow(20 * MB)
    assert is_free(memory)


async def test_a_text_that_is_kept_holds_up_other_long_replies_but_no_file_and_not_its_own_turn():
    memory = MemoryBudget()
    ann, bob = GrowingShare(memory, "ann"), GrowingShare(memory, "bob")
    await ann.grow(2 * MB)
    await ann.keep(2 * MB)
    other = asyncio.create_task(bob.grow(2 * MB))
    assert await is_waiting(other)
    assert not memory.workers.held
    await ann.grow(100)
    await ann.aclose()
    await other


async def test_a_share_that_is_stopped_while_it_waits_for_the_place_leaves_it_to_others():
    memory = MemoryBudget()

    async def reply(person):
        async with aclosing(GrowingShare(memory, person)) as share:
            await share.grow(20 * MB)

    async with memory.workers.hold(memory.workers.largest, "a reader"):
        first, second = (asyncio.create_task(reply(name)) for name in ("ann", "bob"))
        assert await is_waiting(first)
        first.cancel()
    await second
    assert is_free(memory)


async def test_the_share_ahead_gives_its_place_back_once_there_is_room():
    memory = MemoryBudget()
    ann, bob = GrowingShare(memory, "ann"), GrowingShare(memory, "bob")
    await ann.grow(MB // 2)
    await bob.grow(MB // 2)
    assert memory.has_share_ahead and memory.workers.held
    await ann.aclose()
    await bob.grow(MB // 2 + 1)
    assert not memory.has_share_ahead and not memory.workers.held


async def test_the_share_ahead_does_not_give_way_to_those_that_wait_for_it(monkeypatch):
    monkeypatch.setattr("gateway.byte_budget.resident_bytes", lambda: 420 * MB)
    memory = MemoryBudget()
    memory.arriving = 100 * MB
    await asyncio.wait_for(GrowingShare(memory, "ann").grow(MB), 10)
    assert memory.has_share_ahead


def output_in(memory):
    async def ignore(text):
        pass

    return Output(lambda event: None, ignore, print, ignore, print, GrowingShare(memory, "ann"))


async def test_an_agent_that_cannot_wait_is_cut_off_only_far_past_its_room():
    memory = MemoryBudget()
    memory.arriving = 100 * MB
    async with output_in(memory) as output:
        output.add_text("word " * 20_000)
        await output.end_update()
        output.add_text(LONG)
        with pytest.raises(AgentFault, match="512 MB"):
            await output.end_update()


async def test_a_text_that_an_agent_keeps_rewriting_counts_once():
    async with output_in(memory := MemoryBudget()) as output:
        for number in range(20):
            output.set_text(f"{number} {'word ' * 2000}")
            await output.end_event()
    assert is_free(memory)


@pytest.mark.parametrize("source", ["streamed", "whole", "ag_ui"])
async def test_a_long_reply_waits_for_memory_and_a_short_one_does_not(source, model, open_desk):  # noqa: F811
    def run(text):
        content = {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": text}
        return [{"type": "RUN_STARTED"}, content, {"type": "RUN_FINISHED"}]

    async with FakeRemoteAgent() as agent:
        agent.script = [run(LONG + "end"), run("short")]
        model.script = [Answer([LONG, "end"]), Answer(["short"])]
        sections = {
            "streamed": {},
            "whole": {"providers": {"main": {"streaming": False}}},
            "ag_ui": {"agents": {"remote": {"type": "ag_ui", "url": agent.url}}},
        }[source]
        desk = await open_desk({"agent": "remote"} if source == "ag_ui" else {}, **sections)
        memory = desk.services.memory
        async with memory.workers.hold(memory.workers.largest, "bob"):
            await desk.say("long")
            await until(lambda: memory.has_share_ahead)
            await desk.say("short", "2", user="2")
            await desk.sees("short", "2")
            assert "end" not in "".join(desk.shown())
        await desk.idle()
    assert "".join(desk.shown()).count("word") == LONG.count("word") and desk.shown()[-1].endswith("end")
    assert is_free(memory)
