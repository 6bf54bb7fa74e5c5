"""A client of the API, as a script would be."""

import aiohttp

from tests.daemon import merged, until
from tests.fakes.platform import PRIVATE

TOKEN = "c1-0123456789abcdef0123"
OTHER_TOKEN = "o2-0123456789abcdef0123"


def clients(ci=None, **api):
    """The `api` section, with the clients `ci` and `other`."""
    both = {"ci": {"token": TOKEN, "channels": ["bot"]}, "other": {"token": OTHER_TOKEN, "channels": ["bot"]}}
    return merged({"clients": both}, {"clients": {"ci": ci or {}}} | api)


def chat_of(platform, place=PRIVATE):
    """The chat's id, once the chat exists."""
    if platform.type == "discord":
        platform._visit(place)
    return platform.chat_id(place)


class Caller:
    def __init__(self, daemon, platform=None, token=TOKEN):
        self.daemon, self.platform, self.token = daemon, platform, token

    async def call(self, method, path, body=None, *, key=None, **options):
        """Gives the status and the JSON."""
        headers = {"Authorization": f"Bearer {self.token}"} | ({"Idempotency-Key": key} if key else {})
        url = f"{self.daemon.url}/api/v1/{path}"
        async with aiohttp.request(method, url, json=body, headers=headers, **options) as response:
            return response.status, await response.json() if response.status != 204 else None

    async def offer(self, place=PRIVATE, *, key=None, **fields):
        where = {"channel": "bot"} | ({"chat": chat_of(self.platform, place)} if self.platform else {})
        return await self.call("POST", "messages", where | fields, key=key)

    async def post(self, place=PRIVATE, **fields):
        """Gives the new message's id."""
        status, answer = await self.offer(place, **fields)
        assert status == 202, answer
        return answer["id"]

    async def put(self, id, **fields):
        status, answer = await self.call("PUT", f"messages/{id}", fields)
        assert status == 202, answer

    async def get(self, id):
        return (await self.call("GET", f"messages/{id}"))[1]

    async def outcome(self, id):
        async def ended():
            message = await self.get(id)
            return message["state"] in ("delivered", "failed") and message

        return await until(ended)

    async def delivered(self, id):
        assert await self.outcome(id) == {"id": id, "state": "delivered"}

    async def deliver(self, place=PRIVATE, **fields):
        await self.delivered(await self.post(place, **fields))
