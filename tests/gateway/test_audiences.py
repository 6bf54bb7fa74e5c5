"""A room keeps its id when its members change, and what was private in it must stay so."""

import json

import pytest

from tests.conftest import only
from tests.fakes.model import Answer
from tests.fakes.platform import PRIVATE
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
    model.script = [Answer(["Hello, newcomer."]), Answer(["All calm."])]
    content = {"msgtype": "m.text", "body": "What was said?", "m.mentions": {"user_ids": [platform.me]}}
    platform.post(PRIVATE, content, sender=newcomer)
    await scene.sees("Hello, newcomer.")
    await Caller(scene.daemon, platform).deliver(prompt="Report")
    assert len(model.requests) == 4
    assert "secret" not in json.dumps(model.requests[2:])

    platform.membership(PRIVATE, newcomer, "leave", before="join")
    platform.membership(PRIVATE, first, "join")
    await scene.ask("Alone again")
    again = json.dumps(model.requests[-1])
    assert all(f"secret {part}" in again for part in ("question", "answer", "alert"))
