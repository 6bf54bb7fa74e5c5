"""What all channels share. A reply takes what it needs when it begins, so a reload never changes it midway."""

from config.loading.secrets import secrets_of
from config.schema.root import TOUR, Settings
from gateway.store.database import create_database
from gateway.store.leases import Leases
from gateway.tools.toolbox import Toolbox
from providers.base import Provider
from providers.factory import create_provider


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.secrets = secrets_of(settings)
        self.database = create_database(settings.storage.url.get_secret_value())
        self.leases = Leases(self.database)
        self.toolbox = Toolbox(settings.tools)
        self._providers = {name: create_provider(each) for name, each in settings.providers.items()}
        self._retired: list[Provider] = []

    def provider(self, name: str) -> Provider:
        if name == TOUR and name not in self._providers:
            from providers.tour import Tour

            return Tour()
        return self._providers[name]

    async def reconfigure(self, settings: Settings) -> None:
        await self.toolbox.reconfigure(settings.tools)
        kept = {n: p for n, p in self._providers.items() if settings.providers.get(n) == self.settings.providers[n]}
        # Replies in flight may still be using them.
        self._retired += [provider for name, provider in self._providers.items() if name not in kept]
        self._providers = {name: kept.get(name) or create_provider(each) for name, each in settings.providers.items()}
        self.settings, self.secrets = settings, self.secrets | secrets_of(settings)

    async def close(self) -> None:
        await self.toolbox.close()
        for provider in (*self._providers.values(), *self._retired):
            await provider.close()
        await self.database.close()
