"""What all the bots of one process share. `owned.py` hands each part the services that it needs."""

from config.loading.secrets import secrets_of
from config.redaction import add_secrets
from config.schema.root import Settings
from gateway.backends.clients import Clients
from gateway.byte_budget import MemoryBudget
from gateway.delivery.cpu import Cpu
from gateway.delivery.filters import ReasoningHabits
from gateway.knowledge.library import Library
from gateway.readers.readers import Readers
from gateway.store.credentials import Credentials
from gateway.store.database import create_database
from gateway.store.leases import Leases
from gateway.store.sealing import Sealer
from gateway.store.signals import Signals
from gateway.tools.toolbox import Toolbox
from gateway.usage.ledger import Ledger


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        add_secrets(secrets_of(settings))
        self.database = create_database(settings.storage.url.get_secret_value())
        self.leases = Leases(self.database)
        self.signals = Signals(self.database)
        self.cpu = Cpu()
        self.ledger = Ledger(self.database, lambda: self.settings, self.cpu)
        self.credentials = Credentials(self.database, settings.storage.secret_text)
        self.toolbox = Toolbox(settings.tools, self.credentials)
        self.reasoning_habits = ReasoningHabits()
        self.memory = MemoryBudget()
        self.clients = Clients(settings, self.memory)
        self.readers = Readers(lambda: self.settings, self.memory)
        self.library = Library(self.readers)

    async def reconfigure(self, settings: Settings) -> None:
        add_secrets(secrets_of(settings))
        await self.toolbox.reconfigure(settings.tools)
        self.credentials.sealer = Sealer(settings.storage.secret_text)
        self.clients.reconfigure(settings)
        self.library.configure(settings)
        self.settings = settings

    async def close(self) -> None:
        await self.toolbox.close()
        await self.clients.close()
        await self.library.close()
        await self.readers.close()
        await self.ledger.close()
        await self.database.close()
