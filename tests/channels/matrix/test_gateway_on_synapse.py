"""The real `draftwire run` against real Synapse."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from channels.markup.page import Segment
from channels.markup.pager import Pager
from channels.matrix.dialect import DIALECT
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.server import LoopbackServer

pytestmark = pytest.mark.synapse


class Recorder(LoopbackServer):
    """Relays Ollama's stream, and keeps the text that the model really wrote."""

    def __init__(self, upstream):
        super().__init__()
        self.upstream, self.text, self.done = upstream, "", False

    def routes(self):
        return [web.post("/api/chat", self._relay)]

    async def _relay(self, request):
        body = await request.json() | {"options": {"num_predict": 250, "temperature": 0}}
        async with aiohttp.request("POST", self.upstream + request.path, json=body) as upstream:
            response = web.StreamResponse(status=upstream.status, headers={"Content-Type": upstream.content_type})
            await response.prepare(request)
            async for line in upstream.content:
                chunk = json.loads(line)
                self.text, self.done = self.text + chunk["message"]["content"], chunk["done"]
                # The cap is the test's own, so it earns no notice of a reply cut short.
                await response.write(line.replace(b'"done_reason":"length"', b'"done_reason":"stop"'))
        return response


async def start(launch, ann, bot, channel=None, **sections):
    """Gives the daemon, and a room of Ann's that the bot has joined."""
    room = await ann.create_room(bot)
    daemon = await launch(bot, {"allow_from": [ann.id]} | (channel or {}), wait=False, **sections)
    await until(bot.rooms, 60)
    return daemon, room


def letters(text):
    return "".join(filter(str.isalpha, text))


async def bodies(ann, room, bot):
    return [content["body"] for content in (await ann.sees(room, bot)).values()]


@pytest.mark.ollama
async def test_a_real_model_streams_into_a_real_room_within_its_rate_limit(synapse, ollama, launch):
    ann, bot = await synapse.register("Ann"), await synapse.register("Bot", limited=True)
    async with Recorder(ollama.url) as recorder:
        providers = {"real": {"type": "ollama", "base_url": recorder.url, "model": ollama.model}}
        agents = {"default": {"provider": "real", "tools": []}}
        daemon, room = await start(launch, ann, bot, providers=providers, agents=agents)
        await ann.say(room, "Explain in detail, with a numbered list, how bread is made.")
        await until(lambda: recorder.done, 120)
    [page] = Pager(DIALECT).pages([Segment("answer", recorder.text)], final=True)

    async def shows_the_reply():
        return [content["formatted_body"] for content in (await ann.sees(room, bot)).values()] == [page.text]

    await until(shows_the_reply)
    async with aiohttp.request("GET", f"{daemon.url}/metrics") as response:
        calls = [line for line in (await response.text()).splitlines() if "outcome=" in line and "platform" in line]
    assert await daemon.stop() == 0
    assert await shows_the_reply()
    [body] = await bodies(ann, room, bot)
    assert letters(body) == letters(recorder.text) != ""
    assert len(await ann.events(room, bot)) > 1, "a draft came first"
    assert calls and all('outcome="ok"' in line for line in calls)


async def test_restart_threads_and_an_encrypted_room(synapse, model, launch):
    ann, bot, stranger = [await synapse.register(name) for name in ("Ann", "Bot", "Stranger")]
    unwanted = await stranger.create_room(bot)
    daemon, room = await start(launch, ann, bot, {"rate_limit": False, "draft_update_interval_ms": 100})

    async def shows(where, expected):
        async def condition():
            return [words(body) for body in await bodies(ann, where, bot)] == expected

        await until(condition, 60)

    first, second = prose(40), prose(10, job=2)
    model.script = [Answer([*first[:20], asyncio.Event()])]
    root = await ann.say(room, "first question")

    async def is_halfway():
        return "r1w18" in "".join(await bodies(ann, room, bot))

    await until(is_halfway)
    [draft] = await ann.sees(room, bot)
    await daemon.kill()

    await ann.say(room, "second question", thread=root)
    model.respond = lambda body: Answer(second if "second question" in str(body["messages"]) else first)
    await daemon.start()
    await shows(room, [words(first), words(second)])
    finished, threaded = (await ann.sees(room, bot)).items()
    assert finished[0] == draft
    assert {"rel_type": "m.thread", "event_id": root}.items() <= threaded[1]["m.relates_to"].items()
    [in_thread] = [str(request) for request in model.requests if "second question" in str(request)]
    assert "first question" in in_thread

    encrypted = await ann.create_room(bot, encrypted=True)
    for _ in range(3):
        await ann.post(encrypted, {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AAAA"}, "m.room.encrypted")
    await shows(encrypted, [[]])
    await ann.say(room, "third question")
    await shows(room, [words(first), words(second), words(first)])
    [notice] = await bodies(ann, encrypted, bot)
    assert "encrypted" in notice
    assert len(model.requests) == 4
    assert unwanted not in await bot.rooms()
