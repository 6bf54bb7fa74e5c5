"""The outside agents of the whole process. A protocol's code is imported when one of its agents is first used."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from config.schema.agents import AgentSettings
from gateway.tasks import Tasks, in_thread

if TYPE_CHECKING:
    from gateway.backends.outside.call import AgentClient

_PACKAGE = "gateway.backends.outside"


async def create_client(name: str, settings: AgentSettings) -> "AgentClient":
    """Starts nothing and connects to nothing yet."""
    await in_thread(import_module, f"{_PACKAGE}.backend")
    protocol = await in_thread(import_module, f"{_PACKAGE}.{settings.type}.client")
    client: AgentClient = protocol.Client(name, settings)
    return client


class OutsideAgents:
    def __init__(self, settings: dict[str, AgentSettings]) -> None:
        self._settings = settings
        self._clients: dict[str, AgentClient] = {}
        self._users: Counter[AgentClient] = Counter()
        self._closing = Tasks()

    @asynccontextmanager
    async def use(self, name: str) -> AsyncIterator["AgentClient"]:
        """Keeps the agent's client open for the block, even if a reload replaces it."""
        settings = self._settings[name]
        if not (client := self._clients.get(name)):
            client = await create_client(name, settings)
            # Another turn, or a reload, may have come first during the import.
            if self._settings.get(name) == settings:
                client = self._clients.setdefault(name, client)
        self._users[client] += 1
        try:
            yield client
        finally:
            self._users -= Counter([client])
            self._close_if_retired(client)

    def reconfigure(self, settings: dict[str, AgentSettings]) -> None:
        self._settings = settings
        for name, client in list(self._clients.items()):
            if settings.get(name) != client.settings:
                del self._clients[name]
                self._close_if_retired(client)

    async def close(self) -> None:
        await self._closing.close()
        for client in self._clients.values():
            await client.close()

    def _close_if_retired(self, client: "AgentClient") -> None:
        if client not in self._users and client not in self._clients.values():
            self._closing.spawn(client.close())
