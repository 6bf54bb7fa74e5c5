"""A job that waits keeps its text in the store."""

import asyncio

import pytest

from channels.inbound import Earlier, Route, Sender
from channels.markup.page import Segment
from gateway.inbox.producer import Origin, Producer
from tests.daemon import until
from tests.gateway.desk import DM, said


async def test_a_waiting_question_holds_no_text_and_is_answered_with_all_of_it(open_desk, model):
    desk = await open_desk()
    await desk.say("first", files=[desk.file("slow.txt", gate := asyncio.Event())])
    await until(lambda: desk.channel.downloads)
    await desk.say("second words", quoted=Earlier("900", "Ann", "quoted words", author_id="1"))
    await desk.say("third words")
    waiting = desk.bot.lanes.all_queued()
    assert len(waiting) == 2 and "words" not in repr(waiting)
    gate.set()
    await desk.idle()
    assert all(f"{each} words" in str(model.requests[-1]) for each in ("second", "third", "quoted"))


async def test_a_long_text_waits_for_memory_in_the_store_and_holds_up_no_short_one(open_desk, model):
    desk = await open_desk()
    await desk.crash()
    producer, texts = Producer(desk.channel, desk.store), desk.services.memory.texts
    long, client = "words " * 4000 + "end", Sender("api:ci", "ci")
    arrivals = [producer.question(Origin("long", Route(DM, private=True), client), long)]
    for n in range(40):
        arrivals.append(producer.post(Origin(str(n), Route("2", private=True), client), Segment("answer", f"post {n}")))
    await desk.submitter.submit(arrivals)
    async with texts.hold(texts.largest, client.id):
        await desk.start()
        await desk.sees("post 39", "2")
        assert not model.requests and "words" not in repr(desk.bot.lanes.running(None)[0].job)
    await desk.idle()
    assert desk.shown("2") == [f"post {n}" for n in range(40)]
    assert long in said(model.requests[0])[0]


@pytest.mark.parametrize("added", ["", " and more"])
async def test_an_edit_is_compared_with_the_words_of_a_turn_that_waits_for_memory(open_desk, model, added):
    desk, long = await open_desk(), "words " * 4000 + "end"
    texts = desk.services.memory.texts
    async with texts.hold(texts.largest, "somebody else"):
        asked = await desk.say(long)
        await until(desk.bot.lanes.running)
        [running] = desk.bot.lanes.running()
        await desk.say(long + added, id=asked, edited=True)
        assert running.scope.superseded == bool(added)
    await desk.idle()
    assert [said(request) for request in model.requests] == [[long + added]]
    assert desk.shown() == ["ok"]
