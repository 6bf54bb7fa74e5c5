"""Gives each turn of one bot the backend that its agent names."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from gateway import access
from gateway.backends.clients import Clients
from gateway.backends.model import ModelBackend
from gateway.backends.outside.backend import OutsideBackend
from gateway.backends.outside.call import SessionClient
from gateway.backends.summaries import Summaries
from gateway.byte_budget import ByteBudget
from gateway.growing_share import GrowingShare
from gateway.job import Job, Question
from gateway.knowledge.library import Library
from gateway.readers.readers import Readers
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.store.keys import agent_of, conversation_key, with_agent
from gateway.store.records import Conversation
from gateway.tasks import BotTasks
from gateway.tools.toolbox import Toolbox
from gateway.turn.backend import Backend


class Backends:
    def __init__(
        self,
        store: BotStore,
        clients: Clients,
        toolbox: Toolbox,
        library: Library,
        readers: Readers,
        bytes_in_flight: ByteBudget,
        tasks: BotTasks,
    ) -> None:
        self.summaries = Summaries(clients, tasks)
        self._store = store
        self._clients = clients
        self._toolbox = toolbox
        self._library = library
        self._readers = readers
        self._bytes = bytes_in_flight
        self._tasks = tasks

    @asynccontextmanager
    async def open(self, job: Question, settings: TurnSettings, conversation: Conversation) -> AsyncIterator[Backend]:
        memory = self._readers.memory
        async with (
            aclosing(GrowingShare(memory, job.author.id)) as share,
            self._open(job, settings, conversation, share) as backend,
        ):
            yield backend
        memory.after_turn()

    @asynccontextmanager
    async def _open(
        self, job: Question, settings: TurnSettings, conversation: Conversation, share: GrowingShare
    ) -> AsyncIterator[Backend]:
        if settings.agent.is_outside:
            async with self._clients.agent(settings) as client:
                has_models = isinstance(client, SessionClient)
                model = await chosen_model(self._store, job, settings, conversation) if has_models else ""
                backend = OutsideBackend(client, self._bytes, share, self._tasks, model)
                try:
                    yield backend
                finally:
                    # A follow-up that was refused or stopped has not taken over the work that it was to steer.
                    if isinstance(client, SessionClient) and job.steers and not backend.has_handed_over:
                        client.abandon(job.conversation)
            return
        chosen, _ = await providers_for(self._store, job, settings, conversation)
        with self._clients.providers(settings, dict.fromkeys([chosen, *settings.agent.fallback])) as providers:
            yield ModelBackend(
                settings, providers, self._toolbox, self._library, self._readers, self._bytes, share, self.summaries
            )


async def providers_for(
    store: BotStore, job: Job, settings: TurnSettings, conversation: Conversation
) -> tuple[str, list[str]]:
    """The provider that answers in this conversation, and all that it may switch to."""
    agent = settings.agent
    permitted = list(dict.fromkeys([agent.provider, *agent.models]))
    chosen = await chosen_model(store, job, settings, conversation) if len(permitted) > 1 else ""
    return chosen if chosen in permitted else agent.provider, permitted


async def chosen_model(store: BotStore, job: Job, settings: TurnSettings, conversation: Conversation) -> str:
    """What `/model` chose, if anything. A reply chain follows its topic, and that or a thread follows its chat."""
    owner = access.history_owner(settings.channel, job.route, job.author.id)
    for wider in dict.fromkeys(
        conversation_key(store.bot, at, owner) for at in (job.route, replace(job.route, thread=""))
    ):
        key = with_agent(wider, agent_of(job.conversation))
        if key != job.conversation and not conversation.provider:
            conversation = await store.conversations.get(key)
    return conversation.provider
