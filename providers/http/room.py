"""Lets the caller of a model hold up a reply until there is memory for it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from providers.footprint import UNCOUNTED_BYTES
from providers.http.backlog import Backlog

MakeRoom = Callable[[int], Awaitable[None]]
"""Is given how many bytes the reply will take, as far as it has come. No more is decoded until it returns."""
_current: ContextVar[MakeRoom | None] = ContextVar("make_room", default=None)


@contextmanager
def making_room(make_room: MakeRoom | None) -> Iterator[None]:
    """It reaches the calls in the block even through a provider of the owner's that wraps a built-in one."""
    token = _current.set(make_room)
    try:
        yield
    finally:
        _current.reset(token)


async def make_room(size: int, backlog: Backlog) -> None:
    if size > UNCOUNTED_BYTES and (current := _current.get()):
        with backlog.held_up():
            await current(size)
