"""The SDK's client, cut down to a source of raw events."""

import asyncio
from collections.abc import Callable
from typing import Any

import discord
import yarl

from channels.base import Sink
from channels.discord.calls import Calls
from channels.discord.errors import FAILURES, translate
from channels.discord.inbound import Payload
from channels.discord.settings import DiscordSettings
from channels.errors import Unavailable

# The SDK's pauses between attempts grow to a quarter of an hour, long after the session can be resumed.
RESUME_ATTEMPTS = 6


class Connection(discord.Client):
    """Caches servers, channels, threads and roles, but no members and no messages."""

    def __init__(self, settings: DiscordSettings) -> None:
        # Both addresses are process-wide in the SDK.
        discord.http.Route.BASE = settings.api_base_url.rstrip("/")
        discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(settings.gateway_url)
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        self.calls = Calls()
        self._sink: Sink | None = None
        self._drops = 0
        self._in_session = False
        super().__init__(
            intents=discord.Intents(guilds=True, messages=True, message_content=settings.message_content_intent),
            max_messages=None,
            member_cache_flags=discord.MemberCacheFlags.none(),
            chunk_guilds_at_startup=False,
            guild_ready_timeout=0,
            max_ratelimit_timeout=30,
            enable_debug_events=True,  # The only way to see heartbeats.
            http_trace=self.calls.trace,
        )

    @property
    def bot_id(self) -> str:
        return str(self._connection.self_id)

    async def stream(self, sink: Sink, handlers: dict[str, Callable[[Payload], None]]) -> None:
        """Calls the handlers in the gateway's order, from the first event on, until the session cannot be resumed."""
        self._sink, self._drops, self._in_session = sink, 0, False
        # These replace the SDK's own parsers, whose models would be built only to be thrown away.
        self._connection.parsers.update(handlers)
        try:
            await self.connect()
        except FAILURES as error:
            raise translate(error) from error
        finally:
            self._sink = None
            socket, self.ws = self.ws, None  # type: ignore[assignment]
            if socket:
                await asyncio.wait([self.calls.spawn(socket.close(code=1000))], timeout=1)

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        if self._sink is None:
            return
        if event == "connect":
            self._sink.catch_up()
        if event in ("connect", "resumed"):
            self._drops, self._in_session = 0, True
        elif event == "disconnect":
            self._drops, self._in_session = self._drops + 1, False
            # With no socket yet, the SDK's own retry ends in an AttributeError.
            if self.ws is None or self._drops > RESUME_ATTEMPTS:
                raise Unavailable("Discord's gateway cannot be reached")
            self._sink.disconnected("the connection to Discord's gateway dropped")
        if self._in_session:
            self._sink.alive()

    async def close(self) -> None:
        """Does nothing: the SDK calls it when the gateway fails, and REST must go on working."""

    async def release(self) -> None:
        await self.calls.close()
        await super().close()
