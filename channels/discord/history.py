"""Reads what was said before a question, and what was said while the gateway was away."""

from dataclasses import replace
from datetime import UTC, datetime

import discord
import structlog

from channels.discord import inbound
from channels.discord.client import GatewayClient
from channels.discord.mapper import EventMapper
from channels.discord.members import Members
from channels.discord.outbound import target
from channels.discord.rest import MESSAGES
from channels.errors import Forbidden, Misconfigured
from channels.inbound import Earlier, Inbound, Route
from config.language import sentence
from config.payloads import Json

log = structlog.get_logger()

PAGE, MISSED_PAGES, CHAIN_PAGES = 100, 10, 3
NO_HISTORY = sentence("the bot needs the View Channel and Read Message History permissions")
NO_CONTENT = sentence("the bot needs the Message Content Intent and `message_content_intent: true`")


class ChatHistory:
    def __init__(self, client: GatewayClient, mapper: EventMapper, members: Members) -> None:
        self._client = client
        self._mapper = mapper
        self._members = members

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        route = message.route
        # A thread has the id of the message that it was opened on, and nothing in it comes before that one.
        if route.thread and route.thread != route.reply_to:
            found = await self._thread(route, limit)
        elif message.quoted and not route.private:
            found = self._by_others(await self._chain(route.chat, message.quoted.id))[-limit:]
        else:
            return []
        return await self._mapped(found, route)

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        if not self._client.intents.message_content:
            raise Misconfigured(NO_CONTENT)
        page = await self._before(message.route.chat, message.route.reply_to)
        return await self._mapped(self._by_others(page)[-limit:], message.route)

    async def missed(self, route: Route, cursor: str, not_before: float, *, answers_unaddressed: bool) -> list[Inbound]:
        oldest = discord.utils.time_snowflake(datetime.fromtimestamp(not_before, UTC))
        messages = await self._after(target(route), max(int(cursor or 0), oldest))
        if not messages:
            return []
        location = await self._mapper.location_of(route)
        members: dict[str, Json | None] = {}
        found = []
        for message in messages:
            mapped = await self._mapper.message(message, location, inbound.epoch_s(message["timestamp"]))
            if mapped is None:
                continue
            # Unlike an event, history does not say which roles the author has.
            author = message["author"]
            if location.server and author["id"] not in members and (mapped.addressed or answers_unaddressed):
                members[author["id"]] = await self._members.fetch(location.server, author["id"])
            if (mapped.addressed or answers_unaddressed) and message["mentions"]:
                # Nor does it give nicknames, so the mentions are spelled again once those are known.
                await self._members.look_up(location.server, [message])
                mapped = await self._mapper.message(message, location, mapped.sent_at) or mapped
            sender = inbound.sender(author, members.get(author["id"]), location)
            found.append(await self._mapper.roles.added_to(replace(mapped, sender=sender)))
        return found

    async def _mapped(self, messages: list[Json], route: Route) -> list[Earlier]:
        if not self._client.intents.message_content and any(map(inbound.is_blank, messages)):
            raise Misconfigured(NO_CONTENT)
        if not messages:
            return []
        location = await self._mapper.location_of(route)
        return await self._mapper.earlier(messages, location)

    def _by_others(self, messages: list[Json]) -> list[Json]:
        return [one for one in messages if inbound.is_written(one) and one["author"]["id"] != self._client.bot_id]

    async def _thread(self, route: Route, limit: int) -> list[Json]:
        """Keeps the thread's first message however long the thread is, and whoever wrote it: it is the subject."""
        page = await self._before(route.thread, route.reply_to)
        opening = page[:1] if len(page) < PAGE else await self._page(route.thread, limit=1, after=int(route.thread) - 1)
        # Where a thread was opened on a message in its channel, its own first message only refers to that one.
        shown = [one.get("referenced_message") if one["type"] == inbound.THREAD_STARTER else one for one in opening]
        first = [one for one in shown if one and inbound.is_written(one)]
        opening_ids = [one["id"] for one in opening]
        replies = self._by_others([one for one in page if one["id"] not in opening_ids])
        surplus = max(0, len(first) + len(replies) - limit)
        return first + replies[surplus:]

    async def _chain(self, channel: str, last: str) -> list[Json]:
        # This reads a page at a time, because a call for each link would delay the reply by seconds.
        chain: list[Json] = []
        wanted: str | None = last
        for _ in range(CHAIN_PAGES):
            if wanted is None:
                break
            page = {one["id"]: one for one in await self._before(channel, str(int(wanted) + 1))}
            if wanted not in page:
                break
            while wanted in page:
                link = page[wanted]
                chain.append(link)
                wanted = (link.get("referenced_message") or {}).get("id")
        return chain[::-1]

    async def _before(self, channel_id: str, message_id: str) -> list[Json]:
        """One page of the messages before that one, or of the latest if none is named."""
        try:
            page = await self._page(channel_id, **({"before": int(message_id)} if message_id else {}))
        except Forbidden as error:
            raise Misconfigured(NO_HISTORY) from error
        # Without the permission, Discord answers with an empty page instead of an error.
        channel = None if page else self._client.get_channel(int(channel_id))
        if isinstance(channel, discord.Thread):
            channel = channel.parent
        if isinstance(channel, discord.abc.GuildChannel) and not _may_read_history(channel):
            raise Misconfigured(NO_HISTORY)
        return page

    async def _after(self, channel_id: str, after: int) -> list[Json]:
        found: list[Json] = []
        for _ in range(MISSED_PAGES):
            page = await self._page(channel_id, after=after)
            found += filter(inbound.from_person, page)
            if len(page) < PAGE:
                return found
            after = int(page[-1]["id"])
        log.warning("too many missed messages to read them all", chat=channel_id, read=PAGE * MISSED_PAGES)
        return found

    async def _page(self, channel_id: str, **query: int) -> list[Json]:
        page = await self._client.rest.get(MESSAGES, {"limit": PAGE} | query, channel_id=channel_id)
        return sorted(page, key=lambda message: int(message["id"]))


def _may_read_history(channel: discord.abc.GuildChannel) -> bool:
    return channel.permissions_for(channel.guild.me).read_message_history
