"""Takes a person out of a backup that an upgrade made, and leaves it fit for the older release that would open it.

Erasure knows only today's schema. So it is rehearsed: the backup is upgraded and the person is erased, the changes are
noted, and all of it is rolled back. The same changes are then made to the old tables. A second rehearsal must find
nothing, which guards against a migration that moves records where this file does not follow them.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from sqlalchemy import Connection, MetaData, Table, select, text, type_coerce
from sqlalchemy.types import NullType

from gateway.store import schema
from gateway.store.errors import StoreRefused
from gateway.store.forget.erasure import Erasure
from gateway.store.forget.traces import Traces
from gateway.store.keys import key_part
from gateway.store.scope import under
from gateway.store.tables import inbox, metadata, summaries, turns

Key = tuple[Any, ...]
Fingerprints = dict[Key, tuple[int, ...]]
"""By primary key, a hash of each of a row's values, because the values themselves may not fit in memory."""
Changes = dict[Key, dict[str, Any] | None]
"""By primary key, the new values of a table's changed rows. None stands for a deleted row."""


def clean_backup(db: Connection, bots: list[str], person: str) -> bool:
    """Gives whether the backup held anything of the person. Raises `StoreRefused` if something would stay."""
    old = MetaData()
    old.reflect(db)
    is_first_schema = schema.revision_of(db) == "0001"
    with _upgraded(db):
        before = _watch_rows(db)
        jobs = (
            {row.id: (row.bot, row.key) for row in db.execute(select(*inbox.c["id", "bot", "key"]))}
            if is_first_schema
            else {}
        )
        removed = _erase(db, bots, person)
        changes = {table: _changes(db, table, before[table.name]) for table in metadata.sorted_tables}
        kept_turns = _kept_turns(db, changes[turns]) if is_first_schema else set()
    if is_first_schema:
        _clean_first_schema(db, person, kept_turns, {jobs[job] for (job,) in changes[inbox]})
        changes[inbox] = dict.fromkeys(changes[inbox])
    else:
        _clean_conversations(db, old, bots, person, {turn for (turn,) in changes[turns]})
    for table, rows in changes.items():
        if table.name in old.tables:
            _apply(db, old.tables[table.name], table.primary_key.columns.keys(), rows)
    with _upgraded(db):
        if left := _erase(db, bots, person):
            raise StoreRefused(f"it would keep {', '.join(left)}")
    return bool(removed)


@contextmanager
def _upgraded(db: Connection) -> Iterator[None]:
    """Gives the backup today's schema, and afterwards undoes that with all that was done in the block."""
    with db.begin_nested() as rehearsal:
        schema.migrate(db)
        yield
        rehearsal.rollback()


def _erase(db: Connection, bots: list[str], person: str) -> Counter[str]:
    return sum((Erasure(db, bot, Traces(person)).run() for bot in bots), Counter[str]())


def _watch_rows(db: Connection) -> dict[str, Fingerprints]:
    """By table, what each row held before it was first changed or deleted. It fills until the rehearsal ends."""
    before: dict[str, Fingerprints] = defaultdict(dict)

    def note(name: str, *values: Any) -> None:
        columns = metadata.tables[name].columns
        row = dict(zip(columns.keys(), values, strict=True))
        key = tuple(row[column.name] for column in metadata.tables[name].primary_key)
        before[name].setdefault(key, tuple(hash(repr(value)) for value in values))

    cast(sqlite3.Connection, db.connection.driver_connection).create_function("note_row", -1, note)
    for table in metadata.sorted_tables:
        values = ", ".join(f'old."{column.name}"' for column in table.columns)
        for event in ("UPDATE", "DELETE"):
            db.exec_driver_sql(
                f'CREATE TEMP TRIGGER watch_{event}_{table.name} BEFORE {event} ON main."{table.name}" '
                f"BEGIN SELECT note_row('{table.name}', {values}); END"
            )
    return before


def _changes(db: Connection, table: Table, before: Fingerprints) -> Changes:
    # The triggers saw the values as SQLite stores them, so they are compared in that form.
    stored = select(*(type_coerce(column, NullType()).label(column.name) for column in table.columns))
    changes: Changes = {}
    for key, hashes in before.items():
        this = [column == value for column, value in zip(table.primary_key, key, strict=True)]
        if not (row := db.execute(stored.where(*this)).first()):
            changes[key] = None
            continue
        values = zip(table.columns.keys(), row, hashes, strict=True)
        if changed := {name: value for name, value, earlier in values if hash(repr(value)) != earlier}:
            changes[key] = changed
    return changes


def _kept_turns(db: Connection, changed: Changes) -> set[int]:
    untouched = {turn for turn in db.scalars(select(turns.c.id)) if (turn,) not in changed}
    return untouched.union(db.scalars(select(summaries.c.through)))


def _apply(db: Connection, table: Table, key_names: list[str], changes: Changes) -> None:
    for key, values in changes.items():
        this = [table.c[name] == value for name, value in zip(key_names, key, strict=True)]
        if values is None:
            db.execute(table.delete().where(*this))
        elif known := {name: value for name, value in values.items() if name in table.c}:
            db.execute(table.update().where(*this).values(known))


def _clean_conversations(db: Connection, old: MetaData, bots: list[str], person: str, changed_turns: set[int]) -> None:
    """An upgrade may give a conversation a new key, or drop its summary, and then no rehearsal sees the old rows."""
    old_turns, grants = old.tables["turns"], old.tables["grants"]
    places = db.execute(select(old_turns.c.id, old_turns.c.conversation))
    for key in {key for turn, key in places if turn in changed_turns}:
        for table in (old.tables["summaries"], old.tables["agent_sessions"]):
            db.execute(table.delete().where(table.c.conversation == key))
    for bot in bots:
        db.execute(grants.delete().where(under(grants.c.conversation, bot), grants.c.asker == key_part(person)))


def _clean_first_schema(db: Connection, person: str, kept_turns: set[int], changed_jobs: set[Key]) -> None:
    """Its turns and summaries were rows of `history`, and each reply was a row of `deliveries`."""
    for turn in set(db.scalars(text("SELECT turn FROM history"))) - kept_turns:
        db.execute(text("DELETE FROM history WHERE turn = :turn"), {"turn": turn})
    for delivery, bot in db.execute(text("SELECT id, bot FROM deliveries")).all():
        if (bot, delivery.removeprefix(f"{bot}/").removesuffix("/")) in changed_jobs:
            db.execute(text("DELETE FROM deliveries WHERE id = :id"), {"id": delivery})
    db.execute(text("UPDATE conversations SET last_asker = '' WHERE last_asker = :person"), {"person": person})
