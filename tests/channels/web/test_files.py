import asyncio
import json

import pytest

from gateway.byte_budget import TRANSFER_BYTES
from tests.channels.web.site import Visitor, upload
from tests.fakes.model import Answer
from tests.gateway.readiness import connected

PAGE = "<script>alert(1)</script>"


async def fetch(visitor, site, file, headers=None, **query):
    query = {"name": file["name"], "type": file["media_type"]} | query
    async with visitor.http.get(f"{site.url}/files/{file['blob']}", params=query, headers=headers) as response:
        return response, await response.text()


async def test_a_file_is_served_only_to_its_chat_and_never_as_a_page(start, model, visitor):
    site = await start(agents={"default": {"tools": ["send_file"]}}, channels={"second": {"type": "web"}})
    model.script = [Answer(calls=[("send_file", {"name": "päge.html", "content": PAGE})])]
    await visitor.connect(site)
    await visitor.ask("a page, please")
    file = await visitor.next(lambda event: event["type"] == "file")
    for media_type in ("text/html", "image/png\r\nX: y", "audio/x+xml"):
        response, text = await fetch(visitor, site, file, type=media_type)
        assert (text, response.content_type) == (PAGE, "application/octet-stream")
        assert (response.content_disposition.type, response.content_disposition.filename) == ("attachment", "päge.html")
        assert response.headers["Content-Security-Policy"].startswith("sandbox;")
        assert response.headers["X-Content-Type-Options"] == "nosniff"
    for wanted, status, text in (("bytes=1-6", 206, "script"), ("bytes=-3", 206, "pt>"), ("pages=1", 200, PAGE)):
        response, body = await fetch(visitor, site, file, {"Range": wanted})
        assert (response.status, body) == (status, text)

    async with Visitor() as other:
        assert (await fetch(other, site, file))[0].status == 400
        await other.connect(site)
        assert (await fetch(other, site, file))[0].status == 404
    assert (await fetch(visitor, site, file, channel="second"))[0].status == 404
    await visitor.ask("/new")
    assert (await fetch(visitor, site, file))[0].status == 404


async def test_a_reply_past_the_length_limit_can_be_downloaded_whole(start, model, visitor):
    site, text = await start({"max_reply_chars": 100}), "word " * 99 + "end"
    model.script = [Answer([text])]
    await visitor.connect(site)
    shortened = await visitor.ask("go on")
    file = await visitor.next(lambda event: event["type"] == "file")
    await site.restart()
    assert await visitor.connect(site) == ["go on", shortened]
    assert file in visitor.events
    assert (await fetch(visitor, site, file))[1] == text


async def test_a_large_upload_waits_for_another_while_small_ones_pass(start, visitor):
    site, begun, gate = await start(), asyncio.Event(), asyncio.Event()
    await visitor.connect(site)
    large = [upload("large.bin", bytes(TRANSFER_BYTES // 5))]
    body = json.dumps({"id": "slow", "text": "", "files": large}).encode()

    async def slowly():
        yield body[:1000]
        begun.set()
        await gate.wait()
        yield body[1000:]

    length = {"Content-Length": str(len(body))}
    first = asyncio.ensure_future(visitor.http.post(f"{site.url}/messages", data=slowly(), headers=length))
    await begun.wait()
    await visitor.ask("plain words")
    second = asyncio.create_task(visitor.say("", files=large))
    await visitor.ask("small", files=[upload("small.txt", b"file body")])
    assert not second.done()
    gate.set()
    assert await (await first).json() == {"type": "stored", "id": "slow"}
    assert (await second)["type"] == "stored"


@pytest.mark.postgres
async def test_any_replica_takes_an_upload_and_serves_a_file(start, model, visitor, postgres_url):
    sections = {"storage": {"url": postgres_url}, "agents": {"default": {"tools": ["send_file"]}}}
    owner = await start(**sections)
    await connected(owner)
    other = await start(**sections)
    model.script = [Answer(calls=[("send_file", {"name": "page.html", "content": PAGE})])]
    await visitor.connect(owner)
    message = {"id": "first", "text": "read this", "files": [upload("notes.txt", b"file body")]}
    assert (await (await visitor.http.post(f"{other.url}/messages", json=message)).json())["type"] == "stored"
    file = await visitor.next(lambda event: event["type"] == "file")
    assert "file body" in str(model.requests[0])
    assert (await fetch(visitor, other, file))[1] == PAGE
    status = await visitor.ask("/status")
    assert await visitor.connect(owner) == ["read this", "<p>ok</p>", "/status", status]
