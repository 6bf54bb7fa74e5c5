"""What a browser and a probe do, without either."""

import asyncio
import re
from contextlib import suppress

import aiohttp

from tests.daemon import until


async def status_of(url, **headers):
    """None while nothing listens."""
    with suppress(aiohttp.ClientConnectionError):
        async with aiohttp.request("GET", url, headers=headers) as response:
            return response.status


async def answers(url, status=200):
    async def as_expected():
        return await status_of(url) == status

    await until(as_expected, 60)


async def drafts(url, last_words, **headers):
    """Loads both pages and their assets, says hello in the web chat, and gives each draft up to `last_words`."""
    cookies = aiohttp.CookieJar(unsafe=True)
    async with aiohttp.ClientSession(url, headers=headers, cookie_jar=cookies, raise_for_status=True) as browser:
        for page in ("/", "/status"):
            assets = re.findall(r"assets/[\w.-]+", await (await browser.get(page)).text())
            assert assets
            for asset in assets:
                assert await (await browser.get(f"/{asset}")).read()
        async with asyncio.timeout(60), browser.ws_connect("/socket") as socket:
            await socket.send_json({"id": "first", "text": "hello"})
            seen = []
            while not seen or last_words not in seen[-1]:
                seen += [event["html"] for event in await socket.receive_json() if "html" in event]
            return seen
