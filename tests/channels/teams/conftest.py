import pytest

from channels.contract.bot import Bot
from tests.channels.teams.judges import judge_delivered, judge_sent
from tests.fakes.teams import FakeTeams


@pytest.fixture
async def teams():
    """Every activity of the test, in both directions, is judged when it ends."""
    async with FakeTeams() as fake:
        fake.metered = False
        yield fake
    for activity in fake.sent:
        judge_sent(activity)
    for activity in fake.delivered:
        judge_delivered(activity)


@pytest.fixture
async def connect(teams):
    """`await connect(**settings)` gives the adapter on its own, listening."""
    bots = []

    async def start(**settings):
        bots.append(bot := await Bot(teams, **settings).__aenter__())
        await bot.listen()
        return bot

    yield start
    for bot in bots:
        await bot.__aexit__()
