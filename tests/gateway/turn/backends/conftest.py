import pytest

from tests.fakes.remote_agent import FakeRemoteAgent


@pytest.fixture
async def remote():
    async with FakeRemoteAgent() as server:
        yield server


@pytest.fixture
def meet(begin, platform, tmp_path_factory):
    """`await meet(agent's settings)` gives a `Scene` in which that agent answers the users 1 and 2."""

    async def start(agent, channel=None, **options):
        people = {"allow_from": [platform.user_id(1), platform.user_id(2)], "agent": "outside"}
        # An ACP agent works in the test's own folder, which therefore must not hold the configuration.
        options.setdefault("home", tmp_path_factory.mktemp("home"))
        return await begin(people | (channel or {}), agents={"outside": agent}, **options)

    return start
