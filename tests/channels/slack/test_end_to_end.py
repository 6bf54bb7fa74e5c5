"""What is particular to Slack, through the real `draftwire run`."""

import asyncio
import contextlib
import json

import aiohttp
import pytest

from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Place
from tests.fakes.slack import FakeSlack
from tests.outcomes import replied

THREAD = Place(2, group=True, thread=7)
QUICK = {"draft_update_interval_ms": 20, "rate_limit": False}


@pytest.fixture(autouse=True)
def unmetered(slack):
    slack.metered = False


async def finished(slack, place, deltas):
    """Waits until the chat shows each word once, in order, with nothing left open."""
    await until(
        lambda: (
            words(slack.text(place)) == words(deltas)
            and not any(shown.open or shown.buttons for shown in slack.messages(place))
        )
    )


async def held_half_way(slack, model):
    """Starts a reply in a thread. Gives its deltas, and the gate that lets the model go on."""
    gate = asyncio.Event()
    model.script = [Answer(deltas := [*prose(40), gate, *prose(40, first=40)])]
    await slack.say("go", THREAD)
    await until(lambda: "r1w38" in slack.text(THREAD))
    return deltas, gate


async def test_a_mention_is_answered_once_by_a_stream_with_its_tool_as_a_task(slack, model, launch):
    model.script = [Answer(prose(20), calls=[("current_time", {})]), Answer(prose(40, first=20))]
    await launch(slack, QUICK, warm=True)
    ts = await slack.say("what time is it?", GROUP)
    await finished(slack, GROUP, prose(60))
    [shown] = slack.messages(GROUP)
    assert slack.thread_ts(shown.place) == ts
    assert list(slack.streams[shown.id].tasks.values()) == [("current_time", "complete")]
    await until(lambda: "processing" not in slack.statuses.values())
    assert (len(model.requests), slack.count(op="edit"), slack.count(outcome="refused")) == (2, 0, 0)


async def test_a_full_stream_rolls_over(slack, model, launch):
    deltas = prose(2500)
    model.script = [Answer(["".join(deltas[at : at + 25]) for at in range(0, len(deltas), 25)], delay_s=0.01)]
    await launch(slack, QUICK, warm=True)
    await slack.say("at length", THREAD)
    await finished(slack, THREAD, deltas)
    assert slack.count(op="start_stream") > 1
    assert slack.count(outcome="refused") == 0


async def test_an_expired_stream_is_finished(slack, model, launch):
    await launch(slack, QUICK, warm=True)
    deltas, gate = await held_half_way(slack, model)
    slack.expire_streams()
    gate.set()
    await finished(slack, THREAD, deltas)


async def test_a_lost_append_is_never_repeated(slack, model, launch):
    await launch(slack, QUICK, warm=True)
    deltas, gate = await held_half_way(slack, model)
    slack.fail("append_stream", "lost")
    gate.set()
    await finished(slack, THREAD, deltas)
    assert slack.count(outcome="lost") == 1
    assert [frame for frame in slack.frames if len(words(frame)) != len(set(words(frame)))] == []


async def test_a_refused_stream_gives_way_to_edits_and_is_not_tried_again(slack, model, launch):
    slack.refuse["start_stream"] = "unknown_method"
    await launch(slack, QUICK, warm=True)
    for job in (1, 2):
        model.script = [Answer(deltas := prose(60, job))]
        await slack.say("go", place := Place(2, group=True, thread=job))
        await finished(slack, place, deltas)
    assert slack.count(op="start_stream") == 1


async def test_slacks_stop_button_closes_the_model_and_keeps_the_text(slack, model, launch):
    await launch(slack, QUICK, warm=True)
    await held_half_way(slack, model)
    await slack.press_stop(THREAD)
    await until(lambda: model.hung_up)
    await finished(slack, THREAD, prose(40))


async def test_a_member_stops_a_reply_without_a_mention(slack, model, launch):
    await launch(slack, QUICK | {"allow_from": [], "allow_workspaces": ["T1"]})
    await held_half_way(slack, model)
    await slack.say("!stop", THREAD, mention=False)
    await until(lambda: model.hung_up)
    await finished(slack, THREAD, prose(40))


async def test_the_status_ends_after_slacks_stop_button(slack, model, launch):
    daemon = await launch(slack, QUICK, warm=True)
    await held_half_way(slack, model)
    await slack.press_stop(THREAD)
    await replied(daemon)
    await daemon.stop()
    assert slack.statuses == {THREAD: "active"}


async def test_a_stream_left_open_by_a_kill_is_finished(slack, model, launch):
    daemon = await launch(slack, QUICK, warm=True)
    await held_half_way(slack, model)
    await daemon.kill()
    model.script = [Answer(deltas := prose(80))]
    await daemon.start(slack)
    await finished(slack, THREAD, deltas)
    assert len(slack.messages(THREAD)) == 1
    await until(lambda: "processing" not in slack.statuses.values())


async def test_the_events_api(model, launch):
    async with FakeSlack(events_api=True) as slack:
        daemon = await launch(slack)
        slack.webhook_url = f"{daemon.url}/webhooks/bot"

        async def verified():
            with contextlib.suppress(aiohttp.ClientError):
                return await slack.post("events_api", {"type": "url_verification", "challenge": "abc"}) == (200, "abc")

        await until(verified)
        model.script = [Answer(deltas := prose(20))]
        await slack.say("hello", GROUP)
        await finished(slack, GROUP, deltas)
        await slack.slash("help")
        await until(lambda: "/draftwire stop" in slack.text())
        assert len(model.requests) == 1


@pytest.mark.parametrize(("opt_in", "answered"), [({}, {1}), ({"allow_guests": True}, {1, 2})])
async def test_a_workspace_admits_guests_and_outsiders_only_by_choice(slack, model, launch, opt_in, answered):
    slack.users |= {2: {"is_restricted": True}, 3: {"team_id": "T9"}}
    await launch(slack, QUICK | {"allow_from": [], "allow_workspaces": ["T1"]} | opt_in)
    for user in (3, 2, 1):
        await slack.say("hello", Place(user), user=user)
        await until(lambda: not slack.unacknowledged)
    await until(lambda: all(slack.text(Place(user)) == "ok" for user in answered))
    assert len(model.requests) == len(answered)


async def test_what_was_said_during_downtime_is_answered_once(slack, model, launch):
    model.respond = lambda body: Answer(words(json.dumps(body["messages"][-1]))[-1:])
    daemon = await launch(slack, QUICK, warm=True)
    for place, word in ((PRIVATE, "r1w0"), (GROUP, "r2w0")):
        root = await slack.say(word, place)
        await finished(slack, place, word)
    await daemon.stop()
    await until(lambda: slack.socket is None)
    await slack.say("r1w1")
    await slack.say("r2w1", GROUP, reply_to=root)
    await slack.say("r2w2", GROUP)
    await daemon.start(slack)
    await finished(slack, PRIVATE, "r1w0 r1w1")
    await until(lambda: sorted(words(slack.text(GROUP))) == ["r2w0", "r2w1", "r2w2"])
    assert len(model.requests) == 5


async def test_summarise_this_thread(slack, model, launch):
    await launch(slack, QUICK, warm=True)
    await slack.say("the release is on Friday", THREAD, user=3, mention=False)
    await slack.say("summarise this thread", THREAD)
    await until(lambda: slack.text(THREAD) == "ok")
    told = json.dumps(model.requests[0]["messages"])
    assert [part for part in ("the release is on Friday", "User 3", "User 1") if part not in told] == []


async def test_a_thread_that_cannot_be_read_names_the_scope(slack, model, launch):
    slack.scopes.remove("channels:history")
    await launch(slack, QUICK, warm=True)
    await slack.say("summarise this thread", THREAD)
    await until(lambda: "channels:history" in slack.text(THREAD))


@pytest.mark.parametrize("op", ["append_stream", "stop_stream"])
async def test_a_stream_that_is_refused_for_any_reason_is_finished_by_an_edit(slack, model, launch, op):
    await launch(slack, QUICK, warm=True)
    deltas, gate = await held_half_way(slack, model)
    slack.fail(op, "blocked")
    gate.set()
    await until(lambda: slack.count(outcome="blocked"))
    await finished(slack, THREAD, deltas)
