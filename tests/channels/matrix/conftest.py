import asyncio
import contextlib

import pytest

from channels.inbound import Said, message_of
from channels.matrix.adapter import MatrixChannel
from channels.matrix.settings import MatrixSettings
from gateway import access
from tests.daemon import until
from tests.fakes.matrix import FakeMatrix
from tests.real.matrix_client import strict_client  # noqa: F401
from tests.real.ollama import ollama  # noqa: F401
from tests.real.postgres import postgres, postgres_url  # noqa: F401
from tests.real.synapse import synapse, synapse_process  # noqa: F401


class Bot:
    """The adapter, with the sink that it feeds and the state that it keeps."""

    def __init__(self, settings):
        self.channel = MatrixChannel("bot", MatrixSettings(**settings))
        self.received, self.saved, self.polls, self.task = [], [], 0, None
        self.channel.state, self.values = self, {}
        self.store_is_up = asyncio.Event()
        self.store_is_up.set()

    async def start(self):
        """Returns once the homeserver has answered and there is a position."""
        await self.channel.open()
        polls = self.polls
        self.task = asyncio.create_task(self.channel.listen(self, {"stop": "Stops the reply"}))
        await until(lambda: self.task.done() or (self.saved and self.polls > polls))
        assert not self.task.done(), self.task.exception()

    async def stop(self):
        if self.task:
            self.task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self.task
        await self.channel.close()

    async def hears(self, key):
        """Waits until that message is received and the position is past it."""
        await until(lambda: key in self.saved[-1][1])
        return next(message for message in self.received if message.key == key)

    @property
    def texts(self):
        return [message.text for message in self.received]

    async def receive(self, *messages):
        await self.store_is_up.wait()
        self.received += [message_of(each) for each in messages if isinstance(each, Said)]

    async def admits(self, route, sender):
        return access.judge(self.channel.settings, route, sender) == "admitted"

    def alive(self):
        self.polls += 1

    async def read(self, key):
        if key == "position":
            return self.saved[-1][0] if self.saved else None
        return self.values.get(key)

    async def write(self, values, keep_s=None):
        self.values |= values
        if "position" in values:
            self.saved.append((values["position"], {message.key for message in self.received}))


@pytest.fixture
async def matrix():
    async with FakeMatrix() as fake:
        yield fake


@pytest.fixture
async def connect():
    """`await connect(fake or account, settings...)` gives a listening `Bot`."""
    bots = []

    async def start(server, values=(), **settings):
        bots.append(bot := Bot(server.config() | {"allow_from": "*"} | settings))
        bot.values.update(values)
        await bot.start()
        return bot

    yield start
    for bot in bots:
        await bot.stop()
