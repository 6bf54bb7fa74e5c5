"""Runs discord.py's REST calls so that its own sleeping and retrying never hold up or overtake a reply.

Left alone, the SDK returns from the call that empties a rate limit bucket only after the bucket has been reset, and
repeats a write after a 429 or a 5xx, by when its text is stale. So each call runs in a task of its own, and the caller
gets Discord's answer from a request trace as soon as it arrives. The SDK still tracks the buckets from the headers.

`HTTPClient.request` is not part of the SDK's documented API, and this is the only place that calls it. The documented
methods build models that would be thrown away, and cannot send a voice message.
"""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
from discord.http import HTTPClient, Route

from channels.discord.errors import FAILURES, GLOBAL, translate
from channels.errors import ChannelError, OutcomeUnknown, RetryAfter
from config.payloads import parse

READ_TIMEOUT_S = 15
MESSAGES = "/channels/{channel_id}/messages"
TakeSlot = Callable[[], AbstractAsyncContextManager[object]]


@dataclass(slots=True)
class _Call:
    answer: asyncio.Future[Any]
    scope: str
    may_retry: bool
    has_landed: bool = False


_current: ContextVar[_Call] = ContextVar("discord_call")


def response_trace() -> aiohttp.TraceConfig:
    """`RestApi` works only on a client that was made with this as its `http_trace`."""
    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(_on_response)
    return trace


class RestApi:
    def __init__(self, http: HTTPClient, slot: TakeSlot) -> None:
        """`slot` counts a `request` towards the bot's limit. A `write` has been counted by its caller."""
        self._http = http
        self._slot = slot
        self._tasks: set[asyncio.Task[None]] = set()

    async def write(self, route: Route, **options: Any) -> Any:
        """Makes one attempt. If the caller gives up, the call is cancelled, so that it cannot overtake a newer one."""
        call = _Call(asyncio.get_running_loop().create_future(), str(route.channel_id or GLOBAL), may_retry=False)
        task = self.spawn(self._run(call, route, options))
        try:
            return await call.answer
        except asyncio.CancelledError:
            # After the answer the SDK frees the call's place in its bucket. Cut short there, it stalls the next call.
            if not call.has_landed:
                task.cancel()
            raise

    async def request(self, route: Route, **options: Any) -> Any:
        """Lets the SDK retry. The call is never cancelled: during a global 429 that would block all later calls."""
        call = _Call(asyncio.get_running_loop().create_future(), GLOBAL, may_retry=True)
        try:
            async with asyncio.timeout(READ_TIMEOUT_S), self._slot():
                self.spawn(self._run(call, route, options))
                return await call.answer
        except TimeoutError as error:
            raise translate(error) from error

    async def get(self, path: str, params: Mapping[str, int | str] | None = None, **ids: Any) -> Any:
        return await self.request(Route("GET", path, **ids), params=params)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, call: _Call, route: Route, options: dict[str, Any]) -> None:
        _current.set(call)
        try:
            await self._http.request(route, **options)
        except FAILURES as error:
            failure = translate(error, call.scope)
            failure.__cause__ = error
            _fail(call, failure)
        except Exception as error:
            _fail(call, error)
        finally:
            _fail(call, OutcomeUnknown("the call to Discord was cut short"))


def _fail(call: _Call, error: Exception) -> None:
    if not call.answer.done():
        call.answer.set_exception(error)


async def _on_response(_: aiohttp.ClientSession, __: object, trace: aiohttp.TraceRequestEndParams) -> None:
    call, response = _current.get(None), trace.response
    if call is None:
        return
    body = await response.read()
    call.has_landed = response.ok
    if call.answer.done():
        return
    data = parse(body) if body and response.content_type == "application/json" else None
    if response.ok and (data is not None or not body):
        call.answer.set_result(data)
    elif not call.may_retry and (response.status == 429 or response.status >= 500):
        error = _transient_error(response, data, call.scope)
        _fail(call, error)
        raise error  # This passes through the SDK, which would otherwise sleep and send the call again.


def _transient_error(response: aiohttp.ClientResponse, data: dict[str, Any] | None, scope: str) -> ChannelError:
    if response.status != 429:
        return OutcomeUnknown(f"Discord answered HTTP {response.status}")
    if data and "retry_after" in data:
        return RetryAfter(data["retry_after"], GLOBAL if data.get("global") else scope)
    # A 429 without Discord's JSON comes from Cloudflare, which has blocked this IP address for a while.
    return RetryAfter(float(response.headers.get("Retry-After", 60)), GLOBAL)
