"""Looks up what an event leaves out, in the SDK's cache or else over REST, and then maps the event."""

from collections.abc import Callable
from dataclasses import replace

import discord

from channels.discord import inbound
from channels.discord.client import GatewayClient
from channels.discord.inbound import Location, Recipient
from channels.discord.members import Members
from channels.discord.outbound import target
from channels.discord.roles import Roles
from channels.discord.text import NameOf
from channels.inbound import Deletion, Earlier, Edit, Event, Inbound, Route
from config.payloads import Json

PRIVATE_THREAD = 12
THREAD_TYPES = (10, 11, PRIVATE_THREAD)
FRESH_EDIT_S = 300
"""An update that names an older edit reports something else about that message, such as a pin."""


class EventMapper:
    def __init__(
        self, client: GatewayClient, members: Members, roles: Roles, answers_unaddressed: Callable[[], bool]
    ) -> None:
        self._client = client
        self._members = members
        self.roles = roles
        self._answers_unaddressed = answers_unaddressed

    async def event(self, name: str, event: Json) -> Event | None:
        location = await self.location(event["channel_id"], event.get("guild_id"))
        if name in inbound.DELETIONS:
            return Deletion(location.chat, tuple(map(str, event.get("ids") or [event["id"]])))
        if name in inbound.CLEARINGS:
            return Deletion(location.chat, inbound.cleared_thumbs(event))
        if name in inbound.REACTIONS:
            reaction = inbound.from_reaction(event, location, removed=name == "MESSAGE_REACTION_REMOVE")
            return await self.roles.added_to(reaction) if reaction else None
        self._members.learn(location.server, event)
        if name == "INTERACTION_CREATE":
            return await self.roles.added_to(inbound.from_interaction(event, location))
        if name == "MESSAGE_UPDATE":
            return await self._edit(event, location)
        message = await self.message(event, location, self._client.now())
        return await self.roles.added_to(message) if message else None

    async def message(self, message: Json, location: Location, sent_at: float) -> Inbound | None:
        """Gives None for one that the bot can neither read nor is asked to."""
        role = await self._own_role(location.server) if message["mention_roles"] else ""
        bot = Recipient(self._client.bot_id, role, self._client.intents.message_content, self._names_in(location))
        mapped = inbound.from_message(message, location, bot, sent_at)
        # Talk that the gateway will drop is not worth a look-up.
        if mapped.quoted and (mapped.addressed or self._answers_unaddressed()):
            await self._members.look_up(location.server, [message["referenced_message"]])
            mapped = inbound.from_message(message, location, bot, sent_at)
        return None if mapped.unreadable and not mapped.addressed else mapped

    async def earlier(self, messages: list[Json], location: Location) -> list[Earlier]:
        await self._members.look_up(location.server, messages)
        name_of = self._names_in(location)
        return [inbound.earlier(message, location, name_of) for message in messages]

    def is_edit(self, update: Json) -> bool:
        """Discord also sends an update when it adds a link's preview, and when a message is pinned or gets a thread."""
        if not update.get("edited_timestamp"):
            return False
        return self._client.now() - inbound.epoch_s(update["edited_timestamp"]) < FRESH_EDIT_S

    async def _edit(self, update: Json, location: Location) -> Edit | None:
        message = await self.message(update, location, self._client.now())
        if message is None or message.unreadable:
            return None
        route = message.route
        # A thread that the bot opened on the question has the question's id, and holds the answer.
        thread = self._cached_location(update["id"], location.server)
        if thread and thread.opened_by == self._client.bot_id:
            route = thread.route(reply_to=update["id"])
        # A preview that follows an edit repeats that edit's time, so it gets the same key and is ignored.
        key = f"{message.key}:{update['edited_timestamp']}"
        return Edit(key, await self.roles.added_to(replace(message, route=route)))

    async def location(self, channel_id: str, server: str | None) -> Location:
        if not server:
            return Location(channel_id)
        return self._cached_location(channel_id, server) or await self._fetch_location(channel_id)

    async def location_of(self, route: Route) -> Location:
        """A route need not name its server, so the cache of every server is searched."""
        if route.private:
            return Location(route.chat)
        channel = self._client.get_channel(int(target(route)))
        if isinstance(channel, discord.Thread | discord.abc.GuildChannel):
            return await self.location(target(route), str(channel.guild.id))
        return await self._fetch_location(target(route))

    async def _fetch_location(self, channel_id: str) -> Location:
        channel = await self._client.rest.get("/channels/{channel_id}", channel_id=channel_id)
        if channel["type"] in THREAD_TYPES:
            ids = channel["parent_id"], channel_id, channel["guild_id"], channel["owner_id"]
            return Location(*ids, title=channel["name"], private_thread=channel["type"] == PRIVATE_THREAD)
        return Location(channel_id, server=channel.get("guild_id", ""))

    def _cached_location(self, channel_id: str, server: str) -> Location | None:
        guild = self._client.get_guild(int(server or 0))
        channel = guild.get_channel_or_thread(int(channel_id)) if guild else None
        if isinstance(channel, discord.Thread):
            ids = str(channel.parent_id), channel_id, server, str(channel.owner_id)
            return Location(*ids, title=channel.name, private_thread=channel.is_private())
        return Location(channel_id, server=server) if channel else None

    def _names_in(self, location: Location) -> NameOf:
        guild = self._client.get_guild(int(location.server or 0))

        def name_of(id: str) -> str | None:
            found = guild and (guild.get_channel_or_thread(int(id)) or guild.get_role(int(id)))
            return found.name if found else self._members.nickname(location.server, id)

        return name_of

    async def _own_role(self, server: str) -> str:
        guild = self._client.get_guild(int(server))
        if guild and not guild.unavailable:
            return str(guild.self_role.id) if guild.self_role else ""
        roles = await self._client.rest.get("/guilds/{guild_id}/roles", guild_id=server)
        return next((str(one["id"]) for one in roles if one.get("tags", {}).get("bot_id") == self._client.bot_id), "")
