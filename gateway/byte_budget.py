"""The one memory budget of the daemon and its workers. Whatever is large holds a share of it while it is in memory.

The budget has parts, because work that holds memory often waits for more: a long text for its files, and a file for a
worker. Work takes the parts in the order in which `MemoryBudget` lists them, so no two holders wait for each other.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from gateway.freed_memory import Sweeper

MB = 1_000_000
TOTAL_BYTES = 512 * MB
"""What the four parts leave of it, 110 MB, is for the daemon's code and its ordinary replies."""
TRANSFER_BYTES = 44 * MB
TEXT_BYTES = 16 * MB
FILE_BYTES = 72 * MB
WORKER_BYTES = 270 * MB
LARGEST_RESULT_BYTES = 100 * MB
"""The largest holds of transfers and of files together."""
LARGE_PARSE_BYTES = 24 * MB
LONG_TEXT_BYTES = 20_000
"""A chat message takes less. Below this, a job's text is a small part of what it costs to run the job."""
TEXT_COPIES = 4
"""A running job's text is also in its reply and its pages, or in its history and its request."""


class ByteBudget:
    """Bytes that people share. Those who wait take turns, and nobody's second hold may take them past half."""

    def __init__(self, limit: int, *, reserve: int = 0, on_end: Callable[[int], None] = lambda size: None) -> None:
        """The `reserve` is kept for holds of up to a quarter of it, so that small work never waits for large."""
        self.largest = limit - reserve
        self._limit = limit
        self._small = reserve // 4
        self._on_end = on_end
        self._total = 0
        self._in_large_holds = 0
        self._held = Counter[str]()
        self._waiting: dict[str, deque[tuple[int, asyncio.Event]]] = {}
        """By person, in the order of their turns."""

    @asynccontextmanager
    async def hold(self, size: int, person: str) -> AsyncIterator[None]:
        """More than there is counts as all of it, so the caller's own limits must bound `size`."""
        size = min(size, self.largest)
        granted = asyncio.Event()
        if size:
            queue = self._waiting.setdefault(person, deque())
            # A small hold does not wait behind its own person's large ones either.
            place = sum(other <= self._small for other, _ in queue) if size <= self._small else len(queue)
            queue.insert(place, (size, granted))
            self._grant()
        try:
            if size:
                await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._count(person, -size)
                self._on_end(size)
            elif size:
                self._waiting[person].remove((size, granted))
                self._count(person, 0)
            self._grant()

    @property
    def held(self) -> int:
        return self._total

    def _grant(self) -> None:
        while (person := self._next()) is not None:
            size, granted = self._waiting[person].popleft()
            self._count(person, size)
            granted.set()

    def _next(self) -> str | None:
        is_blocked = False
        for person, queue in self._waiting.items():
            size, held = queue[0][0], self._held[person]
            if held and held + size > self._limit // 2:
                continue
            if size <= self._small:
                if self._total + size <= self._limit:
                    return person
            elif not is_blocked and self._total + size <= self._limit and self._in_large_holds + size <= self.largest:
                return person
            # Otherwise a stream of lesser holds could keep a large one waiting for good.
            is_blocked = True
        return None

    def _count(self, person: str, change: int) -> None:
        """Also moves the person to the back of the line."""
        self._total += change
        self._in_large_holds += change if abs(change) > self._small else 0
        self._held[person] += change
        if not self._held[person]:
            del self._held[person]
        if queue := self._waiting.pop(person, None):
            self._waiting[person] = queue


class MemoryBudget:
    def __init__(self) -> None:
        sweeper = Sweeper(lambda: self.transfers.held + self.texts.held + self.files.held)
        self.transfers = ByteBudget(TRANSFER_BYTES, reserve=4 * MB, on_end=sweeper.after_share)
        """Bytes on their way over a connection that may be slow. The largest upload fits beside a slow browser's."""
        self.texts = ByteBudget(TEXT_BYTES, reserve=4 * MB, on_end=sweeper.after_share)
        """The long texts of running jobs."""
        self.files = ByteBudget(FILE_BYTES, reserve=12 * MB, on_end=sweeper.after_share)
        """Files that are being read or sent, the results of tools, and what is parsed from a body."""
        self.workers = ByteBudget(WORKER_BYTES)
        """The processes that parse files."""

    def parsing(self, size: int, person: str) -> AbstractAsyncContextManager[None]:
        """Held inside a share of the files' part, while that is parsed in the daemon. No file may be read meanwhile.

        A large parse also takes room from the workers, so that its peak never meets theirs. Both at once would leave
        none for what libraries such as MCP's add to the daemon's code.
        """
        return self.workers.hold(size if size > LARGE_PARSE_BYTES else 0, person)

    @asynccontextmanager
    async def hold_result(self, size: int, person: str) -> AsyncIterator[None]:
        """A tool's result may be more than the files' part allows. The rest is then taken from that of transfers."""
        async with self.transfers.hold(max(0, size - self.files.largest), person), self.files.hold(size, person):
            yield
