"""What Slack's message shapes come to, from the person's message to the model's request and the reply."""

import asyncio
import json

import pytest

from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP


@pytest.fixture
def platform(slack):
    return slack


def prompt(model):
    return json.dumps(model.requests[-1]["messages"])


async def test_an_edited_question_is_answered_again_in_the_same_stream(slack, model, begin):
    scene = await begin()
    model.script = [Answer(["four"]), Answer(["five"])]
    question = await slack.say("two plus two", GROUP)
    await scene.finished()
    [first] = slack.messages(GROUP)
    await slack.edit(question, "two plus three")
    await scene.finished(2)
    assert [(shown.id, shown.text) for shown in slack.messages(GROUP)] == [(first.id, "five")]
    assert ("plus three" in prompt(model), "plus two" in prompt(model), len(model.requests)) == (True, False, 2)


async def test_a_mention_that_is_added_by_an_edit_is_answered_once(slack, model, begin):
    scene = await begin()
    question = await slack.say("why?", GROUP, mention=False)
    await slack.edit(question, "why?", add_mention=True)
    await scene.finished()
    await scene.ask("and then?", GROUP, reply_to=question)
    assert (slack.text(GROUP), len(model.requests)) == ("ok\nok", 2)


async def test_a_mention_in_a_channel_brings_its_latest_messages(slack, model, begin):
    scene = await begin()
    await slack.say("the release is on Friday", GROUP, user=3, mention=False)
    await scene.ask("summarise the last hour", GROUP)
    assert "the release is on Friday" in prompt(model)


async def test_a_forward_without_a_comment_is_answered_and_is_no_command(slack, model, begin):
    scene = await begin()
    file = slack.file_entry("F1", "stock.txt", "text/plain", b"Quince: 14 crates")
    card = {
        "is_share": True,
        "is_msg_unfurl": True,
        "author_name": "Robin",
        "ts": "1.0",
        "text": "/new",
        "files": [file],
    }
    assert await scene.ask("", attachments=[card]) == "ok"
    assert [part for part in ("Robin", "/new", "Quince") if part not in prompt(model)] == []


async def test_a_direct_message_in_its_own_thread_gets_a_native_stream(slack, model, begin):
    scene = await begin({"direct_message_threads": True})
    model.script = [Answer(["one ", "two"], delay_s=0.1)]
    question = await slack.say("first question")
    await scene.finished()
    assert (slack.count(op="start_stream"), slack.count(op="edit")) == (1, 0)
    await scene.ask("follow-up", reply_to=question)
    assert prompt(model).count("first question") == 1
    assert len({shown.place.thread for shown in slack.messages()} - {None}) == 1


async def test_help_is_shown_where_the_bot_is_no_member(slack, begin):
    scene = await begin()
    slack.strange_chats.add(GROUP.chat)
    await slack.slash("help", GROUP)
    await until(lambda: "/draftwire retry" in slack.text(GROUP))
    assert "/commands/" not in scene.daemon.log


async def test_a_stream_whose_markdown_is_refused_is_finished_in_plain_text(slack, model, begin):
    scene = await begin()
    go_on = asyncio.Event()
    model.script = [Answer(["The answer ", "is ", go_on, "forty-two."])]
    await slack.say("question", GROUP)
    await scene.sees("The answer", GROUP)
    slack.fault = lambda call: "markup" if "markdown" in json.dumps(call.args) else None
    go_on.set()
    await scene.finished()
    assert (slack.text(GROUP), slack.count(op="send")) == ("The answer is forty-two.", 0)
    scene.assert_closed()


async def test_the_advice_after_a_failure_in_a_channel_works(slack, model, begin):
    scene = await begin(providers={"main": {"max_retries": 0}})
    model.script = [Answer(status=500), Answer(["At last."])]
    question = await slack.say("hello", GROUP)
    await scene.sees("!retry", GROUP)
    await slack.say("!retry", GROUP, reply_to=question, mention=False)
    await scene.sees("At last.", GROUP)
