"""`forget` and retention in the copies that upgrades leave beside a SQLite store."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from gateway.store import schema
from gateway.store.counters import DAY_S
from gateway.store.database import create_database
from gateway.store.forget import backups
from gateway.store.forget.procedure import forget
from gateway.store.tables import REVISIONS
from gateway.store.upkeep import prune
from tests.gateway.store import test_upgrade_of_rooms as rooms
from tests.gateway.store.samples import contents, on

BOT = "telegram:4242"
THEIR_WORDS = (b"teal", b"Tell me a story", b"A single dot", b"Let me check")


async def upgraded_from(revision, folder):
    """Gives a store and its backup. In both, person 1 has a private chat and person 2 has asked in a group."""
    store = folder / "store.db"
    with closing(sqlite3.connect(store)) as file:
        file.execute("PRAGMA journal_mode=WAL")
        file.executescript(Path(__file__).with_name("killed_0001_sqlite.sql").read_text())
    with patch.object(schema, "REVISIONS", (revision,)):
        await on(f"sqlite:///{store}", schema.migrate)
    backup = shutil.copy(store, folder / f"store.db.schema-{revision}.bak")
    await on(f"sqlite:///{store}", schema.migrate)
    return store, backup


async def forget_in(store, person, bot=BOT):
    database = create_database(f"sqlite:///{store}")
    try:
        return await forget(database, [bot], person)
    finally:
        await database.close()


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_backup_loses_their_words_and_keeps_its_schema_and_everybody_else(tmp_path, revision):
    store, backup = await upgraded_from(revision, tmp_path)
    shutil.copy(backup, backup.with_suffix(".partial"))
    assert all(words in backup.read_bytes() for words in THEIR_WORDS)
    before = await on(f"sqlite:///{backup}", contents)

    assert not (await forget_in(store, "nobody")).removed
    assert await on(f"sqlite:///{backup}", contents) == before

    outcome = await forget_in(store, "1")
    assert (outcome.cleaned_backups, outcome.other_copies, outcome.unfinished) == ([backup], [], [])
    assert not [words for words in THEIR_WORDS if words in everything_in(tmp_path)]
    assert b"Hello from the group." in backup.read_bytes()
    assert await on(f"sqlite:///{backup}", schema.revision_of) == revision
    assert (await on(f"sqlite:///{backup}", contents)).keys() == before.keys()

    await forget_in(store, "2")
    assert b"Hello from the group." not in everything_in(tmp_path)


async def prune_in(store, before):
    database = create_database(f"sqlite:///{store}")
    try:
        await prune(database, (time.time() - before) / DAY_S)
    finally:
        await database.close()


@pytest.mark.parametrize("revision", REVISIONS)
async def test_retention_takes_from_a_backup_what_has_expired_and_nothing_else(tmp_path, revision):
    store, backup = await upgraded_from(revision, tmp_path)
    damaged = tmp_path / "store.db.schema-0000.bak"
    damaged.write_bytes(backup.read_bytes()[100:])
    with closing(sqlite3.connect(backup)) as file, file:
        [asked_at] = file.execute("SELECT min(received_at) FROM inbox").fetchone()
        table, age = ("history", "created_at") if revision == "0001" else ("turns", "asked_at")
        file.execute(f"UPDATE {table} SET {age} = {age} + {2 * DAY_S} WHERE conversation LIKE '%/-100%'")
        if revision != "0001":
            file.execute(
                "INSERT INTO facts (bot, chat, private, author, text) VALUES (?, '1', 1, '1', 'Likes tea')", [BOT]
            )
    before = backup.read_bytes()
    assert b"Hello from the group." in before and all(words in before for words in THEIR_WORDS)

    await prune_in(store, asked_at - 60)
    assert backup.read_bytes() == before

    await prune_in(store, asked_at + DAY_S + 60)
    left = b"".join(path.read_bytes() for path in tmp_path.glob(f"{backup.name}*"))
    assert not [words for words in THEIR_WORDS if words in left]
    assert b"Hello from the group." in left and (b"Likes tea" in left) == (revision != "0001")
    await on(f"sqlite:///{backup}", schema.migrate)
    restored = await on(f"sqlite:///{backup}", contents)
    assert (len(restored["turns"]), restored["blobs"]) == (1, [])


async def test_a_backup_loses_the_summaries_of_rooms_that_the_upgrade_split(tmp_path):
    store = tmp_path / "store.db"
    with patch.object(schema, "REVISIONS", ("0001", "0002")):
        await on(f"sqlite:///{store}", schema.migrate)
    await on(f"sqlite:///{store}", rooms.fill)
    backup = shutil.copy(store, tmp_path / "store.db.schema-0002.bak")
    await on(f"sqlite:///{store}", schema.migrate)
    assert (await forget_in(store, rooms.ANN, rooms.BOT)).unfinished == []
    left = await on(f"sqlite:///{backup}", contents)
    assert (left["summaries"], left["agent_sessions"], len(left["turns"]) > 0) == ([], [], True)


async def test_the_operators_own_copy_is_named_and_left_alone(tmp_path):
    store, backup = await upgraded_from("0001", tmp_path)
    own = shutil.copy(backup, tmp_path / "store-monday.db")
    before = own.read_bytes()
    assert (await forget_in(store, "1")).other_copies == [own]
    assert own.read_bytes() == before


async def test_a_damaged_backup_leaves_the_command_unfinished(tmp_path):
    store, backup = await upgraded_from("0001", tmp_path)
    backup.write_bytes(backup.read_bytes()[100:])
    [why] = (await forget_in(store, "1")).unfinished
    assert f"{backup} could not be cleaned" in why


async def test_a_backup_in_which_something_would_stay_is_not_called_clean(tmp_path, monkeypatch):
    store, _ = await upgraded_from("0002", tmp_path)
    monkeypatch.setattr(backups, "_apply", lambda *arguments: None)
    [why] = (await forget_in(store, "1")).unfinished
    assert "it would keep turns" in why
