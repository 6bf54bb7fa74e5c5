"""A long past makes nothing dearer, and long work on it gives way. Cost is counted in SQLite's instructions."""

import asyncio
import itertools
import sqlite3
import threading
from contextlib import closing
from functools import partial
from unittest.mock import patch

import pytest

from channels.inbound import Deletion, Route, Sender
from channels.markup.page import Segment
from gateway.job import Post
from gateway.store import blobs, schema, tables, upkeep
from gateway.store.api_messages import ApiMessage, ApiMessages
from gateway.store.database import create_database
from gateway.store.forget import erasure
from gateway.store.forget.procedure import forget
from gateway.store.forget.traces import Traces
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key
from gateway.store.records import Window
from tests.daemon import Daemon, until
from tests.gateway.desk import DM, open_desk  # noqa: F401
from tests.gateway.store import test_upgrade_of_rooms as rooms
from tests.gateway.store.ageing import repeat_last_turn
from tests.gateway.store.samples import CONVERSATION, answer, on, receive

ids = itertools.count()


async def post(desk):
    key, route = f"post/{next(ids)}", Route(DM, private=True)
    where = {"conversation": conversation_key(desk.store.bot, route), "route": route}
    job = Post(key=key, author=Sender("api:ci"), source="operator", segments=(Segment("answer", "Built."),), **where)
    message = ApiMessage("ci", "bot", DM, key)
    job = await ApiMessages(desk.services.database).add(desk.store, key, message, Arrival(job), None, lambda load: True)
    await desk.submitter.start([job])
    await desk.idle()


async def costs(desk):
    """In hundreds of instructions, of each thing that a chat can make the store do."""
    question, found, ticks = f"q{next(ids)}", {}, []
    key = conversation_key(desk.store.bot, Route(DM, private=True))
    driver = await desk.services.database.run(lambda db: db.connection.driver_connection)
    actions = {
        "question": lambda: desk.say("hello", id=question),
        "edit": lambda: desk.say("hello again", id=question, edited=True),
        "retry": lambda: desk.say("/retry"),
        "post": lambda: post(desk),
        "drawing": lambda: desk.store.transcript.exchanges(key, 20),
        "deletion": lambda: desk.intake.receive(Deletion(DM, (question,))),
        "unknown deletion": lambda: desk.intake.receive(Deletion(DM, ("unknown",))),
    }
    for name, action in actions.items():
        ticks.clear()
        driver.set_progress_handler(partial(ticks.append, 1), 100)
        await action()
        await desk.idle()
        found[name] = len(ticks)
    return found


@pytest.mark.parametrize("past", ["questions", "posts"])
async def test_nothing_costs_more_in_a_chat_with_a_long_past_and_no_summary(open_desk, past):  # noqa: F811
    desk = await open_desk({"limits": {"user_messages_per_minute": 100}}, agents={"default": {"history_tokens": 1000}})
    found = []
    for times in (300, 10_000):
        await (desk.ask("tell me more " * 10) if past == "questions" else post(desk))
        await desk.services.database.run(partial(repeat_last_turn, times=times))
        await desk.services.database.run(lambda db: db.exec_driver_sql("DELETE FROM summaries"))
        if past == "posts":
            # It takes the older posts out of the history.
            await post(desk)
        found.append(await costs(desk))
    short, long = found
    # Reading each row of the long past once would take over 300.
    assert {name: cost for name, cost in long.items() if cost > short[name] + 100} == {}


async def test_a_history_is_the_latest_turns_that_fill_its_window(database, store):
    await answer(store, await receive(store, "first"))
    await database.run(partial(repeat_last_turn, times=299))
    for size, first in [(1000, 1), (200, 96), (0, 296)]:
        turns = (await store.transcript.history(CONVERSATION, Window(size))).turns
        assert [turn.sequence for turn in turns] == list(range(first, 301))
        assert all(len(turn.items) == 5 and turn.sources for turn in turns)


async def test_new_deletes_a_conversation_of_several_batches(database, store):
    await answer(store, await receive(store, "first"))
    await database.run(partial(repeat_last_turn, times=450))
    await store.transcript.clear(CONVERSATION, ())
    assert await database.run(lambda db: db.exec_driver_sql("SELECT count(*) FROM turns").scalar()) == 0


async def test_retention_rests_between_its_batches(open_desk):  # noqa: F811
    desk = await open_desk()
    await desk.ask()
    await desk.services.database.run(partial(repeat_last_turn, times=3 * upkeep.BATCH))
    await desk.services.database.run(lambda db: db.exec_driver_sql("UPDATE turns SET asked_at = id"))
    with patch.object(upkeep, "asyncio", wraps=asyncio) as watched:
        await upkeep.prune(desk.services.database, 1)
    assert [rest > 0 for (rest,), _ in watched.sleep.call_args_list] == [True, True]
    assert (await desk.tables())["turns"] == []


@pytest.mark.parametrize("by", ["retention", "forget"])
async def test_large_files_are_deleted_one_at_a_time(open_desk, by):  # noqa: F811
    desk, left = await open_desk(), set()
    database = desk.services.database
    await desk.ask()
    [turn] = await database.run(lambda db: db.execute(tables.turns.select()).all())
    for number in range(3):
        await desk.store.blobs.save_as(turn.id, str(number), bytes(blobs.BATCH_BYTES))

    def count_files(db):
        left.add(db.exec_driver_sql("SELECT count(*) FROM blobs").scalar())

    if by == "retention":
        with patch.object(upkeep, "asyncio", wraps=asyncio) as watched:
            watched.sleep = lambda seconds: database.run(count_files)
            await upkeep.prune(database, 1e-9)
    else:
        for step in await database.run(lambda db: erasure.Erasure(db, desk.store.bot, Traces(turn.author)).plan()):
            await database.run(
                lambda db, step=step: erasure.Erasure(db, desk.store.bot, Traces(turn.author)).take(step)
            )
            await database.run(count_files)
    assert left == {3, 2, 1, 0}


async def test_a_cancelled_upgrade_ends_at_once_and_changes_nothing(tmp_path):
    url, begun, migrate = f"sqlite:///{tmp_path}/store.db", threading.Event(), schema.migrate
    with patch.object(schema, "REVISIONS", ("0001", "0002")):
        await on(url, migrate)
    await on(url, rooms.fill)

    def endless(db):
        migrate(db)
        begun.set()
        while True:
            db.exec_driver_sql("SELECT count(*) FROM turns").all()

    database = create_database(url)
    with patch.object(schema, "migrate", endless):
        opening = asyncio.create_task(database.open())
        await asyncio.to_thread(begun.wait, 30)
        opening.cancel()
        await database.close()
    await asyncio.wait([opening])
    assert (opening.cancelled(), await on(url, schema.revision_of)) == (True, "0002")


async def test_a_cancelled_upgrade_does_not_finish_its_backup(tmp_path):
    url, begun, back_up = f"sqlite:///{tmp_path}/store.db", threading.Event(), schema._back_up
    with patch.object(schema, "REVISIONS", ("0001", "0002")):
        await on(url, schema.migrate)

    def once_cancelled(db, revision):
        begun.set()
        db.info[schema.CANCELLED].wait(30)
        return back_up(db, revision)

    database = create_database(url)
    with patch.object(schema, "_back_up", once_cancelled), patch.object(schema, "BACKUP_STEP_PAGES", 1):
        opening = asyncio.create_task(database.open())
        await asyncio.to_thread(begun.wait, 30)
        opening.cancel()
        await database.close()
    await asyncio.wait([opening])
    assert not list(tmp_path.glob("*.schema-*"))


async def test_sigterm_ends_a_daemon_in_the_middle_of_an_upgrade(tmp_path, model):
    url = f"sqlite:///{tmp_path}/store.db"
    with patch.object(schema, "REVISIONS", ("0001", "0002")):
        await on(url, schema.migrate)
    await on(url, rooms.fill)
    # This keeps the upgrade from ever reaching its end.
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    trigger = f"CREATE TRIGGER slow BEFORE UPDATE ON alembic_version BEGIN SELECT ({endless}); END"
    await on(url, lambda db: db.exec_driver_sql(trigger).close())
    config = {"providers": {"main": model.config()}, "agents": {"default": {"provider": "main"}}}
    daemon = Daemon(tmp_path, config | {"channels": {"web": {"type": "web"}}, "storage": {"url": url}}, warm=True)
    await daemon.start()
    try:
        await until((tmp_path / "store.db.schema-0002.bak").exists)
        await until((tmp_path / "store.db-journal").exists)
        assert await daemon.stop() == 0
        assert "upgrading the store" in daemon.log
    finally:
        await daemon.kill()
    assert await on(url, schema.revision_of) == "0002"


async def test_forget_takes_short_steps_and_finishes_a_run_that_was_cut_short_at_any_of_them(open_desk):  # noqa: F811
    desk = await open_desk()
    await desk.ask()
    await desk.services.database.run(partial(repeat_last_turn, times=11))

    def rows_left(db):
        names = ("turns", tables.items.name, tables.sources.name, "inbox", "outcomes", "conversations", "summaries")
        return [db.exec_driver_sql(f"SELECT count(*) FROM {name}").scalar() for name in names]

    def cut_short(db, after):
        person = db.exec_driver_sql("SELECT author FROM turns").scalars().first()
        db.exec_driver_sql("SAVEPOINT whole")
        first, most = erasure.Erasure(db, desk.store.bot, Traces(person)), 0
        for step in first.plan()[:after]:
            most = max(most, first.take(step)["turns"])
        erasure.Erasure(db, desk.store.bot, Traces(person)).run()
        left = rows_left(db)
        db.exec_driver_sql("ROLLBACK TO whole")
        return most, left

    with patch.object(erasure, "BATCH", 4):
        runs = [await desk.services.database.transact(partial(cut_short, after=after)) for after in range(15)]
    assert max(most for most, _ in runs) == 4
    assert [left for _, left in runs] == [[0] * 7] * 15


async def test_forget_outlasts_a_checkpoint_that_is_refused(tmp_path, connect):
    path = tmp_path / "store.db"
    await connect(f"sqlite:///{path}")
    lines, database = [], create_database(f"sqlite:///{path}")
    with closing(sqlite3.connect(path)) as reader:
        reader.executescript("BEGIN; SELECT * FROM turns")

        def tell(line):
            lines.append(line)
            if len(lines) == 5:
                reader.rollback()

        with patch("gateway.store.forget.procedure.TELL_EVERY_S", 0.1):
            report = await forget(database, [], "U7", tell)
    await database.close()
    assert (report.unfinished, len(lines) >= 5) == ([], True)
