"""Approvals and pairing on each platform, through the real CLI."""

import json
import re

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes import mcp_server
from tests.fakes.model import Answer
from tests.fakes.platform import PRIVATE, Place

THREAD, ADMIN = Place(2, group=True, thread=7), Place(3)


async def choose(platform, request, label, user):
    if platform.type == "matrix":
        await platform.say(re.search(rf"{label}: (!\w+ \w+)", request.text)[1], request.place, user=user, mention=False)
    else:
        await platform.click(request, label, user=user)


@pytest.fixture
async def kit(tmp_path, monkeypatch):
    """The settings of an MCP server in this process, which writes its notes to the file `record`."""
    monkeypatch.setenv("RECORD_FILE", str(tmp_path / "record"))
    async with mcp_server.serving(lambda address: mcp_server.build().streamable_http_app()) as address:
        yield {"url": f"{address}/mcp"}


async def test_an_mcp_call_runs_only_when_an_approver_approves_it(kit, platform, model, begin, tmp_path):
    record, asker, admin = tmp_path / "record", platform.user_id(1), platform.user_id(3)
    tools = {"tools": {"mcp": {"kit": kit}}, "agents": {"default": {"tools": ["kit_*"]}}}
    scene = await begin({"admins": [admin], "allow_from": [asker]}, **tools)

    model.script = [Answer(["Looking."], [("kit_record", {"note": "first"})]), Answer(["Done."])]
    await platform.say("go", THREAD)
    request = await scene.sees("note: first", THREAD)
    await choose(platform, request, "Approve", 1)
    await scene.sees("Only an approver can", THREAD)
    assert not record.exists()
    await choose(platform, request, "Approve", 3)
    await scene.finished()
    before, decided, _, after = platform.messages(THREAD)
    assert (before.text.strip(), "Approved by" in decided.text, after.text.strip()) == ("Looking.", True, "Done.")

    model.script = [Answer([], [("kit_record", {"note": "second"})]), Answer(["Sorry."])]
    await platform.say("go")
    await choose(platform, await scene.sees("note: second"), "Send to the approvers", 1)
    await choose(platform, await scene.sees("note: second", ADMIN), "Deny", 3)
    await scene.finished(2)
    await until(lambda: "Denied by" in platform.messages(ADMIN)[-1].text)
    assert "Denied by" in platform.text(PRIVATE)
    assert record.read_text().split() == ["first"]
    decisions = [json.loads(line) for line in scene.daemon.log.splitlines() if "tool decision" in line]
    logged = [(line["decision"], line["asker"], line["approver"]) for line in decisions]
    assert logged == [("approved", asker, admin), ("rejected", asker, admin)]
    scene.assert_closed()


@only("telegram")
async def test_a_waiting_request_is_denied_by_a_kill(platform, model, begin):
    scene = await begin(agents={"default": {"tool_policy": {"current_time": "ask"}}})
    model.script = [Answer(calls=[("current_time", {})]), Answer(["Sorry."])]
    await platform.say("hello")
    request = await scene.sees("May I run current_time")
    await scene.sync()
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    assert (await scene.sees("Denied: the bot was restarted.")).id == request.id
    await scene.finished()
    assert "never started" in model.requests[1]["messages"][-1]["content"]
    assert platform.messages()[-1].text == "Sorry."
    scene.assert_closed()


async def test_an_admin_admits_a_stranger_after_a_restart(platform, model, begin):
    scene = await begin({"allow_from": [], "admins": [platform.user_id(3)], "pairing": True})
    await platform.say("let me in")
    request = await scene.sees("asks to use this bot", ADMIN)
    await scene.sees("asked its admins")
    await scene.daemon.stop()
    await scene.daemon.start(platform)
    await choose(platform, request, "Admit", 3)
    await scene.sees("You have been admitted")
    assert not model.requests
    assert (await scene.ask()).endswith("ok")
    assert "let me in" not in json.dumps(model.requests)


@only("matrix")
async def test_a_strangers_invitation_is_accepted_once_they_are_admitted(platform, model, begin):
    scene = await begin({"allow_from": [], "admins": [platform.user_id(3)], "pairing": True})
    platform.invite(PRIVATE)
    request = await scene.sees("asks to use this bot", ADMIN)
    assert platform.invited
    await choose(platform, request, "Admit", 3)
    await until(lambda: not platform.invited)
    assert await scene.ask() == "ok"
