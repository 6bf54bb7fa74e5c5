import pytest

from channels.contract.bot import Bot
from tests.fakes.slack import FakeSlack
from tests.gateway.conftest import begin  # noqa: F401


@pytest.fixture
async def slack():
    async with FakeSlack() as fake:
        yield fake


@pytest.fixture
async def bot(slack, request):
    """An adapter that is listening. Its settings are the fixture's parameter."""
    async with Bot(slack, **getattr(request, "param", {})) as bot:
        await bot.listen()
        yield bot
