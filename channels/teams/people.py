"""What an activity does not say about its sender: whether they are a guest, and their Entra groups.

Each takes a call, so it is looked up only where a rule depends on it, and is then remembered for a while.
"""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import structlog

from channels.caching import remember
from channels.errors import ChannelError, Misconfigured, Unavailable, within
from channels.inbound import Earlier, Route, Sender
from channels.teams.api import Api, segment
from channels.teams.errors import NotFound
from channels.teams.settings import GUID, ORGANISATION, TeamsSettings
from config.language import sentence
from config.payloads import Json
from config.people import ROLE, UNKNOWN_ROLES

Standing = Literal["member", "guest", "external"]
LOOKUP_TIMEOUT_S = 2.0
"""A click must be answered within five seconds."""
CACHE_SIZE = 4096
STANDING_FRESH_S = 600
GROUPS_FRESH_S = 60
GROUPS_USABLE_S = 600
"""While Graph does not answer, what it last said counts for this long."""
PAUSE_S = 15
MISCONFIGURED_PAUSE_S = 300
GROUPS_A_CALL = 20
NO_GROUPS = sentence(
    "This bot cannot read Entra groups, because it lacks the Graph application permission User.ReadBasic.All or "
    "GroupMember.Read.All."
)
log = structlog.get_logger()


class People:
    def __init__(self, api: Api, settings: Callable[[], TeamsSettings]) -> None:
        self._api = api
        self._settings = settings
        self._standings: dict[str, tuple[float, Standing]] = {}
        self._groups: dict[tuple[str, frozenset[str]], tuple[float, list[str]]] = {}
        self._failure: tuple[float, ChannelError] | None = None
        """Until when Graph is not asked again, and why."""

    async def completed(self, route: Route, sender: Sender, account: str = "") -> Sender:
        """`account` is the id that Teams gave them for this bot, if it is known.

        Raises `Unavailable` if a rule might refuse them for a group that cannot be looked up just now.
        """
        settings = self._settings()
        standing = sender.standing
        if settings.asks_standing and standing == "member":
            standing = await self._standing(route, sender.id, account or sender.id)
        try:
            groups = await self._groups_of(sender.id, settings.platform_roles)
        except ChannelError as error:
            denied = (entry for _, scope in settings.scopes() for entry in scope.deny_from)
            if error.transient and any(entry.startswith(ROLE) for entry in denied):
                raise Unavailable(f"the sender's groups cannot be read: {error}") from None
            fault = NO_GROUPS if str(error) == NO_GROUPS else ""
            return replace(sender, standing=standing, groups=(ORGANISATION, UNKNOWN_ROLES), roles_fault=fault)
        held = (ORGANISATION, *(ROLE + group for group in groups))
        return replace(sender, standing=standing, groups=held, roles_fault="")

    def with_standing(self, message: Earlier) -> Earlier:
        """Makes no call, so an author who has not been looked up lately counts as an outsider."""
        read_at, standing = self._standings.get(message.author_id, (float("-inf"), "external"))
        return replace(message, standing=standing if time.monotonic() - read_at < STANDING_FRESH_S else "external")

    async def member(self, route: Route, user: str) -> Json | None:
        try:
            return await self._api.connector(
                "GET", route, f"conversations/{segment(route.chat)}/members/{segment(user)}"
            )
        except NotFound:
            return None

    async def holders_of(self, group: str) -> list[str] | None:
        try:
            answer = await self._api.graph(f"groups/{segment(group)}/transitiveMembers?$select=id", NO_GROUPS)
        except (NotFound, Misconfigured):
            # People's ids look the same, and a role that lists only people needs no permission.
            return None
        return [each["id"] for each in answer.get("value", ()) if each.get("@odata.type") == "#microsoft.graph.user"]

    async def _standing(self, route: Route, user: str, account: str) -> Standing:
        """Whoever cannot be looked up counts as an outsider."""
        if (known := self._standings.get(user)) and time.monotonic() - known[0] < STANDING_FRESH_S:
            return known[1]
        try:
            member = await within(LOOKUP_TIMEOUT_S, self.member(route, account))
        except ChannelError as error:
            log.warning("teams member not looked up", cause=str(error))
            return "external"
        if not member:
            return "external"
        role = str(member.get("userRole")).lower()
        standing: Standing = "external"
        if role == "guest" or "#EXT#" in str(member.get("userPrincipalName")).upper():
            standing = "guest"
        elif role != "anonymous" and str(member.get("tenantId")).lower() == self._settings().tenant_id:
            standing = "member"
        return remember(self._standings, user, (time.monotonic(), standing), CACHE_SIZE)[1]

    async def _groups_of(self, user: str, wanted: frozenset[str]) -> list[str]:
        if not wanted or not re.fullmatch(GUID, user):
            return []
        now = time.monotonic()
        read_at, groups = self._groups.get((user, wanted), (float("-inf"), []))
        if now - read_at < GROUPS_FRESH_S:
            return groups
        if not self._failure or now > self._failure[0]:
            try:
                groups = await within(LOOKUP_TIMEOUT_S, self._check(user, sorted(wanted)))
                return remember(self._groups, (user, wanted), (now, groups), CACHE_SIZE)[1]
            except ChannelError as error:
                log.warning("entra groups not looked up", cause=str(error))
                self._failure = now + (PAUSE_S if error.transient else MISCONFIGURED_PAUSE_S), error
        if now - read_at < GROUPS_USABLE_S:
            return groups
        raise self._failure[1].with_traceback(None)

    async def _check(self, user: str, wanted: list[str]) -> list[str]:
        batches = (wanted[start : start + GROUPS_A_CALL] for start in range(0, len(wanted), GROUPS_A_CALL))
        calls = (self._api.graph(f"users/{user}/checkMemberGroups", NO_GROUPS, {"groupIds": ids}) for ids in batches)
        try:
            return [group for answer in await asyncio.gather(*calls) for group in answer.get("value", ())]
        except NotFound:
            # They are from another organisation.
            return []
