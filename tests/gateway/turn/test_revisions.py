"""Edits and the parts of one Send, when other messages or limits get in their way."""

import asyncio
import time

import pytest

from channels.inbound import Attachment
from gateway import notices
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import ROOM, said


@pytest.mark.parametrize("before", [{"text": "capital of Pery?", "edited": True, "id": "50"}, {"text": "chatter"}])
async def test_an_edit_counts_behind_a_message_that_says_nothing_to_the_bot(open_desk, model, before):
    desk = await open_desk()
    model.script = [Answer(["Lyon ", asyncio.Event()]), Answer(["Lima"])]
    await desk.say("capital of Pery?", ROOM, id="50")
    await desk.sees("Lyon", ROOM)
    await desk.say(chat=ROOM, addressed="edited" in before, **before)
    await desk.ask("capital of Peru?", ROOM, id="50", edited=True)
    assert (desk.shown(ROOM), said(model.requests[-1])) == (["Lima"], ["capital of Peru?"])


async def test_another_member_is_not_answered_the_wording_that_an_edit_withdrew(open_desk, model):
    desk, gate = await open_desk(), asyncio.Event()
    model.script = [Answer([asyncio.Event()]), Answer([gate, "Lima"])]
    await desk.say("capital of Pery?", ROOM, id="50")
    await until(lambda: model.requests)
    await desk.say("capital of Peru?", ROOM, id="50", edited=True)
    await until(lambda: len(model.requests) == 2)
    await desk.say("what time is it?", ROOM, user="2")
    await desk.sees("ok", ROOM)
    gate.set()
    await desk.ask("thanks", ROOM)
    assert said(model.requests[2]) == ["what time is it?"]
    assert said(model.requests[3]) == ["what time is it?", "capital of Peru?", "thanks"]


async def test_an_edit_does_not_cut_an_answer_short_once_a_newer_question_waits(open_desk, model):
    desk, gate = await open_desk(), asyncio.Event()
    model.script = [Answer(["first ", gate, "answer"])]
    first = await desk.say("one")
    await desk.sees("first")
    await desk.say("two")
    await desk.say("one, reworded", id=first, edited=True)
    gate.set()
    await desk.idle()
    assert desk.shown() == ["first answer", "ok"]


@pytest.mark.parametrize("together", [True, False])
async def test_a_second_edit_runs_no_tool_again_either(open_desk, model, together):
    desk = await open_desk()
    model.script = [Answer([], [("current_time", {})]), Answer(["noon"])]
    await desk.ask("time in Oslo?", id="50")
    edits = [desk.message(text, id="50", edited=True) for text in ("time in Rga?", "time in Riga?")]
    for batch in [edits] if together else [[edit] for edit in edits]:
        await desk.intake.receive(*batch)
        await desk.idle()
    assert ("/retry" in desk.shown()[-1], len(model.requests)) == (True, 2)
    await desk.ask("/retry")
    assert said(model.requests[-1]) == ["time in Riga?"]


async def test_an_edit_that_is_refused_leaves_the_answer_standing(open_desk, model):
    desk = await open_desk({"limits": {"user_tokens_per_day": 1}})
    await desk.ask("one", id="50")
    for text in ("two", "three"):
        await desk.ask(text, id="50", edited=True)
        assert desk.shown() == ["ok", notices.USER_TOKENS]


async def test_the_parts_of_two_peoples_albums_may_arrive_mixed(open_desk, model):
    desk = await open_desk()

    def part(user, number):
        file = desk.file(f"{user}-{number}.txt", f"part{number}".encode())
        return desk.message("", ROOM, user=user, files=[file], album=user, addressed=number == 2)

    await desk.intake.receive(*(part(user, number) for number in (1, 2) for user in "12"))
    await desk.idle()
    assert [said(request)[-1] for request in model.requests] == ["part1 part2"] * 2


async def test_a_question_behind_its_authors_chatter_is_told_that_it_waits(open_desk, model):
    desk = await open_desk({"limits": {"concurrent_runs_per_chat": 1}})
    model.script = [Answer(["busy ", asyncio.Event()])]
    await desk.say("long", ROOM)
    photo = desk.message("", ROOM, user="2", album="7", addressed=False)
    await desk.intake.receive(photo, desk.message("mine", ROOM, user="2"))
    await desk.sees(notices.WAITING, ROOM)


async def test_a_part_that_comes_very_late_does_not_cut_its_answer_short(open_desk, model, monkeypatch):
    desk, gate, now = await open_desk(), asyncio.Event(), time.time
    model.script = [Answer(["first ", gate, "answer"])]
    await desk.say("one", album="7")
    await desk.sees("first")
    monkeypatch.setattr(time, "time", lambda: now() + 100)
    await desk.say("two", album="7")
    gate.set()
    await desk.idle()
    assert desk.shown() == ["first answer", "ok"]


async def test_a_part_that_waited_while_the_bot_was_away_joins_its_question(open_desk, model, monkeypatch):
    desk, now = await open_desk(), time.time
    first, second = (desk.message(text, album="7") for text in ("one", "two"))
    await desk.intake.receive(first)
    await desk.idle()
    monkeypatch.setattr(time, "time", lambda: now() + 100)
    await desk.intake.receive(second)
    await desk.idle()
    assert (desk.shown(), said(model.requests[-1])) == (["ok"], ["one two"])


async def test_an_edit_after_a_failed_retry_runs_no_tool_again(open_desk, model):
    desk = await open_desk()
    model.script = [Answer([], [("current_time", {})]), Answer(["noon"]), Answer(status=503)]
    await desk.ask("time in Oslo?", id="50")
    await desk.ask("/retry")
    await desk.ask("time in Riga?", id="50", edited=True)
    assert len(model.requests) == 3


async def test_one_members_albums_do_not_fill_the_queue_for_the_others(open_desk):
    desk = await open_desk()
    photos = (desk.message("", ROOM, user="2", album=str(n // 10), addressed=False) for n in range(110))
    await desk.intake.receive(*photos)
    await desk.say("hello", ROOM)
    await desk.sees("ok", ROOM)
    assert desk.shown(ROOM) == ["ok"]


async def test_stop_also_reaches_the_edit_that_is_about_to_be_answered(open_desk, model):
    desk = await open_desk()
    model.script = [Answer(["Lyon ", asyncio.Event()])]
    await desk.say("capital of Pery?", id="50")
    await desk.sees("Lyon")
    await desk.intake.receive(desk.message("capital of Peru?", id="50", edited=True), desk.message("/stop"))
    await desk.idle()
    assert (desk.shown(), len(model.requests)) == (["Stopped."], 1)
    assert await desk.ask("/retry") == "ok"


async def test_an_upload_can_be_read_for_an_edit_after_another_persons_upload(open_desk, model):
    desk = await open_desk()
    for user in "12":
        upload = Attachment("a.txt", "text/plain", 6, content=f"file {user}".encode())
        await desk.ask("read", ROOM, user=user, id=f"5{user}", files=[upload])
    await desk.ask("sum up", ROOM, id="51", edited=True)
    assert said(model.requests[-1])[-1] == "sum up file 1"
