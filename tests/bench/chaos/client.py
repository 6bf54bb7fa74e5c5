"""A client of the API. It repeats each request until it is accepted, as the manual tells it to."""

import asyncio
import base64
from contextlib import suppress

import aiohttp

from tests.bench.chaos.errands import file_out
from tests.bench.chaos.witness import wait_for


def address(platform, place):
    """The `chat` and the `thread` of a place, as the API and a schedule name them."""
    if platform.type == "discord":
        platform._visit(place)
    if not place.thread:
        return {"chat": platform.chat_id(place)}
    naming = {"discord": "channel_id", "slack": "thread_ts", "matrix": "thread_root"}.get(platform.type)
    return {
        "chat": platform.chat_id(place),
        "thread": getattr(platform, naming)(place) if naming else str(place.thread),
    }


class Client:
    def __init__(self, errands, bot, witness, dice, caller):
        self._errands, self._bot, self._witness, self._dice, self._caller = errands, bot, witness, dice, caller

    async def post_anything(self, places):
        how = {"API post": self._post, "API prompt": self._prompt, "open message": self._keep_open}
        errand = self._errands.add(self._dice.choice(list(how)), self._bot, self._dice.choice(places))
        await how[errand.kind](errand)
        await self._witness.shown(errand)

    async def _post(self, errand):
        """The second of two posts is sent as soon as the first is accepted, and must not overtake it."""
        await self._create(errand, text=self._text(errand))
        if self._dice.random() < 0.5 and self._witness.takes_files(errand.place):
            name, text = file_out(errand)
            files = [{"name": name, "content": base64.b64encode(text.encode()).decode()}]
            await self._create(errand, text=self._text(errand, position=1), files=files)
        errand.complete = True

    async def _prompt(self, errand):
        await self._create(errand, prompt=f"job{errand.number}")

    async def _keep_open(self, errand):
        path = f"messages/{await self._create(errand, text=self._text(errand), final=False)}"
        for _ in range(self._dice.randint(1, 5)):
            await asyncio.sleep(self._dice.uniform(0, 0.8))
            await self._request("PUT", path, {"text": self._text(errand)})
        await asyncio.sleep(self._dice.uniform(0, 0.8))
        last = {"text": self._text(errand)} if self._dice.random() < 0.5 else {}
        await self._request("PUT", path, last | {"final": True})
        errand.complete = True

    def _text(self, errand, position=0):
        paragraphs = self._dice.randint(*(20, 35) if self._dice.random() < 0.15 else (1, 4))
        return "".join(self._errands.write(errand, paragraphs, position))

    async def _create(self, errand, **fields):
        body = {"channel": self._bot} | address(self._witness.platform, errand.place) | fields
        return (await self._request("POST", "messages", body, f"{errand.number}/{len(errand.texts)}"))["id"]

    async def _request(self, method, path, body, key=None):
        async def accepted():
            with suppress(aiohttp.ClientError):
                status, answer = await self._caller.call(method, path, body, key=key)
                assert status in (202, 429, 503), (method, path, status, answer)
                return status == 202 and answer

        answer = await wait_for(accepted)
        assert answer, f"{method} {path} was never accepted"
        return answer
