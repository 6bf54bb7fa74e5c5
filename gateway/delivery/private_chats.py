"""Reaches people in private, who need not have written to the bot just now."""

import asyncio
from collections.abc import Collection
from typing import Any
from weakref import WeakValueDictionary

import structlog

from channels.abilities import ListsRoles
from channels.base import Channel
from channels.errors import ChannelError, within
from channels.inbound import Route, Sender
from gateway.delivery.retrying import with_retries
from gateway.job import Notice
from gateway.store.keys import conversation_key

MEMBER_LOOKUP_TIMEOUT_S = 2.0
MAX_HOLDERS = 20
"""How many holders of a platform's role are written to."""
ATTEMPTS = 6
PATIENCE_S = 60.0
log = structlog.get_logger()


class PrivateChats:
    def __init__(self, channel: Channel[Any], bot: str) -> None:
        self._channel = channel
        self._bot = bot
        self._opening: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """By person, because on some platforms two calls at once would make two chats."""

    async def route_to(self, user: str, *, patiently: bool = False) -> Route | None:
        """None if that chat cannot be found. Only where nobody is waiting should it be tried `patiently`."""
        channel = self._channel

        async def attempt() -> Route:
            async with self._opening.setdefault(user, asyncio.Lock()):
                return await within(channel.call_timeout_s, channel.private_chat(user))

        try:
            return await with_retries(attempt, attempts=ATTEMPTS if patiently else 1, within_s=PATIENCE_S)
        except ChannelError as error:
            log.warning("private chat not opened", channel=channel.name, user=user, cause=str(error))
            return None

    async def notice_to(self, user: str, topic: str, *, patiently: bool = False) -> Notice | None:
        """An empty notice for a person's private chat, which is not stored yet. None if that chat cannot be found."""
        if not (route := await self.route_to(user, patiently=patiently)):
            return None
        conversation = conversation_key(self._bot, route)
        key, author = f"{topic}/{user}", Sender(user)
        return Notice(key=key, conversation=conversation, route=route, author=author, segments=(), topic=topic)

    async def people_in(self, entries: Collection[str]) -> list[str]:
        """The ids of those whom a list of people names, by themselves or by a role."""
        settings = self._channel.settings
        ids = [entry for entry in settings.without_roles(entries) if not settings.is_wildcard(entry)]
        return list(dict.fromkeys(user for users in await asyncio.gather(*map(self._behind, ids)) for user in users))

    async def _behind(self, id: str) -> list[str]:
        channel = self._channel
        if id not in channel.settings.platform_roles or not isinstance(channel, ListsRoles):
            return [id]
        try:
            holders = await within(MEMBER_LOOKUP_TIMEOUT_S, channel.holders_of(id))
        except ChannelError as error:
            log.warning("role not looked up", channel=self._channel.name, role=id, cause=str(error))
            return []
        return [id] if holders is None else holders[:MAX_HOLDERS]

    async def is_in(self, route: Route, user: str) -> bool | None:
        """None where the platform cannot tell."""
        try:
            return await within(MEMBER_LOOKUP_TIMEOUT_S, self._channel.has_member(route, user))
        except ChannelError as error:
            log.info("member not looked up", channel=self._channel.name, cause=str(error))
            return None
