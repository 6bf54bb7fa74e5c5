"""Any body is stored as a job, or refused with a 4xx that says why and stores nothing."""

import hashlib
import hmac
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import quote_plus
from uuid import uuid4

import aiohttp

from channels.telegram.adapter import TelegramChannel
from gateway.http.api.hooks import SIGNATURE
from gateway.http.api.routes import ApiRoutes
from gateway.inbox.dispatcher import Submitter
from tests.fakes.server import LoopbackServer
from tests.fuzz.inbox import open_inbox
from tests.fuzz.mutation import changed_text, encoded, json_mutator

TOKEN = "0123456789abcdef01234567"
_TO = {"channel": "bot", "chat": "-100"}
_FILE = {"name": "dir/a.txt", "content": "QU\nJD", "media_type": "text/plain; charset=utf-8"}
SEEDS = [
    encoded(_TO | {"text": "Hello", "thread": 3, "mentions": ["7", 8], "format": "code"}),
    encoded(_TO | {"text": "Hello", "files": [_FILE]}),
    encoded(_TO | {"prompt": "Why?", "files": [_FILE], "chat": 7}),
    encoded(_TO | {"text": "", "final": False}),
    encoded({"text": "Done", "final": True}),
]
_mutate_json = json_mutator(SEEDS, ["direct-", "=", ".", "/"])


def mutate(data, random):
    if random.random() < 0.9:
        return _mutate_json(data, random)
    return changed_text(data.decode("latin-1"), random, ["\0", "\xff", "\xed\xa0\xbd", "\\u", '"']).encode("latin-1")


class Server(LoopbackServer):
    def __init__(self, inbox):
        super().__init__()
        channel, submitter = TelegramChannel("bot", inbox.settings), Submitter(inbox.store.inbox)
        connection = SimpleNamespace(channel=channel, store=inbox.store, submitter=submitter, is_open=True)
        runner = SimpleNamespace(connection=connection, bot=None, channel=channel)
        self._api = ApiRoutes(SimpleNamespace(services=inbox.services, runners={"bot": runner}, serving=True))

    def mount(self, app):
        app.add_subapp("/api", self._api.application())


@asynccontextmanager
async def rig():
    channel = {"type": "telegram", "token": "42:" + "a" * 35, "allow_from": ["*"]}
    client = {"token": TOKEN, "channels": ["bot"], "allow_mentions": True, "messages_per_minute": 10**9}
    client["hook"] = _TO | {"text": "{{ text }}"}
    async with (
        open_inbox(channel, api={"clients": {"a": client}}) as inbox,
        Server(inbox) as server,
        aiohttp.ClientSession(f"{server.url}/api/v1/", headers={"Authorization": f"Bearer {TOKEN}"}) as session,
    ):
        yield session, inbox


async def _call(session, method, path, data):
    """Gives the message's id, or None after a refusal."""
    async with session.request(method, path, data=data) as response:
        answer = await response.json()
    assert response.status in (202, 400, 403, 413), answer
    assert response.status == 202 or answer["error"]
    return answer.get("id")


async def _check_hook(data, session, inbox):
    """As GitHub sends it, in JSON or in a form. With a wrong signature nothing is stored."""
    body = data if len(data) % 2 else b"payload=" + quote_plus(data, safe="%").encode()
    said = "".join(filter(str.isprintable, data[-20:].decode(errors="replace")))
    headers = {"Authorization": "", "X-GitHub-Event": said, "X-GitHub-Delivery": uuid4().hex + said}
    digest = hmac.new(TOKEN.encode(), body, hashlib.sha256).hexdigest()
    for signature, statuses in ((said, (401,)), (f"sha256={digest}", (202, 204, 400, 413, 422))):
        async with session.post("hooks/a", data=body, headers=headers | {SIGNATURE: signature}) as response:
            assert response.status in statuses, await response.text()
        assert len(await inbox.take_jobs()) == (response.status == 202)


async def check(data, session, inbox):
    await _check_hook(data, session, inbox)
    accepted = await _call(session, "POST", "messages", data)
    jobs = await inbox.take_jobs()
    assert len(jobs) == bool(accepted)
    if accepted:
        assert jobs[0].route.chat == str(json.loads(data)["chat"])
    if b'"channel"' not in data:
        opened = await _call(session, "POST", "messages", encoded(_TO | {"final": False}))
        await _call(session, "PUT", f"messages/{opened}", data)
        await inbox.take_jobs()
