"""The writer against one fault at a time."""

import asyncio
from itertools import pairwise

import pytest

from channels.base import Limit
from channels.errors import (
    BadMarkup,
    Forbidden,
    NativeRefused,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    TooLong,
    Unavailable,
)
from channels.inbound import Route
from gateway import metrics
from gateway.delivery.reply import Display
from tests.fakes.model import prose, words
from tests.gateway.delivery.stage import LOST, STOP, Live, Stage
from tests.virtual_time import now, on_virtual_clock


def assert_exact(stage, deltas, chat="1"):
    assert words("\n".join(stage.texts(chat))) == words(deltas)
    assert not any(content.buttons for content in stage.chats[chat].values())
    assert not stage.streams
    assert not stage.drafts


async def play(stage, deltas, gap_s=0.025, **options):
    live = Live(stage, **options)
    await live.say(deltas, gap_s)
    assert await live.finish()
    assert_exact(stage, deltas, live.route.chat)


def gaps(calls):
    return [later.at - earlier.at for earlier, later in pairwise(calls)]


def slack_thread():
    return Stage("slack", native="stream")


@on_virtual_clock
async def test_first_words_go_at_once_and_drafts_keep_their_interval():
    stage, began = Stage(), now()
    await play(stage, prose(400), draft_interval_s=1.5)
    *drafts, _final = stage.made("send", "edit")
    assert drafts[0].at - began == pytest.approx(0.025)
    assert len(drafts) == 7
    assert all(1.5 <= gap < 1.55 for gap in gaps(drafts))


@on_virtual_clock
async def test_the_final_write_does_not_wait_for_the_interval():
    stage, began = Stage(), now()
    await play(stage, prose(20), draft_interval_s=60)
    assert now() - began < 0.6


@on_virtual_clock
async def test_only_the_live_message_has_the_stop_button():
    live = Live(stage := Stage())
    await live.say(prose(700))
    await asyncio.sleep(3)
    assert [content.buttons for content in stage.chats["1"].values()] == [(), (STOP,)]
    await live.finish()


@on_virtual_clock
async def test_full_pages_are_not_written_again():
    stage = Stage()
    await play(stage, prose(1500), 0.01)
    assert len(stage.texts()) == len(stage.made("send")) >= 3
    second_send = stage.calls.index(stage.made("send")[1])
    assert not any("r1w0 " in call.text for call in stage.calls[second_send:])


@on_virtual_clock
async def test_off_sends_only_the_finished_reply_and_types_meanwhile():
    stage = Stage()
    await play(stage, prose(400), mode="off")
    assert [call.op for call in stage.calls] == ["typing"] * 3 + ["send"]


@on_virtual_clock
async def test_multi_message_sends_each_paragraph_apart_and_never_edits():
    live = Live(stage := Stage(), mode="multi_message", message_delay_s=0.8)
    await live.say(deltas := prose(100), 0.02)
    assert len(stage.texts()) >= 2
    await live.finish()
    assert_exact(stage, deltas)
    assert len(stage.texts()) == 5
    assert min(gaps(stage.made("send"))) >= 0.8
    assert not stage.made("edit")


@on_virtual_clock
async def test_text_then_a_status_line_then_more_text():
    live = Live(stage := Stage())
    await live.say(["Let me ", "look that up."])
    tool = asyncio.create_task(live.use_tool(3))
    await asyncio.sleep(2)
    assert stage.texts() == ["Let me look that up.\n\n<i>Running lookup…</i>"]
    assert stage.made("typing")
    await tool
    await live.say(["Found it."])
    await live.finish()
    assert stage.texts() == ["Let me look that up.\n\nFound it."]


@on_virtual_clock
async def test_a_lost_answer_to_an_edit_repeats_it_and_unchanged_counts_as_delivered():
    stage = Stage()
    stage.fail("edit", LOST)
    await play(stage, prose(10))
    assert [(call.op, call.outcome) for call in stage.calls] == [
        ("send", "ok"),
        ("edit", "OutcomeUnknown"),
        ("edit", "Unchanged"),
    ]


@pytest.mark.parametrize("fault", [OutcomeUnknown(), Unavailable()])
@on_virtual_clock
async def test_a_reply_is_done_only_when_the_platform_has_its_last_text(fault):
    stage = Stage()
    stage.fail("edit", fault, times=12)
    await play(stage, prose(100))
    assert len(stage.made("send")) == 1
    assert max(gaps(stage.made("edit"))) > 10


@on_virtual_clock
async def test_a_failed_part_is_retried_without_repeating_the_one_before():
    stage = Stage()
    stage.fail("send", OutcomeUnknown(), skip=1)
    await play(stage, prose(1300), mode="off")
    assert [call.outcome for call in stage.made("send")] == ["ok", "OutcomeUnknown", "ok", "ok"]


@on_virtual_clock
async def test_a_lost_send_is_not_doubled_where_sends_are_idempotent():
    stage = Stage(idempotent=True)
    stage.fail("send", LOST)
    await play(stage, prose(100))
    assert len(stage.texts()) == 1


@on_virtual_clock
async def test_a_send_that_a_crash_left_in_doubt_is_taken_back_if_the_reply_ends_with_no_text():
    live = Live(stage := Stage(idempotent=True))
    stage.fail("send", LOST, times=100)
    await live.say(prose(10))
    live.task.cancel()
    assert len(stage.texts()) == 1
    stage.fault = lambda call: None
    assert await Live(stage, progress=live.progress).finish()
    assert stage.texts() == []


@on_virtual_clock
async def test_a_lost_send_elsewhere_is_repeated_and_counted():
    counter = metrics.POSSIBLE_DUPLICATES.labels("stage")
    before, live = counter._value.get(), Live(stage := Stage())
    stage.fail("send", LOST)
    await live.say(deltas := prose(100))
    await live.finish()
    assert [words(text) for text in stage.texts()] == [["r1w0"], words(deltas)]
    assert counter._value.get() == before + 1


@on_virtual_clock
async def test_a_ban_silences_that_chat_alone_and_loses_nothing():
    stage = Stage()
    chat = stage.limits("edit", Route("1"))[0].scope
    stage.fault = lambda call: RetryAfter(50, chat) if call is next(iter(stage.made("edit", chat="1")), None) else None
    live = Live(stage)
    other = asyncio.create_task(play(stage, prose(400, 2), route=Route("2", private=True)))
    await live.say(prose(60))
    await live.use_tool(5)
    await live.say(prose(20, first=60))
    await other
    banned_at = stage.refused_for_rate()[0].at
    assert now() < banned_at + 15
    await live.finish()
    assert not [call for call in stage.calls if call.route.chat == "1" and 0 < call.at - banned_at < 50]
    assert stage.stored_pauses == [(chat, 50)]
    assert_exact(stage, prose(80))


@on_virtual_clock
async def test_a_deleted_message_is_made_up_for_in_order():
    live = Live(stage := Stage())
    await live.say(prose(100))
    stage.remove("1")
    await live.say(prose(800, first=100))
    await live.finish()
    assert_exact(stage, prose(900))


@on_virtual_clock
async def test_refused_markup_falls_back_to_plain_text():
    stage = Stage()

    def refuse_markup(content):
        if content.text is not None:
            raise BadMarkup

    stage.check = refuse_markup
    await play(stage, prose(100))
    assert "<b>" not in stage.texts()[0]


@on_virtual_clock
async def test_markup_refused_in_one_draft_is_back_in_the_final_text():
    stage = Stage()
    stage.fail("edit", BadMarkup())
    await play(stage, prose(100))
    assert "<b>" in stage.texts()[0]


@on_virtual_clock
async def test_a_lower_limit_than_declared_makes_shorter_pages():
    stage = Stage()

    def refuse_long(content):
        if len(content.plain) > 1500:
            raise TooLong

    stage.check = refuse_long
    await play(stage, prose(700))


@on_virtual_clock
async def test_a_blocked_bot_gives_up_at_once():
    live = Live(stage := Stage())
    stage.fail("edit", Forbidden("blocked"), times=99)
    await live.say(prose(200))
    assert not await live.finish()
    assert len(stage.made("send", "edit")) == 2


@on_virtual_clock
async def test_a_call_that_hangs_is_timed_out_and_repeated():
    stage, delays = Stage(), iter([0.02, 0.02, 9999])
    stage.latency = lambda op: next(delays, 0.02)
    began = now()
    await play(stage, prose(10))
    assert now() - began < stage.call_timeout_s + 2


@on_virtual_clock
async def test_a_slow_send_is_acknowledged_before_the_next_begins():
    stage, delays = Stage(limits=lambda op, route: []), iter([2])
    stage.latency = lambda op: next(delays, 0.005) if op == "send" else 0
    await play(stage, prose(1300), 0, mode="off")
    assert len(stage.texts()) == 3


@on_virtual_clock
async def test_typing_ends_with_the_reply():
    stage = Stage()
    stage.latency = lambda op: 3 if op == "typing" else 0.01
    await play(stage, prose(40), mode="off")
    await asyncio.sleep(30)
    assert stage.calls[-1].op == "send"


@on_virtual_clock
async def test_hidden_reasoning_makes_no_text_call():
    live = Live(stage := Stage(), display=Display(show_reasoning="off"))
    for _ in range(50):
        live.delta("hmm ", "thinking_delta")
        await asyncio.sleep(0.1)
    assert {call.op for call in stage.calls} == {"typing"}
    await live.say(["Yes."])
    await live.finish()
    assert stage.texts() == ["Yes."]


@on_virtual_clock
async def test_the_first_words_do_not_wait_behind_a_thinking_sign():
    live = Live(stage := Stage(), display=Display(show_reasoning="status"))
    live.delta("hmm", "thinking_delta")
    await asyncio.sleep(0.1)
    assert stage.texts() == ["<i>Thinking…</i>"]
    await live.say(["Yes "], 0.05)
    assert stage.texts() == ["Yes"]
    await live.finish()


@pytest.mark.parametrize("mode", ["partial", "multi_message"])
@on_virtual_clock
async def test_a_new_attempt_rewrites_the_same_messages_and_deletes_the_spare(mode):
    live = Live(stage := Stage(), mode=mode)
    await live.say(prose(700, job=9))
    await asyncio.sleep(60)
    first = next(iter(stage.chats["1"]))
    live.end(stop_reason="error", discarded=True)
    await live.say(prose(15))
    await live.finish()
    assert_exact(stage, prose(15))
    assert list(stage.chats["1"]) == [first]


@pytest.mark.parametrize("stage_of", [Stage, slack_thread])
@on_virtual_clock
async def test_a_restart_finishes_the_same_messages(stage_of):
    live = Live(stage := stage_of())
    await live.say(prose(1300))
    await asyncio.sleep(5)
    live.task.cancel()
    before = list(stage.chats["1"])
    await asyncio.sleep(60)
    await play(stage, prose(1400), progress=live.progress)
    assert list(stage.chats["1"])[: len(before)] == before


@on_virtual_clock
async def test_native_drafts_end_in_one_real_message():
    stage = Stage(native="draft")
    await play(stage, prose(200), draft_interval_s=0.3)
    assert len(stage.made("draft")) >= 16
    assert len(stage.made("send", "edit")) == 1


@pytest.mark.parametrize("pause", ["tool", "silence"])
@on_virtual_clock
async def test_a_native_draft_is_not_held_open(pause):
    live = Live(stage := Stage(native="draft"), draft_interval_s=0.3)
    await live.say(prose(20))
    await (live.use_tool(2) if pause == "tool" else asyncio.sleep(25))
    assert words(stage.texts()[0]) == words(prose(20))
    assert not stage.drafts
    await live.finish()


@pytest.mark.parametrize(("native", "op"), [("draft", "draft"), ("stream", "start_stream")])
@on_virtual_clock
async def test_a_refused_native_way_falls_back_to_edits(native, op):
    stage = Stage("slack", limits=None if native == "stream" else lambda *_: [], native=native)
    stage.fail(op, NativeRefused())
    await play(stage, prose(200))
    assert len(stage.made(op)) == 1
    assert len(stage.made("edit")) > 2


@on_virtual_clock
async def test_a_stream_only_appends_shows_tools_as_tasks_and_rolls_over_when_full():
    live = Live(stage := slack_thread())
    await live.use_tool(3)
    assert stage.tools == {"lookup": "running"}
    await live.say(deltas := prose(1500))
    await live.finish()
    assert_exact(stage, deltas)
    assert stage.tools == {"lookup": "done"}
    assert len(stage.made("start_stream")) == 2
    assert not stage.made("edit", "send")


@pytest.mark.parametrize("fault", [LOST, OutcomeUnknown(), TooLong()])
@on_virtual_clock
async def test_an_append_in_doubt_is_never_repeated(fault):
    stage = slack_thread()
    stage.fail("append_stream", fault, skip=1)
    await play(stage, prose(300))
    assert len(stage.made("append_stream")) == 2
    assert len(stage.texts()) == 1


@on_virtual_clock
async def test_a_stream_is_stopped_before_it_expires():
    live = Live(stage := slack_thread())
    await live.say(prose(40))
    await live.use_tool(360)
    await live.say(prose(40, first=40))
    await live.finish()
    assert_exact(stage, prose(80))
    assert {call.outcome for call in stage.calls} == {"ok"}


@on_virtual_clock
async def test_a_stream_that_expired_early_goes_on_by_edits():
    live = Live(stage := slack_thread())
    await live.say(prose(40))
    stage.streams["1"] = now()
    await live.say(prose(80, first=40))
    await live.finish()
    assert_exact(stage, prose(120))


@on_virtual_clock
async def test_a_flood_of_text_is_paged_in_slices_between_which_other_chats_go_on():
    live, turns = Live(stage := Stage()), 0
    stage.latency = lambda op: 0
    live.delta("".join(deltas := prose(8000)))
    while not stage.calls:
        turns += 1
        await asyncio.sleep(0)
    assert turns > 25
    assert await live.finish()
    assert_exact(stage, deltas)


@on_virtual_clock
async def test_a_sign_that_lingers_is_ended_for_every_reply_of_a_rush():
    stage = Stage("slack", limits=lambda op, route: [Limit(op, 50, 60)] if op == "typing" else [])
    stage.typing_lingers, stage.typing_lasts_s = lambda route: True, 3600

    async def reply(number):
        await asyncio.sleep(number)
        await play(stage, prose(10), 1, route=Route(str(number)), mode="off")

    await asyncio.gather(*map(reply, range(180)))
    last_status = {call.route.chat: call.text for call in stage.made("typing")}
    assert set(last_status.values()) == {""}
    assert not stage.refused_for_rate()


@on_virtual_clock
async def test_a_sign_that_lingers_is_ended_when_the_reply_is_given_up():
    stage = Stage()
    stage.typing_lingers = lambda route: True
    stage.fail("send", Forbidden())
    live = Live(stage, mode="off")
    await live.say(prose(40))
    assert not await live.finish()
    assert [call.text for call in stage.made("typing")] == ["Working…", ""]


def refusing(error, *ops):
    return lambda call: error if call.op in ops else None


@pytest.mark.parametrize(
    ("stage_of", "ops"),
    [
        (Stage, ["edit"]),
        (lambda: Stage(native="draft"), ["draft"]),
        (slack_thread, ["start_stream"]),
        (slack_thread, ["append_stream"]),
        (slack_thread, ["stop_stream"]),
        (slack_thread, ["append_stream", "stop_stream", "edit"]),
    ],
)
@pytest.mark.parametrize("length", [100, 3000])
@on_virtual_clock
async def test_an_unknown_refusal_is_met_with_a_plainer_way_of_writing(stage_of, ops, length):
    stage = stage_of()
    stage.fault = refusing(Refused("never_seen"), *ops)
    await play(stage, prose(length))
    assert len([call for call in stage.calls if call.outcome == "Refused"]) <= 6
    assert all(content.text for content in stage.chats["1"].values())


@on_virtual_clock
async def test_an_unknown_refusal_of_markup_is_met_with_plain_text_in_the_same_message():
    def refuse_markup(content):
        if content.text is not None:
            raise Refused("never_seen")

    stage = Stage()
    stage.check = refuse_markup
    await play(stage, prose(100))
    assert not stage.made("delete")


@pytest.mark.parametrize("error", [Refused("user_not_found"), Forbidden("user_not_found"), NativeRefused()])
@on_virtual_clock
async def test_a_stream_that_can_be_neither_stopped_nor_deleted_is_followed_by_the_whole_text(error):
    live = Live(stage := slack_thread())
    stage.fault = refusing(error, "stop_stream", "delete")
    await live.say(deltas := prose(100))
    assert await live.finish()
    _unfinished, whole = stage.texts()
    assert words(whole) == words(deltas)


@on_virtual_clock
async def test_a_reply_is_given_up_once_every_way_is_refused():
    live = Live(stage := slack_thread())
    stage.fault = lambda call: Refused("never_seen")
    await live.say(prose(100))
    assert not await live.finish()
    assert len(stage.made("start_stream", "send")) == 9


@on_virtual_clock
async def test_a_429_on_an_edit_slows_that_chats_drafts_for_a_while():
    stage = Stage()
    stage.fail("edit", RetryAfter(2, "1"))

    async def draft_gap(chat):
        stage.calls.clear()
        stage.chats.clear()
        await play(stage, prose(400), route=Route(chat, private=True), draft_interval_s=1.5)
        return round(gaps(stage.made("edit"))[-2], 1)

    assert [await draft_gap("1"), await draft_gap("1"), await draft_gap("2")] == [3, 3, 1.5]
    await asyncio.sleep(300)
    assert await draft_gap("1") == 1.5
