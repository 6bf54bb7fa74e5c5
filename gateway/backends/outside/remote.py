"""HTTP to a remote agent, with a bound on every wait and every size."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from yarl import URL

from config.network import open_session, proxy_for_model
from config.payloads import Json
from config.schema.agents import AgentSettings
from gateway.backends.outside.faults import MAX_CAUSE_CHARS, AgentFault
from gateway.backends.outside.output import TOOL_TIMEOUT_S, Output
from providers.errors import ProviderError
from providers.http.backlog import Backlog
from providers.http.framing import DONE, ServerSentEvents, check_size, parse

CONNECT_TIMEOUT_S = 10.0


class Remote:
    def __init__(self, settings: AgentSettings) -> None:
        self.url = URL(settings.url or "")
        self._settings = settings
        self._proxy = proxy_for_model(self.url)
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: URL, body: Json | None = None, headers: dict[str, str] | None = None
    ) -> aiohttp.ClientResponse:
        """Gives the response whatever its status. The caller must close it, which `payloads` does."""
        with self._faults():
            async with asyncio.timeout(self._settings.idle_timeout_s):
                # A redirect would carry the headers to wherever it points.
                return await self._pool().request(method, url, json=body, headers=headers, allow_redirects=False)

    async def payloads(self, response: aiohttp.ClientResponse, output: Output | None = None) -> AsyncGenerator[Any]:
        """Each event of a stream, or else the one JSON value of the body. `output` has the memory for them."""
        idle_s, backlog = self._settings.idle_timeout_s, Backlog(response.content.readany)

        async def read(unfinished_bytes: int) -> bytes:
            if output:
                with backlog.held_up():
                    await output.make_room(unfinished_bytes)
            async with asyncio.timeout(max(idle_s, TOOL_TIMEOUT_S) if output and output.awaits_tool else idle_s):
                return await backlog.read()

        try:
            with self._faults():
                if response.status >= 300:
                    raise await asyncio.wait_for(_rejection(response), idle_s)
                if response.content_type != "text/event-stream":
                    yield await _whole(read)
                    return
                events = ServerSentEvents()
                while chunk := await read(events.unfinished_bytes):
                    # The caller may also wait between two events, to store something.
                    with backlog.held_up():
                        for payload in events.feed(chunk):
                            if payload is not DONE:
                                yield payload
                            del payload
                            if output:
                                await output.end_event()
        finally:
            backlog.close()
            response.close()
            if output:
                await output.end_event()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _pool(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = open_session(
                self._proxy,
                # A question is never sent twice, so it must not be sent on an idle connection that may be closing.
                force_close=True,
                headers={key: value.get_secret_value() for key, value in self._settings.headers.items()},
                timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_S),
            )
        return self._session

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise AgentFault("unreachable", error) from None
        except TimeoutError:
            raise AgentFault("silent", f"silent for {self._settings.idle_timeout_s:g} s (idle_timeout_s)") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise AgentFault("broke_off", f"the connection broke ({type(error).__name__})") from None
        except ProviderError as error:
            raise AgentFault("too_large", error) from None
        except (ValueError, RecursionError) as error:
            raise AgentFault("malformed", f"the answer is neither JSON nor a stream of it ({error})") from None


async def _whole(read: Callable[[int], Awaitable[bytes]]) -> Any:
    body = bytearray()
    while chunk := await read(len(body)):
        body += chunk
        check_size(len(body))
    return parse(body)


async def _rejection(response: aiohttp.ClientResponse) -> AgentFault:
    status = response.status
    if status < 400:
        target = response.headers.get("Location", "").partition("?")[0]
        return AgentFault("malformed", f"HTTP {status}: a redirect to {target}, which is not followed; correct `url`")
    cause = f"HTTP {status}: {(await response.content.read(MAX_CAUSE_CHARS)).decode(errors='replace')}"
    if status in (401, 403):
        return AgentFault("unauthorised", cause)
    return AgentFault("unreachable" if status in (404, 429, 503) else "failed", cause)
