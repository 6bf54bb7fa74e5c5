"""The web chat's files: messages that bring some, and the downloads of those in replies."""

import asyncio
import re
from urllib.parse import quote

from aiohttp import web

from channels.web import inbound
from channels.web.adapter import WebChannel
from gateway.bots.runner import Runner
from gateway.http.web_chat.accepting import accept
from gateway.http.web_chat.drawing import conversations_of, whole_text_file

UPLOAD_COPIES = 3
"""A posted message is also in memory as text, as parsed JSON and as its decoded files."""
STALL_S = 30.0
TRANSFER_S = 600.0
CHUNK_BYTES = 65_536
SHOWN_TYPE = re.compile(r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)|audio/[a-z0-9-]{1,20}")
"""The page shows or plays these. Any other file is served as mere bytes."""
# An <img> and an <audio> ignore the disposition. Opened by its address, a file is saved and never shown, and a browser
# that showed it anyway would give it no script and no origin of ours.
DOWNLOAD_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Accept-Ranges": "bytes",
}


async def receive(request: web.Request, runner: Runner, chat: str) -> web.StreamResponse:
    """Stores a posted message, on any replica, and answers with its receipt."""
    channel = runner.channel
    assert isinstance(channel, WebChannel)
    limit = inbound.max_posted_bytes(channel.settings.max_attachment_bytes)
    size = request.content_length or limit
    too_large = web.json_response(
        {"type": "refused", "why": inbound.too_large(channel.settings.max_attachment_bytes)}, status=413
    )
    if size > limit:
        return too_large
    async with runner.memory.transfers.hold(size, chat):
        try:
            body = await _read(request, size)
        except (TimeoutError, ConnectionError):
            return web.Response(status=408, text="The upload stalled.")
        if len(body) > size:
            return too_large
        if runner.stopping or not runner.connection.is_open:
            return web.Response(status=503, text="This web channel is not running.")
        parsed = UPLOAD_COPIES * len(body)
        async with runner.memory.files.hold(parsed, chat), runner.memory.parsing(parsed, chat):
            return web.json_response(await accept(body, chat, channel, runner.connection.store, runner.connection))


async def _read(request: web.Request, size: int) -> bytes:
    """Stops as soon as it has more than `size`, as it may for a body that is compressed or gives no length."""
    body = bytearray()
    async with asyncio.timeout(TRANSFER_S):
        while len(body) <= size and (chunk := await asyncio.wait_for(request.content.readany(), STALL_S)):
            body += chunk
    return bytes(body)


async def download(request: web.Request, runner: Runner, chat: str) -> web.StreamResponse:
    """Serves a file to the chat that it belongs to, and to no other."""
    if not runner.connection.is_open:
        return web.Response(status=503, text="This web channel is not running.")
    assert isinstance(runner.channel, WebChannel)
    store, blob = runner.connection.store, request.match_info["blob"]
    size = await store.blobs.size_in(await conversations_of(store, chat), blob)
    async with runner.memory.transfers.hold(size or 0, chat):
        if size is None:
            content = await whole_text_file(store, runner.channel, chat, blob)
        else:
            content = await store.blobs.load(blob)
        if content is None:
            return web.Response(status=404, text="This chat has no such file. It may have been deleted.")
        return await _send(request, content)


async def _send(request: web.Request, content: bytes) -> web.StreamResponse:
    response = web.StreamResponse(headers=DOWNLOAD_HEADERS)
    media_type, name = request.query.get("type", ""), quote(request.query.get("name", "file"), safe="")
    response.content_type = media_type if SHOWN_TYPE.fullmatch(media_type) else "application/octet-stream"
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
    start, stop = 0, len(content)
    if part := _range(request, len(content)):
        start, stop = part
        # Safari plays audio only from a server that gives ranges.
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
    response.content_length = stop - start
    try:
        await response.prepare(request)
        async with asyncio.timeout(TRANSFER_S):
            for offset in range(start, stop, CHUNK_BYTES):
                await asyncio.wait_for(response.write(content[offset : min(offset + CHUNK_BYTES, stop)]), STALL_S)
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response


def _range(request: web.Request, size: int) -> tuple[int, int] | None:
    """The part that is asked for, if any is and it makes sense."""
    try:
        start, stop, _ = request.http_range.indices(size)
    except ValueError:
        return None
    return (start, stop) if "Range" in request.headers and start < stop else None
