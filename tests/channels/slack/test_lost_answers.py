"""A send whose answer is lost leaves one message, through the real `draftwire run`."""

import asyncio

import pytest

from tests.channels.slack.test_end_to_end import QUICK, THREAD, finished
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import PRIVATE
from tests.outcomes import replied

SENDING = {"default": {"tools": ["send_file"]}}
WAYS = {
    "direct message": (PRIVATE, "send", {}),
    "post in a thread": (THREAD, "send", {"native_streams": False}),
    "stream": (THREAD, "start_stream", {}),
}


@pytest.fixture(autouse=True)
def unmetered(slack):
    slack.metered = False


def kill_at(slack, daemon, op):
    """The next such call takes effect, and the process that made it never hears so."""

    def kill(call):
        if call.op == op:
            daemon.process.kill()
            slack.fault = lambda call: None

    slack.fault = kill


@pytest.mark.parametrize(("place", "op", "settings"), WAYS.values(), ids=WAYS)
async def test_the_message_is_found_through_faults_and_pages_of_history(slack, model, launch, place, op, settings):
    daemon, slack.page_size = await launch(slack, QUICK | settings | {"context_messages": 0}, warm=True), 1
    model.script = [Answer(prose(30, 1)), Answer(prose(30, 2))]
    await slack.say("first", place)
    await replied(daemon)
    slack.fail(op, "lost")
    slack.fail("replies" if place.thread else "history", "502", times=2)
    await slack.say("second", place)
    await replied(daemon, 2)
    assert [words(shown.text) for shown in slack.messages(place)] == [words(prose(30, 1)), words(prose(30, 2))]
    assert not any(shown.open or shown.buttons for shown in slack.messages(place))
    assert (slack.count(outcome="lost"), slack.count(outcome="502")) == (1, 2)
    assert "possible duplicate" not in daemon.log


async def test_a_reply_without_faults_reads_no_history(slack, model, launch):
    daemon = await launch(slack, QUICK, warm=True)
    await slack.say("hello")
    await replied(daemon)
    assert not [call for call in slack.calls if "include_all_metadata" in call.args]


@pytest.mark.parametrize("expired", [False, True])
async def test_a_stream_whose_start_a_kill_cut_off_is_finished(slack, model, launch, expired):
    daemon = await launch(slack, QUICK, warm=True)
    model.respond = lambda body: Answer(prose(30))
    kill_at(slack, daemon, "start_stream")
    await slack.say("go", THREAD)
    await daemon.process.wait()
    await until(lambda: slack.messages(THREAD))
    if expired:
        slack.expire_streams()
    await daemon.start(slack)
    await finished(slack, THREAD, prose(30))
    assert len(slack.messages(THREAD)) == 1


async def test_a_post_that_lands_after_the_next_process_has_looked_is_found(slack, model, launch):
    daemon, posts = await launch(slack, QUICK | {"stream_mode": "off"}, warm=True), []
    slack.fail("send", "hang")
    await slack.say("go")
    await until(lambda: slack.count(outcome="hang"))
    await daemon.kill()

    def land_behind_the_look(call):
        if call.op == "history" and "include_all_metadata" in call.args and not posts:
            posts.extend(call for call in slack.calls if call.outcome == "hang")
            asyncio.get_running_loop().call_later(0.2, slack._on_send, posts[0].args, PRIVATE)

    slack.fault = land_behind_the_look
    await daemon.start(slack)
    await until(lambda: slack.count(op="edit"))
    assert (slack.text(), slack.count(op="send")) == ("ok", 1)


async def test_a_start_without_effect_takes_no_other_replys_stream(slack, model, launch):
    daemon = await launch(slack, QUICK, warm=True)
    model.script = [Answer(prose(30, 1)), Answer(prose(30, 2))]
    await slack.say("first", THREAD)
    await replied(daemon)
    slack.fail("start_stream", "502")
    await slack.say("second", THREAD)
    await replied(daemon, 2)
    assert [words(shown.text) for shown in slack.messages(THREAD)] == [words(prose(30, 1)), words(prose(30, 2))]
    assert slack.count(outcome="502") == 1
    assert "possible duplicate" not in daemon.log


async def test_without_the_history_scope_it_is_sent_again_and_counted(slack, model, launch):
    slack.scopes.remove("channels:history")
    daemon = await launch(slack, QUICK | {"stream_mode": "off", "context_messages": 0}, warm=True)
    slack.fail("send", "lost")
    await slack.say("go", THREAD)
    await replied(daemon)
    assert [shown.text for shown in slack.messages(THREAD)] == ["ok", "ok"]
    assert "possible duplicate" in daemon.log


async def test_a_file_whose_answer_a_kill_lost_is_found(slack, model, launch):
    daemon = await launch(slack, QUICK, warm=True, agents=SENDING)
    model.script = [Answer(calls=[("send_file", {"name": "a.txt", "content": "A"})]), Answer(["Done."])]
    kill_at(slack, daemon, "send_file")
    await slack.say("go")
    await daemon.process.wait()
    await daemon.start(slack)
    await slack.say("next")
    await until(lambda: slack.text().endswith("ok"))
    assert [shown.file[0] for shown in slack.messages() if shown.file] == ["a.txt"]
    assert slack.count(op="send_file") == 1
