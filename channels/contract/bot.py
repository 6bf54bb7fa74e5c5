"""An adapter on its own, connected to a peer, with a sink that keeps what it is given."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from aiohttp import web

from channels.abilities import Defers, OpensThreads
from channels.base import Button, Channel, Content
from channels.contract.peer import PRIVATE, Peer, Place
from channels.inbound import Deferred, Event, Inbound, Route, Said, Sender, message_of
from channels.registry import create_channel, installed_platforms

COMMANDS = {"stop": "Stop the reply", "new": "Start afresh"}
PATIENCE_S = 30.0


def words(text: str, *buttons: Button) -> Content:
    """Content that reads the same in every dialect."""
    return Content(text, text, buttons)


def channel_for(platform: Peer, **settings: Any) -> Channel[Any]:
    """Makes the channel as the gateway does, through the installed entry point."""
    config: dict[str, Any] = platform.config() | {"allow_from": ["*"]} | settings
    return create_channel("bot", installed_platforms()[config["type"]].settings.model_validate(config))


class MemoryState:
    """An adapter's state without a store."""

    def __init__(self, values: dict[str, str | None] | None = None) -> None:
        self.values = {} if values is None else values

    async def read(self, key: str) -> str | None:
        return self.values.get(key)

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        self.values.update(values)


class Bot:
    def __init__(self, platform: Peer, **settings: Any) -> None:
        self.platform = platform
        self.channel = channel_for(platform, **settings)
        self.received: list[Inbound] = []
        self.other_events: list[Event] = []
        self.faults: list[str] = []
        self.signs_of_life = 0
        self.channel.state = MemoryState()
        self.store_is_up = asyncio.Event()
        self.store_is_up.set()
        self.listening: asyncio.Task[None] | None = None
        self._server: web.AppRunner | None = None

    async def __aenter__(self) -> Self:
        self.id = await self.channel.open()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.hang_up()
        if self._server:
            await self._server.cleanup()
        await self.channel.close()

    async def listen(self) -> None:
        connected, signs_before = self.platform.connected, self.signs_of_life
        if self.platform.calls_webhook:
            connected = None
            await self._serve_webhook()
        if connected:
            connected.clear()
        self.listening = asyncio.create_task(self.channel.listen(self, COMMANDS))
        await self.until(connected.is_set if connected else lambda: self.signs_of_life > signs_before, "a connection")

    async def _serve_webhook(self) -> None:
        if not self._server:
            app = web.Application()
            app.router.add_post("/webhooks/bot", self._webhook)
            self._server = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
            await self._server.setup()
            await web.TCPSite(self._server, "127.0.0.1", 0).start()
        self.platform.webhook_at(f"http://127.0.0.1:{self._server.addresses[0][1]}/webhooks/bot")

    async def _webhook(self, request: web.Request) -> web.StreamResponse:
        return await self.channel.webhook(request, self)

    async def hang_up(self) -> None:
        listening, self.listening = self.listening, None
        if listening and listening.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                await listening

    async def until(self, condition: Callable[[], object], what: str) -> None:
        """Raises at once what `listen` raises meanwhile."""
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if self.listening and self.listening.done():
                raise self.listening.exception() or AssertionError("listen returned")
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            await asyncio.sleep(0.02)

    async def heard(self, condition: Callable[[Inbound], object]) -> Inbound:
        """Waits for the first message that meets the condition."""
        await self.until(lambda: any(map(condition, self.received)), "a message to reach the sink")
        return next(filter(condition, self.received))

    async def hear(self, text: str, place: Place = PRIVATE, **how: Any) -> Inbound:
        await self.platform.say(text, place, **how)
        return await self.heard(lambda message: text in message.text)

    async def route(self, place: Place = PRIVATE) -> Route:
        """Where the answer to a new message goes."""
        message = await self.hear(f"question {len(self.received)}.", place)
        if isinstance(self.channel, OpensThreads) and self.channel.wants_thread(message):
            message = await self.channel.open_thread(message)
        return message.route

    async def shows(self, *texts: str, place: Place = PRIVATE) -> None:
        """Waits until the bot's messages there are exactly these."""

        def shown() -> tuple[str, ...]:
            return tuple(message.text for message in self.platform.messages(place))

        try:
            await self.until(lambda: shown() == texts, "the bot's messages")
        except AssertionError:
            raise AssertionError(f"the chat shows {shown()}, and should show {texts}") from None

    # The rest is the sink.

    async def receive(self, *events: Event) -> None:
        self.received += [message_of(event) for event in events if isinstance(event, Said)]
        self.other_events += [event for event in events if not isinstance(event, Said)]
        await self.store_is_up.wait()
        for event in events:
            if isinstance(event, Deferred) and isinstance(self.channel, Defers):
                await self.channel.carry_out(event)

    async def admits(self, route: Route, sender: Sender) -> bool:
        return True

    def alive(self) -> None:
        self.signs_of_life += 1

    def disconnected(self, cause: str) -> None:
        self.faults.append(cause)

    def catch_up(self) -> None:
        pass
