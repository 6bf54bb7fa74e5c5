"""Faults that other gateways have had, on each platform where they can occur."""

import asyncio
from itertools import pairwise

import pytest

from channels.contract.bot import Bot
from channels.errors import OutcomeUnknown
from channels.matrix import sync
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, FakeModel, prose, words
from tests.fakes.platform import PRIVATE, WRITES, Place
from tests.gateway.readiness import metrics

THREAD = Place(2, group=True, thread=7)
ASKING = {"default": {"tool_policy": {"current_time": "ask"}}}
"""Holds a turn in its tool for as long as a test likes."""
TOOL = [("current_time", {})]


def writes(platform, since=0):
    return [call for call in platform.calls[since:] if call.op in WRITES]


async def test_a_reply_whose_edits_fail_is_not_done_until_one_passes(platform, model, begin):
    scene = await begin()
    for chat, rest in ((3, prose(20, first=9)), (4, [])):
        if not rest and platform.type == "matrix":
            continue  # With no button to take away, no edit is needed.
        model.script = [Answer([*prose(9), go_on := asyncio.Event(), *rest])]
        await platform.say("hello", Place(chat))
        await scene.sees("r1w8", Place(chat))
        done, failed = scene.replies, platform.count(outcome="502")
        platform.fault = lambda call: "502" if call.op in WRITES else None
        go_on.set()
        await until(lambda: platform.count(outcome="502") >= failed + 3)  # noqa: B023
        assert scene.replies == done
        platform.fault = lambda call: None
        await scene.finished(done + 1)
        assert [words(shown.text) for shown in platform.messages(Place(chat))] == [words(prose(9) + rest)]
        scene.assert_closed()


@only("telegram", "slack")
@pytest.mark.parametrize("rate_limited", [False, True])
async def test_text_before_a_tool_is_shown_whole_while_it_runs(platform, model, begin, rate_limited):
    scene, go_on = await begin({"draft_update_interval_ms": 500}, agents=ASKING), asyncio.Event()
    model.script = [Answer([*prose(9), go_on, *prose(9, first=9), "r1w18"], TOOL, delay_s=0)]
    await platform.say("hello")
    await scene.sees("r1w0")
    platform.fail("edit", "429:1", times=rate_limited)
    go_on.set()
    assert words((await scene.sees("r1w18")).text) == words(prose(19))
    assert (len(model.requests), platform.count(outcome="429:1")) == (1, rate_limited)


@only("telegram", "discord", "matrix")
async def test_a_paragraph_before_a_tool_is_sent_while_it_runs(platform, model, begin):
    scene = await begin({"stream_mode": "multi_message"}, agents=ASKING)
    model.script = [Answer(["One moment"], TOOL)]
    await platform.say("hello")
    await scene.sees("One moment")
    assert len(model.requests) == 1


@only("slack", "matrix")
async def test_a_ban_on_the_whole_bot_is_sat_out_by_every_chat(platform, model, begin):
    scene = await begin()
    platform.fail("edit", "429:2")
    model.respond = lambda body: Answer(prose(40))
    await platform.say("hello")

    async def has_heard_of_it():
        return 'outcome="retry_after"' in await metrics(scene.daemon)

    await until(has_heard_of_it)
    ban = next(call for call in platform.calls if call.outcome == "429:2")
    await platform.say("hello", Place(3), user=3)
    await scene.finished(2)
    assert [words(shown.text) for shown in platform.screen.values()] == [words(prose(40))] * 2
    banned = WRITES if platform.type == "matrix" else ("edit",)
    assert not [call for call in platform.calls if call.op in banned and ban.at < call.at < ban.at + 2]


@only("discord", "slack", "matrix")
async def test_threads_of_one_chat_stay_within_the_limits_that_they_share(platform, model, begin):
    scene, threads = await begin(metered=True), [Place(2, group=True, thread=n) for n in (7, 8, 9)]
    model.respond = lambda body: Answer(prose(40), delay_s=0.04)
    for thread in threads:
        await platform.say("hello", thread)
    await scene.finished(3)
    assert [words(platform.text(thread)) for thread in threads] == [words(prose(40))] * 3
    assert not platform.count(outcome="429")


async def test_hidden_reasoning_writes_nothing_and_typing_ends_with_an_error_or_a_stop(platform, model, begin):
    scene = await begin({"show_reasoning": "off"}, providers={"main": {"max_retries": 0}})
    for ended, place in enumerate((THREAD, Place(2, group=True, thread=8)), 1):
        before, go_on = len(platform.calls), asyncio.Event()
        model.script = [Answer(reasoning=["hm", "mm", go_on], finish=None)]
        await platform.say("hello", place)
        await until(lambda: "typing" in [call.op for call in platform.calls[before:]])  # noqa: B023
        assert not writes(platform, before)
        if place == THREAD:
            go_on.set()
        else:
            await platform.say("!stop", place)
        await scene.finished(ended)
    before = len(platform.calls)
    await asyncio.sleep(1)
    assert "typing" not in [call.op for call in platform.calls[before:]]


async def test_every_frame_of_nested_markup_is_taken(platform, model, begin):
    scene = await begin({"draft_update_interval_ms": 1})
    text = "**r1w0 *r1w1 `r1w2` ~~r1w3~~*** [r1w4 **r1w5**](https://example.org/a_(b)) ``r1w6 ` <``"
    for place in (PRIVATE, THREAD):
        model.script = [Answer(list(text), delay_s=0.015)]
        assert words(await scene.ask(place=place)) == words(text)
    assert not platform.count(outcome="refused")


async def test_reasoning_overflow_fallback_and_notices_all_stay_in_the_thread(platform, model, begin):
    async with FakeModel() as spare:
        providers = {"main": {"max_retries": 0}, "spare": spare.config()}
        scene = await begin(
            {"show_reasoning": "full"}, providers=providers, agents={"default": {"fallback": ["spare"]}}
        )
        model.script = [Answer(prose(20, 9), reasoning=["hm"], finish=None)]
        spare.script = [Answer(["".join(prose(2500))], reasoning=["well"], finish="length")]
        assert words(await scene.ask(place=THREAD)) == words(prose(2500))
    await scene.sync(THREAD)
    assert {call.place for call in writes(platform)} == {THREAD}


@only("telegram")
async def test_a_send_waits_for_the_answer_to_the_one_before(platform, model, begin):
    scene = await begin({"stream_mode": "off"})
    platform.latency_s = 0.05
    model.script = [Answer(["".join(prose(2500))])]
    assert words(await scene.ask()) == words(prose(2500))
    assert min(later.at - earlier.at for earlier, later in pairwise(writes(platform))) >= 0.095


@only("telegram")
async def test_messages_during_a_tool_all_reach_the_model_and_overflow_is_refused(platform, model, begin):
    scene = await begin({"limits": {"user_messages_per_minute": 1000}}, agents=ASKING)
    model.script = [Answer([], TOOL)]
    await platform.say("first")
    await scene.sees("May I run")
    for number in range(101):
        await platform.say(f"r1w{number}")
    await scene.sees("Too many messages are waiting")
    await platform.say("!approve")
    await scene.finished(2)
    assert words(model.requests[-1]["messages"][-1]["content"]) == [f"r1w{number}" for number in range(100)]


@only("discord", "slack", "matrix")
async def test_debug_logs_of_failing_connections_hold_no_token(platform, model, begin):
    platform.fail("send", "reset", times=2)
    scene = await begin(logging={"level": "debug"})
    await scene.ask()
    tokens = [value for key, value in platform.config().items() if key.endswith("token")]
    assert tokens
    assert "write failed" in scene.daemon.log
    assert not [token for token in tokens if token in scene.daemon.log]


@only("telegram")
async def test_a_key_that_spans_deltas_and_pages_is_in_no_frame(platform, model, begin):
    key = "sk-" + "Q7" * 40
    scene = await begin({"draft_update_interval_ms": 1}, providers={"main": {"api_key": key}})
    text = key * 3000
    model.script = [Answer([text[at : at + 4001] for at in range(0, len(text), 4001)])]
    assert (await scene.ask()).replace("\n", "") == "[redacted]" * 3000
    assert len(platform.messages()) > 1
    assert not [frame for frame in platform.frames if "sk-" in frame or "Q" in frame]


@only("matrix")
async def test_a_sync_that_hangs_ends_at_its_deadline(platform, monkeypatch):
    monkeypatch.setattr(sync, "POLL_S", 0)
    monkeypatch.setattr(sync, "TIMEOUT_S", 0.2)
    platform.fail("poll", "hang")
    async with Bot(platform) as bot:
        with pytest.raises(OutcomeUnknown):
            await asyncio.wait_for(bot.channel.listen(bot, {}), 10)
    assert not bot.signs_of_life


@only("discord")
async def test_a_gateway_that_answers_no_heartbeat_is_resumed(platform):
    gateway, receive = platform.gateway, platform.gateway._receive

    async def deaf_until_resumed(socket, op, d):
        if op != 1 or gateway.resumed:
            await receive(socket, op, d)

    gateway.heartbeat_ms, gateway._receive = 100, deaf_until_resumed
    async with Bot(platform) as bot:
        bot.channel._client._connection.heartbeat_timeout = 1
        await bot.listen()
        await until(lambda: gateway.resumed)
        await bot.hear("still there?")
