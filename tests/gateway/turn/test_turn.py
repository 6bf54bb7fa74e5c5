"""The stages of a turn, and what each leaves in the transcript."""

import asyncio
import base64
import io
import json
import re
import time
from typing import ClassVar

import pytest
from PIL import Image

from channels.inbound import Earlier
from config.redaction import add_secrets
from gateway import notices
from gateway.readers.reading import Reading
from gateway.store.transcript import Transcript
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import ROOM, said


def png(colour):
    Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def images(request):
    return json.dumps(request).count("data:image/")


def question(request):
    return json.dumps(request["messages"][-1], ensure_ascii=False)


async def test_an_attempt_is_stored_before_the_history_is_loaded(open_desk, monkeypatch):
    desk, loads = await open_desk(recovery={"max_attempts": 2}), []

    async def exhaust_the_memory(self, job, window):
        loads.append(job.attempts)
        await asyncio.Event().wait()

    monkeypatch.setattr(Transcript, "snapshot", exhaust_the_memory)
    await desk.say("hello")
    for attempt in (1, 2):
        await until(lambda: len(loads) == attempt)  # noqa: B023
        await desk.restart()
    await desk.idle()
    assert (loads, desk.shown()) == ([0, 1], [notices.SET_ASIDE])


async def test_a_clock_that_is_ahead_makes_no_message_too_old(open_desk):
    desk = await open_desk()
    assert await desk.ask(sent_at=time.time() - 7200) == notices.TOO_OLD
    desk.channel.clock_ahead_s = 7200
    assert await desk.ask(sent_at=time.time() - 7200) == "ok"


async def test_the_model_is_told_who_asks_where_and_when_and_each_request_extends_the_last(open_desk, model):
    desk = await open_desk({"timezone": "Asia/Tokyo"}, recovery={"max_age_s": 500_000})
    noon_utc = (time.time() // 86_400 - 1) * 86_400 + 12 * 3600
    await desk.ask("one", sent_at=noon_utc)
    await desk.ask("two")
    first, second = (request["messages"] for request in model.requests)
    day = time.strftime("%A %Y-%m-%d", time.gmtime(noon_utc))
    assert first[1]["content"] == f'[From "User1" in a private web chat, on {day} at 21:00 (Asia/Tokyo)]\none'
    assert second[: len(first)] == first


async def test_a_summary_deletes_nothing_and_new_deletes_all(open_desk, model):
    desk = await open_desk(agents={"default": {"history_tokens": 2000}})
    model.respond = lambda body: Answer(["ok" if "tools" in body else "THE GIST"])
    await desk.ask("long ago", files=[desk.file("a.png", png("red"), "image/png")])
    await desk.ask("lately " * 400)
    await desk.ask("now")
    assert "THE GIST" in str(model.requests[-1])
    assert "long ago" not in str(model.requests[-1])
    tables = await desk.tables()
    assert ("long ago" in str(tables["turn_items"]), len(tables["blobs"])) == (True, 1)
    assert base64.b64encode(png("red")).decode()[:20] not in str(tables)
    await desk.ask("/new")
    tables = await desk.tables()
    assert [name for name in ("turns", "turn_items", "summaries", "blobs", "blob_uses") if tables[name]] == []


async def test_a_summary_that_the_token_limit_cuts_is_not_used(open_desk, model):
    desk = await open_desk(agents={"default": {"history_tokens": 200}})
    model.respond = lambda body: Answer(["ok"]) if "tools" in body else Answer(["HALF A GIST"], finish="length")
    for text in ("long ago " * 50, "lately " * 50):
        await desk.ask(text)
    assert (await desk.tables())["summaries"] == []


@pytest.mark.parametrize("failure", [Answer(status=503), Answer(["half"], finish=None), Answer([])])
async def test_retry_replaces_an_answer_only_once_there_is_a_new_one(open_desk, model, failure):
    desk = await open_desk()
    model.script = [Answer(["first"]), failure]
    for text in ("question", "/retry", "thanks"):
        await desk.ask(text)
    assert (said(model.requests[-1]), said(model.requests[-1], "assistant")) == (["question", "thanks"], ["first"])


async def test_retry_after_a_failed_retry_still_replaces_the_first_answer(open_desk, model):
    desk = await open_desk()
    model.script = [Answer(["first"]), Answer(status=503), Answer(["better"])]
    for text in ("question", "/retry", "/retry", "thanks"):
        await desk.ask(text)
    assert model.requests[2] == model.requests[0]
    assert said(model.requests[-1], "assistant") == ["better"]


async def test_retry_reads_again_a_file_that_could_not_be_read(open_desk, model):
    desk = await open_desk()
    await desk.ask("earlier")
    assert "could not be downloaded" in await desk.ask("", files=[desk.file("a.txt", None)])
    desk.channel.uploads["a.txt"] = b"found it"
    await desk.ask("/retry")
    assert said(model.requests[-1]) == ["earlier", "found it"]


@pytest.mark.parametrize(
    "refusal", [Answer(status=400), Answer(status=404), Answer(status=500), Answer([], finish="content_filter")]
)
async def test_a_rejected_question_costs_one_answer_and_is_not_sent_again(open_desk, model, refusal):
    desk = await open_desk()
    model.respond = lambda body: refusal if "FORBIDDEN" in str(body) else Answer(["ok"])
    assert await desk.ask("FORBIDDEN", files=[desk.file("a.png", png("red"), "image/png")]) != "ok"
    assert [await desk.ask(text) for text in ("two", "three")] == ["ok", "ok"]
    assert [images(request) for request in model.requests] == [1, 0, 0]


async def test_a_question_that_was_stopped_before_its_rejection_costs_one_more_answer(open_desk, model):
    desk = await open_desk()
    await desk.ask("fine")
    model.script = [Answer([asyncio.Event()])]
    model.respond = lambda body: Answer(status=400) if "FORBIDDEN" in str(body) else Answer(["ok"])
    await desk.say("FORBIDDEN")
    await until(lambda: len(model.requests) == 2)
    for text in ("/stop", "two", "three"):
        await desk.ask(text)
    assert said(model.requests[-1]) == ["fine", "three"]


@pytest.mark.parametrize("status", [400, 403, 404, 500])
async def test_a_rejected_question_does_not_come_back_as_the_context_of_its_thread(open_desk, model, status):
    desk = await open_desk()
    model.respond = lambda body: Answer(status=status) if "FORBIDDEN" in str(body) else Answer(["ok"])
    await desk.ask("FORBIDDEN", ROOM, thread="7", id="50")
    desk.channel.thread = [Earlier("50", "User1", "FORBIDDEN")]
    assert await desk.ask("hello", ROOM, thread="7", user="2") == "ok"


async def test_a_model_that_refuses_old_images_goes_on_without_them(open_desk, model):
    desk = await open_desk()
    await desk.ask("look", files=[desk.file("a.png", png("red"), "image/png")])
    model.respond = lambda body: Answer(status=500) if images(body) else Answer(["fine"])
    assert await desk.ask("two") == f"fine\n\n{notices.IMAGES_LEFT_OUT}"
    assert await desk.ask("three") == "fine"
    assert [images(request) for request in model.requests] == [1, 1, 0, 0]


async def test_what_is_left_out_is_told_to_both_sides(open_desk, model):
    desk = await open_desk(agents={"default": {"history_tokens": 1000}})
    files = [desk.file("long.txt", b"word " * 5000), desk.file("gone.txt", None)]
    shown = await desk.ask("read these", files=files)
    notes = shown.removesuffix("ok").split("\n\n")[:2]
    assert ["long.txt" in notes[0], "gone.txt" in notes[1]] == [True, True]
    assert all(note in question(model.requests[0]) for note in notes)


async def test_a_reply_to_a_file_and_a_thread_that_begins_with_one_get_that_file(open_desk, model):
    desk = await open_desk()
    await desk.ask("this?", ROOM, quoted=Earlier("90", "Ada", "", (desk.file("quoted.txt", b"seven"),)))
    assert "seven" in question(model.requests[-1])
    desk.channel.thread = [Earlier("91", "Ada", "", (desk.file("root.txt", b"eight"),)), Earlier("92", "Bo", "hm")]
    for text in ("this?", "and?"):
        await desk.ask(text, ROOM, thread="91")
    assert str(model.requests[-1]).count("eight") == 1


async def test_a_recording_is_transcribed_once_through_a_crash_and_can_be_shown(open_desk, model, monkeypatch):
    desk, heard = await open_desk({"show_transcription": True}), []

    async def read(file, **limits):
        heard.append(file.name)
        return Reading("water the garden", is_speech=True)

    monkeypatch.setattr(desk.services.readers, "read", read)
    await desk.say("", files=[desk.file("voice", b"ogg", "audio/ogg"), desk.file("slow.txt", gate := asyncio.Event())])

    async def transcription_is_stored():
        return (await desk.tables())["blobs"]

    await until(transcription_is_stored)
    await desk.restart()
    gate.set()
    await desk.idle()
    assert (heard, said(model.requests[0])) == (["voice"], ["water the garden"])
    assert "Heard: water the garden" in desk.shown()[0]


async def test_recent_messages_are_read_where_they_are_kept_and_otherwise_the_model_knows_why_not(open_desk, model):
    desk = await open_desk({"deny_from": ["3"]})
    await desk.ask("summarise", ROOM)
    assert "keep_messages" in question(model.requests[-1])

    class Keeping(type(desk.channel.settings)):
        keeps_messages: ClassVar[bool] = True

    desk.channel.settings = Keeping(deny_from=["3"], context_messages=2)
    for text, user in (("too early", "2"), ("lunch at one", "2"), ("abuse", "3"), ("agreed", "4")):
        await desk.say(text, ROOM, user=user, addressed=False)
    await desk.ask("summarise", ROOM)
    lines = re.findall(r'\d\d:\d\d \(id "\d".*?\) "(\w+)": "(.*)"', model.requests[-1]["messages"][-1]["content"])
    assert lines == [("User2", "lunch at one"), ("User4", "agreed")]


@pytest.mark.parametrize("when", ["while it is answered", "afterwards"])
async def test_an_edit_is_answered_in_the_same_message_and_only_its_wording_is_kept(open_desk, model, when):
    desk = await open_desk()
    model.script = [Answer(["Lyon ", *([asyncio.Event()] if when != "afterwards" else [])]), Answer(["Lima"])]
    message_id = await desk.say("capital of Pery?")
    await (desk.idle() if when == "afterwards" else desk.sees("Lyon"))
    await desk.ask("capital of Peru?", id=message_id, edited=True)
    await desk.ask("thanks")
    assert (desk.shown(), len(desk.channel.made("send"))) == (["Lima", "ok"], 2)
    assert said(model.requests[-1]) == ["capital of Peru?", "thanks"]


async def test_an_edit_of_an_older_message_or_of_no_word_does_nothing(open_desk, model):
    desk = await open_desk()
    old = await desk.say("old")
    await desk.idle()
    latest = await desk.say("latest")
    await desk.idle()
    await desk.ask("older", id=old, edited=True)
    await desk.ask("latest", id=latest, edited=True)
    assert (desk.shown(), len(model.requests)) == (["ok", "ok"], 2)


async def test_an_edit_runs_no_tool_again_unasked(open_desk, model):
    desk = await open_desk()
    model.script = [Answer([], [("current_time", {})]), Answer(["noon"]), Answer(["one"])]
    message_id = await desk.say("time in Oslo?")
    await desk.idle()
    assert "/retry" in await desk.ask("time in Riga?", id=message_id, edited=True)
    assert (desk.shown()[0], len(model.requests)) == ("noon", 2)
    await desk.ask("/retry")
    await desk.ask("thanks")
    assert said(model.requests[-1]) == ["time in Riga?", "thanks"]


@pytest.mark.parametrize("mentioning", [0, 2])
async def test_an_album_is_one_question_whichever_caption_mentions_the_bot(open_desk, model, mentioning):
    desk = await open_desk()
    for number, colour in enumerate(["red", "green", "blue"]):
        photo = desk.file(f"{colour}.png", png(colour), "image/png")
        await desk.say("", ROOM, files=[photo], album="7", addressed=number == mentioning)
        if number >= mentioning:
            # Each later part comes after the answer is complete, which is as late as it can be.
            await desk.idle()
    assert (desk.shown(ROOM), images(model.requests[-1])) == (["ok"], 3)


async def test_a_split_paste_and_a_forward_join_their_question_and_chatter_does_not(open_desk, model):
    desk, now = await open_desk(), time.time()
    await desk.ask("first half", ROOM, incomplete=True, sent_at=now)
    await desk.ask("second half", ROOM, addressed=False, sent_at=now)
    await desk.ask("a forward", ROOM, addressed=False, forwarded=True, sent_at=now)
    await desk.ask("chatter", ROOM, addressed=False, sent_at=now)
    assert (desk.shown(ROOM), said(model.requests[-1])) == (["ok"], ["first half second half a forward"])


async def test_a_tools_file_arrives_once_through_a_crash_with_no_secret_in_it(open_desk, model):
    desk = await open_desk(agents={"default": {"tools": ["send_file"]}})
    add_secrets(["hunter2hunter2"])
    call = ("send_file", {"name": "notes.txt", "content": "the key is hunter2hunter2"})
    model.script = [Answer([], [call]), Answer([asyncio.Event()]), Answer(["Here it is."])]
    await desk.say("a file, please")
    await until(lambda: len(model.requests) == 2)
    await desk.restart()
    await desk.idle()
    assert desk.shown() == ["Here it is.", "[notes.txt]"]
    assert desk.channel.files()[0].content == b"the key is [redacted]"


async def test_an_image_written_as_an_address_becomes_a_file_and_stays_out_of_the_rows(open_desk, model):
    desk, encoded = await open_desk(), base64.b64encode(png("red")).decode()
    model.script = [Answer([f"Here: ![a square](data:image/png;base64,{encoded})"])]
    await desk.ask()
    assert [file.content for file in desk.channel.files()] == [png("red")]
    assert encoded not in str(await desk.tables())


async def test_an_invented_image_is_named_and_not_sent(open_desk, model):
    desk, model.script = await open_desk(), [Answer([f"![a fox](data:image/png;base64,{'bm90IGFuIGltYWdl' * 9})"])]
    assert "does not hold a valid image" in await desk.ask()
    assert desk.channel.files() == []
