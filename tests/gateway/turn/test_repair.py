"""What the owner makes of a report of late calls, with a bot in this process."""

import asyncio
import time

import pytest
from sqlalchemy import select

from channels.base import Content
from channels.inbound import Route, Sender
from gateway.bots import late_calls
from gateway.delivery import repair
from gateway.delivery.courier import CutOff
from gateway.delivery.trail import Trail
from gateway.job import Post
from gateway.store.forget.erasure import Erasure
from gateway.store.forget.traces import Traces
from gateway.store.tables import inbox
from tests.daemon import until
from tests.fakes.model import Answer, prose
from tests.gateway.desk import DM, ROOM

OLD = Content("an old draft", "an old draft")


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(late_calls, "LANDING_S", 0)
    monkeypatch.setattr(repair, "POLL_S", 0.01)


@pytest.fixture
async def desk(open_desk):
    return await open_desk()


async def report(desk, chat=DM, *, lands_in_s=0.0, renewed_s_ago=5.0, **trail):
    """As the former owner of the first job does."""
    route = Route(chat, private=chat != ROOM)
    job = Post(id=1, key="", conversation="", route=route, author=Sender("1"), segments=())
    now = time.monotonic()
    reply = CutOff(job, Trail(now + lands_in_s, **trail), asyncio.create_task(asyncio.sleep(0)))
    await late_calls.report_late_calls(desk.store, [reply], now - renewed_s_ago)


async def repaired(desk, **how):
    await report(desk, **how)
    await desk.bot.dispatcher.scan()
    await desk.idle()
    return desk.shown()


def spoil(desk):
    messages = desk.channel.chats[DM]
    for id, shown in messages.items():
        if isinstance(shown, Content):
            messages[id] = OLD
            return


async def forget(desk, person):
    await desk.services.database.run(lambda db: Erasure(db, desk.store.bot, Traces(person)).run())


async def test_a_call_with_no_answer_is_repaired_again_when_its_time_is_up(desk):
    await desk.ask()
    spoil(desk)
    await report(desk, lands_in_s=600)
    await desk.bot.dispatcher.scan()
    await desk.sees("ok")
    await until(lambda: len(desk.bot.tasks) == 1)
    assert not desk.bot.tasks.is_busy

    spoil(desk)
    await desk.crash()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda real=time.time: real() + 600)
        await desk.start()
        await desk.idle()
    assert desk.shown() == ["ok"]


async def test_calls_that_ended_while_the_lease_held_are_not_reported(desk):
    await desk.ask()
    await report(desk, lands_in_s=-2, renewed_s_ago=1)
    assert not await desk.store.inbox.pending_ids()


async def test_a_decided_request_and_a_file_come_out_as_they_were(open_desk, model):
    agent = {"tools": ["send_file"], "tool_policy": {"*": "ask"}}
    desk = await open_desk({"admins": ["1"]}, agents={"default": agent})
    model.script = [Answer([], [("send_file", {"name": "a.txt", "content": "a"})]), Answer(["Sent."])]
    await desk.say("hello")
    shown = desk.channel.chats[DM].values()
    [approve] = await until(lambda: [b.command for each in shown for b in each.buttons if b.label == "Approve"])
    await desk.ask(approve, clicked=True)
    before = dict(desk.channel.chats[DM])
    assert "Approved by" in desk.shown()[0]
    assert "[a.txt]" in desk.shown()
    spoil(desk)
    await repaired(desk)
    assert desk.channel.chats[DM] == before


async def test_the_answer_to_an_edited_question_is_the_one_put_back(desk, model):
    model.script = [Answer(["Lyon"]), Answer(["Lima"]), Answer(["Quito"])]
    await desk.ask("capital of Pery?", id="50")
    await desk.ask("capital of Peru?", id="50", edited=True)
    await desk.ask("/retry")
    spoil(desk)
    assert await repaired(desk) == ["Lima", "Quito"]


async def test_an_answer_that_takes_the_messages_during_a_repair_has_the_last_word(desk, model):
    model.script = [Answer(["Lyon"]), Answer(["Lima"])]
    await desk.ask("capital of Pery?", id="50")
    edit, entered, gate = desk.channel.edit, asyncio.Event(), asyncio.Event()

    async def slow_edit(*arguments):
        desk.channel.edit = edit
        entered.set()
        await gate.wait()
        await edit(*arguments)

    desk.channel.edit = slow_edit
    await report(desk)
    await desk.bot.dispatcher.scan()
    await entered.wait()
    await desk.say("capital of Peru?", id="50", edited=True)
    await desk.sees("Lima")
    gate.set()
    await desk.idle()
    assert desk.shown() == ["Lima"]


async def test_a_delivery_that_was_stopped_stays_stopped(desk, model):
    model.script = [Answer(["".join(prose(2500))])]
    desk.channel.latency = lambda op: 0.3 * (op == "send")
    await desk.say("hello")
    await desk.sees("r1w0")
    await desk.ask("/stop")
    before = desk.shown()
    assert "r1w2499" not in "".join(before)
    spoil(desk)
    assert await repaired(desk) == before


@pytest.mark.parametrize(("has_deleted", "expected"), [(True, ["ok"]), (False, [])])
async def test_a_missing_message_comes_back_only_if_the_former_owner_deleted_any(desk, has_deleted, expected):
    await desk.ask()
    desk.channel.chats[DM].clear()
    assert await repaired(desk, has_deleted=has_deleted) == expected
    assert await repaired(desk, has_deleted=has_deleted) == expected


async def test_a_stray_goes_once_the_reply_is_done_and_its_own_message_never(desk, model):
    model.script = [Answer(["first ", gate := asyncio.Event(), "answer"])]
    await desk.say("hello")
    await desk.sees("first")
    [own] = desk.channel.chats[DM]
    desk.channel.chats[DM]["stray"] = OLD
    for created in (own, "stray"):
        await report(desk, created=created)
    await desk.bot.dispatcher.scan()
    await until(lambda: desk.channel.made("edit"))
    assert "stray" in desk.channel.chats[DM]
    gate.set()
    await desk.idle()
    assert (list(desk.channel.chats[DM]), desk.shown()) == ([own], ["first answer"])


@pytest.mark.parametrize("keep_after_new", [False, True])
async def test_nothing_is_brought_back_from_before_new(open_desk, keep_after_new):
    desk = await open_desk(storage={"keep_after_new": keep_after_new})
    await desk.ask()
    await desk.ask("/new")
    spoil(desk)
    assert (await repaired(desk))[0] == OLD.plain


@pytest.mark.parametrize("chat", [DM, ROOM])
@pytest.mark.parametrize("reported_first", [False, True])
async def test_no_report_outlasts_a_person_who_is_forgotten(desk, chat, reported_first):
    await desk.ask(chat=chat)
    if reported_first:
        await report(desk, chat)
        assert await desk.store.inbox.pending_ids()
    await forget(desk, "1")
    if not reported_first:
        await report(desk, chat)
    rows = await desk.services.database.run(lambda db: db.execute(select(inbox.c.job, inbox.c.author)).all())
    assert all(tuple(row) == (None, "") for row in rows)
