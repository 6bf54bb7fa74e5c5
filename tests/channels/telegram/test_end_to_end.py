"""What only Telegram has, through `draftwire run`."""

import asyncio

import pytest

from tests.daemon import free_port, until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import PRIVATE, Place
from tests.gateway.readiness import has_state, readiness

pytestmark = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


async def delivered(platform, deltas, place=PRIVATE):
    def settled():
        messages = platform.messages(place)
        return words(platform.text(place)) == words(deltas) and not any(m.open or m.buttons for m in messages)

    await until(settled)


async def test_a_webhook_message_is_answered_once(platform, model, launch):
    port = free_port()
    await launch(platform, {"webhook_url": f"http://127.0.0.1:{port}/webhooks/bot"}, server={"port": port})
    model.script = [Answer(first := prose(30)), Answer(second := prose(5, job=2))]
    message_id = await platform.say("hello")
    await delivered(platform, first)
    await platform.repeat(message_id)
    await platform.say("and then?")
    await delivered(platform, first + second)
    assert "and then?" in str(model.requests[1]["messages"][-1])
    assert (len(model.requests), platform.count(op="getUpdates")) == (2, 0)


async def test_topics_keep_their_replies_and_share_one_budget(platform, model, launch):
    await launch(platform)
    topics = {job: Place(2, group=True, thread=job) for job in (1, 2, 3)}
    answers = {job: prose(700 if job == 1 else 40, job) for job in topics}
    model.respond = lambda body: Answer(answers[int(str(body["messages"][-1]).split("job")[1][0])], delay_s=0.002)
    for job, topic in topics.items():
        await platform.say(f"job{job}", topic)
    for job, topic in topics.items():
        await delivered(platform, answers[job], topic)
    assert len(platform.messages(topics[1])) > 1
    assert {call.place for call in platform.calls if call.place} == set(topics.values())
    assert platform.count(outcome="429") == platform.count(outcome="refused") == 0


async def test_a_native_draft_ends_as_one_message(platform, model, launch):
    await launch(platform, {"native_drafts": True})
    model.script = [Answer(deltas := [*prose(20), gate := asyncio.Event(), *prose(20, first=20)])]
    await platform.say("hello")
    await until(lambda: "r1w10" in platform.text())
    assert [shown.open for shown in platform.messages()] == [True]
    gate.set()
    await delivered(platform, deltas)
    assert (platform.count(op="send"), platform.count(op="edit"), platform.count(outcome="refused")) == (1, 0, 0)


async def test_telegrams_own_stop_keeps_the_text_so_far(platform, model, launch):
    await launch(platform, {"native_drafts": True})
    model.script = [Answer([*prose(20), asyncio.Event(), "never"])]
    await platform.say("hello")
    await until(lambda: "r1w19" in platform.text())
    await platform.stop_draft()
    await delivered(platform, prose(20))
    await until(lambda: model.hung_up)


async def test_edits_take_over_where_drafts_are_not_offered(platform, model, launch):
    platform.offers_drafts = platform.metered = False
    await launch(platform, {"native_drafts": True, "rate_limit": False, "draft_update_interval_ms": 50})
    deltas = []
    for job in (1, 2):
        model.script = [Answer([*prose(20, job), gate := asyncio.Event(), *prose(20, job, 20)])]
        await platform.say("hello")
        await until(lambda job=job: f"r{job}w10" in platform.text())
        gate.set()
        deltas += prose(40, job)
        await delivered(platform, deltas)
    assert (platform.count(op="draft"), len(platform.messages())) == (1, 2)


async def test_a_failing_poll_shows_in_readiness_and_is_replaced(platform, model, launch):
    daemon = await launch(platform)
    await readiness(daemon, 200)
    platform.fault = lambda call: "502" if call.op == "getUpdates" else None
    await platform.say("hello")
    await readiness(daemon, 503)
    platform.fault = lambda call: None
    await until(lambda: platform.text() == "ok")
    await readiness(daemon, 200)


async def test_debug_logs_hold_neither_token_nor_text(platform, model, launch):
    platform.fail("getUpdates", "reset")
    platform.fail("send", "502")
    platform.fail("send", "reset")
    daemon = await launch(platform, logging={"level": "debug"})
    model.script = [Answer(deltas := prose(5))]
    await platform.say("confidential")
    await delivered(platform, deltas)
    secret, platform.token = platform.token.split(":")[1], "4242:replaced"
    await platform.say("this ends the poll")
    await until(lambda: has_state(daemon, "bot", "down"))
    await daemon.stop()
    assert "refused the token" in daemon.log
    assert not [leak for leak in (secret, "confidential", "r1w0") if leak in daemon.log]


async def test_a_forwarded_command_is_a_question_and_an_unknown_kind_gets_a_notice(platform, model, launch):
    await launch(platform, warm=True)
    origin = {"type": "hidden_user", "sender_user_name": "Robin", "date": 1}
    platform.push(message=platform._message(PRIVATE, platform._user(1)) | {"text": "/help", "forward_origin": origin})
    platform.push(message=platform._message(Place(2), platform._user(2)) | {"hologram": {"file_id": "f"}})
    await until(lambda: platform.text() == "ok" and "this kind of message" in platform.text(Place(2)))
    assert "Robin" in str(model.requests[0]["messages"][-1])


async def test_a_local_server_without_its_directory_is_named_as_the_cause(platform, launch, tmp_path):
    platform.local_dir = tmp_path / "server"
    await launch(platform, warm=True)
    await platform.say("", file=("notes.txt", "text/plain", b"text"))
    await until(lambda: "local_files_dir" in platform.text())
    assert platform.token not in platform.text()
