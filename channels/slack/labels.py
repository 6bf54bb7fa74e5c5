"""Looks up the names of the channels and user groups that a message mentions by id alone."""

import asyncio
import re
import time

import structlog

from channels.caching import remember
from channels.errors import ChannelError
from channels.slack.api import BEFORE_ACK_TIMEOUT_S, WebApi
from config.payloads import Json

UNLABELLED = re.compile(r"<(?:#|!subteam\^)([CGS]\w+)\|?>")
MAX_LOOKED_UP = 5
CACHE_SIZE = 4096
CACHE_S = 3600
PAUSE_S = 60
log = structlog.get_logger()


class Labels:
    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._known: dict[str, tuple[float, str]] = {}

    async def of(self, text: str) -> dict[str, str]:
        """By id. A name is empty where Slack does not give it."""
        ids = list(dict.fromkeys(UNLABELLED.findall(text)))
        stale = [id for id in ids if id not in self._known or self._known[id][0] < time.monotonic()]
        await asyncio.gather(*map(self._look_up, stale[:MAX_LOOKED_UP]))
        return {id: self._known[id][1] for id in ids if id in self._known}

    async def _look_up(self, id: str) -> None:
        try:
            async with asyncio.timeout(BEFORE_ACK_TIMEOUT_S):
                names, keep_s = {id: ""} | await self._names(id), CACHE_S
        except (ChannelError, TimeoutError) as error:
            log.info("slack name not looked up", id=id, cause=str(error) or "timed out")
            names, keep_s = {id: ""}, PAUSE_S
        for each, name in names.items():
            remember(self._known, each, (time.monotonic() + keep_s, name), CACHE_SIZE)

    async def _names(self, id: str) -> dict[str, str]:
        if id.startswith("S"):
            groups: list[Json] = (await self._api.read("usergroups.list")).get("usergroups", [])
            return {group["id"]: group["handle"] for group in groups}
        channel: Json = (await self._api.read("conversations.info", channel=id)).get("channel", {})
        # Slack hides a private channel's name from those who are not in it, and so must the bot.
        return {id: channel["name"]} if channel.get("is_private") is False else {}
