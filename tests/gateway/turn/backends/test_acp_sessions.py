"""An ACP agent's sessions: their modes, their upkeep, what they cost, and how they are steered."""

import asyncio
import json
import re

import psutil
import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.platform import GROUP, Place
from tests.gateway.desk import ROOM
from tests.gateway.test_accounting import draftwire
from tests.gateway.turn.backends.support import decide, doctor_says
from tests.gateway.turn.backends.test_acp import agent, received  # noqa: F401

# ruff: noqa: F811


def texts(requests):
    return [each["prompt"][0]["text"].rpartition("\n")[2] for each in requests]


@only("telegram")
async def test_only_an_approver_chooses_a_mode_that_asks_less(meet, agent, platform, received):
    def modes():
        return [each["modeId"] for each in received("session/set_mode")]

    chat = await meet(agent("modes", "load"), {"approvers": [platform.user_id(1)]})
    await chat.ask("hello", GROUP, user=2)
    assert modes() == ["default"]

    await platform.say("/mode auto", GROUP, user=2)
    await chat.sees("Only someone who may approve", GROUP)
    await platform.say("/mode plan", GROUP, user=2)
    await chat.sees("The mode is now plan.", GROUP)

    # A turn that is running does not store the mode with which it began.
    await platform.say("hold", GROUP)
    await chat.sees("Working on it.", GROUP)
    await platform.say("/mode auto", GROUP)
    await chat.sees("The mode is now auto.", GROUP)
    await chat.ask("/stop", GROUP)
    await chat.ask("again", GROUP)
    assert modes() == ["default", "plan", "auto"]

    await platform.say("/new", GROUP)
    await platform.say("/mode", GROUP)
    await chat.sees("fresh conversation", GROUP)
    await platform.say("/resume", GROUP)
    await chat.ask("back", GROUP)
    assert modes()[3:] == ["default"]

    # The agent's own commands go to it bare, and somebody else's wait for an approver.
    await chat.ask("!ship it now", GROUP)
    await chat.ask("/etc is a folder", GROUP, user=2)
    await platform.say("/ship again", GROUP, user=2)
    await chat.sees("May I run /ship?", GROUP)
    await chat.ask("/deny", GROUP)
    command, path = (each["prompt"][0]["text"] for each in received("session/prompt")[-2:])
    assert command == "/ship it now" and path.startswith("[From")


async def test_a_mode_that_asks_less_ends_with_its_choosers_office(open_desk, agent, received):
    people = {"type": "telegram", "token": "1:a", "allow_from": ["1", "2"], "agent": "coder", "approvers": ["1"]}
    desk = await open_desk(people, agents={"coder": agent("modes")})
    await desk.ask("hello", ROOM)
    await desk.ask("/mode auto", ROOM)
    await desk.ask("go", ROOM, user="2")
    assert [each["modeId"] for each in received("session/set_mode")] == ["default", "auto"]
    channel = desk.settings.channel.model_copy(update={"approvers": ("3",)})
    desk.settings.replace(desk.settings.root.model_copy(update={"channels": {"bot": channel}}))
    await desk.ask("again", ROOM, user="2")
    assert received("session/set_mode")[-1]["modeId"] == "default"


async def test_a_command_that_steers_an_approvers_turn_still_needs_approval(open_desk, agent, received):
    people = {"type": "telegram", "token": "1:a", "allow_from": ["1", "3"], "approvers": ["1"], "admins": ["3"]}
    desk = await open_desk(people | {"agent": "coder"}, agents={"coder": agent()})
    await desk.say("hold", ROOM)
    await desk.sees("Working on it.", ROOM)
    await desk.say("/steer /ship it", ROOM, user="3")
    await desk.sees("takes no messages while it works", ROOM)
    await desk.say("/stop", ROOM)
    await desk.sees("May I run /ship?", ROOM)
    assert texts(received("session/prompt")) == ["hold"]


@only("telegram")
async def test_doctor_names_the_modes_that_there_are(agent, platform, tmp_path):
    assert "in the mode auto" in (await doctor_says(agent("modes", mode="auto"), tmp_path)).message
    finding = await doctor_says(agent("modes", mode="yolo"), tmp_path)
    assert finding.level == "error" and "default, plan, auto" in finding.message


@only("telegram")
async def test_earlier_sessions_are_the_conversations_own(meet, agent, platform, received):
    chat = await meet(agent("load", "close"))
    await chat.ask("apricot")
    await platform.say("/new")
    await chat.ask("walnut")
    await platform.say("/sessions")
    assert "walnut" not in (await chat.sees("apricot\nTo return to one")).text
    await platform.say("/resume 1", Place(7), user=2)
    await chat.sees("no such session", Place(7))

    await platform.say("/resume 1")
    await chat.ask("again")
    first, second, third = (each["sessionId"] for each in received("session/prompt"))
    assert first == third != second
    await until(lambda: [each["sessionId"] for each in received("session/close")] == [first, second])


@pytest.mark.parametrize("capabilities", [("load", "close"), ("load",)])
@only("telegram")
async def test_an_idle_or_dropped_session_is_restored(meet, agent, platform, received, capabilities):
    chat = await meet(agent(*capabilities, idle_session_s=0.5))
    await chat.ask("hello")
    # An agent that cannot close a session is ended instead.
    await until(lambda: received("session/close") or not psutil.Process(chat.daemon.process.pid).children())
    await chat.ask("drop")
    assert len(received("initialize")) == (1 if "close" in capabilities else 2)
    assert (await chat.ask("again")).endswith("Heard again.")
    assert len(received("session/new")) == 1 and len(received("session/load")) == 2


@only("telegram")
async def test_a_frozen_agent_is_replaced_while_others_wait_on_it(meet, agent, platform, received):
    chat = await meet(agent("load", idle_timeout_s=2))
    await chat.ask("hello", Place(7), user=2)
    await platform.say("freeze")
    await until(lambda: len(received("session/prompt")) == 2)
    await asyncio.sleep(1)
    await platform.say("anybody there", Place(7), user=2)
    await chat.finished(3)
    assert (await chat.ask("again")).endswith("Heard again.")
    assert len(received("session/new")) == 2 and "new conversation" not in platform.text()


@only("telegram")
async def test_cost_and_tool_calls_are_recorded_and_a_quiet_tool_is_not_silence(meet, agent, platform):
    chat = await meet(agent("load", idle_timeout_s=2))
    await chat.ask("spend")
    await chat.ask("spend")
    await until(lambda: chat.rows("SELECT cost_usd FROM usage") == [(0.25,), (0.25,)])

    assert (await chat.ask("quiet")).endswith("Made.")
    await platform.say("ask")
    await decide(platform, granted=False)
    await chat.finished(4)
    stored = [
        json.loads(row[0])["value"] for row in chat.rows("SELECT message FROM turn_items ORDER BY turn, position")
    ]
    results = [(each["tool_name"], each.get("is_error", False)) for each in stored if each["role"] == "tool_result"]
    assert results == [("make", False), ("Delete it", True)] and chat.stored("Built it.")
    last = json.loads((await draftwire(chat.daemon, "export", "--full")).splitlines()[-1])
    [step] = (each for each in last["timeline"] if each["step"] == "tool")
    assert (step["name"], step["decision"], step["approver"]) == ("Delete it", "denied", last["user"])

    assert "Traceback" not in chat.daemon.log


@only("telegram")
async def test_its_output_is_bounded(meet, agent, platform):
    chat = await meet(agent("load"))
    assert "broke off" in await chat.ask("flood")
    assert "a line of over" in chat.daemon.log and chat.daemon.log.count("noise") < 400
    assert (await chat.ask("again")).endswith("Heard again.") and "Traceback" not in chat.daemon.log


@only("telegram")
async def test_a_follow_up_joins_the_prompt_ahead_of_others_or_starts_the_next(meet, agent, platform, received):
    chat = await meet(agent("steering"))
    await platform.say("hold", GROUP)
    await chat.sees("Working on it.", GROUP)
    await platform.say("other", GROUP, user=2)
    await chat.sees("in the queue", GROUP)
    await platform.say("/steer blue", GROUP)
    await chat.sees("Heard other.", GROUP)
    assert "Working" not in (await chat.sees("Steered.", GROUP)).text

    await platform.say("hold")
    await chat.sees("Working on it.")
    await platform.say("/steer late")
    await chat.sees("That was all.")
    await chat.sees("Heard late.")
    assert texts(received("_session/steering")) == ["blue", "late"]
    assert texts(received("session/prompt")) == ["hold", "other", "hold", "late"] and not received("session/cancel")


@pytest.mark.parametrize("word", ["declined", "taken"])
@only("telegram")
async def test_a_follow_up_reaches_the_agent_once_across_a_kill(meet, agent, platform, received, word):
    chat = await meet(agent("steering", "load"))
    await platform.say("hold")
    await chat.sees("Working on it.")
    await platform.say(f"/steer {word}")
    await until(lambda: received("_session/steering"))
    # Until the store has the agent's refusal, the follow-up counts as sent.
    await until(lambda: word == "taken" or chat.stored('"handed_over":false'))
    await chat.daemon.kill()
    await chat.daemon.start(platform)
    await chat.sees("Heard declined." if word == "declined" else "interrupted by a restart")
    assert texts(received("_session/steering")) == [word]
    assert texts(received("session/prompt")) == ["hold", *[word] * (word == "declined")]


@only("telegram")
async def test_a_prompt_that_nobody_takes_over_is_cancelled(meet, agent, platform, received):
    chat = await meet(agent("steering"), {"limits": {"user_tokens_per_day": 100}})
    await platform.say("hold")
    await chat.sees("Working on it.")
    # Spending elsewhere uses up the day's tokens, so the follow-up is refused.
    await chat.ask("many", GROUP)
    await platform.say("/steer blue")
    await until(lambda: received("session/cancel"))
    assert not received("_session/steering")


@only("telegram")
async def test_a_follow_up_waits_for_an_agent_that_cannot_be_steered(meet, agent, platform, received):
    chat = await meet(agent(), {"on_busy": "steer"})
    await platform.say("hold")
    await chat.sees("Working on it.")
    await platform.say("blue")
    await chat.sees("takes no messages while it works")
    await platform.say("/stop")
    await chat.sees("Heard blue.")
    assert not received("_session/steering")


@pytest.mark.parametrize("how", ["deleted", "forgotten"])
@only("discord")
async def test_erased_words_cannot_be_resumed(meet, agent, platform, how):
    chat = await meet(agent("load"))
    await chat.ask("walnut", GROUP)
    await platform.say("/new", GROUP)
    await chat.sees("fresh conversation", GROUP)
    question = await platform.say("apricot", GROUP, user=2)
    await chat.finished(2)
    await platform.say("/new", GROUP, user=2)
    await until(lambda: len(chat.rows("SELECT 1 FROM agent_sessions WHERE agent LIKE 'earlier%'")) == 2)
    if how == "deleted":
        await platform.take_back(question)
    else:
        await draftwire(chat.daemon, "forget", "--channel", "bot", "--user", platform.user_id(2), "--yes")
    await until(lambda: not chat.rows("SELECT 1 FROM agent_sessions WHERE session LIKE '%apricot%'"))
    assert chat.rows("SELECT 1 FROM agent_sessions WHERE session LIKE '%walnut%'")


@only("discord")
async def test_a_diff_that_is_longer_than_a_message_is_shown_whole(meet, agent, platform):
    chat = await meet(agent())
    await platform.say("edit")
    await decide(platform, granted=True)
    await chat.finished()
    assert re.findall(r"\+line (\d+)", platform.text()) == [str(number) for number in range(250)]
    assert "You chose id-allow_once." in platform.text()
