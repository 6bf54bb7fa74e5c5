"""Looks up who is behind a user id with `users.info`, and remembers it for a while."""

import asyncio
import time
from typing import Literal, NamedTuple

import structlog

from channels.caching import remember
from channels.errors import ChannelError, Misconfigured, RetryAfter
from channels.inbound import Sender
from channels.slack.api import BEFORE_ACK_TIMEOUT_S, WebApi
from config.payloads import Json

log = structlog.get_logger()

CACHE_SIZE = 4096
CACHE_S = 600
MISCONFIGURED_PAUSE_S = 60
SLOW_PAUSE_S = 60


class Identity(NamedTuple):
    """The bot itself, from `auth.test`."""

    user: str
    team: str
    enterprise: str
    """Empty for a workspace that is part of no organisation."""


class People:
    def __init__(self, api: WebApi, me: Identity) -> None:
        self._api = api
        self._me = me
        self._known: dict[str, tuple[float, Sender]] = {}
        self._paused_until = 0.0
        self._slow_until = 0.0
        """After a look-up has timed out, nobody waits for a mere name until then."""

    async def find(self, user: str) -> Sender | None:
        """None when Slack does not say."""
        now = time.monotonic()
        if user in self._known and now < self._known[user][0]:
            return self._known[user][1]
        if now < self._paused_until:
            return None
        try:
            async with asyncio.timeout(BEFORE_ACK_TIMEOUT_S):
                answer = await self._api.read("users.info", user=user, include_locale="true")
        except (ChannelError, TimeoutError) as error:
            if isinstance(error, RetryAfter | Misconfigured):
                self._paused_until = now + (error.seconds if isinstance(error, RetryAfter) else MISCONFIGURED_PAUSE_S)
            elif isinstance(error, TimeoutError):
                self._slow_until = now + SLOW_PAUSE_S
            log.warning("slack user not looked up", user=user, cause=str(error) or "timed out")
            return None
        sender = self._sender(user, answer["user"])
        remember(self._known, user, (now + CACHE_S, sender), CACHE_SIZE)
        return sender

    async def name(self, user: str) -> str:
        """An old name will do, which leaves Slack's rate limit to the look-ups that access depends on."""
        if user not in self._known and time.monotonic() >= self._slow_until:
            await self.find(user)
        return self.remembered(user).name

    def remembered(self, user: str) -> Sender:
        """What was last found, however old. It serves for a name, a language and a zone, and never for access."""
        return self._known[user][1] if user in self._known else Sender(user)

    def _sender(self, user: str, info: Json) -> Sender:
        profile, organisation = info.get("profile") or {}, info.get("enterprise_user") or {}
        teams = {info.get("team_id") or self._me.team, *organisation.get("teams", ())}
        ours = self._me.team in teams or self._me.enterprise == (organisation.get("enterprise_id") or None)
        standing: Literal["member", "guest", "external"] = "member"
        if info.get("is_stranger") or not ours:
            # They write in this workspace through a shared channel, so `allow_external` extends its rule to them.
            standing, teams = "external", teams | {self._me.team}
        elif info.get("is_restricted") or info.get("is_ultra_restricted"):
            standing = "guest"
        name = profile.get("display_name") or profile.get("real_name") or info.get("name", "")
        groups = () if info.get("deleted") else tuple(f"workspace:{team}" for team in sorted(teams))
        return Sender(user, name, groups, standing, info.get("locale") or "", info.get("tz") or "")
