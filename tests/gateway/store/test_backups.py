"""`forget` in the copies that upgrades leave beside a SQLite store."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from gateway.store import schema
from gateway.store.database import create_database
from gateway.store.forget import backups
from gateway.store.forget.procedure import forget
from gateway.store.tables import REVISIONS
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
