"""discord.py's client, cut down to a source of raw events.

It relies on five things that the SDK does not document, each explained where it is used: the two addresses, its JSON
reader, the table of event parsers, the number of shards, and when `connect` calls `dispatch` and `close`.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import aiohttp
import discord
import yarl

from channels.base import Sink
from channels.clock import ClockDifference
from channels.discord.errors import FAILURES, translate
from channels.discord.rest import RestApi, TakeSlot, response_trace
from channels.discord.settings import DiscordSettings
from channels.errors import Unavailable
from channels.http import clock_ahead_s
from config.network import proxy_for, through
from config.payloads import Json, parse

# The SDK's pauses between attempts grow to a quarter of an hour, long after the session can be resumed.
RESUME_ATTEMPTS = 6
LOGIN_TIMEOUT_S = 40


class GatewayClient(discord.Client):
    """Caches servers, channels, threads and roles, but no members and no messages.

    It is one shard. The first shard also makes the REST calls, and looks into the caches of all.
    """

    clock_ahead_s = ClockDifference()

    def __init__(self, settings: DiscordSettings, slot: TakeSlot) -> None:
        # The SDK has no setting for these two addresses, so they hold for the whole process.
        discord.http.Route.BASE = settings.api_base_url.rstrip("/")
        discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(settings.gateway_url)
        # The SDK's own reader would end the session on half of a surrogate pair in any event.
        discord.utils._from_json = parse  # type: ignore[assignment]
        # The bot joins no voice channel, so warnings about the libraries for that would mislead.
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        trace = response_trace()
        trace.on_request_end.append(self._compare_clocks)
        super().__init__(
            intents=discord.Intents(
                guilds=True, messages=True, reactions=True, message_content=settings.message_content_intent
            ),
            max_messages=None,
            member_cache_flags=discord.MemberCacheFlags.none(),
            chunk_guilds_at_startup=False,
            guild_ready_timeout=0,
            max_ratelimit_timeout=30,
            enable_debug_events=True,  # This is the only way to see heartbeats.
            http_trace=trace,
            **through(proxy_for(settings.api_base_url, settings.proxy)),
        )
        self.rest = RestApi(self.http, slot)
        self.shards = [self]
        self.in_session = asyncio.Event()
        self._settings = settings
        self._slot = slot
        self._sink: Sink | None = None
        self._drops = 0

    @property
    def bot_id(self) -> str:
        assert self.user, "the client has not logged in"
        return str(self.user.id)

    async def log_in(self) -> None:
        try:
            async with asyncio.timeout(LOGIN_TIMEOUT_S):
                await self.login(self._settings.token.get_secret_value())
        except FAILURES as error:
            raise translate(error) from error

    def divide(self, count: int) -> list["GatewayClient"]:
        """Makes this the first of `count` shards, and gives them all. The caller logs the others in."""
        shards = [self, *(GatewayClient(self._settings, self._slot) for _ in range(count - 1))]
        for number, shard in enumerate(shards):
            shard.shards = shards
            shard.shard_id = number if count > 1 else None
            # The SDK takes this only when a client is made, and Discord tells it only to one that has logged in.
            shard._connection.shard_count = count
        return shards

    def get_guild(self, id: int, /) -> discord.Guild | None:
        return discord.Client.get_guild(self.shards[(id >> 22) % len(self.shards)], id)

    def get_channel(self, id: int, /) -> Any:
        return next(filter(None, (discord.Client.get_channel(shard, id) for shard in self.shards)), None)

    def now(self) -> float:
        """The time on Discord's clock."""
        return time.time() - self.clock_ahead_s

    async def _compare_clocks(self, _: aiohttp.ClientSession, __: object, trace: aiohttp.TraceRequestEndParams) -> None:
        # Only the login is used. The header has whole seconds, so later readings would make the time jump about.
        if self.user is None:
            self.clock_ahead_s = clock_ahead_s(trace.response.headers.get("Date"))

    async def stream(self, sink: Sink, handlers: dict[str, Callable[[Json], None]]) -> None:
        """Calls the handlers in the gateway's order, from the first event on, until the session cannot be resumed."""
        self._sink = sink
        self._drops = 0
        # These replace the SDK's own parsers, whose models would be built only to be thrown away, and which would
        # end the connection on a message that they cannot parse.
        self._connection.parsers.update(handlers)
        try:
            await self.connect()
        except FAILURES as error:
            raise translate(error) from error
        finally:
            self._sink = None
            self.in_session.clear()
            socket, self.ws = self.ws, None  # type: ignore[assignment]
            if socket:
                await asyncio.wait([self.rest.spawn(socket.close(code=1000))], timeout=1)

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        """Takes the SDK's events at once and in order. Its own `dispatch` would start a task for each."""
        if self._sink is None:
            return
        if event == "connect":
            self._sink.catch_up()
        if event in ("connect", "resumed"):
            self._drops = 0
            self.in_session.set()
        elif event == "disconnect":
            self._drops += 1
            self.in_session.clear()
            # With no socket yet, the SDK's own retry ends in an AttributeError.
            if self.ws is None or self._drops > RESUME_ATTEMPTS:
                raise Unavailable("Discord's gateway cannot be reached")
            # Discord asks for a reconnect several times a day, so only a failed attempt to resume is a fault.
            if self._drops > 1:
                self._sink.disconnected("the connection to Discord's gateway dropped")
        if all(shard.in_session.is_set() for shard in self.shards):
            self._sink.alive()

    async def close(self) -> None:
        """Does nothing: the SDK calls it when the gateway fails, and REST must go on working. See `release`."""

    async def release(self) -> None:
        await self.rest.close()
        await super().close()
