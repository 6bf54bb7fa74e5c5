"""The IRC plug-in beside a built wheel, on a real server. `.ci/irc` installs both and runs this."""

import asyncio
import json
import os
import re
import shutil
from pathlib import Path

import aiohttp
import jsonschema
import pytest

from examples.irc.tests.conftest import PASSWORD, PRIVATE, ROOM, peer  # noqa: F401
from gateway.delivery.appending import STARTING_AGAIN
from tests.channels.plug_ins import SOUND, install
from tests.daemon import Daemon, until
from tests.fakes.model import Answer
from tests.gateway.api.caller import Caller, clients
from tests.gateway.conftest import Scene
from tests.gateway.readiness import reload

ENVIRONMENT = Path(os.environ["DRAFTWIRE_TEST_INSTALLS"], "env")
DRAFTWIRE = ENVIRONMENT / "bin/draftwire"
QUICK = {"rate_limit": False, "multi_message_delay_ms": 0, "allow_from": ["user1!~u1@127.0.0.1"]}


class Room:
    def __init__(self, people, daemon):
        self.people, self.daemon = people, daemon

    def said(self, place=ROOM):
        return [shown.text for shown in self.people.messages(place)]

    async def sees(self, text, place=ROOM):
        return (await until(lambda: [line for line in self.said(place) if text in line]))[-1]

    async def joined(self, times):
        await until(lambda: self.people.lines.count("JOIN :#test") == times)


@pytest.fixture
def begin(launch, peer, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tests.daemon.DRAFTWIRE", str(DRAFTWIRE))

    async def start(channel=None, **sections):
        room = Room(peer, await launch(peer, QUICK | (channel or {}), wait=False, **sections))
        await room.joined(1)
        return room

    return start


async def command(daemon, *arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        DRAFTWIRE, *arguments, cwd=daemon.home, env={}, stdout=pipe, stderr=asyncio.subprocess.STDOUT
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()


async def test_a_reply_streams_and_is_finished_after_a_kill(begin, model):
    room, never = await begin(), asyncio.Event()
    model.script = [
        Answer(["**One**.\n\n", "Two.\n\nThree ", "and ", never]),
        Answer(["**One**.\n\n", "Two.\n\n", "See [this](https://example.org).\r\nQUIT :bye"]),
    ]
    await room.people.say("hello", ROOM)
    await room.sees("Two.")
    await room.daemon.kill()
    await room.daemon.start()
    await room.sees("QUIT")
    ending = ["See this (https://example.org).", "QUIT :bye"]
    # The kill may have come between the second message and the storing of it.
    assert room.said() in (["One.", "Two.", *ending], ["One.", "Two.", "Two.", *ending])


async def test_a_broken_stream_an_approval_a_file_and_a_stop_only_append(begin, model):
    agent = {"tools": ["current_time", "send_file"], "tool_policy": {"current_time": "ask"}}
    room, seen = await begin(agents={"default": agent}), asyncio.Event()
    model.script = [
        Answer(["Wrong.\n\nAnd ", "so ", seen], finish=None),
        Answer(["Let me see."], calls=[("current_time", {}), ("send_file", {"name": "a.txt", "content": "a"})]),
        Answer(["It is late."]),
        Answer(["First.\n\nSecond ", "part ", asyncio.Event()]),
    ]
    await room.people.say("what time is it?", ROOM)
    await room.sees("Wrong.")
    seen.set()
    await room.sees("Waiting for approval")
    await room.people.say(re.search(r"!approve \w+", await room.sees("!approve"))[0], ROOM, mention=False)
    await room.sees("a.txt was not sent: this chat takes no files.")
    said = room.said()
    assert said[:4] == ["Wrong.", STARTING_AGAIN, "Let me see.", "May I run current_time?"]
    assert said[-3].startswith("Approved by User1")
    assert said[-2] == "It is late."
    assert len(set(said)) == len(said)

    await room.people.say("go on", PRIVATE)
    await room.sees("First.", PRIVATE)
    await room.people.say("!stop", PRIVATE)
    await room.sees("Stopped.", PRIVATE)
    assert room.said(PRIVATE)[0] == "First."
    assert len(room.said(PRIVATE)) <= 3


async def test_access_rules_reload_and_the_api(begin, model):
    room = await begin(api=clients())
    await room.people.say("from a stranger", ROOM, user=3)
    await until(lambda: Scene(room.people, room.daemon).rows("SELECT 1 FROM outcomes WHERE outcome = 'refused'"))
    assert not model.requests
    await reload(room.daemon, {"channels": {"bot": {"allow_from": ["*!*@127.0.0.1"]}}})
    assert room.people.user_id(3) in room.daemon.log
    await room.people.say("now admitted", ROOM, user=3)
    await room.sees("ok")

    room.daemon.configure({"channels": {"bot": {"join": ["#test", "#other"]}}})
    await room.joined(2)
    caller = Caller(room.daemon)
    assert (await caller.offer(chat="#a #b", text="hello"))[0] == 400
    status, message = await caller.offer(chat="#test", text="Built.\n\nTesting 1 of", final=False)
    assert status == 202
    await room.sees("Built.")
    await caller.call("PUT", f"messages/{message['id']}", {"text": "Built.\n\nTested.", "final": True})
    await room.sees("Tested.")
    assert room.said() == ["ok", "Built.", "Tested."]
    assert PASSWORD not in room.daemon.log


async def test_check_schema_and_doctor_know_the_plug_in(peer, model, tmp_path):  # noqa: F811
    daemon = Daemon(tmp_path, {"providers": {"main": model.config()}, "channels": {"irc": peer.config() | QUICK}})
    assert "channel irc (irc): agent default; multi_message" in (await command(daemon, "check"))[1]
    status, output = await command(daemon, "doctor")
    assert (status, "channel irc: signed in as bot@127.0.0.1" in output) == (0, True), output
    schema = json.loads((await command(daemon, "schema"))[1])
    jsonschema.validate(daemon.config, schema)

    daemon.configure({"channels": {"irc": {"hots": "x", "stream_mode": "partial"}}})
    status, output = await command(daemon, "check")
    assert status == 2
    assert "did you mean `host`?" in output
    assert "cannot edit a message" in output
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(daemon.config, schema)


async def test_a_broken_plug_in_leaves_the_other_channels_answering(begin):
    [packages] = ENVIRONMENT.glob("lib/python*/site-packages")
    careless = SOUND.replace("pigeon", "dove").replace("# adapter", "async def close(self): 1 / 0")
    folders = install(packages, "import no_such_library") + install(packages, careless, package="dove", platform="dove")
    try:
        room = await begin(channels={"pigeon": {"loft": "north"}, "dove": {"loft": "south"}})
        await room.people.say("hello", ROOM)
        await room.sees("ok")
        async with aiohttp.request("GET", f"{room.daemon.url}/status.json") as response:
            assert "No module named 'no_such_library'" in await response.text()
        assert await room.daemon.stop() == 0
        assert "ZeroDivisionError" in room.daemon.log
    finally:
        for folder in folders:
            shutil.rmtree(folder)
