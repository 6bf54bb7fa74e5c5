"""The few kinds into which every platform's errors are translated."""

import asyncio
from collections.abc import Awaitable
from typing import Literal, TypeVar

import aiohttp

T = TypeVar("T")


class ChannelError(Exception):
    """Its message says the cause in words fit for the log and the status page."""

    transient = False
    """The same call may work later."""


class RetryAfter(ChannelError):
    """Refused for rate. Every call that has a `Limit` in `scope` waits."""

    transient = True

    def __init__(self, seconds: float, scope: str) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = seconds
        self.scope = scope


class Unchanged(ChannelError):
    """The message already shows this."""


class Gone(ChannelError):
    """The message was deleted, or can no longer be edited."""


class BadMarkup(ChannelError):
    """The content was refused. The same as plain text may pass."""


class TooLong(ChannelError):
    """The content is longer than the platform takes."""


class Forbidden(ChannelError):
    """The bot may not do this in this chat, and trying again will not help."""


class NoLongerPrivate(Forbidden):
    """The route names the one person who may read this, and somebody else is in that chat now."""


class Refused(ChannelError):
    """The platform said no with a code that the adapter does not know. A plainer way of writing may pass."""


class Unavailable(ChannelError):
    """The call certainly had no effect, and may pass later."""

    transient = True


class OutcomeUnknown(ChannelError):
    """A timeout, a reset or a 5xx: the call may have taken effect."""

    transient = True


class NativeRefused(ChannelError):
    """A native draft or stream is not on offer here, or is no longer open. Ordinary edits go on."""


class StoppedInChat(NativeRefused):
    """Somebody ended a native stream with the platform's own button. The turn stops, and nothing more is written."""


class Misconfigured(ChannelError):
    """A bad token, or a missing intent or scope: only the operator can mend it. The message says how."""


class BadAddress(ChannelError):
    """An id names no chat or thread on this platform. The message says what one looks like."""

    def __init__(self, part: Literal["chat", "thread"], why: str) -> None:
        super().__init__(why)
        self.part = part


async def within(seconds: float, call: Awaitable[T]) -> T:
    """Bounds a call to an adapter, which may be a plug-in that sets no limit of its own."""
    try:
        async with asyncio.timeout(seconds):
            return await call
    except TimeoutError:
        raise OutcomeUnknown(f"no answer in {seconds:g} s") from None


def transport_error(error: BaseException) -> ChannelError:
    """Translates a failure below HTTP. Raise the result `from None`: the original may hold the address."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return Unavailable(f"cannot connect to {error.host}:{error.port} ({type(error.os_error).__name__})")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Unavailable("cannot connect in time")
    if isinstance(error, TimeoutError):
        return OutcomeUnknown("no answer in time")
    return OutcomeUnknown(f"the connection failed ({type(error).__name__})")
