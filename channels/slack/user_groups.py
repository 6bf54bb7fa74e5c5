"""Who is in the user groups that the channel's `roles` name. Slack's events do not say, so they are looked up."""

import asyncio
import time
from collections.abc import Callable, Collection

import structlog

from channels.errors import ChannelError, Unavailable
from channels.slack.api import BEFORE_ACK_TIMEOUT_S, WebApi
from config.people import ROLE

FRESH_S = 60
USABLE_S = 600
"""While Slack does not answer, what it last said counts for this long."""
RETRY_S = 15
log = structlog.get_logger()


class UserGroups:
    """One call lists every group with its members, so Slack's limit holds however many people write."""

    def __init__(self, api: WebApi, wanted: Callable[[], Collection[str]]) -> None:
        self._api = api
        self._wanted = wanted
        self._members: dict[str, frozenset[str]] = {}
        self._usable_until = float("-inf")
        self._due_at = float("-inf")
        self._reading = asyncio.Lock()

    async def of(self, user: str) -> tuple[str, ...]:
        """As they stand in `Sender.groups`. Raises `Unavailable` if Slack has not said lately."""
        if not (wanted := self._wanted()):
            return ()
        members = await self.members()
        return tuple(ROLE + group for group in sorted(wanted) if user in members.get(group, ()))

    async def members(self) -> dict[str, frozenset[str]]:
        async with self._reading:
            if time.monotonic() >= self._due_at:
                await self._read()
        if time.monotonic() >= self._usable_until:
            raise Unavailable("the user groups cannot be read")
        return self._members

    async def _read(self) -> None:
        now = time.monotonic()
        try:
            async with asyncio.timeout(BEFORE_ACK_TIMEOUT_S):
                answer = await self._api.read("usergroups.list", include_users="true")
        except (ChannelError, TimeoutError) as error:
            log.warning("slack user groups not looked up", cause=str(error) or "timed out")
            self._due_at = now + RETRY_S
            return
        self._members = {group["id"]: frozenset(group.get("users") or ()) for group in answer["usergroups"]}
        self._due_at = now + FRESH_S
        self._usable_until = now + USABLE_S
