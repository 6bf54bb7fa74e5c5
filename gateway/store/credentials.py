"""Secrets that the gateway obtains itself, such as OAuth tokens. Every replica and every command shares them."""

from sqlalchemy import Connection, select

from gateway.store.connections import Connections
from gateway.store.database import Database
from gateway.store.errors import StoreRefused
from gateway.store.scope import insert_new
from gateway.store.sealing import SEALED, Sealer
from gateway.store.tables import credentials


class Credentials:
    def __init__(self, database: Database, secret: str | None = None) -> None:
        self._database = database
        self.sealer = Sealer(secret)
        self.connections = Connections(database, lambda: self.sealer)
        """People's own tokens, under the same secret."""

    async def get(self, name: str) -> str | None:
        """Raises `WrongSecret`."""
        query = select(credentials.c.value).where(credentials.c.name == name)
        stored: str | None = await self._database.run(lambda db: db.scalar(query))
        return stored and self.sealer.unseal(name, stored)

    def check_takes_new(self) -> None:
        """Raises `StoreRefused` if a new token would be readable in a database server's dumps."""
        if self._database.shared and not self.sealer.has_secret:
            raise StoreRefused(
                "a sign-in would be readable in every dump of PostgreSQL. Set storage.secret, the same on every "
                "replica, to the output of `openssl rand -hex 32`."
            )

    async def compare_and_set(self, name: str, expected: str | None, value: str | None) -> bool:
        """Stores `value` only if `expected` is still there, and returns whether it was. None stands for no value."""
        if expected is None:
            self.check_takes_new()
        sealed = value and self.sealer.seal(name, value)
        expected_forms = (expected, expected and self.sealer.seal(name, expected))

        def write(db: Connection) -> bool:
            unchanged = (credentials.c.name == name, credentials.c.value.in_(expected_forms))
            if expected is None:
                statement = insert_new(db, credentials).values(name=name, value=sealed)
            elif value is None:
                statement = credentials.delete().where(*unchanged)
            else:
                statement = credentials.update().where(*unchanged).values(value=sealed)
            return db.scalar(statement.returning(credentials.c.name)) is not None

        return await self._database.run(write)

    async def delete(self, name: str) -> None:
        """It also deletes a value that cannot be read."""
        await self._database.run(lambda db: db.execute(credentials.delete().where(credentials.c.name == name)))

    async def seal_all(self) -> None:
        """Encrypts the values that were stored while there was no secret."""
        if not self.sealer.has_secret:
            return
        plain = select(credentials).where(~credentials.c.value.startswith(SEALED))
        for row in await self._database.run(lambda db: db.execute(plain).all()):
            await self.compare_and_set(row.name, row.value, row.value)
