"""Brings a database to this release's schema, or refuses it untouched."""

from sqlalchemy import Column, Connection, MetaData, String, Table, func, inspect, select

from gateway.store.errors import StoreRefused
from gateway.store.tables import REVISIONS, metadata

_SCHEMA_LOCK = 0x4472616674
_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def revision_of(connection: Connection) -> str | None:
    """None for a database that is still empty."""
    if not inspect(connection).has_table(_version.name):
        return None
    revision: str | None = connection.scalar(select(_version.c.version_num))
    if revision not in REVISIONS:
        raise StoreRefused(
            f"the store has schema {revision}, from a newer Draftwire than this one ({REVISIONS[-1]}); "
            "it was left untouched. Upgrade Draftwire, or restore a backup."
        )
    return revision


def prepare(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
    if revision_of(connection) is None:
        metadata.create_all(connection)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=REVISIONS[-1]))
