"""opencode, pydantic-ai and a2a-sdk behind the real daemon."""

import asyncio
import json

import psutil
import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import PRIVATE, Place
from tests.gateway.turn.backends.support import decide, doctor_says, request_in
from tests.real.agents import CALL, agent  # noqa: F401

pytestmark = [pytest.mark.agents, only("telegram")]
OTHER = Place(7)
A2A = ("a2a-1.0", "a2a-0.3")


def using(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def last_prompt(model):
    return json.dumps(model.requests[-1]["messages"])


async def held(chat, model, job):
    """Asks a question whose answer stops halfway. Gives what lets it go on, once the first half is in the chat."""
    model.script = [Answer([*prose(20, job), gate := asyncio.Event(), *prose(20, job, first=20)])]
    await chat.platform.say("Tell me more")
    await until(lambda: f"r{job}w19" in chat.platform.text(), 90)
    return gate


def words_of(job, platform):
    return [word for word in words(platform.text()) if word.startswith(f"r{job}w")]


@using("opencode", "pydantic-ai", *A2A)
async def test_an_agent_streams_asks_stops_and_comes_through_a_kill(agent, meet, model, platform):  # noqa: F811
    chat = await meet(agent.config)

    # The reply is in the chat while the model is still writing it.
    (await held(chat, model, 1)).set()
    await chat.finished()
    assert words(platform.text()) == words(prose(40))

    # Each conversation has a history of its own.
    await chat.ask("My word is apricot")
    await chat.ask("My word is walnut", OTHER, user=2)
    assert "walnut" in last_prompt(model) and "apricot" not in last_prompt(model)

    # A tool runs once it is approved, and not if it is denied.
    model.script = [Answer(["Let me see."], calls=[CALL]), Answer(["It is written."])]
    await platform.say("Write the line")
    request = await request_in(platform)
    assert "echo ran" in request.text and agent.tool_runs == 0
    await decide(platform, granted=True)
    await chat.finished(4)
    assert agent.tool_runs == 1
    assert platform.text().count("Let me see.") == platform.text().count("It is written.") == 1
    assert "apricot" in last_prompt(model) and "walnut" not in last_prompt(model)
    model.script = [Answer(calls=[CALL])]
    await platform.say("Write it again")
    await decide(platform, granted=False)
    await chat.finished(5)

    # A stop reaches the agent, which hangs up on its model. A stop also withdraws a request for approval.
    await held(chat, model, 2)
    await chat.ask("/stop")
    await until(lambda: model.hung_up == 1)
    assert words_of(2, platform) == words(prose(20, 2)) and platform.text().endswith("Stopped.")
    model.script = [Answer(calls=[CALL])]
    await platform.say("Write it a third time")
    await request_in(platform)
    await chat.ask("/stop")
    model.script = [Answer(["Still here."])]
    assert (await chat.ask("Are you there?")).endswith("Still here.")
    assert agent.tool_runs == 1

    # After a kill the prompt is not sent again, and nothing that the gateway started is left.
    gate, asked, finished = await held(chat, model, 3), len(model.requests), chat.replies
    children = psutil.Process(chat.daemon.process.pid).children(recursive=True)
    assert bool(children) == (agent.config["type"] == "acp")
    await chat.sends_recorded()
    await chat.daemon.kill()
    await until(lambda: not [child for child in children if child.is_running() and child.status() != "zombie"])
    await chat.daemon.start(platform)
    if agent.config["type"] == "a2a":
        gate.set()
        await chat.finished(finished + 1)
        assert words_of(3, platform) == words(prose(40, 3)) and "interrupted" not in platform.text()
    else:
        await chat.finished(finished + 1)
        assert words_of(3, platform) == words(prose(20, 3))
        assert "interrupted" in platform.messages()[-1].text and "/retry" in platform.messages()[-1].text
    assert len(model.requests) == asked

    # The conversation has survived, until /new.
    model.script = [Answer(["Once more."])]
    assert (await chat.ask("/retry")).endswith("Once more.")
    assert "apricot" in last_prompt(model) and "walnut" not in last_prompt(model)
    assert words_of(1, platform) == words(prose(40))
    await platform.say("/new")
    await chat.sees("fresh conversation")
    await chat.ask("What was my word?")
    assert "apricot" not in last_prompt(model)
    await until(lambda: not [shown for shown in platform.messages(PRIVATE) if shown.buttons])


@using("pydantic-ai", *A2A)
async def test_a_request_that_a_kill_cut_off_is_made_again(agent, meet, model, platform):  # noqa: F811
    chat = await meet(agent.config)
    model.script = [Answer(["Let me see."], calls=[CALL]), Answer(["It is written."])]
    await platform.say("Write the line")
    first = (await request_in(platform)).buttons["Deny"]
    await chat.sends_recorded()
    await chat.daemon.kill()
    await chat.daemon.start(platform)
    await until(lambda: all(shown.buttons.get("Deny") != first for shown in platform.messages()))
    await decide(platform, granted=True)
    await chat.finished()
    assert agent.tool_runs == 1 and len(model.requests) == 2
    before, lapsed, approved, after = (shown.text for shown in platform.messages())
    assert (before, after) == ("Let me see.", "It is written.")
    assert "restarted" in lapsed and "Approved" in approved


@using(*A2A, *(f"{name}-unstreamed" for name in A2A))
async def test_the_next_message_answers_a_tasks_question(agent, meet, model, platform):  # noqa: F811
    chat = await meet(agent.config)
    model.script = [Answer(["Booking."], calls=[("ask", {"question": "For which day?"})]), Answer(["Booked."])]
    assert await chat.ask("Book a table") == "Booking.\n\nFor which day?"
    await chat.daemon.stop()
    await chat.daemon.start(platform)
    await chat.ask("Friday")
    assert model.requests[-1]["messages"][-1]["content"] == "Friday"
    assert platform.messages()[-1].text == "Booked."

    model.script = [Answer(status=400, error="the agent's own secret trouble")]
    assert "The agent reported an error." in await chat.ask("And a taxi")
    assert "400" not in platform.text()


@using("opencode", "pydantic-ai", *A2A)
async def test_doctor_connects_and_runs_no_prompt(agent, model, platform, tmp_path):  # noqa: F811
    finding = await doctor_says(agent.config, tmp_path)
    assert finding.level == "ok", finding
    assert not model.requests
