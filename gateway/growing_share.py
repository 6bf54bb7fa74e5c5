"""A share of the memory budget for what arrives piece by piece, such as a model's reply or an agent's message."""

from contextlib import AsyncExitStack

from gateway.byte_budget import MB, TOTAL_BYTES, WORKER_BYTES, MemoryBudget
from gateway.tasks import wait_at_most
from providers.errors import ProviderError

UNCOUNTED_BYTES = 240_000
"""Below this, a text is part of what it costs to run a reply. It is 10,000 to 40,000 characters."""
LOOK_INTERVAL_S = 0.5
"""The daemon also grows and shrinks while no share ends."""
GROWTH = 4
"""With small steps, hundreds of shares would fill the room before any had enough to end."""


class GrowingShare:
    """It grows into the room that the daemon has spare. Its holder leaves the connection unread while it waits.

    Shares that all waited for more could wait for good. So one at a time goes ahead regardless, in the place of a
    worker, which is enough for the largest reply.
    """

    def __init__(self, memory: MemoryBudget | None, person: str, *, may_fail: bool = True) -> None:
        """With no `memory`, as outside the gateway, nothing is counted."""
        self._memory = memory
        self._person = person
        self._may_fail = may_fail
        self._kept = 0
        self._covered = UNCOUNTED_BYTES
        self._is_ahead = False
        self._place: AsyncExitStack | None = None

    @property
    def is_held(self) -> bool:
        return self._is_ahead or self._covered > UNCOUNTED_BYTES

    async def grow(self, size: int) -> None:
        """Returns when there is room for so many bytes, beside those that are kept. Raises `ProviderError`."""
        while self._kept + size > self._covered and not self._place and (memory := self._memory):
            more = (GROWTH - 1) * self._covered
            # Half of the room is left for the shares that have begun.
            if memory.arriving + more <= memory.room_for_arriving // (1 if self.is_held else 2):
                memory.arriving += more
                self._covered *= GROWTH
            elif self._is_ahead or not memory.has_share_ahead:
                self._is_ahead = True
                memory.has_share_ahead = True
                place = AsyncExitStack()
                await place.enter_async_context(memory.workers.hold(WORKER_BYTES // 2, self._person))
                self._place = place
            elif self._may_fail and memory.is_nearly_spent:
                # A connection that is left unread still fills its buffers, so hundreds cannot all wait.
                raise ProviderError(
                    "too_large", f"Too many long replies at once for the limit of {TOTAL_BYTES // MB} MB"
                )
            else:
                await wait_at_most(memory.released, LOOK_INTERVAL_S)

    async def keep(self, size: int) -> None:
        """What was arriving has been dealt with. So many bytes of all that has arrived stay in memory."""
        self._kept = size
        if not (self.is_held and (memory := self._memory)):
            return
        before = self._covered
        while self._covered > UNCOUNTED_BYTES and self._covered // GROWTH >= self._kept:
            self._covered //= GROWTH
        memory.arriving -= (freed := before - self._covered)
        # If it keeps more than it has room for, no other may follow it. Files need not wait for its delivery, though.
        if self._is_ahead and self._kept <= self._covered:
            self._is_ahead = False
            memory.has_share_ahead = False
        elif not freed and not self._place:
            return
        if place := self._place:
            self._place = None
            await place.aclose()
        memory.after_share(freed)

    async def aclose(self) -> None:
        await self.keep(0)
        self._memory = None
