"""The providers and outside agents of the whole process."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType

from config.schema.agents import AgentSettings
from config.schema.providers import ProviderSettings
from config.schema.root import Settings
from gateway.backends.outside.call import AgentClient
from gateway.backends.pool import Pool
from gateway.byte_budget import MemoryBudget
from gateway.settings import TurnSettings
from gateway.tasks import in_thread
from providers.base import Provider
from providers.factory import create_provider
from providers.tour import Tour

_protocols: dict[str, ModuleType] = {}
"""The protocols that have been imported, by the type of agent."""


class Clients:
    def __init__(self, settings: Settings, memory: MemoryBudget) -> None:
        self._providers = Pool(_create_provider, settings.providers)
        self._agents = Pool(partial(_create_agent, memory), settings.agents)
        self.reconfigure(settings)

    @contextmanager
    def providers(self, settings: TurnSettings, names: Iterable[str]) -> Iterator[list[Provider]]:
        """Only the scripted tour has a name without settings."""
        with ExitStack() as stack:
            yield [
                stack.enter_context(self._providers.use(name, settings.providers[name]))
                if name in settings.providers
                else Tour()
                for name in names
            ]

    @asynccontextmanager
    async def agent(self, settings: TurnSettings) -> AsyncIterator[AgentClient]:
        await _import_protocol(settings.agent)
        with self._agents.use(settings.agent_name, settings.agent) as client:
            yield client

    def reconfigure(self, settings: Settings) -> None:
        self._providers.reconfigure(settings.providers)
        self._agents.reconfigure(settings.agents)
        # Making a provider imports its format, which should not happen before somebody's first words.
        for name, each in settings.providers.items():
            with self._providers.use(name, each):
                pass

    async def close(self) -> None:
        await self._agents.close()
        await self._providers.close()


async def create_client(name: str, settings: AgentSettings) -> AgentClient:
    """Starts nothing and connects to nothing yet."""
    await _import_protocol(settings)
    return _create_agent(MemoryBudget(), name, settings)


async def _import_protocol(settings: AgentSettings) -> None:
    """A protocol may need an SDK, which is imported at its first use and away from the event loop."""
    if settings.type not in _protocols:
        _protocols[settings.type] = await in_thread(import_module, f"gateway.backends.outside.{settings.type}.client")


def _create_agent(memory: MemoryBudget, name: str, settings: AgentSettings) -> AgentClient:
    client: AgentClient = _protocols[settings.type].Client(name, settings, memory)
    return client


def _create_provider(name: str, settings: ProviderSettings) -> Provider:
    provider = create_provider(settings)
    provider.name = name
    return provider
