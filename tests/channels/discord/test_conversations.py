"""What Discord's message shapes come to, from the person's message to the model's request and the reply."""

import asyncio
import json

import pytest

from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP


def prompt(model):
    return json.dumps(model.requests[-1]["messages"])


@pytest.mark.parametrize("auto_thread", [False, True])
async def test_an_edited_question_is_answered_again_in_the_same_message(platform, model, begin, auto_thread):
    scene = await begin({"auto_thread": auto_thread})
    model.script = [Answer(["four"]), Answer(["five"])]
    question = await platform.say("two plus two", GROUP)
    await scene.finished()
    [first] = platform.messages(GROUP)
    await platform.edit(question, "two plus three")
    await scene.finished(2)
    assert [(shown.id, shown.text) for shown in platform.messages(GROUP)] == [(first.id, "five")]
    assert ("plus three" in prompt(model), "plus two" in prompt(model)) == (True, False)


async def test_a_forward_and_its_comment_are_one_question(platform, model, begin):
    await begin()
    model.respond = lambda body: Answer(["both"] if "translate" in json.dumps(body) else [asyncio.Event()])
    await platform.say("", message_snapshots=[{"message": {"content": "/new bonjour"}}])
    await platform.say("translate this")
    await until(lambda: platform.text() == "both")
    assert [message["role"] for message in model.requests[-1]["messages"]].count("user") == 1
    assert "bonjour" in prompt(model)


@pytest.mark.parametrize("intent", [True, False])
async def test_a_mention_in_a_channel_brings_its_latest_messages_or_the_reason_why_not(platform, model, begin, intent):
    scene = await begin({"message_content_intent": intent, "auto_thread": True})
    await platform.say("the release is on Friday", GROUP, user=3, mention=False)
    assert await scene.ask("summarise the last hour", GROUP) == "ok"
    assert ("the release is on Friday" if intent else "Message Content Intent") in prompt(model)
