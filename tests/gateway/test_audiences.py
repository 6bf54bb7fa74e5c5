"""A room keeps its id when its members change, and what was private in it must stay so."""

import asyncio
import json

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import PRIVATE, Place
from tests.gateway.api.caller import Caller, clients


@only("matrix")
@pytest.mark.parametrize("first_leaves", [False, True])
async def test_a_newcomer_gets_nothing_of_the_private_conversation(platform, model, begin, first_leaves):
    first, newcomer = platform.user_id(1), platform.user_id(2)
    agents = {"default": {"tools": ["memory_*"]}}
    scene = await begin({"allow_from": [first, newcomer]}, agents=agents, api=clients())
    model.script = [Answer(calls=[("memory_save", {"text": "secret fact"})]), Answer(["secret answer"])]
    await scene.ask("secret question")
    await Caller(scene.daemon, platform).deliver(text="secret alert")

    platform.membership(PRIVATE, newcomer, "join")
    if first_leaves:
        platform.membership(PRIVATE, first, "leave", before="join")
    await newcomer_asks(platform, model, scene)
    model.script = [Answer(["All calm."])]
    await Caller(scene.daemon, platform).deliver(prompt="Report")
    assert len(model.requests) == 4
    assert "secret" not in json.dumps(model.requests[2:])

    platform.membership(PRIVATE, newcomer, "leave", before="join")
    platform.membership(PRIVATE, first, "join")
    await scene.ask("Alone again")
    again = json.dumps(model.requests[-1])
    assert all(f"secret {part}" in again for part in ("question", "answer", "alert"))


async def newcomer_asks(platform, model, scene):
    """Gives the request to the model."""
    model.script = [Answer(["Hello, newcomer."])]
    content = {"msgtype": "m.text", "body": "What was said?", "m.mentions": {"user_ids": [platform.me]}}
    platform.post(PRIVATE, content, sender=platform.user_id(2))
    await scene.sees("Hello, newcomer.")
    return json.dumps(model.requests[-1])


@only("matrix")
async def test_posts_keep_their_order_and_their_audience_when_a_look_up_fails(platform, model, begin):
    scene = await begin({"stream_mode": "multi_message", "multi_message_delay_ms": 50}, api=clients())
    caller = Caller(scene.daemon, platform)
    await scene.ask()
    await scene.daemon.kill()
    platform.fault = lambda call: "502" if call.op == "members" else None
    await scene.daemon.start(platform)
    paragraphs = [f"secret {number}" for number in range(8)]
    await caller.post(text="\n\n".join(paragraphs))
    assert (await caller.offer(prompt="Whose history would this get?"))[0] == 503
    assert (await caller.offer(Place(5), text="Nothing is known of this room."))[0] == 503
    platform.fault = lambda call: None
    await caller.deliver(text="second post")
    await scene.sees(paragraphs[-1])
    assert [shown.text for shown in platform.messages()][-9:] == [*paragraphs, "second post"]

    platform.membership(PRIVATE, platform.user_id(2), "join")
    assert "secret" not in await newcomer_asks(platform, model, scene)


@only("matrix")
@pytest.mark.parametrize("mode", ["partial", "off"])
async def test_private_replies_under_way_are_held_back_from_a_newcomer(platform, model, begin, mode):
    gate = asyncio.Event()
    scene = await begin({"stream_mode": mode}, api=clients())
    caller = Caller(scene.daemon, platform)
    model.respond = lambda body: Answer(["The ", gate, "secret"])
    await platform.say("running")
    await until(lambda: model.requests)
    prompt = await caller.post(prompt="running")
    await until(lambda: len(model.requests) == 2)
    await platform.say("queued")
    text = await caller.post(text="For the room.")
    platform.membership(PRIVATE, platform.user_id(2), "join")
    await platform.say("!help", user=2)
    await scene.sees("!stop")
    gate.set()

    await scene.sees("held back a private reply")
    assert (await caller.outcome(prompt))["state"] == "failed"
    await caller.delivered(text)
    await until(lambda: not scene.rows("SELECT id FROM inbox WHERE job IS NOT NULL"))
    assert len(model.requests) == 2
    assert "secret" not in json.dumps([call.args for call in platform.calls])
    assert platform.text().count("held back") == 1
