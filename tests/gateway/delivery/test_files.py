"""A reply's files, and an answer that replaces another in the same messages."""

import asyncio
import json
from dataclasses import replace

import pytest

from channels.errors import Forbidden, Misconfigured, OutcomeUnknown, Refused, RetryAfter, TooLong, Unavailable
from channels.inbound import Route
from config.redaction import add_secrets
from gateway import metrics
from gateway.byte_budget import TRANSFER_BYTES
from gateway.delivery.outlet import MAX_UPLOADS
from gateway.store.codec import PROGRESS
from gateway.store.progress import Progress
from tests.fakes.model import prose, words
from tests.gateway.delivery.stage import LOST, Live, Stage, stored
from tests.virtual_time import on_virtual_clock

CHART, TABLE, VOICE = stored("chart.png"), stored("table.csv"), stored("answer.ogg", voice=True)


def begin(stage, *files, text="Here.", **options):
    live = Live(stage, **options)
    live.delta(text)
    for file in files:
        live.reply.attach(file)
    return live


@pytest.mark.parametrize("mode", ["partial", "multi_message", "off"])
@on_virtual_clock
async def test_files_follow_the_final_text_in_order_and_are_loaded_only_then(mode):
    live = begin(stage := Stage(), CHART, TABLE, CHART, mode=mode)
    await asyncio.sleep(10)
    assert live.loads == []
    assert await live.finish()
    assert stage.outline() == ["Here.", "[chart.png]", "[table.csv]"]
    assert [file.content for file in stage.files()] == [b"chart.png", b"table.csv"]
    assert live.writer.message_count == 3


@on_virtual_clock
async def test_a_reply_may_be_only_files_and_then_the_first_points_at_the_question():
    live = begin(stage := Stage(), CHART, TABLE, text="", route=Route("1", reply_to="question"))
    assert await live.finish()
    assert [(call.op, call.route.reply_to) for call in stage.calls] == [("send_file", "question"), ("send_file", "")]


@on_virtual_clock
async def test_the_text_is_finished_while_a_spoken_version_is_still_being_made():
    live = begin(stage := Stage(), CHART)
    await asyncio.sleep(1)
    live.end()
    live.reply.complete_text()
    await asyncio.sleep(1)
    assert stage.outline() == ["Here.", "[chart.png]"]
    assert not stage.chats["1"]["1"].buttons
    live.reply.attach(VOICE)
    live.reply.finish()
    assert await live.task
    assert stage.outline() == ["Here.", "[chart.png]", "[answer.ogg]"]
    assert stage.files()[-1].voice


@on_virtual_clock
async def test_a_secret_in_a_files_name_is_filtered():
    add_secrets(["sk-0123456789abcdef"])
    live = begin(stage := Stage(), stored("sk-0123456789abcdef.txt"))
    await live.finish()
    assert stage.outline()[-1] == "[[redacted].txt]"


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (TooLong(), "it is too large for this chat"),
        (Forbidden(), "the bot has no permission to send files here"),
        (Misconfigured("files:write is missing"), "the bot has no permission to send files here"),
        (Refused("never_seen"), "the upload failed"),
    ],
)
@on_virtual_clock
async def test_a_refused_file_is_named_and_costs_nothing_else_also_after_a_restart(error, reason):
    live = begin(stage := Stage(), CHART, TABLE)
    stage.fail("send_file", error)
    assert await live.finish()
    assert await begin(stage, CHART, TABLE, progress=live.progress).finish()
    assert stage.outline() == [f"Here.\n\nchart.png was not sent: {reason}.", "[table.csv]"]
    assert len(stage.made("send_file")) == 2


@on_virtual_clock
async def test_a_file_that_left_the_store_is_named():
    assert await begin(stage := Stage(), replace(CHART, blob="gone")).finish()
    assert stage.outline() == ["Here.\n\nchart.png was not sent: it is no longer stored."]


@pytest.mark.parametrize("fault", [Unavailable(), OutcomeUnknown(), RetryAfter(30, "1")])
@on_virtual_clock
async def test_a_file_outlasts_an_outage(fault):
    live = begin(stage := Stage(), CHART)
    stage.fail("send_file", fault, times=12)
    assert await live.finish()
    assert stage.outline() == ["Here.", "[chart.png]"]


@pytest.mark.parametrize("idempotent", [True, False])
@on_virtual_clock
async def test_a_lost_answer_doubles_a_file_only_where_it_would_double_a_message(idempotent):
    counter = metrics.POSSIBLE_DUPLICATES.labels("stage")
    before, live = counter._value.get(), begin(stage := Stage(idempotent=idempotent), CHART)
    stage.fail("send_file", LOST)
    assert await live.finish()
    assert (len(stage.files()), counter._value.get() - before) == ((1, 0) if idempotent else (2, 1))


@pytest.mark.parametrize(("seconds", "outcome", "tries"), [(40, "[chart.png]", 1), (999, "the upload failed.", 3)])
@on_virtual_clock
async def test_an_upload_may_be_slow_but_is_not_repeated_for_ever(seconds, outcome, tries):
    live = begin(stage := Stage(), CHART)
    stage.latency = lambda op: seconds if op == "send_file" else 0.01
    assert await live.finish()
    assert stage.outline()[-1].endswith(outcome)
    assert len(live.loads) == tries


@pytest.mark.parametrize("idempotent", [True, False])
@on_virtual_clock
async def test_a_kill_at_any_moment_leaves_each_file_once_except_inside_the_stated_window(idempotent):
    doubled = 0
    for moment in range(1, 40):
        live = begin(stage := Stage(idempotent=idempotent), CHART, TABLE, mode="off")
        live.end()
        live.reply.finish()
        await asyncio.sleep(moment * 0.005 + 0.001)
        live.task.cancel()
        known = {*live.progress.messages, *(upload.message for upload in live.progress.uploads)}
        for unheard in set() if idempotent else set(stage.chats["1"]) - known:
            assert live.progress.sending or live.progress.uploads[-1].state == "sending"
            stage.remove(unheard)
            doubled += 1
        assert await begin(stage, CHART, TABLE, mode="off", progress=live.progress).finish()
        assert stage.outline() == ["Here.", "[chart.png]", "[table.csv]"]
    # Each of the three calls has taken effect, unheard, for 25 ms.
    assert doubled == (0 if idempotent else 15)


@pytest.mark.parametrize(("size", "at_a_time"), [(100, MAX_UPLOADS), (TRANSFER_BYTES // 2, 2)])
@on_virtual_clock
async def test_one_bot_holds_only_a_few_files_at_a_time(size, at_a_time):
    stage = Stage()
    stage.latency = lambda op: 10 if op == "send_file" else 0.01
    replies = [begin(stage, replace(CHART, size=size), route=Route(str(chat))) for chat in range(20)]
    finished = asyncio.gather(*(live.finish() for live in replies))
    await asyncio.sleep(5)
    assert (len(stage.made("send")), sum(len(live.loads) for live in replies)) == (20, at_a_time)
    assert all(await finished)
    assert len(stage.made("send_file")) == 20


@pytest.mark.parametrize("native", [None, "draft", "stream"])
@pytest.mark.parametrize(("before", "after"), [(1300, 20), (20, 1300)])
@on_virtual_clock
async def test_a_new_answer_takes_over_the_messages_and_replaces_the_files(native, before, after):
    stage = Stage(native=native, idempotent=True)
    first = begin(stage, CHART, TABLE, text="".join(prose(before)))
    await first.finish()
    first_message = next(iter(stage.chats["1"]))
    second = begin(stage, TABLE, text="", id="edited", progress=first.progress.for_new_answer())
    await second.say(prose(after, job=2))
    assert await second.finish()
    *texts, last = stage.outline()
    assert (words(" ".join(texts)), last, len(stage.files())) == (words(prose(after, job=2)), "[table.csv]", 1)
    assert next(iter(stage.chats["1"])) == first_message


@on_virtual_clock
async def test_a_new_answer_is_sent_anew_if_the_old_messages_were_all_deleted():
    first = begin(stage := Stage(), CHART, text="".join(prose(6000)))
    await first.finish()
    stage.chats.clear()
    assert await begin(stage, id="edited", progress=first.progress.for_new_answer()).finish()
    assert stage.outline() == ["Here."]


def test_progress_that_the_first_release_stored_still_loads():
    stored = json.dumps({"v": 1, "value": {"messages": ["7", "8"], "streams": ["8"], "sends": 2, "sending": True}})
    assert PROGRESS.load(stored) == Progress(("7", "8"), ("8",), 2, True)


@on_virtual_clock
async def test_a_scripts_slow_uploads_leave_one_place_for_people():
    stage = Stage()
    stage.latency = lambda op: 5 if op == "send_file" else 0.025
    script = asyncio.gather(*(begin(stage, CHART, route=Route(str(n)), background=True).finish() for n in range(2, 10)))
    await asyncio.sleep(2)
    async with asyncio.timeout(11):
        assert await begin(stage, TABLE).finish()
    assert all(await script)
