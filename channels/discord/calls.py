"""Runs discord.py's REST calls so that its own sleeping and retrying never hold up or overtake a reply.

Left alone, the SDK returns from the call that empties a bucket only after the reset, and repeats a write
after a 429 or a 5xx, by when its text is stale. So each call runs in a task of its own, and the caller gets
Discord's answer from a request trace as soon as it arrives. The SDK still keeps its buckets from the headers.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import aiohttp
import orjson

from channels.discord.errors import FAILURES, GLOBAL, translate
from channels.errors import ChannelError, OutcomeUnknown, RetryAfter

T = TypeVar("T")
Request = Callable[[], Coroutine[Any, Any, T]]

READ_TIMEOUT_S = 15


class _Call(NamedTuple):
    answer: asyncio.Future[Any]
    scope: str
    once: bool


_current: ContextVar[_Call] = ContextVar("discord_call")


class Calls:
    """Each request must make one REST call and give its JSON, as the methods of the SDK's `HTTPClient` do."""

    def __init__(self) -> None:
        self.trace = aiohttp.TraceConfig()
        self.trace.on_request_end.append(_on_response)
        self._tasks: set[asyncio.Task[None]] = set()

    async def write(self, request: Request[T], scope: str) -> T:
        """Makes one attempt. Given up, it is cancelled, so that it cannot be sent after a newer one."""
        call = _Call(asyncio.get_running_loop().create_future(), scope, once=True)
        task = self.spawn(_run(request, call))
        try:
            answer: T = await call.answer
        except asyncio.CancelledError:
            task.cancel()
            raise
        return answer

    async def read(self, request: Request[T]) -> T:
        """Lets the SDK retry. It is never cancelled: in a global 429 that would block every later call for good."""
        call = _Call(asyncio.get_running_loop().create_future(), GLOBAL, once=False)
        self.spawn(_run(request, call))
        try:
            answer: T = await asyncio.wait_for(call.answer, READ_TIMEOUT_S)
        except TimeoutError as error:
            raise translate(error) from error
        return answer

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def _run(request: Request[Any], call: _Call) -> None:
    _current.set(call)
    try:
        await request()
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
    if call is None or call.answer.done():
        return
    body = await response.read()
    data = orjson.loads(body) if body and response.content_type == "application/json" else None
    if response.ok and (data is not None or not body):
        if not call.answer.done():
            call.answer.set_result(data)
    elif call.once and (response.status == 429 or response.status >= 500):
        _fail(call, error := _setback(response, data, call.scope))
        raise error  # Through the SDK, which would otherwise sleep and send it again.


def _setback(response: aiohttp.ClientResponse, data: dict[str, Any] | None, scope: str) -> ChannelError:
    if response.status != 429:
        return OutcomeUnknown(f"Discord answered HTTP {response.status}")
    if data and "retry_after" in data:
        return RetryAfter(data["retry_after"], GLOBAL if data.get("global") else scope)
    # Not from the API: Cloudflare has shut this address out for a while.
    return RetryAfter(float(response.headers.get("Retry-After", 60)), GLOBAL)
