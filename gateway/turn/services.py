"""What all channels share. A reply takes what it needs when it begins, so a reload never changes it midway."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from config.loading.secrets import secrets_of
from config.redaction import add_secrets
from config.schema.providers import ProviderSettings
from config.schema.root import TOUR, Settings
from gateway.backends.registry import OutsideAgents
from gateway.byte_budget import ByteBudget
from gateway.delivery.cpu import Cpu
from gateway.delivery.reasoning_habits import ReasoningHabits
from gateway.readers.readers import Readers
from gateway.store.credentials import Credentials
from gateway.store.database import create_database
from gateway.store.leases import Leases
from gateway.store.sealing import Sealer
from gateway.tools.toolbox import Toolbox
from gateway.usage.ledger import Ledger
from providers.base import Provider
from providers.factory import create_provider

MAX_BYTES_IN_FLIGHT = 64_000_000


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        add_secrets(secrets_of(settings))
        self.database = create_database(settings.storage.url.get_secret_value())
        self.leases = Leases(self.database)
        self.cpu = Cpu()
        self.ledger = Ledger(self.database, lambda: self.settings, self.cpu)
        self.credentials = Credentials(self.database, settings.storage.secret_text)
        self.toolbox = Toolbox(settings.tools, self.credentials)
        self.agents = OutsideAgents(settings.agents)
        self._providers = {name: _provider(name, each) for name, each in settings.providers.items()}
        self.reasoning_habits = ReasoningHabits()
        self.readers = Readers(lambda: self.settings)
        self.bytes_in_flight = ByteBudget(MAX_BYTES_IN_FLIGHT)
        self._reloads = 0
        self._users = Counter[int]()
        """How much work is using providers, by the number of reloads before it began."""
        self._retired: list[tuple[int, Provider]] = []
        """Those that a reload replaced, each with the number of reloads before that one."""

    def provider(self, name: str) -> Provider:
        if name == TOUR and name not in self._providers:
            from providers.tour import Tour

            return Tour()
        return self._providers[name]

    @contextmanager
    def providers_in_use(self) -> Iterator[None]:
        """Keeps the present providers open for the block, even if a reload replaces them."""
        began = self._reloads
        self._users[began] += 1
        try:
            yield
        finally:
            self._users -= Counter([began])

    async def close_retired(self) -> None:
        oldest = min(self._users, default=self._reloads)
        unused = [provider for reloads, provider in self._retired if reloads < oldest]
        self._retired = [(reloads, provider) for reloads, provider in self._retired if reloads >= oldest]
        for provider in unused:
            await provider.close()

    async def reconfigure(self, settings: Settings) -> None:
        add_secrets(secrets_of(settings))
        await self.toolbox.reconfigure(settings.tools)
        self.credentials.sealer = Sealer(settings.storage.secret_text)
        kept = {n: p for n, p in self._providers.items() if settings.providers.get(n) == self.settings.providers[n]}
        self._retired += [(self._reloads, each) for name, each in self._providers.items() if name not in kept]
        self._reloads += 1
        self.agents.reconfigure(settings.agents)
        self._providers = {name: kept.get(name) or _provider(name, each) for name, each in settings.providers.items()}
        self.settings = settings
        await self.close_retired()

    async def close(self) -> None:
        await self.toolbox.close()
        await self.agents.close()
        await self.readers.close()
        for provider in (*self._providers.values(), *(provider for _, provider in self._retired)):
            await provider.close()
        await self.ledger.close()
        await self.database.close()


def _provider(name: str, settings: ProviderSettings) -> Provider:
    provider = create_provider(settings)
    provider.name = name
    return provider
