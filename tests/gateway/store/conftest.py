from contextlib import AsyncExitStack

import pytest

from gateway.store.bot_store import BotStore
from gateway.store.database import create_database
from tests.gateway.store.samples import BOT
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401


@pytest.fixture
async def connect():
    """`await connect(url)` gives an open database, as the daemon opens it."""
    async with AsyncExitStack() as stack:

        async def connect(url):
            stack.push_async_callback((database := create_database(url)).close)
            database.claim()
            await database.open()
            return database

        yield connect


@pytest.fixture
async def database(store_url, connect):  # noqa: F811
    return await connect(store_url)


@pytest.fixture
def store(database):
    return BotStore(database, BOT)
