"""Socket Mode: Slack delivers payloads over a WebSocket, and each is acknowledged once it has been handled.

Every few hours Slack warns that it is about to close the socket. The old socket is then read until it ends, while the
next one opens, so nothing is lost and there is nothing to catch up on.

The SDK's own client is not used: its queue has no bound, and it retries a refused token for ever.
"""

import asyncio
from collections.abc import Awaitable, Callable
from json import JSONDecodeError

import aiohttp
import structlog
from aiohttp import ClientWebSocketResponse, WSMsgType

from channels.errors import Misconfigured, Unavailable, transport_error
from config.payloads import Json, parse

log = structlog.get_logger()

HEARTBEAT_S = 10.0
MAX_UNACKNOWLEDGED = 256


class SocketMode:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        *,
        new_url: Callable[[], Awaitable[str]],
        handle: Callable[[Json], Awaitable[None]],
        alive: Callable[[], None],
        catch_up: Callable[[], None],
    ) -> None:
        self._session = session
        self._new_url = new_url
        self._handle = handle
        self._alive = alive
        self._catch_up = catch_up
        self._receiving: set[ClientWebSocketResponse] = set()
        self._unacknowledged = asyncio.Semaphore(MAX_UNACKNOWLEDGED)

    async def run(self) -> None:
        """Serves one socket after another, and raises when one fails."""
        try:
            async with asyncio.TaskGroup() as sockets:
                while True:
                    ending: asyncio.Future[str] = asyncio.get_running_loop().create_future()
                    sockets.create_task(self._serve(await self._connect(), ending))
                    _raise_unless_routine(await ending)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _connect(self) -> ClientWebSocketResponse:
        url = await self._new_url()
        try:
            return await self._session.ws_connect(url, autoping=False, heartbeat=HEARTBEAT_S)
        except aiohttp.ClientResponseError as error:  # Its text would show the URL's ticket.
            raise Unavailable(f"Slack refused the socket with HTTP {error.status}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise transport_error(error) from None

    async def _serve(self, socket: ClientWebSocketResponse, ending: asyncio.Future[str]) -> None:
        """Sets `ending` to the reason as soon as another socket is needed."""
        async with socket, asyncio.TaskGroup() as handlers:
            try:
                reason = await self._read(socket, handlers, ending)
            except (ConnectionError, JSONDecodeError) as error:
                reason = str(error)
            self._receiving.discard(socket)
        if not ending.done():
            ending.set_result(reason)

    async def _read(
        self, socket: ClientWebSocketResponse, handlers: asyncio.TaskGroup, ending: asyncio.Future[str]
    ) -> str:
        """Gives the reason that the socket ended."""
        async for frame in socket:
            if frame.type is WSMsgType.ERROR:
                return str(frame.data)
            self._alive()
            if frame.type is WSMsgType.PING:
                await socket.pong(frame.data)
            if frame.type is not WSMsgType.TEXT:
                continue
            match envelope := parse(frame.data):
                case {"type": "hello"}:
                    if not self._receiving:
                        self._catch_up()
                    self._receiving.add(socket)
                case {"type": "disconnect", "reason": "warning"}:
                    if not ending.done():
                        ending.set_result("warning")
                case {"type": "disconnect"}:
                    return str(envelope.get("reason"))
                case {"envelope_id": _}:
                    await self._unacknowledged.acquire()
                    handlers.create_task(self._take(socket, envelope))
        return "closed"

    async def _take(self, socket: ClientWebSocketResponse, envelope: Json) -> None:
        try:
            await self._handle(envelope["payload"])
            await socket.send_json({"envelope_id": envelope["envelope_id"]})
        except ConnectionError:
            pass  # Slack delivers it again, and its key is known by then.
        except Exception:
            log.exception("slack envelope not handled", type=envelope.get("type"))
        finally:
            self._unacknowledged.release()


def _raise_unless_routine(reason: str) -> None:
    if reason == "link_disabled":
        raise Misconfigured("Socket Mode is off: switch it on in the Slack app's settings, or remove app_token")
    if reason not in ("warning", "refresh_requested"):
        raise Unavailable(f"the connection to Slack ended: {reason}")
