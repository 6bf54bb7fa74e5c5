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
