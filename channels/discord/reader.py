"""Looks up what an event leaves out, and reads a channel's history."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

import discord
import structlog

from channels.discord import inbound
from channels.discord.connection import Connection
from channels.discord.errors import UNKNOWN_MEMBER, code_of
from channels.discord.inbound import Payload, Place
from channels.errors import Forbidden, Misconfigured
from channels.inbound import Earlier, Inbound, Route

log = structlog.get_logger()

PAGE, MISSED_PAGES, CHAIN_PAGES = 100, 10, 3
THREAD_TYPES = (10, 11, 12)
NO_HISTORY = "the bot needs the View Channel and Read Message History permissions"
NO_CONTENT = "the bot needs the Message Content Intent and `message_content_intent: true`"


def target(route: Route) -> str:
    """To Discord, a thread is a channel of its own."""
    return route.thread or route.chat


class Reader:
    def __init__(self, client: Connection) -> None:
        self._client, self._http, self._read = client, client.http, client.calls.read

    async def place(self, event: Payload) -> Place:
        channel_id, server = event["channel_id"], event.get("guild_id")
        if not server:
            return Place(channel_id)
        guild = self._client.get_guild(int(server))
        channel = guild.get_channel_or_thread(int(channel_id)) if guild else None
        if isinstance(channel, discord.Thread):
            return Place(str(channel.parent_id), channel_id, server, str(channel.owner_id))
        return Place(channel_id, server=server) if channel else await self._fetch_place(channel_id)

    async def message(self, message: Payload, place: Place) -> Inbound | None:
        """None for one that the bot can neither read nor is asked to."""
        role = await self._own_role(place.server) if message["mention_roles"] else ""
        mapped = inbound.from_message(message, place, self._client.bot_id, role)
        return None if mapped.unreadable and not mapped.addressed else mapped

    async def missed(self, route: Route, cursor: str, not_before: float, *, overhears: bool) -> list[Inbound]:
        """`overhears` says that a message which does not address the bot may be answered too."""
        oldest = discord.utils.time_snowflake(datetime.fromtimestamp(not_before, UTC))
        messages = await self._after(target(route), max(int(cursor or 0), oldest))
        if not messages:
            return []
        place = Place(route.chat) if route.private else await self._fetch_place(target(route))
        members: dict[str, Payload | None] = {}
        found = []
        for message in messages:
            if not (mapped := await self.message(message, place)):
                continue
            # Unlike an event, history does not say which roles the author has.
            author = message["author"]
            if place.server and author["id"] not in members and (mapped.addressed or overhears):
                members[author["id"]] = await self._member(place.server, author["id"])
            sender = inbound.sender(author, members.get(author["id"]), place)
            found.append(
                replace(mapped, sender=sender, sent_at=datetime.fromisoformat(message["timestamp"]).timestamp())
            )
        return found

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        route = message.route
        try:
            # A thread has the id of the message that it was opened on, and that one lies outside it.
            if route.thread and route.thread != message.key:
                found = await self._thread(route.thread, int(message.key))
            elif message.quoted and not route.private:
                found = await self._chain(route.chat, message.quoted.id)
            else:
                return []
        except Forbidden as error:
            raise Misconfigured(NO_HISTORY) from error
        others = [one for one in found if one["author"]["id"] != self._client.bot_id][-limit:]
        if any(inbound.is_hidden(one) for one in others):
            raise Misconfigured(NO_CONTENT)
        return [inbound.earlier(one) for one in others]

    async def _thread(self, thread: str, before: int) -> list[Payload]:
        page = await self._before(thread, before)
        shown = (one.get("referenced_message") if one["type"] == inbound.THREAD_STARTER else one for one in page)
        return [one for one in shown if one and one["type"] in inbound.WRITTEN]

    async def _chain(self, channel: str, last: str) -> list[Payload]:
        # A page at a time, since a call for each link would delay the reply by seconds.
        chain: list[Payload] = []
        wanted: str | None = last
        for _ in range(CHAIN_PAGES):
            if wanted is None:
                break
            page = {one["id"]: one for one in await self._before(channel, int(wanted) + 1)}
            if wanted not in page:
                break
            while wanted in page:
                chain.append(link := page[wanted])
                wanted = (link.get("referenced_message") or {}).get("id")
        return chain[::-1]

    async def _before(self, channel_id: str, before: int) -> list[Payload]:
        page = await self._page(channel_id, before=before)
        # Without the permission, Discord answers with an empty page instead of an error.
        channel = None if page else self._client.get_channel(int(channel_id))
        if isinstance(channel, discord.Thread):
            channel = channel.parent
        if isinstance(channel, discord.abc.GuildChannel) and not _may_read_history(channel):
            raise Misconfigured(NO_HISTORY)
        return page

    async def _after(self, channel_id: str, after: int) -> list[Payload]:
        found: list[Payload] = []
        for _ in range(MISSED_PAGES):
            page = await self._page(channel_id, after=after)
            found += filter(inbound.from_person, page)
            if len(page) < PAGE:
                return found
            after = int(page[-1]["id"])
        log.warning("too many missed messages to read them all", chat=channel_id, read=PAGE * MISSED_PAGES)
        return found

    async def _page(self, channel_id: str, **bound: int) -> list[Payload]:
        page = await self._read(lambda: self._http.logs_from(channel_id, PAGE, **bound))
        return sorted(cast(list[Payload], page), key=lambda message: int(message["id"]))

    async def _fetch_place(self, channel_id: str) -> Place:
        channel: Any = await self._read(lambda: self._http.get_channel(channel_id))
        if channel["type"] in THREAD_TYPES:
            return Place(channel["parent_id"], channel_id, channel["guild_id"], channel["owner_id"])
        return Place(channel_id, server=channel.get("guild_id", ""))

    async def _own_role(self, server: str) -> str:
        """The role that Discord made for the bot. It has the bot's name, so people pick it by mistake."""
        guild = self._client.get_guild(int(server))
        if guild and not guild.unavailable:
            return str(guild.self_role.id) if guild.self_role else ""
        roles = await self._read(lambda: self._http.get_roles(server))
        return next((str(one["id"]) for one in roles if one.get("tags", {}).get("bot_id") == self._client.bot_id), "")

    async def _member(self, server: str, user: str) -> Payload | None:
        try:
            return dict(await self._read(lambda: self._http.get_member(server, user)))
        except Forbidden as error:
            if code_of(error) != UNKNOWN_MEMBER:
                raise
            return None


def _may_read_history(channel: discord.abc.GuildChannel) -> bool:
    return channel.permissions_for(channel.guild.me).read_message_history
