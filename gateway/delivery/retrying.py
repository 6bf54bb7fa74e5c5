"""How a call to a platform is tried again: after the time that it asked for, or else after a growing pause."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from channels.errors import ChannelError, RetryAfter

T = TypeVar("T")
JITTER = 0.2
"""Pauses are shortened by up to this share, so that the calls which failed together do not return together."""


def pause_s(error: BaseException | None, failures: int, first_s: float = 0.25, longest_s: float = 30.0) -> float:
    """`failures` counts those in a row before this one."""
    if isinstance(error, RetryAfter):
        return max(error.seconds, first_s)
    return min(longest_s, first_s * 2.0 ** min(failures, 10)) * (1 - JITTER * random.random())


async def with_retries(call: Callable[[], Awaitable[T]], *, attempts: float, within_s: float) -> T:
    """Repeats a call whose error may pass, and raises the last error once the attempts or the time are used up."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + within_s
    failures = 0
    while True:
        try:
            return await call()
        except ChannelError as error:
            wait_s = pause_s(error, failures, longest_s=15.0)
            failures += 1
            # A wait that the platform asked for may be far longer than the time that is left.
            is_late = loop.time() + (wait_s if isinstance(error, RetryAfter) else 0) > deadline
            if not error.transient or failures >= attempts or is_late:
                raise
        await asyncio.sleep(wait_s)
