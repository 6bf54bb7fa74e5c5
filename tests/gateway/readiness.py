"""Waits for what a daemon reports about itself over HTTP."""

import signal
import time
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


async def reported(daemon, key):
    """One part of what the status page is told, once the daemon lets its configured token in."""
    token = daemon.config["server"].get("token")
    headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def report():
        async with aiohttp.request("GET", f"{daemon.url}/status.json", headers=headers) as response:
            return response.ok and await response.json()

    return (await until(report))[key]


async def reload(daemon, changes):
    """Changes the configuration file, and waits until the daemon has applied it."""
    changed_at = time.time()
    daemon.configure(changes)
    daemon.process.send_signal(signal.SIGHUP)

    async def is_applied():
        return (await reported(daemon, "config_applied_at") or 0) > changed_at

    await until(is_applied)


async def has_state(daemon, channel, state):
    async with aiohttp.request("GET", f"{daemon.url}/healthz") as response:
        return (await response.json())["channels"].get(channel, {}).get("state") == state


async def standing_by(daemon, channel="bot"):
    """Waits until the daemon does not own this channel's bot."""
    await until(lambda: has_state(daemon, channel, "standby"))


async def metrics(daemon):
    async with aiohttp.request("GET", f"{daemon.url}/metrics") as response:
        return await response.text()


async def store_outage(daemon):
    """Waits until the daemon has found that its store is unavailable."""

    async def is_reported():
        return (await readiness(daemon, 503))["store"] != "ok"

    await until(is_reported, 60)
