"""Real LangGraph behind the real daemon, with its older event for interrupts and with AG-UI's own."""

import pytest

from tests.conftest import only
from tests.fakes.model import Answer
from tests.gateway.turn.backends.support import decide, request_in
from tests.gateway.turn.backends.test_real_agents import last_prompt, using
from tests.real.agents import CALL, agent  # noqa: F401

pytestmark = [pytest.mark.agents, only("telegram")]


@using("langgraph-recipe", "langgraph-recipe-structured")
async def test_a_graph_by_langgraphs_recipe_gets_a_no_and_a_yes(agent, meet, model):  # noqa: F811
    chat = await meet(agent.config)
    asked = await chat.ask("Pay her")
    assert asked.startswith("Approve this?") and "details: Pay Ada" in asked
    assert (await chat.ask("absolutely not")).endswith("Refused.")
    assert agent.tool_runs == 0

    await chat.ask("Pay her after all")
    model.script = [Answer(["An inner call."])]
    assert (await chat.ask("yes")).endswith("Paid.")
    assert agent.tool_runs == 1


@using("langgraph-middleware", "langgraph-middleware-structured")
async def test_langchains_middleware_gets_a_yes_and_a_no(agent, meet, model, platform):  # noqa: F811
    chat = await meet(agent.config)
    model.script = [Answer(["Let me see."], calls=[CALL]), Answer(["It is written."])]
    await platform.say("Write the line")
    assert "echo ran" in (await request_in(platform)).text and agent.tool_runs == 0
    await decide(platform, granted=True)
    await chat.finished()
    assert agent.tool_runs == 1
    assert platform.text().count("Let me see.") == platform.text().count("It is written.") == 1

    model.script = [Answer(calls=[CALL]), Answer(["Then I will not."])]
    await platform.say("Write it again")
    await decide(platform, granted=False)
    await chat.finished(2)
    assert platform.text().endswith("Then I will not.") and "rejected" in last_prompt(model)

    # A stop is a no too, and a retry takes the place of its turn.
    model.script = [Answer(calls=[CALL])]
    await platform.say("Write it a third time")
    await request_in(platform)
    await chat.ask("/stop")
    model.script = [Answer(["Dropped."]), Answer(["A walnut."]), Answer(["A hazelnut."])]
    await chat.ask("Name a nut")
    assert (await chat.ask("/retry")).endswith("A hazelnut.")
    assert last_prompt(model).count("Name a nut") == 1 and "walnut" not in last_prompt(model)
    assert agent.tool_runs == 1


@using("langgraph-manual")
async def test_the_manuals_program_works(agent, meet, model, platform):  # noqa: F811
    chat = await meet(agent.config)
    model.script = [Answer(calls=[("pay", {"name": "Ada", "dollars": 5})]), Answer(["Done."])]
    await platform.say("Pay Ada")
    await decide(platform, granted=True)
    await chat.finished()
    assert "Paid Ada $5." in last_prompt(model) and platform.text().endswith("Done.")
