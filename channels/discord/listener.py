"""Takes events from the gateway, acknowledges interactions, and hands everything to the sink in order."""

import asyncio
from collections.abc import Mapping
from functools import partial

import structlog
from discord.http import Route

from channels.base import Sink
from channels.discord import inbound, outbound
from channels.discord.client import GatewayClient
from channels.discord.commands import SlashCommands
from channels.discord.mapper import EventMapper
from channels.discord.shards import stream_shards
from channels.errors import ChannelError, Unavailable
from channels.inbound import Event
from config.payloads import MALFORMED, Json

log = structlog.get_logger()

MAX_WAITING_EVENTS = 10_000
ACKNOWLEDGE_TIMEOUT_S = 10


class Listener:
    def __init__(
        self, channel_name: str, client: GatewayClient, mapper: EventMapper, sink: Sink, slash: SlashCommands
    ) -> None:
        self._name = channel_name
        self._client = client
        self._mapper = mapper
        self._sink = sink
        self._slash = slash
        # Events wait here in order, so that a slow store holds up neither heartbeats nor the answer to a click.
        self._events: asyncio.Queue[tuple[str, Json]] = asyncio.Queue(MAX_WAITING_EVENTS)

    async def run(self, commands: Mapping[str, str]) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._slash.register(commands))
                tasks.create_task(self._hand_over())
                await self._collect()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _collect(self) -> None:
        names = ["MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE"]
        names += [*inbound.DELETIONS, *inbound.REACTIONS, *inbound.CLEARINGS]
        try:
            await stream_shards(self._client, self._sink, {name: partial(self._on_event, name) for name in names})
        except ChannelError as error:
            self._sink.disconnected(str(error))
            await self._events.join()  # The next session will not send them again.
            raise

    def _on_event(self, name: str, event: Json) -> None:
        try:
            if name == "INTERACTION_CREATE":
                self._on_interaction(event)
            elif name in inbound.REACTIONS:
                if inbound.may_be_feedback(event, self._client.bot_id):
                    self._keep(name, event)
            elif name in inbound.CLEARINGS:
                if inbound.cleared_thumbs(event):
                    self._keep(name, event)
            elif name in inbound.DELETIONS or (
                (name == "MESSAGE_CREATE" or self._mapper.is_edit(event)) and inbound.from_person(event)
            ):
                self._keep(name, event)
        except MALFORMED as error:
            log.warning("unreadable event skipped", channel=self._name, type=name, cause=type(error).__name__)

    def _on_interaction(self, interaction: Json) -> None:
        if interaction["type"] == inbound.SLASH_COMMAND and self._slash.is_foreign(interaction["data"]):
            return
        if interaction["type"] in (inbound.SLASH_COMMAND, inbound.CLICK):
            self._keep("INTERACTION_CREATE", interaction)
            clicked = interaction["type"] == inbound.CLICK
            body = outbound.acknowledgement(inbound.command_of(interaction), clicked=clicked)
            path = "/interactions/{webhook_id}/{webhook_token}/callback"
            route = Route("POST", path, webhook_id=interaction["id"], webhook_token=interaction["token"])
            self._client.rest.spawn(self._acknowledge(route, body))

    def _keep(self, name: str, event: Json) -> None:
        if self._events.full():
            raise Unavailable("messages arrive faster than they can be stored")
        self._events.put_nowait((name, event))

    async def _hand_over(self) -> None:
        while True:
            batch = [await self._events.get()]
            while not self._events.empty():
                batch.append(self._events.get_nowait())
            mapped = [await self._map(name, event) for name, event in batch]
            if messages := [message for message in mapped if message]:
                await self._sink.receive(*messages)
            for _ in batch:
                self._events.task_done()

    async def _map(self, name: str, event: Json) -> Event | None:
        try:
            return await self._mapper.event(name, event)
        except ChannelError as error:
            # Without the parent of a thread, its access rules are unknown.
            log.warning("message skipped: cannot look up its channel", channel=self._name, cause=str(error))
            if error.transient:
                self._sink.catch_up()
        except Exception:
            # One payload of an unexpected shape must not end the connection and lose the events behind it.
            log.exception("discord event not handled", channel=self._name, type=name)
        return None

    async def _acknowledge(self, route: Route, body: Json) -> None:
        try:
            async with asyncio.timeout(ACKNOWLEDGE_TIMEOUT_S):
                await self._client.rest.write(route, json=body)
        except (ChannelError, TimeoutError) as error:
            log.warning("interaction not acknowledged", channel=self._name, cause=str(error))
