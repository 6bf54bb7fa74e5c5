"""The one memory budget of the daemon and its workers. Whatever is large holds a share of it while it is in memory.

The budget has parts, because work that holds memory often waits for more: a long text for its files, and a file for a
worker. Work takes the parts in the order in which `MemoryBudget` lists them, so no two holders wait for each other.
The parts count only what is foreseen, so large work also heeds how much memory the daemon really takes.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from gateway.freed_memory import Sweeper, resident_bytes, sweep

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
LEAST_ARRIVING_BYTES = 24 * MB
"""So that long replies still go side by side in a daemon that the owner's own tools have made large."""
BUFFER_BYTES = 30 * MB
"""Left for what busy connections read ahead, which holds no share."""
WORTH_WAITING_BYTES = 10 * MB
"""If other people hold less than this, waiting for them would free too little."""
CROWDED_PAUSE_S = 0.1
CROWDED_WAIT_S = 60.0
"""The other holders may be slow to end, so after this a hold goes by its own part alone."""
LONG_TEXT_BYTES = 20_000
"""A chat message takes less. Below this, a job's text is a small part of what it costs to run the job."""
TEXT_COPIES = 4
"""A running job's text is also in its reply and its pages, or in its history and its request."""


class ByteBudget:
    """Bytes that people share. Those who wait take turns, and nobody's second hold may take them past half."""

    def __init__(
        self,
        limit: int,
        *,
        reserve: int = 0,
        is_crowded: Callable[[int, str], bool] = lambda size, person: False,
        on_end: Callable[[int], None] = lambda size: None,
    ) -> None:
        """The `reserve` is kept for holds of up to a quarter of it, so that small work never waits for large."""
        self.largest = limit - reserve
        self._limit = limit
        self._small = reserve // 4
        self._is_crowded = is_crowded
        self._on_end = on_end
        self._total = 0
        self._in_large_holds = 0
        self._held = Counter[str]()
        self._waiting: dict[str, deque[tuple[int, asyncio.Event]]] = {}
        """By person, in the order of their turns."""

    @asynccontextmanager
    async def hold(self, size: int, person: str) -> AsyncIterator[None]:
        """More than there is counts as all of it, so the caller's own limits must bound `size`."""
        deadline = time.monotonic() + CROWDED_WAIT_S
        while True:
            async with self.hold_regardless(size, person):
                if (
                    size <= self._small
                    or time.monotonic() > deadline
                    or not self._is_crowded(min(size, self.largest), person)
                ):
                    yield
                    return
            # It steps out of the line, since those whose end would make room may be waiting behind it.
            await asyncio.sleep(CROWDED_PAUSE_S)

    @asynccontextmanager
    async def hold_regardless(self, size: int, person: str) -> AsyncIterator[None]:
        """Waits only for its own part, however crowded the whole is."""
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

    def held_by(self, person: str) -> int:
        return self._held[person]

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
        part = partial(ByteBudget, is_crowded=self._is_crowded, on_end=self.after_share)
        self.transfers = part(TRANSFER_BYTES, reserve=4 * MB)
        """Bytes on their way over a connection that may be slow. The largest upload fits beside a slow browser's."""
        self.texts = part(TEXT_BYTES, reserve=4 * MB)
        """The long texts of running jobs."""
        self.files = part(FILE_BYTES, reserve=12 * MB)
        """Files that are being read or sent, the results of tools, and what is parsed from a body."""
        self.workers = part(WORKER_BYTES, is_crowded=partial(self._is_crowded, is_for_worker=True))
        """The processes that parse files."""
        self.arriving = 0
        """What the growing shares hold. They have no part of their own."""
        self.has_share_ahead = False
        """One growing share is going on although it found no room. Only one may do so at a time."""
        self.limit_workers: Callable[[int], None] = lambda count: None
        """Ends idle workers until only so many are running. They hold no share, and yet take memory."""
        self._sweeper = Sweeper(self._held_in_daemon)
        self.released = asyncio.Event()
        """Wakes those who wait each time that a share ends."""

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

    @property
    def room_for_arriving(self) -> int:
        """What neither the daemon nor the workers are using. One worker's place is always left to them."""
        return max(LEAST_ARRIVING_BYTES, TOTAL_BYTES - self._resident() - max(self.workers.held, WORKER_BYTES // 2))

    def _is_crowded(self, size: int, person: str, *, is_for_worker: bool = False) -> bool:
        """Whether a hold that its part has granted would take the whole past its limit, and waiting could help.

        The daemon may take more than the parts leave it: libraries such as MCP's add to its code, and Python cannot
        return every page that it has used. One that is past the limit has evidently been given more memory.
        """
        resident = self._resident()
        # A transfer's bytes arrive slowly, so its share may not show in the daemon's size yet.
        to_come = BUFFER_BYTES + self.workers.held + (self.transfers.held if is_for_worker else size)
        if not resident <= TOTAL_BYTES < resident + to_come:
            return False
        parts = self.transfers, self.files, self.workers
        of_others = self.arriving + sum(part.held - part.held_by(person) for part in parts)
        if of_others <= WORTH_WAITING_BYTES and size > WORKER_BYTES // 2:
            # The largest reading is about to start, so first free what ended shares have left behind.
            sweep()
        return of_others > WORTH_WAITING_BYTES

    def after_share(self, size: int) -> None:
        # It comes first, so that those who wake find the memory freed.
        self._sweeper.after_share(size)
        self.released.set()
        self.released.clear()

    def after_turn(self) -> None:
        """An ended turn keeps its whole history in reference cycles, so a large daemon is swept."""
        self._free_if_large()

    def _resident(self) -> int:
        self._free_if_large()
        return resident_bytes()

    def _free_if_large(self) -> None:
        if resident_bytes() > TOTAL_BYTES - WORKER_BYTES:
            self._sweeper.sweep_if_due()
            if (left := TOTAL_BYTES - resident_bytes()) >= 0:
                self.limit_workers(left // (WORKER_BYTES // 2))

    def _held_in_daemon(self) -> int:
        return self.transfers.held + self.texts.held + self.files.held + self.arriving
