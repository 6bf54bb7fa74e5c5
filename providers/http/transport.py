"""HTTP for model calls: one connection pool, and a bound on every wait."""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

import aiohttp
from yarl import URL

from config.network import open_session, proxy_for_model
from config.schema.providers import ProviderSettings
from providers.builder import BeginRest
from providers.errors import ProviderError, reported
from providers.http.backlog import Backlog
from providers.http.framing import parse
from providers.http.resting import BACKLOG_BYTES, CAN_REST, wake_at
from providers.http.retry import requested_wait_s

MAX_BODY_BYTES = 128 * 2**20
MAX_ERROR_BYTES = 64 * 2**10
LINGER_S = 0.25


class StreamedBody:
    """A response that is being read. One timer watches for silence, since one for each read would cost more."""

    def __init__(self, response: aiohttp.ClientResponse, idle_s: float, deadline: float | None) -> None:
        self._response = response
        self._idle_s = idle_s
        self._deadline = deadline
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._resting_socket: Any = None
        self._size = 0
        self._timer = self._loop.call_at(self._due(), self._check)
        self.backlog = Backlog(self._read)

    def read(self) -> Awaitable[bytes]:
        """The bytes that have arrived, or none at a clean end."""
        return self.backlog.read()

    async def _read(self) -> bytes:
        self._waiting_since = self._loop.time()
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # aiohttp raises while bytes from before the break are still unread, and has no public way to reach them.
            # They often hold the end marker, and without it a complete reply would be asked for and paid for again.
            if not (chunk := self._response.content._read_nowait(-1)):
                raise ProviderError("truncated", f"The connection broke mid-reply ({type(error).__name__})") from None
        self._waiting_since = None
        self._size += len(chunk)
        if self._size > MAX_BODY_BYTES:
            raise ProviderError("too_large", f"The response is larger than {MAX_BODY_BYTES >> 20} MiB")
        return chunk

    def rest(self, begin_rest: BeginRest) -> bool:
        """Lets the next deltas collect if the caller can wait. Gives whether it does."""
        transport = self._response.connection and self._response.connection.transport
        if not CAN_REST or not transport or transport.is_closing() or not begin_rest(self._end_rest):
            return False
        self._resting_socket = transport.get_extra_info("socket")
        wake_at(self._resting_socket, BACKLOG_BYTES)
        return True

    def close(self, *, complete: bool) -> None:
        self._timer.cancel()
        self.backlog.close()
        self._end_rest()
        if complete and self._response.connection:
            # The body's last bytes often trail the marker. If they come, aiohttp returns the connection to the pool.
            self._loop.call_later(LINGER_S, self._response.close)
        else:
            self._response.close()

    def _end_rest(self) -> None:
        if self._resting_socket:
            wake_at(self._resting_socket, 1)
            self._resting_socket = None
            self._waiting_since = self._waiting_since and self._loop.time()

    def _due(self) -> float:
        # Whether the server was silent during a rest is not known, so a silence counts from its end.
        silent_since = None if self._resting_socket else self._waiting_since
        return self._deadline or (silent_since or self._loop.time()) + self._idle_s

    def _check(self) -> None:
        if (due := self._due()) > self._loop.time():
            self._timer = self._loop.call_at(due, self._check)
        else:
            self._response.content.set_exception(_timed_out(self._idle_s, streaming=not self._deadline))


class Transport:
    def __init__(self, settings: ProviderSettings, base_url: URL, headers: dict[str, str]) -> None:
        self._settings = settings
        self._headers = headers
        self.proxy = proxy_for_model(base_url, settings.proxy)
        self._session: aiohttp.ClientSession | None = None

    async def post(self, url: URL, data: bytes | aiohttp.Payload, limit_s: float, *, streaming: bool) -> StreamedBody:
        """`limit_s` bounds each silence when streaming, and otherwise the whole call."""
        deadline = asyncio.get_running_loop().time() + limit_s
        try:
            async with asyncio.timeout_at(deadline):
                # A redirect would carry the key to wherever it points.
                response = await _in_empty_context(self._pool().post(url, data=data, allow_redirects=False))
        except ValueError as error:
            cause = f"base_url, proxy, api_key or extra_headers cannot be used in a request ({type(error).__name__})"
            raise ProviderError("bad_request", cause) from None
        except aiohttp.ClientError as error:
            raise ProviderError("unavailable", f"No answer from the server: {error}") from None
        except TimeoutError:
            raise _timed_out(limit_s, streaming=streaming) from None
        if response.status >= 300:
            raise await _rejection(response, min(limit_s, self._settings.connect_timeout_s))
        return StreamedBody(response, limit_s, None if streaming else deadline)

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    def _pool(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = open_session(
                self.proxy,
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(total=None, connect=self._settings.connect_timeout_s),
            )
        return self._session


async def _in_empty_context(request: Coroutine[Any, Any, aiohttp.ClientResponse]) -> aiohttp.ClientResponse:
    """A pooled connection keeps the context in which it was opened, and would keep that caller's turn in memory."""
    task = asyncio.create_task(request, context=Context())
    try:
        return await task
    except asyncio.CancelledError:
        if task.done() and not task.cancelled() and not task.exception():
            task.result().close()
        raise


def _timed_out(limit_s: float, *, streaming: bool) -> ProviderError:
    if streaming:
        return ProviderError("unavailable", f"Timed out: the server was silent for {limit_s:g} s (idle_timeout_s)")
    return ProviderError("unavailable", f"Timed out: the call took over {limit_s:g} s (request_timeout_s)")


async def _rejection(response: aiohttp.ClientResponse, limit_s: float) -> ProviderError:
    data = b""
    try:
        with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            async with asyncio.timeout(limit_s):
                while chunk := await response.content.read(MAX_ERROR_BYTES - len(data)):
                    data += chunk
    finally:
        response.close()
    if response.status < 400:
        target = response.headers.get("Location", "").partition("?")[0]
        return ProviderError("unknown_model", f"HTTP {response.status}: a redirect to {target}, which is not followed")
    text = data.decode(errors="replace")
    try:
        error = reported(parse(data), response.status)
    except (ValueError, RecursionError):
        error = reported(text or response.reason, response.status)
    error.retry_after_s = requested_wait_s(response.headers, text)
    error.transient = {"true": True, "false": False}.get(response.headers.get("x-should-retry", ""), error.transient)
    return error
