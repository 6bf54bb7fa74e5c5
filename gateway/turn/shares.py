"""Limits how many turns of one person run at once.

The daily limits are checked as a turn begins, so this also bounds how far a person can pass them. A turn that waits
for approval spends nothing, so it lends its seat to the person's next one and waits for a seat again afterwards.
"""

import asyncio
from collections.abc import Callable


class Share:
    """One person's seats. A turn needs one to run."""

    def __init__(self, size: Callable[[], int], on_lent: Callable[[], None]) -> None:
        self.size = size
        self.on_lent = on_lent
        self.turns: set[Seat] = set()
        """Those that have begun and not ended, seated or not."""
        self.seated: set[Seat] = set()
        self.returning: dict[Seat, asyncio.Event] = {}
        """The turns whose request has been decided, in that order. They go ahead of turns that have not begun."""

    @property
    def has_room(self) -> bool:
        return len(self.seated) + len(self.returning) < self.size()

    def seat_returning(self) -> None:
        while self.returning and len(self.seated) < self.size():
            seat = next(iter(self.returning))
            self.seated.add(seat)
            self.returning.pop(seat).set()


class Seat:
    """One turn's part of its author's share."""

    def __init__(self, share: Share) -> None:
        self.share = share
        share.turns.add(self)
        share.seated.add(self)

    def lend(self) -> None:
        self._vacate()
        self.share.on_lent()

    async def take_back(self) -> None:
        share = self.share
        if self in share.turns and self not in share.seated:
            is_seated = share.returning.setdefault(self, asyncio.Event())
            share.seat_returning()
            await is_seated.wait()

    def give_up(self) -> None:
        self.share.turns.remove(self)
        if is_seated := self.share.returning.pop(self, None):
            is_seated.set()
        self._vacate()

    def _vacate(self) -> None:
        self.share.seated.discard(self)
        self.share.seat_returning()
