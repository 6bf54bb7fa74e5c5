"""Real Claude Code, Codex and Gemini CLI behind the real daemon."""

import asyncio
import json

import psutil
import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.vendor_model import CACHED, FRESH, OUTPUT
from tests.gateway.turn.backends.support import decide, doctor_says, request_in
from tests.real.agents import CALL, agent  # noqa: F401
from tests.real.coding_agents import coding_agent, running, writing

pytestmark = [pytest.mark.agents, only("telegram")]
OTHER_MODELS = {"claude": "haiku", "codex": "gpt-6.2-sol", "gemini": "gemini-2.5-pro"}
USAGE = "SELECT input_tokens, cache_read_tokens, output_tokens, cost_usd FROM usage WHERE outcome = 'ok' ORDER BY id"


def last_prompt(model):
    return json.dumps(model.requests[-1])


async def usage_of(chat, turns):
    return await until(lambda: rows if len(rows := chat.rows(USAGE)) == turns else None)


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
async def test_it_streams_asks_is_counted_and_resumes(name, meet, platform, tmp_path):
    async with coding_agent(name, tmp_path) as (config, model):
        chat, work = await meet(config), tmp_path / "work"

        # The reply is in the chat while the model is still writing it.
        model.script = [Answer([*prose(20), gate := asyncio.Event(), *prose(20, first=20)])]
        await platform.say("My word is apricot")
        await until(lambda: "r1w19" in platform.text(), 90)
        gate.set()
        await chat.finished()
        assert words(platform.text()) == words(prose(40))

        # It asks, though nothing in its settings says so, and the request shows the change.
        model.script = [Answer(["Let me."], calls=[writing(name, work / "yes.txt", "RETRIES = 5")]), Answer(["Done."])]
        await platform.say("Write the file")
        request = await request_in(platform)
        assert "=== ./yes.txt (+1 -0)\n+RETRIES = 5" in request.text and not (work / "yes.txt").exists()
        await decide(platform, granted=True)
        await chat.finished(2)
        assert (work / "yes.txt").read_text() == "RETRIES = 5\n"
        assert chat.rows("SELECT count(*) FROM turn_items WHERE message LIKE '%arguments%yes.txt%'")[0][0]

        one, two = await usage_of(chat, 2)
        assert one[:3] == (FRESH + CACHED, CACHED, OUTPUT) and two[:3] == tuple(2 * count for count in one[:3])

        model.script = [Answer(["Again."], calls=[writing(name, work / "no.txt", "RETRIES = 9")])]
        await platform.say("Write another")
        await decide(platform, granted=False)
        await chat.finished(3)
        assert not (work / "no.txt").exists()

        await chat.daemon.stop()
        await chat.daemon.start(platform)
        model.script = [Answer(["Still here."])]
        assert (await chat.ask("What was my word?")).endswith("Still here.")
        assert "apricot" in last_prompt(model) and "could not restore" not in platform.text()
        if name == "claude":
            # Only it reports a cost, as the session's running total.
            last = (await usage_of(chat, 4))[-1]
            assert 0 < last[3] < two[3]

        assert OTHER_MODELS[name] not in model.names[-1]
        await platform.say(f"/model {OTHER_MODELS[name]}")
        await chat.sees("The model is now")
        await chat.ask("And now?")
        assert OTHER_MODELS[name] in model.names[-1]
        assert "Traceback" not in chat.daemon.log


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_it_is_steered(name, meet, platform, tmp_path):
    async with coding_agent(name, tmp_path) as (config, model):
        # A copy of what the agent says shows when it has taken the follow-up.
        said = tmp_path / "said"
        config |= {"command": "sh", "args": ["-c", '"$@" | tee "$0"', str(said), config["command"], *config["args"]]}
        chat, work = await meet(config, {"on_busy": "steer"}), tmp_path / "work"
        waiting = running(name, "touch begun; until [ -e go ]; do sleep 0.1; done; touch ended")
        model.script = [Answer(["Let me."], calls=[waiting]), Answer(["Blue."])]
        await platform.say("Paint it")
        await decide(platform, granted=True)
        await until((work / "begun").exists, 30)
        await platform.say("Make it blue")
        await until(lambda: b'"injected"' in said.read_bytes())
        (work / "go").touch()
        await chat.sees("Blue.")
        await chat.finished()
        await until((work / "ended").exists)
        assert len(model.requests) == 2 and last_prompt(model).count("Make it blue") == 1
        assert "Continued below" in platform.text().partition("Blue.")[0]
        assert sum(row[0] for row in await usage_of(chat, 2)) == 2 * (FRESH + CACHED)


async def test_claude_code_keeps_one_child_for_a_conversation_and_survives_its_death(meet, platform, tmp_path):
    def children():
        found = psutil.Process(chat.daemon.process.pid).children(recursive=True)
        return [child for child in found if child.name() == "claude" and child.status() != "zombie"]

    async with coding_agent("claude", tmp_path) as (config, model):
        chat = await meet(config)
        await chat.ask("My word is apricot")
        [first] = await until(lambda: found if len(found := children()) == 1 else None)
        await platform.say("/new")
        await chat.ask("My word is walnut")
        await until(lambda: first not in children())

        await platform.say("/resume")
        await chat.ask("What was my word?")
        assert "apricot" in last_prompt(model) and "walnut" not in last_prompt(model)

        await until(lambda: len(children()) == 1)
        (child := children()[0]).kill()
        await until(lambda: not child.is_running())
        model.script = [Answer(["Still here."])]
        assert (await chat.ask("And now?")).endswith("Still here.")
        assert "apricot" in last_prompt(model)

        asked = len(model.requests)
        assert "Context Usage" in await chat.ask("/context")
        assert len(model.requests) == asked


async def test_a_key_in_env_signs_codex_in(platform, tmp_path):
    async with coding_agent("codex", tmp_path) as (config, _):
        (tmp_path / "agent-home/.codex/config.toml").unlink()
        finding = await doctor_says(config, tmp_path)
    assert finding.level == "ok" and "in the mode read-only" in finding.message, finding


@pytest.mark.parametrize("agent", ["opencode"], indirect=True)
async def test_opencodes_cost_covers_every_call_of_a_turn(agent, meet, model, platform):  # noqa: F811
    settings = json.loads(agent.config["env"]["OPENCODE_CONFIG_CONTENT"])
    # A dollar for each token in, and the scripted model counts ten for each call.
    priced = {"cost": {"input": 1_000_000, "output": 0}, "limit": {"context": 100_000, "output": 1000}}
    settings["provider"]["local"]["models"]["m"] = priced
    agent.config["env"]["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
    chat = await meet(agent.config)
    model.script = [Answer(calls=[CALL]), Answer(["Written."])]
    await platform.say("Write the line")
    await decide(platform, granted=True)
    await chat.finished()
    assert (await usage_of(chat, 1))[0][3] == pytest.approx(20)
