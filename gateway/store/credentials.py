"""Secrets that the gateway obtains itself, such as OAuth tokens. Every replica and every command shares them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import Connection, select

from gateway.store import schema
from gateway.store.database import Database, Sqlite, create_database
from gateway.store.errors import StoreRefused
from gateway.store.statements import statements_for
from gateway.store.tables import REVISIONS, credentials


class Credentials:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, name: str) -> str | None:
        query = select(credentials.c.value).where(credentials.c.name == name)
        value: str | None = await self._database.run(lambda db: db.scalar(query))
        return value

    async def compare_and_set(self, name: str, expected: str | None, value: str | None) -> bool:
        """Stores `value` only if `expected` is still there, and returns whether it was. None stands for no value."""

        def write(db: Connection) -> bool:
            unchanged = (credentials.c.name == name, credentials.c.value == expected)
            if expected is None:
                insert = statements_for(db.dialect.name).insert(credentials)
                statement = insert.values(name=name, value=value).on_conflict_do_nothing()
            elif value is None:
                statement = credentials.delete().where(*unchanged)
            else:
                statement = credentials.update().where(*unchanged).values(value=value)
            return db.scalar(statement.returning(credentials.c.name)) is not None

        return await self._database.run(write)


@asynccontextmanager
async def open_credentials(url: str, *, create: bool = True) -> AsyncIterator[Credentials]:
    async with open_beside_gateway(url, create=create) as database:
        yield Credentials(database)


@asynccontextmanager
async def open_beside_gateway(url: str, *, create: bool = True) -> AsyncIterator[Database]:
    """Opens the store beside a gateway that may be running. Raises `StoreRefused`, and never waits for a database.

    With `create`, a store that is missing or has an older schema is first prepared, as the gateway would prepare it.
    """
    database = create_database(url)
    try:
        if not await _is_current(database):
            if not create:
                raise StoreRefused("the store has not been prepared for this release yet")
            database.claim()
            await database.open()
        yield database
    finally:
        await database.close()


async def _is_current(database: Database) -> bool:
    if isinstance(database, Sqlite) and not database.path.exists():
        return False
    try:
        return await database.attempt(schema.revision_of) == REVISIONS[-1]
    except database.outages as error:
        raise database.refusal(error) from None
