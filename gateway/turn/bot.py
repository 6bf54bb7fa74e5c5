"""One bot, for as long as this process owns it: its platform, its records and its tasks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from channels.base import Channel
from channels.inbound import Route, Sender
from config.language import speaking
from config.schema.agents import AgentSettings
from config.schema.channels import ChannelSettings
from gateway.access import chat_settings, judge_with_pairings
from gateway.delivery.outlet import Outlet
from gateway.delivery.trail import Trail
from gateway.delivery.writer import Writer
from gateway.job import Job
from gateway.store.bot_store import BotStore
from gateway.tasks import Tasks
from gateway.turn.services import Services
from gateway.usage.meter import Meter


class CutOff(NamedTuple):
    """A reply that was being written when the lease was lost."""

    job: Job
    trail: Trail
    writing: asyncio.Task[bool]
    """It runs on only if a send is under way."""


class Bot:
    def __init__(self, channel: Channel[Any], services: Services, store: BotStore, owned: Callable[[], bool]) -> None:
        self.channel, self.services, self.store, self.owned = channel, services, store, owned
        self.outlet = Outlet(channel, store.platform.pause, owned, store.inbox.unclaimed, services.cpu)
        self.tasks = Tasks()
        self.open_messages: dict[int, asyncio.Event] = {}
        """By job, for each task that waits for a client's next text: what tells it that one has been stored."""
        self.repairs = 0
        """How many of its tasks are repairs."""
        self.writers: dict[int, Writer] = {}
        """By job."""
        self.cut_off: list[CutOff] = []
        self.owned_since = time.time()
        self.closing = False
        """Its tasks are being cancelled. What they leave unfinished is recovered, so they record nothing more."""

    @property
    def settings(self) -> ChannelSettings:
        settings: ChannelSettings = self.channel.settings
        return settings

    @property
    def is_busy(self) -> bool:
        """Some task will end by itself. An open message or a repair may not, and loses nothing when cancelled."""
        return len(self.tasks) > len(self.open_messages) + self.repairs

    async def admits(self, route: Route, sender: Sender) -> bool:
        return await judge_with_pairings(self.settings, route, sender, self.store.pairings) == "admitted"

    def speaking_to(self, job: Job) -> AbstractContextManager[None]:
        """Inside it, the gateway's sentences are in the language of the job's author or chat."""
        return speaking(self.services.settings.language_of(self.settings, job.route.chat, job.author.language))

    def meter(self, job: Job) -> Meter:
        return Meter(self.services.ledger, self.store.bot, self.channel.name, job)

    def agent_for(self, route: Route) -> AgentSettings:
        return self.services.settings.agents[self.agent_name(route)]

    def agent_name(self, route: Route) -> str:
        return chat_settings(self.settings, route).agent or self.settings.agent
