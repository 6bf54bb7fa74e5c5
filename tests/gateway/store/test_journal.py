import asyncio
import time
from dataclasses import replace

import pytest
from sqlalchemy.exc import IntegrityError

from channels.inbound import Route
from gateway.store import upkeep
from gateway.store.journal import DAY_S, Journal
from gateway.store.records import Conversation, Delivery, Remembered, conversation_key
from gateway.store.tables import positions
from providers.messages import TextContent, UserMessage
from tests.gateway.store.samples import (
    ANSWER,
    BOT,
    CONVERSATION,
    MESSAGES,
    ODD,
    PROGRESS,
    QUESTION,
    ROUTE,
    answer,
    assert_filled,
    begin,
    contents,
    fill,
    history,
    receive,
)


@pytest.fixture
def later(monkeypatch):
    def move(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


async def test_every_kind_of_record_comes_back_as_it_went_in(journal):
    await fill(journal)
    await assert_filled(journal)


async def test_odd_and_long_ids_name_conversations_of_their_own(journal):
    noise = "".join(chr(0x4E00 + n * n % 20_000) for n in range(5000))
    routes = [Route("a/b"), Route("a", "b"), Route("a", ODD), Route("a", noise), Route("a", noise + "x")]
    for number, route in enumerate(routes):
        assert not await journal.knows(route)
        await receive(journal, str(number), conversation_key(BOT, route), route=route)
        assert await journal.knows(route)
    assert [route for route, _ in await journal.cursors(0, 10)] == routes[::-1]


async def test_a_message_delivered_many_times_at_once_is_stored_once(journal):
    stored = await asyncio.gather(*(journal.receive([(QUESTION, CONVERSATION, True)]) for _ in range(30)))
    assert sum(map(len, stored)) == len(await journal.pending_ids()) == 1
    assert (await receive(journal, "next")).nth_in_minute == 2


async def test_bots_do_not_see_each_other(database, journal):
    await fill(journal)
    other = Journal(database, "slack:U2")
    found = other.pending_ids(), other.undelivered(), other.pauses(), other.position(), other.cursors(0, 10)
    assert not any(await asyncio.gather(*found, other.knows(ROUTE), other.tokens_today("U7")))
    assert await other.receive([(QUESTION, "", True)])


async def test_a_further_attempt_finds_the_messages_of_the_first(journal):
    entry = await receive(journal, "1")
    await journal.save_progress((await begin(journal, entry)).delivery.id, PROGRESS)
    assert (await begin(journal, entry)).delivery.progress == PROGRESS
    assert await journal.undelivered() == []
    assert (await journal.entries([entry.id]))[0].attempts == 2
    await journal.forgive([entry])
    assert (await journal.entries([entry.id]))[0].attempts == 1


async def test_a_transaction_repeated_after_a_lost_commit_counts_once(journal):
    entry = await receive(journal, "1")
    await answer(journal, entry)
    await answer(journal, entry)
    assert await begin(journal, entry) is None
    assert [delivery.answer for delivery in await journal.undelivered()] == [ANSWER]
    assert await journal.tokens_today("U7") == 42
    assert [item.message for item in await history(journal)] == MESSAGES


async def test_merged_messages_are_closed_with_the_question_that_holds_them(journal):
    first, second, third = [await receive(journal, key) for key in "123"]
    await journal.remember(first, 0, Remembered(first.id, MESSAGES[0]), [second])
    assert await journal.pending_ids() == [first.id, third.id]


async def test_a_notice_stays_until_it_is_delivered_and_the_message_does_not(database, journal):
    notice = Delivery("notice", "", ROUTE, answer=ANSWER[-1:])
    await journal.settle([await receive(journal, "1", text="confidential")], notice)
    assert (await journal.pending_ids(), await journal.undelivered()) == ([], [notice])
    await journal.delivered("notice")
    assert await journal.undelivered() == []
    assert "confidential" not in str(await database.run(contents))


async def test_the_cursor_moves_only_when_it_may(journal):
    await receive(journal, "1", cursor="1")
    await journal.receive([(replace(QUESTION, cursor="2"), CONVERSATION, True)], advance=False)
    await receive(journal, "click", cursor="")
    assert await journal.cursors(0, 10) == [(ROUTE, "1")]
    assert await journal.cursors(time.time() + 1, 10) == []


async def test_history_is_summarised_retried_and_forgotten_by_whole_turns(journal):
    turns = [await receive(journal, key) for key in "1234"]
    for entry in turns[:3]:
        await answer(journal, entry)
    summary = Remembered(turns[1].id, UserMessage([TextContent("So far")]), ("a", "b"))
    await journal.summarise(CONVERSATION, summary)
    await journal.move_question(CONVERSATION, turns[2].id, turns[3].id)
    assert await history(journal) == [summary, Remembered(turns[3].id, MESSAGES[0], ("18.1",))]
    await journal.forget(CONVERSATION, ["18.1"])
    assert (await history(journal), await journal.conversation(CONVERSATION)) == ([], Conversation(forgotten=("18.1",)))


async def test_counters_and_pauses_run_out(journal, later):
    await answer(journal, await receive(journal, "1"))
    await journal.pause("chat", 600)
    assert [await journal.first_time("hello", 600) for _ in range(2)] == [True, False]
    assert 500 < (await journal.pauses())["chat"] <= 600
    later(DAY_S)
    assert await journal.first_time("hello", 600)
    assert (await journal.pauses(), await journal.tokens_today("U7")) == ({}, 0)
    assert (await receive(journal, "2")).nth_in_minute == 1


async def test_retention_deletes_old_turns_but_nothing_unfinished(database, journal, later, monkeypatch):
    monkeypatch.setattr(upkeep, "BATCH", 2)
    for key in "1234":
        await answer(journal, await receive(journal, key))
    unfinished = await receive(journal, "5")
    await journal.remember(unfinished, 0, Remembered(unfinished.id, MESSAGES[0]))
    await receive(journal, "6", "elsewhere", route=Route("C2"))
    later(3 * DAY_S)
    await answer(journal, recent := await receive(journal, "7"))
    await upkeep.prune(database, 2)
    assert [item.turn for item in await history(journal)] == [unfinished.id] + [recent.id] * len(MESSAGES)
    assert (await journal.knows(ROUTE), await journal.knows(Route("C2"))) == (True, False)
    assert len(await journal.undelivered()) == 5


async def test_without_retention_only_bookkeeping_is_deleted(database, journal, later):
    await answer(journal, first := await receive(journal, "1"))
    await journal.pause("chat", 60)
    await upkeep.prune(database, None)
    assert await journal.receive([(first.message, CONVERSATION, True)]) == []
    later(400 * DAY_S)
    await upkeep.prune(database, None)
    left = await database.run(contents)
    assert left["inbox"] == left["counters"] == left["pauses"] == []
    assert len(left["history"]) == len(MESSAGES)
    assert (await receive(journal, "2")).id > first.id


async def test_a_transaction_that_can_never_pass_fails_whole_and_is_not_waited_for(database, journal):
    def work(db):
        db.execute(positions.insert().values(bot=BOT, position="1"))
        db.execute(positions.insert().values(bot=BOT, position="2"))

    with pytest.raises(IntegrityError):
        await database.run(work)
    assert (await journal.position(), database.error) == ("", None)
