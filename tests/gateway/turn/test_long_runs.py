"""What a person sees of a turn that takes long."""

import asyncio
import sys

import pytest

from gateway.delivery import end_notice
from gateway.delivery.checklist import PlanStep, checklist
from gateway.turn import long_runs
from tests.conftest import only
from tests.fakes import acp_agent
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP
from tests.fakes.remote_agent import FakeRemoteAgent
from tests.gateway.desk import DM, ROOM
from tests.gateway.turn.backends.test_ag_ui import END, text

PEOPLE = {"type": "telegram", "token": "1:a", "allow_from": ["*"]}


@pytest.mark.parametrize("mode", ["partial", "off"])
async def test_a_silent_model_is_reported(open_desk, model, monkeypatch, mode):
    monkeypatch.setattr(long_runs, "SILENT_S", 0.1)
    desk = await open_desk(PEOPLE | {"stream_mode": mode})
    model.script = [Answer([gate := asyncio.Event(), "At last."])]
    await desk.say("Well?")
    await desk.sees("has said nothing")
    gate.set()
    await desk.idle()
    assert desk.shown()[-1] == "At last." and len(desk.shown()) == (1 if mode == "partial" else 2)


@pytest.mark.parametrize("chat", [DM, ROOM])
async def test_a_long_reply_ends_with_a_message_that_notifies_unless_it_has_just_sent_one(open_desk, monkeypatch, chat):
    desk = await open_desk(PEOPLE)
    monkeypatch.setattr(end_notice, "LONG_S", 0)
    monkeypatch.setattr(end_notice, "JUST_SENT_S", 600)
    assert "Finished" not in await desk.ask("One", chat)
    monkeypatch.setattr(end_notice, "JUST_SENT_S", 0)
    question = await desk.say("Two", chat)
    await desk.idle()
    assert desk.shown(chat)[-1].endswith("Finished after 0 min.") and len(desk.shown(chat)) == 3
    route = desk.channel.made("send")[-1].route
    assert route.reply_to == question and [each.id for each in route.mentions] == ([] if chat == DM else ["1"])


@pytest.mark.parametrize("step", ["add", "close"])
async def test_that_message_comes_once_across_a_kill(open_desk, monkeypatch, step):
    desk = await open_desk(PEOPLE)
    monkeypatch.setattr(end_notice, "LONG_S", 0)
    monkeypatch.setattr(end_notice, "JUST_SENT_S", 0)
    reached = asyncio.Event()

    async def hang(*arguments, **options):
        reached.set()
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(desk.store.inbox, step, hang)
        await desk.say("Build it")
        await reached.wait()
        await desk.crash()
    await desk.start()
    await desk.idle()
    assert desk.shown() == ["ok", "Finished after 0 min."]


async def test_a_remote_agents_running_tool_is_not_silence(open_desk, monkeypatch):
    monkeypatch.setattr(long_runs, "SILENT_S", 1.0)
    async with FakeRemoteAgent() as remote:
        agent = {"type": "ag_ui", "url": remote.url, "idle_timeout_s": 1}
        desk = await open_desk(PEOPLE | {"agent": "outside"}, agents={"outside": agent})
        call = {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "build"}
        remote.script = [[call, gate := asyncio.Event(), text("Built."), END]]
        await desk.say("Build it")
        await desk.sees("Running build")
        await asyncio.sleep(1.5)
        assert desk.shown() == ["Running build…"]
        gate.set()
        await desk.idle()
        assert desk.shown() == ["Built."]


@only("slack")
async def test_a_checklist_takes_the_place_of_a_native_stream(begin, platform, tmp_path, tmp_path_factory):
    agent = {"type": "acp", "cwd": str(tmp_path), "command": sys.executable, "args": ["-I", "-S", acp_agent.__file__]}
    people = {"allow_from": [platform.user_id(1)], "agent": "outside"}
    chat = await begin(people, agents={"outside": agent}, home=tmp_path_factory.mktemp("home"))
    await platform.say("plan", GROUP)
    await chat.sees("▸ Mend the parser", GROUP)


def test_a_long_plan_shows_the_steps_around_the_current_one():
    states = ["completed"] * 20 + ["in_progress"] + ["pending"] * 20
    lines = checklist([PlanStep(f"Step\n{number}", state) for number, state in enumerate(states)]).splitlines()
    assert lines[:4] == ["✓ +18", "✓ Step 18", "✓ Step 19", "▸ Step 20"] and lines[-2:] == ["○ Step 27", "… +13"]
