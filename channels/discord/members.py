"""A server's members: their roles, and the nicknames by which the server shows them.

An event gives the nicknames of its author and of those whom it mentions. A quoted message and history give none, so
they are remembered from events, and looked up for people who have not been seen.
"""

import asyncio
from contextlib import suppress

from channels.caching import remember
from channels.discord.errors import UNKNOWN_MEMBER, code_of
from channels.discord.rest import RestApi
from channels.errors import ChannelError, Forbidden
from config.payloads import Json

MAX_NICKNAMES = 20_000
PAGE_SIZE = 1000
MAX_PAGES = 5
MAX_LOOKUPS = 10
"""How many may be under way at once. They share a rate limit with the look-ups that access depends on."""
LOOKUP_WAIT_S = 1.0
"""A look-up that takes longer goes on, and serves the next question."""


class Members:
    def __init__(self, rest: RestApi) -> None:
        self._rest = rest
        self._nicknames: dict[tuple[str, str], str] = {}
        """By server and user. It is empty for someone who is known to have none."""
        self._lookups: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def fetch(self, server: str, user: str) -> Json | None:
        """None for someone who has left the server."""
        try:
            member = dict(await self._rest.get("/guilds/{guild_id}/members/{id}", guild_id=server, id=user))
        except Forbidden as error:
            if code_of(error) != UNKNOWN_MEMBER:
                raise
            member = None
        self._note(server, user, member or {})
        return member

    async def with_role(self, server: str, role: str) -> list[str]:
        """Discord cannot filter by role, and lists members only to an application with the Server Members Intent."""
        holders: list[str] = []
        after = "0"
        for _ in range(MAX_PAGES):
            try:
                page = await self._rest.get(
                    "/guilds/{guild_id}/members", {"limit": PAGE_SIZE, "after": after}, guild_id=server
                )
            except Forbidden:
                raise Forbidden("to list a role's holders, switch on Server Members Intent on the Bot page") from None
            holders += [each["user"]["id"] for each in page if role in each["roles"] and not each["user"].get("bot")]
            if len(page) < PAGE_SIZE:
                break
            after = page[-1]["user"]["id"]
        return holders

    def nickname(self, server: str, user: str) -> str:
        return self._nicknames.get((server, user), "")

    def learn(self, server: str, event: Json) -> None:
        """Takes the nicknames from a message or an interaction."""
        if member := event.get("member"):
            self._note(server, (event.get("author") or member["user"])["id"], member)
        for user in event.get("mentions") or ():
            if user.get("member"):
                self._note(server, user["id"], user["member"])

    async def look_up(self, server: str, messages: list[Json]) -> None:
        """Finds the nicknames of the people in these messages, from the last message back."""
        if not server:
            return
        users = [user for one in reversed(messages) for user in (one["author"], *(one.get("mentions") or ()))]
        people = [(server, user["id"]) for user in users if not user.get("bot")]
        unknown = [person for person in people if person not in self._nicknames]
        for person in unknown:
            if person not in self._lookups and len(self._lookups) < MAX_LOOKUPS:
                self._lookups[person] = self._rest.spawn(self._look_up(*person))
        if lookups := {self._lookups[person] for person in unknown if person in self._lookups}:
            await asyncio.wait(lookups, timeout=LOOKUP_WAIT_S)

    async def _look_up(self, server: str, user: str) -> None:
        try:
            with suppress(ChannelError):
                await self.fetch(server, user)
        finally:
            del self._lookups[server, user]

    def _note(self, server: str, user: str, member: Json) -> None:
        remember(self._nicknames, (server, user), str(member.get("nick") or ""), MAX_NICKNAMES)
