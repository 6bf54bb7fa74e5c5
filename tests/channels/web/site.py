"""A daemon with a web channel, and a client that speaks as its page does."""

import asyncio
import base64
from contextlib import asynccontextmanager, suppress
from itertools import count

import aiohttp

from tests.daemon import Daemon, merged, until


class Site(Daemon):
    async def start(self):
        await super().start()
        await until(self._serving, 60)

    async def restart(self):
        await self.stop()
        await self.start()

    async def report(self):
        async with aiohttp.request("GET", f"{self.url}/status.json") as response:
            return await response.json()

    async def _serving(self):
        assert self.process.returncode is None, self.log
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{self.url}/healthz") as response:
                channels = (await response.json())["channels"]
                return len(channels) == len(self.config["channels"]) and all(
                    channel["state"] != "connecting" for channel in channels.values()
                )


@asynccontextmanager
async def sites(home, model, *, show_log=True):
    """Gives `await start({web channel's settings}, other sections...)`."""
    started = []

    async def start(web=None, **sections):
        config = {
            "providers": {"main": model.config()},
            "agents": {"default": {"provider": "main", "tools": ["current_time"]}},
            "channels": {"web": web or {}},
        }
        started.append(site := Site(home / f"home{len(started)}", merged(config, sections), warm=True))
        await site.start()
        return site

    try:
        yield start
    finally:
        for site in started:
            await site.kill()
            if show_log:
                print(site.log[-6000:])


PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def questions(request):
    """What people asked in one model request, without the line that says who and when."""
    texts = [message["content"] for message in request["messages"] if message["role"] == "user"]
    return [(text if isinstance(text, str) else text[0]["text"]).partition("]\n")[2].strip() for text in texts]


def upload(name, data, media_type="text/plain"):
    return {"name": name, "type": media_type, "data": base64.b64encode(data).decode()}


class Visitor:
    """One browser's cookies, and one socket at a time."""

    def __init__(self):
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))
        self.socket, self.events, self._ids = None, [], count()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        await self.http.close()

    async def connect(self, site, query=""):
        """Gives the transcript that a page would draw: what was asked, and each message's markup."""
        (await self.http.get(f"{site.url}/{query}")).release()
        self.socket = await self.http.ws_connect(f"{site.url}/socket{query}", origin=site.url)
        self._posts_to = f"{site.url}/messages{query}"
        self.events = await self.socket.receive_json(timeout=30)
        return [event.get("html") or event["text"] for event in self.events if event["type"] in ("asked", "message")]

    async def next(self, wanted):
        """The first event, of those not yet taken, that is wanted."""
        async with asyncio.timeout(30):
            while not (found := next(filter(wanted, self.events), None)):
                self.events += await self.socket.receive_json()
        self.events.remove(found)
        return found

    async def say(self, text, **fields):
        """Gives the receipt."""
        message = {"id": f"m{next(self._ids)}", "text": text} | fields
        if fields.get("files"):
            async with self.http.post(self._posts_to, json=message) as response:
                return await response.json()
        await self.socket.send_json(message)
        return await self.next(lambda event: event["type"] in ("stored", "refused"))

    async def ask(self, text, **fields):
        """Gives the finished reply's markup."""
        receipt = await self.say(text, **fields)
        exchange = fields.get("edits", receipt["id"])
        final = await self.next(lambda event: event.get("exchange") == exchange and event.get("buttons") == [])
        return final["html"]
