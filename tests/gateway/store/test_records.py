import asyncio
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy.exc import IntegrityError

from channels.files import File
from channels.inbound import Earlier, Route
from gateway.store import upkeep
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.errors import StoreDamaged
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key
from gateway.store.offline import diagnose
from gateway.store.records import Summary, TurnRecord
from gateway.store.tables import channel_state
from tests.gateway.store.samples import (
    BOT,
    CONVERSATION,
    ITEMS,
    ODD,
    PROGRESS,
    ROUTE,
    answer,
    assert_filled,
    charge,
    contents,
    fill,
    question,
    receive,
)


@pytest.fixture
def later(monkeypatch):
    def move(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


async def turn_ids(store):
    return [turn.id for turn in (await store.transcript.history(CONVERSATION)).turns]


async def test_every_kind_of_record_comes_back_as_it_went_in(store):
    await fill(store)
    await assert_filled(store)


async def test_odd_and_long_ids_name_conversations_of_their_own(store):
    noise = "".join(chr(0x4E00 + n * n % 20_000) for n in range(5000))
    routes = [Route("a/b"), Route("a", "b"), Route("a", ODD), Route("a", noise), Route("a", noise + "x")]
    for number, route in enumerate(routes):
        assert not await store.conversations.knows(route)
        await receive(store, str(number), conversation=conversation_key(BOT, route), route=route)
        assert await store.conversations.knows(route)
    assert [route for route, _ in await store.conversations.cursors(0, 10)] == routes[::-1]


async def test_a_message_delivered_many_times_at_once_is_stored_and_counted_once(store):
    def limited(key):
        return Arrival(job := question(key), per_minute=2, if_too_fast=job.as_notice("Too fast."))

    stored = await asyncio.gather(*(store.inbox.receive([limited("same")]) for _ in range(30)))
    assert sum(map(len, stored)) == len(await store.inbox.pending_ids()) == 1
    assert [job.kind for job in await store.inbox.receive([limited("2"), limited("3")])] == ["question", "notice"]


async def test_bots_do_not_see_each_other(database, store):
    await fill(store)
    other = BotStore(database, "slack:U2")
    found = (
        other.inbox.pending_ids(),
        other.inbox.load([1, 2]),
        other.platform.pauses(),
        other.platform.read("position"),
    )
    assert not any(await asyncio.gather(*found, other.conversations.knows(ROUTE)))
    assert not any(await other.counters.spent_today("U7"))
    assert await other.inbox.receive([Arrival(question("C1:18.1", conversation=""))])


async def test_a_further_attempt_finds_the_messages_of_the_first(store):
    job = await receive(store, "1")
    await store.inbox.start(job)
    await store.inbox.save_progress(job.id, PROGRESS)
    [again] = await store.inbox.load([job.id])
    assert (again.started, again.attempts, again.progress) == (True, 1, PROGRESS)
    await store.inbox.start(again)
    await store.inbox.refund_attempts([again])
    assert await store.inbox.load([job.id]) == [again]


async def test_a_transaction_repeated_after_a_lost_commit_counts_once(store):
    job = await receive(store, "1")
    await answer(store, job)
    await answer(store, job)
    assert not await store.inbox.start(job)
    assert [turn.ordered_items for turn in (await store.transcript.history(CONVERSATION)).turns] == [ITEMS]


async def test_merged_messages_are_closed_with_the_question_that_holds_them(store):
    first, second, third = [await receive(store, key) for key in "123"]
    await store.inbox.start(replace(first, messages=first.messages + second.messages), [second])
    assert [(job.id, len(job.messages)) for job in await store.inbox.load([1, 2, 3])] == [(first.id, 2), (third.id, 1)]


async def test_a_notice_stays_until_it_is_delivered_and_the_message_does_not(database, store):
    job = await receive(store, "1")
    notice = await store.inbox.rewrite(job.as_notice("No."))
    assert await store.inbox.load([job.id]) == [notice]
    assert "plan.png" not in str(await database.run(contents))
    await store.inbox.close(notice)
    assert await store.inbox.pending_ids() == []


async def test_the_cursor_moves_only_when_it_may(store):
    await store.inbox.receive([Arrival(question("1"), "1")])
    await store.inbox.receive([Arrival(question("2"), "2")], advance=False)
    await store.inbox.receive([Arrival(question("click"))])
    assert await store.conversations.cursors(0, 10) == [(ROUTE, "1")]
    assert await store.conversations.cursors(time.time() + 1, 10) == []


async def test_a_summary_is_dropped_if_a_later_one_or_new_came_first(store):
    jobs = [await answer(store, await receive(store, key)) for key in "123"]
    for summary in (Summary("later", 2, time.time()), Summary("earlier", 1, time.time())):
        await store.transcript.summarise(jobs[0], summary)
    assert ((await store.transcript.history(CONVERSATION)).summary.text, await turn_ids(store)) == ("later", [3])
    await store.transcript.clear(CONVERSATION, ["18.1"])
    await store.transcript.summarise(jobs[0], Summary("forgotten", 3, time.time()))
    assert (await store.transcript.history(CONVERSATION)).summary == Summary()
    assert (await store.conversations.get(CONVERSATION)).left_out == ("18.1",)


async def test_a_blob_is_stored_once_and_stays_while_anything_uses_it(database, store):
    first, second = [await receive(store, key) for key in "12"]
    [file] = {await store.blobs.save(job.id, File("a", b"same", "text/plain")) for job in (first, second)}
    await store.inbox.drop([first], "")
    assert [row["content"] for row in (await database.run(contents))["blobs"]] == [b"same"]
    await store.inbox.close(second)
    await upkeep.prune(database, None)
    assert await store.blobs.load(file.blob) is None


async def test_counters_and_pauses_run_out(store, later):
    await charge(store)
    assert any(await store.counters.spent_today("U7"))
    await store.platform.pause("chat", 600)
    assert [await store.counters.first_time("hello", 600) for _ in range(2)] == [True, False]
    assert 500 < (await store.platform.pauses())["chat"] <= 600
    later(DAY_S)
    assert await store.counters.first_time("hello", 600)
    assert not await store.platform.pauses() and not any(await store.counters.spent_today("U7"))


async def test_retention_deletes_old_turns_and_their_summary_but_nothing_unfinished(
    database, store, later, monkeypatch
):
    monkeypatch.setattr(upkeep, "BATCH", 2)
    for key in "1234":
        await store.inbox.close(old := await answer(store, await receive(store, key)))
    await store.recent.keep(ROUTE, Earlier("1", "Ada", "old chatter"))
    unfinished = await receive(store, "5")
    record = TurnRecord(unfinished.id, unfinished.id, "U7", unfinished.received_at, items={0: ITEMS[0]})
    await store.transcript.save(unfinished, record, [0])
    await store.inbox.close(await receive(store, "6", conversation="elsewhere", route=Route("C2")))
    later(3 * DAY_S)
    summarised, recent = [await answer(store, await receive(store, key)) for key in "78"]
    await store.transcript.summarise(recent, Summary("old gist", 5, old.received_at))
    await upkeep.prune(database, 2)
    left = await database.run(contents)
    assert sorted(turn["id"] for turn in left["turns"]) == [unfinished.id, summarised.id, recent.id]
    assert ("old gist" in str(left), "old chatter" in str(left), await turn_ids(store)) == (False, False, [recent.id])
    assert (await store.conversations.knows(ROUTE), await store.conversations.knows(Route("C2"))) == (True, False)
    for job in (unfinished, summarised, recent):
        await store.inbox.close(job)
    later(3 * DAY_S)
    await upkeep.prune(database, 2)
    assert {name for name, rows in (await database.run(contents)).items() if rows} == {"alembic_version", "inbox"}


async def test_without_retention_only_bookkeeping_is_deleted(database, store, later):
    await store.inbox.close(first := await answer(store, await receive(store, "1")))
    await store.platform.pause("chat", 60)
    await upkeep.prune(database, None)
    assert await store.inbox.receive([Arrival(question("1"))]) == []
    later(400 * DAY_S)
    await upkeep.prune(database, None)
    left = await database.run(contents)
    assert left["inbox"] == left["counters"] == left["pauses"] == []
    assert (len(left["turn_items"]), len(left["blobs"])) == (len(ITEMS), 1)
    assert (await receive(store, "2")).id > first.id


async def test_a_transaction_that_can_never_pass_fails_whole_and_is_not_waited_for(database, store):
    def work(db):
        db.execute(channel_state.insert().values(bot=BOT, key="position", value="1"))
        db.execute(channel_state.insert().values(bot=BOT, key="position", value="2"))

    with pytest.raises(IntegrityError):
        await database.run(work)
    assert (await store.platform.read("position"), database.health.fault) == (None, None)


async def test_damage_is_reported_with_its_remedy_and_is_not_waited_for(tmp_path, connect):
    await fill(BotStore(await connect(f"sqlite:///{tmp_path}/whole.db"), BOT))
    with closing(sqlite3.connect(tmp_path / "whole.db")) as whole, closing(sqlite3.connect(tmp_path / "d.db")) as copy:
        whole.backup(copy)
        [(page,)] = whole.execute("SELECT rootpage FROM sqlite_master WHERE name = 'turn_items'")
        [(size,)] = whole.execute("PRAGMA page_size")
    with (tmp_path / "d.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    store = BotStore(database := await connect(url := f"sqlite:///{tmp_path}/d.db"), BOT)
    with pytest.raises(StoreDamaged, match=r"d\.db is damaged.*restore a backup"):
        await store.transcript.history(CONVERSATION)
    assert await store.platform.read("position") == "s72"
    assert "is damaged" in database.health.fault
    assert "is damaged" in (await diagnose(url)).message


async def test_a_message_is_claimed_by_a_job_in_its_chat_or_without_a_conversation_also_once_that_is_done(store):
    here, elsewhere = Route("chat"), Route("chat2")
    conversations = {"10": conversation_key(BOT, here), "20": conversation_key(BOT, elsewhere), "30": ""}
    for message_id, conversation in conversations.items():
        job = await receive(
            store, message_id, conversation=conversation, route=elsewhere if message_id == "20" else here
        )
        await store.inbox.save_progress(job.id, replace(PROGRESS, messages=(message_id,)))
        await store.inbox.close(job)
    assert await store.outcomes.unclaimed(here, ["10", "20", "30", "0"]) == ["20", "0"]


async def test_what_was_counted_on_a_clock_that_was_ahead_locks_nobody_out(store, later):
    def limited(key):
        return Arrival(job := question(key), per_minute=1, if_too_fast=job.as_notice("Too fast."))

    later(86_400)
    await store.inbox.receive([limited("1")])
    await store.platform.pause("chat", 5)
    assert await store.counters.first_time("topic", 3600)
    later(-86_400)
    assert await store.inbox.would_take("2", question("2").author.id, 1)
    assert [job.kind for job in await store.inbox.receive([limited("2"), limited("3")])] == ["question", "notice"]
    assert await store.counters.first_time("topic", 3600)
    assert (await store.platform.pauses())["chat"] <= 600
