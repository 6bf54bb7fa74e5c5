"""The ways in for untrusted text that depend on an adapter or on the API, through the whole daemon."""

import pytest

from tests.conftest import only
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP

AGENTS = {"default": {"tools": ["memory_*"]}}
SAVE = Answer(calls=[("memory_save", {"text": "Planted"})])


@only("telegram")
async def test_a_hooks_body_is_untrusted_and_a_clients_own_post_is_not(platform, model, serve):
    scene, caller = await serve({"hook": {"channel": "bot", "chat": 1, "text": "{{ body }}"}}, agents=AGENTS)
    await caller.delivered(
        (await caller.call("POST", "messages", {"channel": "bot", "chat": "1", "text": "Hi"}))[1]["id"]
    )
    model.script = [SAVE]
    await scene.ask("remember")
    assert model.requests[-1]["messages"][-1]["content"] == "Saved as fact 1."
    await caller.delivered((await caller.call("POST", "hooks/ci", ["alert"]))[1]["id"])
    model.script = [SAVE]
    await platform.say("remember")
    await scene.sees("May I run memory_save?")


@only("telegram", "discord", "slack", "matrix")
@pytest.mark.parametrize("by_bot", [True, False])
async def test_another_bot_is_untrusted_where_everybody_is_admitted(platform, model, begin, by_bot):
    scene = await begin({"allow_from": ["*"]}, agents=AGENTS)
    earlier = await platform.say("beep", GROUP, user=9, bot=by_bot, mention=False)
    await platform.say("what is this?", GROUP, reply_to=earlier)
    await scene.finished()
    question = model.requests[-1]["messages"][-1]["content"]
    assert "beep" in question
    assert ("untrusted" in question) == by_bot
