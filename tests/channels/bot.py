"""An adapter on its own, connected to a fake platform, with a sink that keeps what it is given."""

import asyncio
import contextlib

from channels.base import Content
from channels.registry import create_channel, installed_platforms
from tests.daemon import until
from tests.fakes.platform import PRIVATE
from tests.fakes.state import MemoryState

COMMANDS = {"stop": "Stop the reply", "new": "Start afresh"}


def words(text, *buttons):
    """Content that reads the same in every dialect."""
    return Content(text, text, buttons)


def channel_for(platform, **settings):
    config = platform.config() | {"allow_from": ["*"]} | settings
    return create_channel("bot", installed_platforms()[config["type"]].settings.model_validate(config))


class Bot:
    def __init__(self, platform, **settings):
        self.platform, self.channel = platform, channel_for(platform, **settings)
        self.received, self.faults, self.signs_of_life = [], [], 0
        self.channel.state = MemoryState()
        self.store_is_up = asyncio.Event()
        self.store_is_up.set()
        self.listening = None

    async def __aenter__(self):
        self.id = await self.channel.open()
        return self

    async def __aexit__(self, *error):
        await self.hang_up()
        await self.channel.close()

    async def listen(self):
        self.platform.connected.clear()
        self.listening = asyncio.create_task(self.channel.listen(self, COMMANDS))
        await self._until(self.platform.connected.is_set)

    async def hang_up(self):
        listening, self.listening = self.listening, None
        if listening and listening.cancel():
            with contextlib.suppress(asyncio.CancelledError):
                await listening

    async def _until(self, condition):
        await until(lambda: condition() or self.listening.done())
        if not condition():
            raise self.listening.exception() or AssertionError("listen returned")

    async def heard(self, condition):
        """Waits for the first message that meets the condition."""
        await self._until(lambda: any(map(condition, self.received)))
        return next(filter(condition, self.received))

    async def hear(self, text, place=PRIVATE, **how):
        await self.platform.say(text, place, **how)
        return await self.heard(lambda message: text in message.text)

    async def route(self, place=PRIVATE):
        """Where the answer to a new message goes."""
        message = await self.hear(f"question {len(self.received)}.", place)
        if self.channel.wants_thread(message):
            message = await self.channel.open_thread(message)
        return message.route

    # The sink

    async def receive(self, *messages):
        self.received += messages
        await self.store_is_up.wait()

    async def admits(self, route, sender):
        return True

    def alive(self):
        self.signs_of_life += 1

    def disconnected(self, cause):
        self.faults.append(cause)

    def catch_up(self):
        pass
