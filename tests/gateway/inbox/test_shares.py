"""A person has only so many turns running at once."""

import asyncio

from gateway import notices
from tests.fakes.model import Answer
from tests.gateway.inbox.test_lanes import Rig


async def ask_in_threads(rig, *names, **fields):
    for name in names:
        await rig.add(name, chat=name, **fields)
    return await rig.running()


async def test_further_turns_wait_in_order_and_hold_up_nobody_else():
    rig = Rig()
    assert await ask_in_threads(rig, "a1", "a2", "a3", "a4", "a5", "b1") == ["a1", "a2", "a3", "b1"]
    assert await rig.end("b1") == ["a1", "a2", "a3"]
    assert await rig.end("a2") == ["a1", "a3", "a4"]
    assert await rig.end("a1") == ["a3", "a4", "a5"]


async def test_a_members_schedules_count_and_the_operators_jobs_do_not():
    rig = Rig(of_person=1)
    await ask_in_threads(rig, "a1", "a2", source="member")
    assert await ask_in_threads(rig, "s1", "s2", source="operator") == ["a1", "s1", "s2"]


async def test_a_turn_lends_its_seat_while_it_waits_for_approval_and_then_goes_first():
    rig = Rig(of_person=1)
    await ask_in_threads(rig, "a1", "a2", "a3")
    rig.seats["a1"].lend()
    waiting = asyncio.create_task(rig.seats["a1"].take_back())
    assert await rig.running() == ["a1", "a2"]
    assert not waiting.done()
    assert await rig.end("a2") == ["a1"]
    assert waiting.done()
    assert await rig.end("a1") == ["a3"]


async def test_an_open_request_does_not_lock_its_asker_out(open_desk, model):
    agents = {"default": {"tool_policy": {"current_time": "ask"}}}
    desk = await open_desk({"limits": {"concurrent_runs_per_user": 1}}, agents=agents)
    model.script = [Answer(calls=[("current_time", {})]), Answer(["Meanwhile."])]
    await desk.say("what time is it?")
    await desk.sees("current_time")
    await desk.say("and another thing", "2")
    await desk.sees("Meanwhile.", "2")


async def test_asking_in_many_chats_at_once_does_not_multiply_the_daily_limit(open_desk, model):
    prices = {"fake": {"input_usd_per_mtok": 1e6, "output_usd_per_mtok": 1e6}}
    desk, held = await open_desk({"limits": {"user_usd_per_day": 1}}, prices=prices), asyncio.Event()
    model.script = [Answer([held, "ok"]) for _ in range(12)]
    for chat in range(12):
        await desk.say("hello", str(chat))
    held.set()
    await desk.idle()
    assert 1 <= len(model.requests) <= 3
    assert any(notices.USER_BUDGET in shown for chat in range(12) for shown in desk.shown(str(chat)))
