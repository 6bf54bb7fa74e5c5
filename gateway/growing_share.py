"""A share of the memory budget for what arrives piece by piece, such as a model's reply or an agent's message."""

from contextlib import AsyncExitStack

from gateway.byte_budget import MB, WORKER_BYTES, MemoryBudget
from gateway.tasks import wait_at_most
from providers.footprint import UNCOUNTED_BYTES

LOOK_INTERVAL_S = 1.0
"""The daemon also shrinks while no share ends."""
GROWTH = 4
"""With small steps, hundreds of shares would fill the room before any had enough to end."""
MAX_STEP_BYTES = 4 * MB


class GrowingShare:
    """It grows into the room that the daemon has spare.

    Shares that all waited for more could wait for good. So one at a time goes ahead regardless, in the place of a
    worker, which is enough for the largest reply.
    """

    def __init__(self, memory: MemoryBudget | None, person: str) -> None:
        """With no `memory`, as outside the gateway, nothing is counted."""
        self._memory = memory
        self._person = person
        self._kept = 0
        self._covered = UNCOUNTED_BYTES
        self._is_ahead = False
        self._place: AsyncExitStack | None = None

    @property
    def is_held(self) -> bool:
        return self._is_ahead or self._covered > UNCOUNTED_BYTES

    @property
    def lacking(self) -> int:
        """What it keeps and has found no room for."""
        return max(0, self._kept - self._covered)

    async def grow(self, size: int) -> None:
        """Returns when there is room for so many bytes, beside those that are kept."""
        if not (memory := self._memory):
            return
        while not self._cover(memory, self._kept + size):
            if self._is_ahead or not memory.has_share_ahead:
                await self._go_ahead(memory)
                return
            await wait_at_most(memory.released, LOOK_INTERVAL_S)
        await self._step_back(memory, is_covered=True)

    async def keep(self, size: int) -> None:
        """What was arriving has been dealt with. So many bytes of all that has arrived stay in memory."""
        self._kept = size
        if not (memory := self._memory):
            return
        if (freed := self._covered - max(size, UNCOUNTED_BYTES)) > 0:
            self._covered -= freed
            memory.arriving -= freed
            memory.after_share(freed)
        await self._step_back(memory, is_covered=self._cover(memory, size))

    async def aclose(self) -> None:
        await self.keep(0)
        self._memory = None

    def _cover(self, memory: MemoryBudget, size: int) -> bool:
        """Takes what room there is toward this size, and gives whether that is enough."""
        while size > self._covered:
            step = min((GROWTH - 1) * self._covered, MAX_STEP_BYTES)
            # Half of the room is left for the shares that have begun.
            if memory.arriving + step > memory.room_for_arriving // (1 if self.is_held else 2):
                return False
            memory.arriving += step
            self._covered += step
        return True

    async def _go_ahead(self, memory: MemoryBudget) -> None:
        self._is_ahead = True
        memory.has_share_ahead = True
        if not self._place:
            # The others are waiting for this one, so it must not give way to them.
            place = AsyncExitStack()
            await place.enter_async_context(memory.workers.hold_regardless(WORKER_BYTES // 2, self._person))
            self._place = place

    async def _step_back(self, memory: MemoryBudget, *, is_covered: bool) -> None:
        """While it keeps more than it has room for, no other may go ahead. Files need not wait for that, though."""
        if place := self._place:
            self._place = None
            await place.aclose()
        if self._is_ahead and is_covered:
            self._is_ahead = False
            memory.has_share_ahead = False
            memory.after_share(0)
