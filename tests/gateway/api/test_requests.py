"""What the API takes and refuses, and whether its description tells the truth."""

import asyncio
import base64
import json
import sqlite3
import sys
from asyncio.subprocess import PIPE, STDOUT
from contextlib import closing
from pathlib import Path

import aiohttp
from yarl import URL

from gateway.http.api import limits
from tests.conftest import only
from tests.daemon import until
from tests.fakes.platform import GROUP
from tests.gateway.api.caller import OTHER_TOKEN, TOKEN, Caller, clients
from tests.gateway.readiness import reload

pytestmark = only("telegram")
LARGE = {"name": "a.bin", "content": base64.b64encode(bytes(limits.MAX_FILE_BYTES // 2 + 1)).decode()}
MISTAKES = [
    ({}, 400, "text"),
    ({"text": " \n"}, 400, "text"),
    ({"text": 5}, 400, "text"),
    ({"text": "\ud83d"}, 400, "text"),
    ({"txet": "hi"}, 400, "txet"),
    ({"text": "hi", "prompt": "hi"}, 400, "prompt"),
    ({"prompt": "hi", "final": False}, 400, "final"),
    ({"text": "hi", "final": "false"}, 400, "final"),
    ({"text": "hi", "chat": "@name"}, 400, "chat"),
    ({"text": "hi", "chat": True}, 400, "chat"),
    ({"text": "hi", "thread": "general"}, 400, "thread"),
    ({"text": "hi", "mentions": ['1">']}, 400, "mentions.0"),
    ({"files": [{"name": "a", "content": "%%"}]}, 400, "files.0.content"),
    ({"files": [{"content": "aGk="}]}, 400, "files.0.name"),
    ({"files": [LARGE, LARGE]}, 413, "files"),
    ({"text": "x" * (limits.MAX_TEXT_CHARS + 1)}, 400, "text"),
]


async def test_a_mistake_is_named_and_posts_nothing(platform, serve):
    _, caller = await serve({"allow_mentions": True})
    for fields, status, field in MISTAKES:
        got, answer = await caller.offer(**fields)
        assert (got, answer["field"]) == (status, field) and f"`{field}`" in answer["error"], answer
    for body in (b"", b"{'a': 1}", b"[]", b'{"text": "\xe9"}', b"[" * 100_000):
        assert (await caller.call("POST", "messages", data=body))[0] == 400
    assert (await caller.call("POST", "messages", data=bytes(limits.MAX_POST_BYTES + 1), compress="gzip"))[0] == 413
    for encoding in ("utf-8-sig", "utf-16"):
        body = '{"channel": "bot", "chat": 1, "text": "café"}'.encode(encoding)
        await caller.delivered((await caller.call("POST", "messages", data=body))[1]["id"])
    assert platform.text() == "café\ncafé"


async def test_the_api_is_off_until_a_client_is_configured(platform, begin):
    scene = await begin()
    caller = Caller(scene.daemon, platform)
    assert (await caller.offer(text="hi"))[0] == 404
    await reload(scene.daemon, {"api": clients()})
    await caller.deliver(text="hi")


async def test_a_token_reaches_only_what_is_its_own(platform, serve):
    scene, caller = await serve({"chats": [1], "allow_prompts": False}, server={"token": "the-pages-own-token"})
    for token in ("", "wrong", "the-pages-own-token", TOKEN[:-1], "é"):
        assert (await Caller(scene.daemon, platform, token).offer(text="hi"))[0] == 401
    for field, value in {"channel": "elsewhere", "chat": "2", "prompt": "hi", "mentions": ["1"]}.items():
        status, answer = await caller.offer(**{field: value} | ({} if field == "prompt" else {"text": "hi"}))
        assert (status, answer["field"]) == (403, field)
    other = Caller(scene.daemon, platform, OTHER_TOKEN)
    id = await other.post(text="mine", final=False, key="k")
    assert (await caller.call("GET", f"messages/{id}"))[0] == 404
    assert (await caller.call("PUT", f"messages/{id}", {"text": "ours"}))[0] == 404
    assert await caller.post(text="also mine", key="k") != id
    for page in ("/", "/status", "/status.json"):
        async with aiohttp.request("GET", scene.daemon.url + page, headers={"Authorization": f"Bearer {TOKEN}"}) as got:
            assert got.status == 401
    assert TOKEN not in scene.daemon.log


async def test_a_key_gives_the_first_answer_even_past_a_limit(platform, serve):
    scene, caller = await serve({"messages_per_minute": 2})
    first = await caller.offer(text="once", key="k")
    await caller.delivered(first[1]["id"])
    status, answer = await caller.offer(text="twice", key="k")
    assert (status, answer["field"]) == (422, "Idempotency-Key")
    # Six are past the limit even if a new minute begins among them.
    assert 429 in [(await caller.offer(GROUP, text="more"))[0] for _ in range(6)]
    assert await caller.offer(text="once", key="k") == first
    assert platform.text() == "once"

    other = Caller(scene.daemon, platform, OTHER_TOKEN)
    statuses = [(await other.offer(text="", final=False))[0] for _ in range(limits.MAX_OPEN + 1)]
    assert statuses == [202] * limits.MAX_OPEN + [429]


async def test_a_message_and_its_key_are_forgotten_after_a_week(platform, serve):
    scene, caller = await serve(storage={"url": "sqlite:///store.db"})
    id = await caller.post(text="first", final=False, key="k")
    await caller.put(id, final=True)
    await caller.delivered(id)
    await scene.daemon.kill()
    with closing(sqlite3.connect(scene.daemon.home / "store.db")) as db, db:
        db.execute("UPDATE inbox SET received_at = received_at - 8 * 86400")
    await scene.daemon.start(platform)

    async def is_forgotten():
        return (await caller.call("GET", f"messages/{id}"))[0] == 404

    await until(is_forgotten)
    await caller.deliver(text="second", key="k")
    assert platform.text() == "first\nsecond"


async def test_the_server_keeps_to_its_description(platform, serve, tmp_path):
    hook = {"channel": "bot", "chat": 1, "text": "Got {{ body }}"}
    scene, caller = await serve({"hook": hook, "chats": [1], "allow_mentions": True, "messages_per_minute": 10_000})
    id = await caller.post(text="open", final=False)
    _, description = await caller.call("GET", "openapi.json")
    # With any other channel or chat, a request would never get past the check of access.
    narrowed = {"channel": {"enum": ["bot"]}, "chat": {"enum": ["1", 1]}}
    description["components"]["schemas"]["NewMessage"]["properties"] |= narrowed
    (tmp_path / "openapi.json").write_text(json.dumps(description))

    program, settings = Path(sys.executable).with_name("schemathesis"), Path(__file__).with_name("schemathesis.toml")
    command = [program, "--config-file", settings, "run", "openapi.json", "--url", scene.daemon.url]
    env = {"MESSAGE_ID": id, "TOKEN": TOKEN}
    process = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, env=env, stdout=PIPE, stderr=STDOUT)
    report, _ = await process.communicate()
    assert process.returncode == 0, report.decode()
    assert scene.daemon.log.count('"message posted"') > 30
    assert "internal error" not in scene.daemon.log


async def test_stalled_uploads_hold_up_no_other_request(platform, serve):
    scene, caller = await serve()
    address = URL(scene.daemon.url)
    head = f"POST /api/v1/messages HTTP/1.1\r\nHost: {address.host}\r\nAuthorization: Bearer {TOKEN}\r\n"
    writers = []
    for sent in (1, 1, 1, 100_000, 100_000, 100_000):
        _, writer = await asyncio.open_connection(address.host, address.port)
        writer.write(f"{head}Content-Length: {limits.MAX_POST_BYTES}\r\n\r\n".encode() + b" " * sent)
        writers.append(writer)
    await caller.deliver(text="small")
    await Caller(scene.daemon, platform, OTHER_TOKEN).deliver(text="large" + " " * 200_000)
    for writer in writers:
        assert not writer.transport.is_closing()
        writer.close()
