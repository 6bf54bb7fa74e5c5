import pytest

from tests.gateway.api.caller import Caller, clients


@pytest.fixture
def serve(begin):
    """`await serve({the client's settings}, {the channel's}, other sections...)` gives a scene and a caller."""

    async def start(ci=None, channel=None, *, api=None, **sections):
        scene = await begin(channel, api=clients(ci, **api or {}), **sections)
        return scene, Caller(scene.daemon, scene.platform)

    return start
