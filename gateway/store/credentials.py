"""Secrets that the gateway obtains itself, such as OAuth tokens. Every replica and every command shares them."""

from sqlalchemy import Connection, select

from gateway.store.database import Database
from gateway.store.statements import statements_for
from gateway.store.tables import credentials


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
