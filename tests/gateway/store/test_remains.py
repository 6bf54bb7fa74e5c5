"""Forgotten words leave a SQLite file's bytes, and the gateway goes on writing meanwhile."""

import asyncio
import random
import sqlite3
from contextlib import closing
from unittest.mock import patch

from gateway.store import schema
from gateway.store.database import create_database
from gateway.store.forget.procedure import forget
from tests.gateway.store.samples import on

TABLE = "CREATE TABLE notes (id INTEGER PRIMARY KEY, person, words)", "CREATE INDEX by_person ON notes (person, id)"


def write_notes(db, chance, people, count):
    """Rows that grow are moved between pages, and some spill into pages of their own."""
    for _ in range(count):
        person = chance.choice(people)
        words = f"said by {person}. " * chance.choice([1, 5, 10, 20, 30, 40] * 5 + [700])
        id = db.exec_driver_sql("INSERT INTO notes VALUES (NULL, ?, ?)", (person, words)).lastrowid
        db.exec_driver_sql("UPDATE notes SET words = words || words WHERE id = ?", (id - chance.randrange(9),))


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


async def test_remains_are_cleared_in_steps_between_the_gateways_writes(tmp_path, connect):
    url, chance, others = f"sqlite:///{tmp_path}/store.db", random.Random(1), ["bob", "cai", "dee"]
    gateway = await connect(url)
    await gateway.run(lambda db: [db.exec_driver_sql(each).close() for each in TABLE])
    await gateway.run(lambda db: write_notes(db, chance, ["annika", *others], 3000))
    deleted = await gateway.run(lambda db: db.exec_driver_sql("DELETE FROM notes WHERE person = 'annika'").rowcount)
    await gateway.transact(lambda db: db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all())
    assert b"annika" in stored_bytes(tmp_path), "secure_delete alone leaves some"

    command, written = create_database(url), 0
    with (
        patch("gateway.store.forget.remains.STEP_PAGES", 50),
        patch("gateway.store.forget.procedure._vacuum", side_effect=AssertionError),
    ):
        forgetting = asyncio.create_task(forget(command, [], "annika"))
        while not forgetting.done():
            await gateway.run(lambda db: write_notes(db, chance, others, 1))
            written += 1
            await asyncio.sleep(0.005)
    await command.close()
    assert not forgetting.result().unfinished
    # These touch every page, and would write back any that the gateway still had from before.
    await gateway.run(lambda db: db.exec_driver_sql("UPDATE notes SET words = upper(words)").close())
    assert b"annika" not in stored_bytes(tmp_path)
    is_intact = "replace(words, upper('said by ' || person || '. '), '') = ''"
    checks = "PRAGMA integrity_check", f"SELECT count(*) FROM notes WHERE {is_intact}"
    found = await gateway.run(lambda db: [db.exec_driver_sql(each).scalar() for each in checks])
    assert found == ["ok", 3000 - deleted + written]


async def test_what_an_older_release_deleted_is_gone_after_the_upgrade(tmp_path, connect):
    path = tmp_path / "store.db"
    with patch.object(schema, "REVISIONS", ("0001", "0002")):
        await on(f"sqlite:///{path}", schema.migrate)
    with closing(sqlite3.connect(path)) as old:
        note = f"INSERT INTO notes VALUES (1, 'annika', '{'said by annika. ' * 50_000}')"
        old.executescript(";".join(["PRAGMA secure_delete=OFF", *TABLE, note, "DELETE FROM notes"]))
    database = await connect(f"sqlite:///{path}")
    assert b"annika" not in path.read_bytes()
    assert await database.run(schema.zeroes_deleted_rows)
