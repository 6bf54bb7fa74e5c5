"""The two ways that Slack delivers a payload. Both acknowledge it only once it has been handled."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

import aiohttp
import orjson
import structlog
from aiohttp import WSMsgType, web
from slack_sdk.signature import SignatureVerifier

from channels.base import Sink
from channels.errors import Misconfigured, Unavailable, transport_error
from channels.slack.api import Json

log = structlog.get_logger()

Handler = Callable[[Json, Sink], Awaitable[None]]

HEARTBEAT_S = 10.0
MAX_UNACKNOWLEDGED = 256


async def serve_socket(session: aiohttp.ClientSession, url: str, sink: Sink, handle: Handler) -> None:
    """Serves one Socket Mode connection. Returns when Slack asks for a fresh one, and raises when it fails.

    The SDK's client is not used: its queue has no bound, and it retries a refused token for ever.
    """
    try:
        socket = await session.ws_connect(url, autoping=False, heartbeat=HEARTBEAT_S)
    except aiohttp.ClientResponseError as error:  # Its text would show the URL's ticket.
        raise Unavailable(f"Slack refused the socket with HTTP {error.status}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise transport_error(error) from None
    async with socket, asyncio.TaskGroup() as tasks:
        reason = await _read(socket, tasks, sink, handle)
    if reason == "link_disabled":
        raise Misconfigured("Socket Mode is off: switch it on in the Slack app's settings, or remove app_token")
    if reason not in ("warning", "refresh_requested"):
        raise Unavailable(f"the connection to Slack ended: {reason}")


async def _read(socket: aiohttp.ClientWebSocketResponse, tasks: asyncio.TaskGroup, sink: Sink, handle: Handler) -> str:
    """Gives the reason that the connection ended."""
    room = asyncio.Semaphore(MAX_UNACKNOWLEDGED)

    async def take(envelope: Json) -> None:
        try:
            await handle(envelope["payload"], sink)
            await socket.send_json({"envelope_id": envelope["envelope_id"]})
        except ConnectionError:
            pass  # Slack delivers it again, and its key is known by then.
        except Exception:
            log.exception("slack envelope not handled", type=envelope.get("type"))
        finally:
            room.release()

    try:
        async for frame in socket:
            if frame.type is WSMsgType.ERROR:
                return str(frame.data)
            sink.alive()
            if frame.type is WSMsgType.PING:
                await socket.pong(frame.data)
            elif frame.type is WSMsgType.TEXT:
                envelope = orjson.loads(frame.data)
                if envelope.get("type") == "hello":
                    sink.catch_up()
                elif envelope.get("type") == "disconnect":
                    return str(envelope.get("reason"))
                elif "envelope_id" in envelope:
                    await room.acquire()
                    tasks.create_task(take(envelope))
    except (ConnectionError, orjson.JSONDecodeError) as error:
        return str(error)
    return "closed"


async def serve_webhook(request: web.Request, signing_secret: str, sink: Sink, handle: Handler) -> web.Response:
    """Serves one request of the Events API: events are JSON, clicks and slash commands are forms."""
    body = await request.read()
    if not SignatureVerifier(signing_secret).is_valid_request(body, request.headers):
        raise web.HTTPUnauthorized(text="The signature does not match signing_secret, or is too old.")
    sink.alive()
    try:
        if request.content_type == "application/json":
            payload = orjson.loads(body)
        else:
            form = dict(parse_qsl(body.decode()))
            payload = orjson.loads(form["payload"]) if "payload" in form else form
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise web.HTTPBadRequest(text="The body is no Slack payload.")
    if payload.get("type") == "url_verification":
        return web.Response(text=payload["challenge"])
    await handle(payload, sink)
    return web.Response()
