"""Shares the event loop between replies, so that first words and final writes do not wait behind drafts.

With hundreds of replies under way, most of the work is not urgent. Three rules keep it out of the way. A model's stream
rests between reads, so its deltas collect in the kernel and are decoded in batches. Work that can wait is done on a
common beat. And drafts begin one in each pass of the loop, so that urgent work gets in between them. When the CPU is
short, drafts therefore come less often. With only a few replies there are no rests and no beat.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

READS_PER_S = 1000
"""All streams together wake the loop about this often. The more there are, the longer each one rests."""
MIN_REST_S = 0.03
"""A shorter rest would save nothing, because deltas seldom come faster."""
MAX_REST_S = 0.3
"""The end of a stream is noticed up to this much later, and one beat more."""
BEATS_PER_REST = 3
CATCH_UP_S = 0.001


class Cpu:
    """One for the whole process."""

    def __init__(self) -> None:
        self._streams = 0
        self._deferred: deque[Callable[[], None]] = deque()

    @property
    def rest_s(self) -> float:
        seconds = min(self._streams / READS_PER_S, MAX_REST_S)
        return seconds if seconds >= MIN_REST_S else 0.0

    def on_beat(self, at: float) -> float:
        """Rounds a time up, so that many replies wake together. Code that has just run is faster the next time."""
        beat_s = self.rest_s / BEATS_PER_REST
        return math.ceil(at / beat_s) * beat_s if beat_s else at

    async def sleep(self, seconds: float) -> None:
        """Sleeps until the first beat after that time."""
        now = asyncio.get_running_loop().time()
        await asyncio.sleep(self.on_beat(now + seconds) - now)

    @contextmanager
    def streaming(self) -> Iterator[None]:
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1

    def defer(self, wake: Callable[[], None]) -> None:
        """Calls `wake` after those that were deferred before it, one in each pass of the event loop."""
        if not self._deferred:
            asyncio.get_running_loop().call_soon(self._wake_next)
        self._deferred.append(wake)

    def _wake_next(self) -> None:
        self._deferred.popleft()()
        if self._deferred:
            asyncio.get_running_loop().call_soon(self._wake_next)


class Rest:
    """The pauses in reading one reply's stream."""

    def __init__(self, cpu: Cpu) -> None:
        self._cpu = cpu
        self._current: tuple[Callable[[], None], asyncio.TimerHandle] | None = None

    def begin(self, on_end: Callable[[], None]) -> bool:
        """False if the stream should be read on."""
        if not (seconds := self._cpu.rest_s):
            return False
        self._end()
        loop = asyncio.get_running_loop()
        self._current = on_end, loop.call_at(self._cpu.on_beat(loop.time() + seconds), self._end)
        return True

    async def interrupt(self) -> None:
        """Lets the reader catch up, so that a draft carries the newest text."""
        if self._current:
            self._end()
            await asyncio.sleep(CATCH_UP_S)

    def _end(self) -> None:
        if self._current:
            on_end, timer = self._current
            self._current = None
            timer.cancel()
            on_end()
