"""Replies that are too long for the chat, and replies that are cut."""

import asyncio

import pytest

from channels.errors import Forbidden
from channels.markup.page import Segment
from channels.markup.pager import Pager
from config.redaction import add_secrets
from gateway.delivery.reply import Display
from tests.fakes.model import prose, words
from tests.gateway.delivery.stage import Live, Stage, stored
from tests.virtual_time import on_virtual_clock

STOPPED = Segment("note", "Stopped.")
TOO_LONG = "This reply is too long for the chat."
SEE_FILE = f"{TOO_LONG} The whole text comes as the file reply.md."
RUNAWAYS = {
    "paragraphs": "The model goes round and round.\n\n" * 60_000,
    "one line": "round and " * 200_000,
    "one word": "a" * 2_000_000,
    "code": "```\n" + "again()\n" * 250_000,
}


@pytest.mark.parametrize("mode", ["partial", "multi_message", "off"])
@on_virtual_clock
async def test_a_long_reply_shows_its_beginning_and_comes_whole_as_a_file(mode):
    live = Live(stage := Stage(), mode=mode, max_chars=5000)
    await live.say(deltas := prose(2000))
    live.end()
    live.reply.attach(stored("chart.png"))
    live.reply.finish(Segment("note", "A notice."))
    assert await live.task
    *texts, whole, chart = stage.outline()
    text = "\n\n".join(texts)
    assert words(text) == words("".join(deltas)[:5001].rsplit(maxsplit=1)[0])
    assert text.endswith(f"{SEE_FILE}\n\nA notice.")
    assert (whole, chart, stage.files()[0].content) == ("[reply.md]", "[chart.png]", "".join(deltas).encode())


@pytest.mark.parametrize(("length", "files"), [(100, 0), (101, 1)])
@on_virtual_clock
async def test_the_limit_counts_the_text_of_every_round_and_no_note(length, files):
    live = Live(stage := Stage(), max_chars=100)
    await live.say(["a" * 60])
    await live.use_tool(2)
    await live.say(["b" * (length - 60)])
    await live.finish()
    assert [file.content for file in stage.files()] == [b"a" * 60 + b"\n\n" + b"b" * 41] * files
    assert stage.outline()[0] == "\n\n".join(["a" * 60, "b" * 40, *[SEE_FILE] * files])


@on_virtual_clock
async def test_the_whole_text_is_filtered_and_a_restart_neither_loses_nor_repeats_it():
    stage, secret, progress = Stage(), "sk-0123456789abcdef", None
    for seconds in (0.06, 10, 10):
        add_secrets([secret])
        live = Live(stage, max_chars=20, progress=progress)
        live.reply.finish(Segment("answer", f"A long reply, which ends in {secret}."))
        await asyncio.sleep(seconds)
        live.task.cancel()
        progress = live.progress
    assert [file.content for file in stage.files()] == [b"A long reply, which ends in [redacted]."]


@on_virtual_clock
async def test_the_whole_text_is_not_promised_where_it_was_refused():
    live = Live(stage := Stage(), max_chars=10)
    stage.fail("send_file", Forbidden())
    await live.say(["More than ten characters."])
    assert await live.finish()
    assert stage.outline() == [
        f"More than\n\n{TOO_LONG}\n\nreply.md was not sent: the bot has no permission to send files here."
    ]


@on_virtual_clock
async def test_shown_reasoning_is_capped_and_leaves_the_answer_its_room():
    live = Live(stage := Stage(), max_chars=10_000, display=Display(show_reasoning="full"))
    for _ in range(3):
        live.delta("hmm " * 3000, "thinking_delta")
        await live.use_tool(1)
    await live.say(deltas := prose(900))
    await live.finish()
    text = " ".join(stage.outline())
    assert (text.count("hmm"), text.count("…"), words(text), stage.files()) == (250, 1, words(deltas), [])


@pytest.mark.parametrize("max_chars", [None, 40_000])
@pytest.mark.parametrize("shape", RUNAWAYS)
@on_virtual_clock
async def test_a_cut_ends_a_runaway_reply_without_paging_the_rest(shape, max_chars, monkeypatch):
    paged, pages = [], Pager.pages

    def counted(pager, segments, final):
        paged.append(sum(len(segment.text) for segment in segments))
        return pages(pager, segments, final=final)

    monkeypatch.setattr(Pager, "pages", counted)
    live = Live(stage := Stage(), max_chars=max_chars)
    live.reply.cut(2)
    live.reply.finish(Segment("answer", RUNAWAYS[shape]))
    assert await live.task
    assert stage.outline()[2:] == ["Stopped."]
    assert max(paged) < 40_000


@on_virtual_clock
async def test_a_cut_in_mid_delivery_holds_across_a_restart():
    live, answer = Live(stage := Stage()), Segment("answer", "".join(prose(8000)))
    live.reply.attach(stored("chart.png"))
    live.reply.finish(answer)
    await asyncio.sleep(2)
    live.reply.cut(limit := live.writer.message_count + 1)
    await live.task
    shown = stage.outline()
    assert (limit, shown[limit:]) == (6, ["Stopped."])
    again = Live(stage, progress=live.progress)
    again.reply.attach(stored("chart.png"))
    again.reply.cut(limit)
    again.reply.finish(answer)
    assert await again.task
    assert stage.outline() == shown


@pytest.mark.parametrize(
    ("notes", "files", "shown"),
    [
        ([], [], ["Text."]),
        ([STOPPED], [], ["Text.\n\nStopped."]),
        ([], ["a.txt"], ["Text.", "Stopped."]),
        ([STOPPED], ["a.txt"], ["Text.\n\nStopped."]),
    ],
)
@on_virtual_clock
async def test_stopped_is_said_once_and_only_if_something_is_left_out(notes, files, shown):
    live = Live(stage := Stage())
    for name in files:
        live.reply.attach(stored(name))
    live.reply.cut(1)
    live.reply.finish(Segment("answer", "Text."), *notes)
    assert await live.task
    assert stage.outline() == shown


@on_virtual_clock
async def test_a_cut_keeps_the_file_that_is_under_way_and_begins_no_other():
    live = Live(stage := Stage())
    stage.latency = lambda op: 1
    for name in "abc":
        live.reply.attach(stored(name))
    live.reply.finish(Segment("answer", "Text."))
    await asyncio.sleep(2.5)
    live.reply.cut(live.writer.message_count + 1)
    assert await live.task
    assert stage.outline() == ["Text.", "[a]", "Stopped."]
