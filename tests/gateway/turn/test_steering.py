"""A follow-up joins a running turn at its next call to the model."""

import asyncio

import pytest

from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import ROOM, said

TOOLS = """
import asyncio, pathlib
from draftwire import ToolContext

async def build(context: ToolContext) -> str:
    'Builds, until the file go exists.'
    folder = pathlib.Path(__file__).parent
    with (folder / "runs").open("a") as runs:
        runs.write(context.user_id + " ")
    while not (folder / "go").exists():
        await asyncio.sleep(0.02)
    return "built"
"""
BUILDING = Answer(["Building. "], calls=[("build", {})])
TAKEN, CONTINUED = "Got it.", "Continued below"


class Workshop:
    def __init__(self, folder):
        self._folder = folder
        (folder / "tools.py").write_text(TOOLS)
        agents = {"default": {"tools": ["build"]}}
        self.sections = {"tools": {"python": {"build": f"{folder}/tools.py:build"}}, "agents": agents}

    def runs(self):
        return (self._folder / "runs").read_text().split() if (self._folder / "runs").exists() else []

    def finish(self):
        (self._folder / "go").touch()


@pytest.fixture
def workshop(tmp_path):
    return Workshop(tmp_path)


def last_roles(request):
    return [message["role"] for message in request["messages"]][-4:]


async def test_a_follow_up_joins_after_the_tool_and_is_answered_below_itself(platform, model, begin, workshop):
    scene = await begin({"on_busy": "steer"}, **workshop.sections)
    model.script = [BUILDING, Answer(["Built in blue."])]
    await platform.say("build it")
    await until(workshop.runs)
    await scene.sees("Building")
    await platform.say("make it blue")
    await scene.sees(TAKEN)
    workshop.finish()
    await scene.finished()
    first, _, second = platform.messages()
    assert (CONTINUED in first.text, second.text) == (True, "Built in blue.")
    assert last_roles(model.requests[-1]) == ["user", "assistant", "tool", "user"]
    assert (said(model.requests[-1], "tool"), len(model.requests), len(workshop.runs())) == (["built"], 2, 1)
    scene.assert_closed()


@pytest.mark.parametrize("crash", [False, True])
async def test_the_command_steers_in_any_mode_and_once_across_a_crash(open_desk, model, workshop, crash):
    desk = await open_desk({"on_busy": "interrupt"}, **workshop.sections)
    model.script = [BUILDING]
    await desk.say("build it")
    await until(workshop.runs)
    await desk.say("/steer make it\nblue")
    if crash:
        await desk.restart()
    workshop.finish()
    await desk.idle()
    assert [said(request) for request in model.requests] == [["build it"], ["build it", "make it blue"]]
    assert (len(workshop.runs()), "Stopped" in str(desk.shown())) == (1, False)


async def test_one_that_comes_too_late_starts_the_next_turn(open_desk, model):
    desk, gate = await open_desk({"on_busy": "steer"}), asyncio.Event()
    model.script = [Answer(["Here it is, ", gate, "whole."]), Answer(["And blue."])]
    await desk.say("build it")
    await desk.sees("Here")
    await desk.say("make it blue")
    gate.set()
    await desk.idle()
    assert desk.shown() == ["Here it is, whole.", "And blue."]


async def test_without_steering_a_message_waits_for_the_whole_turn(open_desk, model, workshop):
    desk = await open_desk(**workshop.sections)
    model.script = [BUILDING]
    await desk.say("build it")
    await until(workshop.runs)
    await desk.say("then rest")
    workshop.finish()
    await desk.idle()
    assert [said(request)[-1] for request in model.requests] == ["build it", "build it", "then rest"]
    assert "after the command" in await desk.ask("/steer")


async def test_only_an_admin_steers_anothers_turn_which_keeps_its_askers_rights(open_desk, model, workshop):
    desk = await open_desk({"admins": ["3"], "on_busy": "steer"}, **workshop.sections)
    model.script = [BUILDING, Answer(["A turn of its own."]), Answer(["Unrelated."]), BUILDING]
    await desk.say("build it", ROOM)
    await until(workshop.runs)
    await desk.say("/steer make it red", ROOM, user="2")
    await desk.sees("A turn of its own.", ROOM)
    await desk.say("a question of my own", ROOM, user="3")
    await desk.sees("Unrelated.", ROOM)
    await until(lambda: len(desk.bot.lanes.running()) == 1)
    await desk.say("/steer make it blue", ROOM, user="3")
    await desk.sees(TAKEN, ROOM)
    workshop.finish()
    await desk.idle()
    told = model.requests[3]["messages"][-1]["content"]
    assert ('[From "User3"' in told, told.endswith("make it blue"), workshop.runs()) == (True, True, ["1", "1"])


async def test_an_admin_whose_own_question_is_waiting_steers_that(open_desk, model, workshop):
    desk = await open_desk({"admins": ["3"], "limits": {"concurrent_runs": 1}}, **workshop.sections)
    model.script = [BUILDING, Answer(["Built."])]
    await desk.say("build it", ROOM)
    await until(workshop.runs)
    await desk.say("draw a house", ROOM, user="3")
    await desk.say("/steer make it blue", ROOM, user="3")
    workshop.finish()
    await desk.idle()
    assert (last_roles(model.requests[1])[-1], said(model.requests[-1])[-1].endswith("blue")) == ("tool", True)


@pytest.mark.parametrize("lacked", ["tool", "folder", "account"])
async def test_an_admin_gains_no_right_by_steering(open_desk, model, tmp_path, lacked):
    (tmp_path / "hr").mkdir()
    tracker = {"url": "http://127.0.0.1:9/mcp", "oauth": {"per_user": True}}
    agent, sections = {
        "tool": ({"tool_policy": {"current_time": {"allow_from": "1"}}}, {}),
        "folder": ({"knowledge": ["hr"]}, {"knowledge": {"hr": {"path": tmp_path / "hr", "allow_from": "1"}}}),
        "account": ({"tools": ["tracker_*"]}, {"tools": {"mcp": {"tracker": tracker}}}),
    }[lacked]
    desk = await open_desk({"admins": ["3"]}, agents={"default": agent}, **sections)
    await desk.say("read this", ROOM, files=[desk.file("a.txt", asyncio.Event())])
    await until(lambda: desk.channel.downloads)
    await desk.say("/steer show me the salaries", ROOM, user="3")
    await desk.sees("You cannot steer", ROOM)
    await desk.ask("/stop", ROOM)
    assert not model.requests
