import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from gateway.store import schema
from gateway.store.bot_store import BotStore
from gateway.store.database import create_database
from gateway.store.errors import StoreRefused
from gateway.store.offline import diagnose
from gateway.store.tables import REVISIONS, metadata
from tests.gateway.store.samples import BOT, assert_filled, contents, execute, load_dump, on
from tests.real.postgres import PASSWORD

ADD_COLUMN = 'op.execute("ALTER TABLE channel_state ADD COLUMN note TEXT")'


@pytest.fixture
def release(tmp_path, monkeypatch):
    """`release(code, ...)` makes this a later release, with one further migration for each piece of code."""

    def add(*bodies):
        folder, revisions = shutil.copytree(schema.MIGRATIONS, tmp_path / "100% later"), list(REVISIONS)
        for number, body in enumerate(bodies, 9001):
            header = f"from alembic import op\nrevision, down_revision = '{number}', '{revisions[-1]}'"
            (folder / "versions" / f"v{number}.py").write_text(f"{header}\ndef upgrade():\n    {body}\n")
            revisions.append(str(number))
        monkeypatch.setattr(schema, "MIGRATIONS", folder)
        monkeypatch.setattr(schema, "REVISIONS", tuple(revisions))

    return add


def layout(db):
    inspector = inspect(db)
    parts = ("columns", "pk_constraint", "indexes", "unique_constraints")
    found = {part: getattr(inspector, f"get_multi_{part}")() for part in parts}
    sql = "SELECT name, sql LIKE '%AUTOINCREMENT%' FROM sqlite_master ORDER BY 1"
    return plain(found), db.exec_driver_sql(sql).all() if db.dialect.name == "sqlite" else None


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else str(value)


async def test_the_migrations_build_the_schema_that_the_tables_declare(store_url):
    await on(store_url, schema.prepare)
    declared = await on(store_url, layout)
    await on(
        store_url, execute(*(f"DROP TABLE {name}" for name in (*reversed(metadata.sorted_tables), "alembic_version")))
    )
    await on(store_url, schema.migrate)
    assert await on(store_url, layout) == declared


def test_every_migration_is_listed():
    scripts = ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == REVISIONS


async def test_a_store_of_the_first_schema_keeps_opening(store_url, connect):
    await load_dump(store_url)
    await assert_filled(BotStore(await connect(store_url), BOT))


async def test_an_upgrade_keeps_every_record(store_url, connect, release):
    await load_dump(store_url)
    release(ADD_COLUMN, "op.execute(\"UPDATE channel_state SET note = 'moved'\")")
    database = await connect(store_url)
    await assert_filled(BotStore(database, BOT))
    assert (await database.run(contents))["channel_state"][0]["note"] == "moved"
    assert await database.run(schema.revision_of) == "9002"


async def test_sqlite_is_backed_up_before_an_upgrade(tmp_path, connect, release):
    await load_dump(url := f"sqlite:///{tmp_path}/store.db")
    before = await on(url, contents)
    release('op.execute("DELETE FROM turns")')
    await connect(url)
    [backup] = tmp_path.glob("store.db.schema-*")
    assert (backup.name, backup.stat().st_mode & 0o777) == ("store.db.schema-0001.bak", 0o600)
    assert await on(f"sqlite:///{backup}", contents) == before


async def test_no_upgrade_without_a_backup(tmp_path, connect, release):
    await load_dump(url := f"sqlite:///{tmp_path}/store.db")
    (tmp_path / "store.db.schema-0001.bak").mkdir()
    release(ADD_COLUMN)
    with pytest.raises(StoreRefused, match=r"unchanged.*store\.db\.schema-0001\.bak"):
        await connect(url)
    assert await on(url, schema.revision_of) == "0001"


@pytest.mark.parametrize("failure", ['op.execute("SELECT missing FROM inbox")', "raise KeyError('missing')"])
async def test_a_failed_upgrade_changes_nothing(store_url, connect, release, failure):
    await load_dump(store_url)
    before = await on(store_url, contents)
    release(ADD_COLUMN, f'op.drop_table("facts"); {failure}')
    with pytest.raises(StoreRefused, match=r"from schema 0001 to 9002, and is unchanged: .*missing"):
        await connect(store_url)
    assert await on(store_url, contents) == before


@pytest.mark.parametrize(
    ("statements", "why"),
    [
        (("CREATE TABLE alembic_version (version_num TEXT)", "INSERT INTO alembic_version VALUES ('9001')"), "newer"),
        (("CREATE TABLE turns (id INTEGER)",), "`turns` that is not Draftwire's"),
    ],
)
async def test_a_newer_or_foreign_database_is_refused_untouched(store_url, connect, tmp_path, statements, why):
    async def state():
        return await on(store_url, contents), [file.read_bytes() for file in tmp_path.glob("*.db")]

    await on(store_url, execute(*statements))
    before = await state()
    with pytest.raises(StoreRefused, match=why):
        await connect(store_url)
    assert why in (await diagnose(store_url)).message
    assert await state() == before


@pytest.mark.postgres
async def test_replicas_that_start_together_create_and_upgrade_once(postgres_url, connect, release):
    await asyncio.gather(*(connect(postgres_url) for _ in range(4)))
    release(ADD_COLUMN)
    await asyncio.gather(*(connect(postgres_url) for _ in range(4)))
    assert (await on(postgres_url, contents))["alembic_version"] == [{"version_num": "9001"}]


def test_alembic_and_the_dialect_of_postgresql_are_imported_only_when_needed(store_url):
    code = """
import asyncio, sys
import gateway.app.daemon
from gateway.store.database import create_database

async def main():
    for _ in ("new", "current"):
        await (database := create_database(sys.argv[1])).open()
        await database.close()

asyncio.run(main())
assert "alembic" not in sys.modules
assert ("sqlalchemy.dialects.postgresql" in sys.modules) == sys.argv[1].startswith("postgresql")
"""
    subprocess.run([sys.executable, "-c", code, store_url], check=True)


async def test_a_new_sqlite_store_is_private_and_durable(tmp_path, connect):
    database = await connect(f"sqlite:///{tmp_path}/new/folder/store.db")
    pragmas = ("PRAGMA journal_mode", "PRAGMA synchronous")
    assert await database.run(lambda db: [db.exec_driver_sql(pragma).scalar() for pragma in pragmas]) == ["wal", 2]
    assert database.path.stat().st_mode & 0o777 == 0o600


async def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path, connect):
    (path := Path(tmp_path, "notes.txt")).write_text(text := "Buy milk.\n" * 100)
    with pytest.raises(StoreRefused, match=r"notes\.txt: file is not a database\. Check storage\.url"):
        await connect(f"sqlite:///{path}")
    assert path.read_text() == text


@pytest.mark.parametrize(("path", "why"), [("folder", "unable to open"), ("file/store.db", "cannot write to")])
async def test_a_path_that_cannot_hold_a_store_is_refused(tmp_path, connect, path, why):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(StoreRefused, match=why):
        await connect(f"sqlite:///{tmp_path / path}")


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        (PASSWORD, f"{PASSWORD}x", "password authentication failed"),
        ("/postgres", "/misspelt", 'database "misspelt" does not exist'),
        ("/postgres", "/postgres?sslmode=maybe", "sslmode"),
        ("/postgres", "/postgres?colour=red", "colour"),
    ],
)
async def test_a_wrong_postgres_url_is_refused_with_its_cause(postgres, connect, old, new, why):
    postgres.start()
    url = postgres.url("postgres").replace(old, new)
    with pytest.raises(StoreRefused, match=why) as refusal:
        await connect(url)
    assert PASSWORD not in str(refusal.value)
    assert await diagnose(url) == ("error", str(refusal.value))


@pytest.mark.parametrize("url", ["postgresql://me:secret@127.0.0.1:port/db", "postgresql://127.0.0.1:99999/db", "x"])
def test_an_unreadable_url_is_refused_without_being_repeated(url):
    with pytest.raises(StoreRefused, match="neither sqlite") as refusal:
        create_database(url)
    assert "secret" not in str(refusal.value)
