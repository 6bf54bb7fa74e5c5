"""Who holds the roles that the channel names. A direct message gives no roles, so the sender's server is asked."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeVar

import structlog

from channels.caching import remember
from channels.discord.client import GatewayClient
from channels.discord.members import Members
from channels.errors import ChannelError, Unavailable, within
from channels.inbound import Click, Inbound, Reaction, Sender
from config.people import ROLE, UNKNOWN_ROLES

Sent = TypeVar("Sent", bound=Inbound | Click | Reaction)
CACHE_S = 60
CACHE_SIZE = 4096
LOOKUP_TIMEOUT_S = 2.0
log = structlog.get_logger()


class Roles:
    def __init__(self, client: GatewayClient, members: Members, wanted: Callable[[], Collection[str]]) -> None:
        """`wanted` gives the ids in the channel's `roles`. Only a server that has such a role is asked."""
        self._client = client
        self._members = members
        self._wanted = wanted
        self._held: dict[tuple[str, str], tuple[float, list[str]]] = {}
        """By server and user."""
        self._holders: dict[str, tuple[float, list[str]]] = {}

    def server_of(self, role: str) -> str | None:
        servers = (server for shard in self._client.shards for server in shard.guilds)
        return next((str(server.id) for server in servers if server.get_role(int(role))), None)

    async def of(self, sender: Sender) -> Sender:
        """Raises `ChannelError` where Discord does not say."""
        if not (wanted := self._wanted()):
            return sender
        if all(server.unavailable for shard in self._client.shards for server in shard.guilds):
            raise Unavailable("the bot's servers are not known yet")
        servers = set(filter(None, map(self.server_of, wanted)))
        held = [role for server in sorted(servers) for role in await self._held_in(server, sender.id)]
        return replace(sender, groups=tuple(ROLE + role for role in held if role in wanted))

    async def holders_of(self, role: str) -> list[str] | None:
        """None if no server has such a role."""
        if not (server := self.server_of(role)):
            return None
        until, holders = self._holders.get(role, (float("-inf"), []))
        if until < time.monotonic():
            holders = await self._members.with_role(server, role)
            self._holders[role] = (time.monotonic() + CACHE_S, holders)
        return holders

    async def added_to(self, message: Sent) -> Sent:
        if not message.route.private:
            return message
        try:
            return replace(message, sender=await within(LOOKUP_TIMEOUT_S, self.of(message.sender)))
        except ChannelError as error:
            log.warning("roles not looked up", user=message.sender.id, cause=str(error))
            return replace(message, sender=replace(message.sender, groups=(UNKNOWN_ROLES,)))

    async def _held_in(self, server: str, user: str) -> list[str]:
        until, roles = self._held.get((server, user), (float("-inf"), []))
        if until < time.monotonic():
            member = await self._members.fetch(server, user)
            roles = list(map(str, member["roles"])) if member else []
            remember(self._held, (server, user), (time.monotonic() + CACHE_S, roles), CACHE_SIZE)
        return roles
