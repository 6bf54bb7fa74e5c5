"""Brings a database to this release's schema, or refuses it untouched."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import cast

import structlog
from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, func, inspect, select

from gateway.store.errors import StoreRefused, cause_of
from gateway.store.tables import REVISIONS, metadata

MIGRATIONS = Path(__file__).with_name("migrations")
CANCELLED = "cancelled"
"""The key in a SQLite connection's `info` of an event that is set when its transaction should end."""
BACKUP_STEP_PAGES = 2000
TELL_EVERY_S = 10.0
ZEROES_DELETED_ROWS = 1
"""The `user_version` of a SQLite file that has had `secure_delete` since it was made or last rewritten."""
_SCHEMA_LOCK = 0x4472616674
_version = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
log = structlog.get_logger()


def revision_of(connection: Connection) -> str | None:
    """None for a database that has none of our tables yet."""
    tables = set(inspect(connection).get_table_names())
    if _version.name not in tables:
        if taken := sorted(tables.intersection(metadata.tables)):
            raise StoreRefused(
                f"the database has a table `{taken[0]}` that is not Draftwire's; it was left untouched. "
                "Give storage.url a database of its own."
            )
        return None
    revision: str | None = connection.scalar(select(_version.c.version_num))
    if revision not in REVISIONS:
        raise StoreRefused(
            f"the store has schema {revision}, from a newer Draftwire than this one (schema {REVISIONS[-1]}) or from "
            "another program; it was left untouched. Upgrade Draftwire, restore a backup, or check storage.url."
        )
    return revision


def prepare(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
    if (revision := revision_of(connection)) is None:
        metadata.create_all(connection, checkfirst=False)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=REVISIONS[-1]))
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(f"PRAGMA user_version = {ZEROES_DELETED_ROWS}")
    elif revision != REVISIONS[-1]:
        try:
            backup = _back_up(connection, revision) if connection.dialect.name == "sqlite" else None
            log.info("upgrading the store", schema=revision, to=REVISIONS[-1], backup=backup)
            migrate(connection)
        except Exception as error:
            # A migration is arbitrary code, and whatever it raises rolls the whole upgrade back.
            raise StoreRefused(
                f"the store could not be upgraded from schema {revision} to {REVISIONS[-1]}, "
                f"and is unchanged: {cause_of(error)}"
            ) from error


def migrate(connection: Connection) -> None:
    """Runs every migration that is due, inside the caller's transaction."""
    from alembic.command import upgrade
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    upgrade(config, REVISIONS[-1])


def zeroes_deleted_rows(connection: Connection) -> bool:
    return connection.exec_driver_sql("PRAGMA user_version").scalar() == ZEROES_DELETED_ROWS


def rewrite_once(connection: Connection) -> None:
    """Rids a SQLite file of what older releases deleted. It is done now so that no reply waits for it in `forget`."""
    if zeroes_deleted_rows(connection):
        return
    began_at = told_at = time.monotonic()

    def is_cancelled() -> bool:
        nonlocal told_at
        if time.monotonic() - told_at > TELL_EVERY_S:
            told_at = time.monotonic()
            log.info("rewriting the store's file", seconds=round(told_at - began_at))
        return bool(connection.info[CANCELLED].is_set())

    cast(sqlite3.Connection, connection.connection.driver_connection).set_progress_handler(is_cancelled, 1000)
    for statement in ("COMMIT", "VACUUM", f"PRAGMA user_version = {ZEROES_DELETED_ROWS}"):
        connection.exec_driver_sql(statement)
    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()


def _back_up(connection: Connection, revision: str) -> str:
    backup = Path(f"{connection.engine.url.database}.schema-{revision}.bak")
    partial = backup.with_suffix(".partial")
    driver = cast(sqlite3.Connection, connection.connection.driver_connection)
    told_at = time.monotonic()

    def after_step(status: int, remaining: int, total: int) -> None:
        nonlocal told_at
        # A copy runs no SQL, so SQLite's own way of interrupting does not reach it.
        if (cancelled := connection.info.get(CANCELLED)) and cancelled.is_set():
            raise InterruptedError("the backup was interrupted")
        if time.monotonic() - told_at > TELL_EVERY_S:
            log.info("backing up the store", percent=100 * (total - remaining) // total)
            told_at = time.monotonic()

    try:
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        with closing(sqlite3.connect(partial)) as copy:
            driver.backup(copy, pages=BACKUP_STEP_PAGES, progress=after_step)
        return str(partial.replace(backup))
    finally:
        partial.unlink(missing_ok=True)
