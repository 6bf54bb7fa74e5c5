import json
import sys
from pathlib import Path

import psutil
import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes import acp_agent
from tests.fakes.model import words
from tests.fakes.platform import GROUP
from tests.gateway.readiness import reload
from tests.gateway.turn.backends.support import decide, doctor_says, photo

pytestmark = only("telegram")


@pytest.fixture
def agent(tmp_path):
    def config(*capabilities, **keys):
        program = {"command": sys.executable, "args": ["-I", "-S", acp_agent.__file__, *capabilities]}
        return {"type": "acp", "cwd": str(tmp_path)} | program | keys

    return config


@pytest.fixture
def received(tmp_path):
    def params_of(method):
        messages = map(json.loads, (tmp_path / "received").read_text().splitlines())
        return [message["params"] for message in messages if message.get("method") == method]

    return params_of


def is_gone(pid_file):
    return not psutil.pid_exists(int(pid_file.read_text()))


async def test_what_it_says_and_does_reaches_the_chat(meet, agent, platform, received, tmp_path):
    chat = await meet(agent("images", env={"AGENT_KEY": "k3y-0f-the-agent"}), {"show_reasoning": "full"})
    assert words(await chat.ask("many")) == [f"r1w{number}" for number in range(500)]

    text = await chat.ask("rich")
    assert "Hmm." in text and "Looking.\n\nFound it." in text
    name, _, content = platform.messages()[-1].file
    assert (name, content) == ("big one.bin", b"\1" * 200_000)

    await platform.say("plan")
    await chat.sees("✓ Read\n▸ Mend the parser\n○ Test")
    assert "Mend the parser" not in await chat.ask("/stop")

    await platform.say("ask")
    await decide(platform, granted=True)
    await chat.sees("You chose id-allow_once.")
    await chat.finished(4)

    await chat.ask("look", file=photo())
    assert [block["type"] for block in received("session/prompt")[-1]["prompt"]] == ["text", "image"]

    (tmp_path / ".env").write_text("PAYMENT_KEY=0f-the-rep0sitory")
    assert (await chat.ask("dotenv")).endswith("PAYMENT_KEY=[redacted]")

    assert "k3y" not in await chat.ask("environment")
    variables = json.loads((tmp_path / "environment").read_text())
    assert len(variables["OPENCODE_SERVER_PASSWORD"]) > 20
    assert len(received("initialize")) == len(received("session/new")) == 1


async def test_its_session_outlasts_a_switch_of_agent_and_it_is_given_the_chats_instructions(meet, agent, received):
    chat = await meet(agent(), {"agents": ["default"], "chats": {"direct": {"instructions": "Be brief."}}})
    await chat.ask("one")
    await chat.platform.say("/agent default")
    assert (await chat.ask("two")).endswith("ok")
    await chat.platform.say("/agent outside")
    await chat.ask("three")
    first, second = received("session/prompt")
    assert first["sessionId"] == second["sessionId"] and "Be brief." in second["prompt"][0]["text"]


async def test_it_gets_none_of_the_gateways_variables(agent, platform, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the gateway's")
    monkeypatch.setenv("SSL_CERT_DIR", "/certificates")
    await doctor_says(agent(command="sh", args=["-c", "env > environment"]), tmp_path)
    environment = (tmp_path / "environment").read_text()
    assert "SSL_CERT_DIR=/certificates" in environment and "OPENAI_API_KEY" not in environment


async def test_one_that_fails_or_dies_is_told_of_and_started_again(meet, agent, platform, received, tmp_path):
    chat = await meet(agent("load"))
    assert "reported an error" in await chat.ask("fail")
    assert "could not be understood" in await chat.ask("nonsense")
    assert "So far.\n\nThe agent's answer broke off." in await chat.ask("die")
    await until(lambda: is_gone(tmp_path / "child"))
    assert "raw trouble" not in platform.text() and "status 1: raw trouble" in chat.daemon.log

    assert "takes no images" in await chat.ask("again", file=photo())
    assert platform.text().endswith("Heard again.") and "Replayed" not in platform.text()
    assert len(received("initialize")) == 2 and len(received("session/new")) == len(received("session/load")) == 1


async def test_one_that_will_not_stop_is_replaced(meet, agent, platform, received):
    chat = await meet(agent())
    await platform.say("deaf")
    await chat.sees("Working on it.")
    assert (await chat.ask("/stop")).endswith("Stopped.")
    assert "could not restore this conversation" in await chat.ask("hello")
    assert len(received("initialize")) == 2


@pytest.mark.parametrize("ending", ["kill", "stop"])
async def test_nothing_outlives_the_gateway(meet, agent, platform, tmp_path, ending):
    chat = await meet(agent(), recovery={"shutdown_grace_s": 0})
    await platform.say("linger")
    await chat.sees("So far.")
    await chat.sends_recorded()
    await getattr(chat.daemon, ending)()
    await until(lambda: is_gone(tmp_path / "child"))
    await chat.daemon.start(platform)
    await chat.finished()
    assert platform.text().startswith("So far.\n\nThe agent was interrupted")


async def test_a_session_takes_one_question_at_a_time_and_none_twice(meet, agent, platform, received):
    chat = await meet(agent())
    question = await platform.say("hold", GROUP)
    await chat.sees("Working on it.", GROUP)
    await platform.edit(question, "changed")
    await platform.say("second", GROUP, user=2)
    await chat.sees("in the queue", GROUP)
    assert len(received("session/prompt")) == 1

    await platform.say("/stop", GROUP)
    await chat.sees("Heard second.", GROUP)
    await chat.sees("have not answered the edit", GROUP)
    first, second = received("session/prompt")
    assert first["sessionId"] == second["sessionId"]

    await platform.say("/model", GROUP)
    await chat.sees("chooses its own model", GROUP)
    await platform.say("/status", GROUP)
    await chat.sees("Agent: outside (acp)", GROUP)


async def test_a_reload_replaces_the_process_once_its_prompt_has_ended(meet, agent, platform, received):
    chat = await meet(agent("load"))
    await platform.say("hold")
    await chat.sees("Working on it.")
    [supervisor] = psutil.Process(chat.daemon.process.pid).children()
    await reload(chat.daemon, {"agents": {"outside": agent("load", "images")}})
    assert supervisor.is_running()
    await chat.ask("/stop")
    await until(lambda: not supervisor.is_running())
    assert (await chat.ask("hello")).endswith("Heard hello.")
    assert len(received("session/load")) == 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"command": "no-such-agent"}, "no-such-agent cannot be started: No such file"),
        ({"cwd": Path("/no/such/folder")}, "cannot be started in /no/such/folder"),
        ({"command": "sh", "args": ["-c", "cat >/dev/null"], "idle_timeout_s": 0.3}, "no answer within 0.3 s"),
    ],
)
async def test_doctor_names_why_it_does_not_start(agent, platform, tmp_path, keys, cause):
    finding = await doctor_says(agent(**keys), tmp_path)
    assert finding.level == "error" and cause in finding.message
