from contextlib import suppress

import aiohttp

from tests.daemon import until


async def readiness(daemon, status):
    """Waits until `/readyz` answers with this status, and gives its report."""

    async def report():
        with suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", f"{daemon.url}/readyz") as response:
                return response.status == status and await response.json()

    return await until(report, 60)


async def connected(daemon):
    """Waits until the daemon owns a bot and has connected it."""

    async def has_connected():
        channels = (await readiness(daemon, 200))["channels"]
        return any(channel["state"] == "connected" for channel in channels.values())

    await until(has_connected, 60)
