import pytest

from channels.contract.bot import Bot
from tests.fakes.discord import FakeDiscord
from tests.gateway.conftest import begin  # noqa: F401


class CatchingUpBot(Bot):
    sessions = 0

    def catch_up(self):
        self.sessions += 1


@pytest.fixture
async def platform():
    async with FakeDiscord() as fake:
        fake.metered = False
        yield fake


@pytest.fixture
async def connect(platform):
    """`await connect(**settings)` gives an adapter that is listening."""
    bots = []

    async def start(*, listen=True, **settings):
        bots.append(bot := CatchingUpBot(platform, **settings))
        await bot.__aenter__()
        if listen:
            await bot.listen()
        return bot

    yield start
    for bot in bots:
        await bot.__aexit__()


@pytest.fixture
async def bot(connect):
    return await connect()
