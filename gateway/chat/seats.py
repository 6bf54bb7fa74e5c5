"""Caps how many replies a channel makes at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Seats:
    """A semaphore whose size can change on reload."""

    def __init__(self, size: Callable[[], int]) -> None:
        self._size = size
        self._taken = 0
        self._line: deque[asyncio.Future[None]] = deque()

    @property
    def full(self) -> bool:
        return self._taken >= self._size()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self._line.append(turn := asyncio.get_running_loop().create_future())
        try:
            self._admit()
            await turn
            yield
        finally:
            self._taken -= not turn.cancelled()
            self._admit()

    def _admit(self) -> None:
        while self._line and not self.full:
            if not (turn := self._line.popleft()).cancelled():
                turn.set_result(None)
                self._taken += 1
