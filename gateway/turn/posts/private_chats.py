"""Reaches approvers and admins, who need not have written to the bot just now."""

import asyncio
from collections import defaultdict

import structlog

from channels.errors import ChannelError
from channels.inbound import Route, Sender
from gateway.job import Notice
from gateway.store.keys import conversation_key
from gateway.turn.bot import Bot

MEMBER_LOOKUP_TIMEOUT_S = 2.0
log = structlog.get_logger()


class PrivateChats:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By person, because on some platforms two calls at once would make two chats. The settings name them all."""

    async def notice_to(self, user: str, topic: str) -> Notice | None:
        """An empty notice for a person's private chat, which is not stored yet. None if that chat cannot be found."""
        channel = self._bot.channel
        if user == "*":
            return None
        try:
            async with asyncio.timeout(channel.call_timeout_s), self._opening[user]:
                route = await channel.private_chat(user)
        except (ChannelError, TimeoutError) as error:
            log.warning("private chat not opened", channel=channel.name, user=user, cause=str(error) or "timed out")
            return None
        conversation = conversation_key(self._bot.store.bot, route)
        key, author = f"{topic}/{user}", Sender(user)
        return Notice(key=key, conversation=conversation, route=route, author=author, segments=(), topic=topic)

    async def is_in(self, route: Route, user: str) -> bool:
        """False also where the platform cannot tell."""
        try:
            async with asyncio.timeout(MEMBER_LOOKUP_TIMEOUT_S):
                return bool(await self._bot.channel.has_member(route, user))
        except (ChannelError, TimeoutError) as error:
            log.info("member not looked up", channel=self._bot.channel.name, cause=str(error) or "timed out")
            return False
