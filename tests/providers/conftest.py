import pytest
from tenacity import wait_none

from providers.factory import create_provider
from tests.providers.wire import FORMATS, KEY, WireServer


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("providers.http.retry.BACKOFF", wait_none())


@pytest.fixture(params=FORMATS)
def kind(request):
    return request.param


@pytest.fixture
async def server():
    async with WireServer() as server:
        yield server


@pytest.fixture
async def connect(server):
    """Makes providers that call `server`, without retries unless asked."""
    made = []

    def make(kind="openai_compatible", **settings):
        defaults = {"type": kind, "model": "m", "base_url": server.url, "api_key": KEY, "max_retries": 0}
        made.append(create_provider(defaults | settings))
        return made[-1]

    yield make
    for provider in made:
        await provider.close()
