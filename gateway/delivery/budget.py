"""One bot's allowance of platform calls, shared by all its replies.

Calls that have to wait go by priority. Within a priority the parties take turns, so a script with a thousand messages
counts for no more than one person.
"""

import asyncio
import math
from bisect import insort
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from enum import IntEnum

from channels.base import Limit

SHORT_WINDOW_S = 5.0
"""A window this short frees a slot so soon that none is held back for final writes."""
OPENING_SHARE = 2 / 3
"""The share of an edit limit that new drafts may claim. The rest covers edits that were already being made."""
CROWD_SHARE = 1 / 4
"""Askers who need no more of a window than this for their answers are no crowd."""
TIMER_TOLERANCE_S = 0.01
SWEEP_INTERVAL_S = 30.0


class Priority(IntEnum):
    URGENT = 0
    """First words and final text."""
    NOTICE = 1
    """What the gateway says unasked. It is not paced like a draft, but it too leaves the reserved slots alone."""
    DRAFT = 2
    TYPING = 3


def portion(limits: Sequence[Limit], name: str, share: float) -> list[Limit]:
    """Further limits, which keep one kind of call to a share of each of these."""
    return [
        limit._replace(scope=f"{name}/{limit.scope}", calls=math.ceil(limit.calls * share), burst=1) for limit in limits
    ]


def for_opening(send: Sequence[Limit], edit: Sequence[Limit]) -> list[Limit]:
    """The limits on sending a draft, which will need a last edit.

    Where edits have the tighter limit, only as many drafts are opened as can get that edit. Other replies wait and are
    sent whole.
    """
    scarce = [limit for limit in edit if limit.seconds > SHORT_WINDOW_S and limit not in send]
    return [*send, *portion(scarce, "openings", OPENING_SHARE)]


class RateWindow:
    """A slot is held from its grant until `seconds` after the call ended.

    The platform counted the call at some moment in between, so no delay on the way can overfill its window.
    """

    def __init__(self, limit: Limit, scale: float) -> None:
        self.limit = limit
        self.in_flight = 0
        self.reservations = 0
        self.users = 0
        self._frees_at: deque[float] = deque()
        self._paced_until = -math.inf
        self.resize(scale)

    def resize(self, scale: float) -> None:
        scaled = self.limit.calls * scale
        self.count = max(1, int(scaled))
        self.seconds = self.limit.seconds / min(1.0, scaled)

    def used(self, now: float) -> int:
        while self._frees_at and self._frees_at[0] <= now:
            self._frees_at.popleft()
        return self.in_flight + len(self._frees_at)

    def ready_at(self, now: float, priority: Priority) -> float:
        urgent = priority is Priority.URGENT
        excess = self.used(now) - (self.count if urgent else self._draft_slots())
        if excess >= len(self._frees_at):
            return math.inf
        free_at = now if excess < 0 else self._frees_at[excess]
        if priority < Priority.DRAFT:
            return free_at
        return max(free_at, self._paced_until - (self._burst() - 1) * self._period())

    def take(self, now: float) -> None:
        self.in_flight += 1
        self._paced_until = min(max(self._paced_until, now - TIMER_TOLERANCE_S) + self._period(), now + self.seconds)

    def give_back(self, now: float, spent: bool) -> None:
        self.in_flight -= 1
        if spent:
            self._frees_at.append(now + self.seconds)
        else:
            self._paced_until -= self._period()

    def _draft_slots(self) -> int:
        return self.count - (min(self.reservations, self.count // 2) if self.seconds > SHORT_WINDOW_S else 0)

    def _burst(self) -> int:
        return min(self.limit.burst, self._draft_slots())

    def _period(self) -> float:
        # Drafts are spaced so that a burst and the drafts after it never fill the window, which would stall them.
        return self.seconds / (self._draft_slots() - self._burst() + 1)


class Slot:
    """A place in the queue, and once `granted` the right to one call."""

    def __init__(
        self, limits: Sequence[Limit], windows: list[RateWindow], since: float, wake: Callable[[], None]
    ) -> None:
        self.scopes = {limit.scope for limit in limits}
        self.windows = windows
        self.since = since
        self.wake = wake
        self.granted = False
        self.spent = False
        """Set before the call. A slot that was not spent goes back at once."""


class Budget:
    def __init__(self, rate_limit: bool | float = True) -> None:
        self._loop = asyncio.get_running_loop()
        self._scale = float(rate_limit)
        self._windows: dict[Limit, RateWindow] = {}
        self._paused_until: dict[str, float] = {}
        self._queues: dict[tuple[Priority, str], list[Slot]] = {}
        """By priority and party, the oldest first."""
        self._served_at: dict[str, float] = {}
        """When each party was last granted a slot, if that was lately."""
        self._timer: asyncio.TimerHandle | None = None
        self._swept_at = self._loop.time()

    def rescale(self, rate_limit: bool | float) -> None:
        self._scale = float(rate_limit)
        for window in self._windows.values():
            window.resize(self._scale or 1.0)
        self._dispatch()

    def pause(self, scope: str, seconds: float) -> None:
        self._paused_until[scope] = max(self._paused_until.get(scope, 0), self._loop.time() + seconds)

    def has_room(self, limits: Sequence[Limit]) -> bool:
        """Whether an urgent call could go at once."""
        now = self._loop.time()
        if any(self._paused_until.get(limit.scope, 0) > now for limit in limits):
            return False
        return all(window.ready_at(now, Priority.URGENT) <= now for window in self._windows_for(limits))

    def is_crowded(self, limits: Sequence[Limit], askers: int) -> bool:
        """Whether so many wait for an answer that all the calls which are left are needed for whole answers."""
        now = self._loop.time()
        return any(
            window.seconds > SHORT_WINDOW_S
            and askers > window.count * CROWD_SHARE
            and window.used(now) + askers >= window.count
            for window in self._windows_for(limits)
        )

    def usage(self) -> float:
        """How full the fullest window is, from 0 to 1."""
        now = self._loop.time()
        return max((min(1, window.used(now) / window.count) for window in self._windows.values()), default=0)

    @contextmanager
    def reserve(self, limits: Sequence[Limit]) -> Iterator[None]:
        """Keeps drafts off one slot in each window, for a final write that is still to come."""
        windows = self._windows_for(limits)
        for window in windows:
            window.users += 1
            window.reservations += 1
        try:
            yield
        finally:
            for window in windows:
                window.users -= 1
                window.reservations -= 1
            self._dispatch()

    @contextmanager
    def slot(
        self, limits: Sequence[Limit], priority: Priority, since: float, wake: Callable[[], None], party: str = ""
    ) -> Iterator[Slot]:
        """Queues for a slot in every window, and calls `wake` on the grant. In a party, the oldest `since` wins."""
        slot = Slot(limits, self._windows_for(limits), since, wake)
        for window in slot.windows:
            window.users += 1
        insort(self._queues.setdefault((priority, party), []), slot, key=lambda queued: queued.since)
        self._dispatch()
        try:
            yield slot
        finally:
            now = self._loop.time()
            for window in slot.windows:
                window.users -= 1
                if slot.granted:
                    window.give_back(now, slot.spent)
            if not slot.granted:
                self._dequeue(slot, priority, party)
            self._dispatch()
            self._sweep(now)

    @asynccontextmanager
    async def spend(self, limits: Sequence[Limit], priority: Priority = Priority.URGENT) -> AsyncIterator[None]:
        """Waits for a slot, for a call that will not change while it waits."""
        granted = asyncio.Event()
        with self.slot(limits, priority, self._loop.time(), granted.set) as slot:
            await granted.wait()
            slot.spent = True
            yield

    def try_spend(self, limits: Sequence[Limit]) -> bool:
        """Takes a slot only if one is free now."""
        with self.slot(limits, Priority.URGENT, self._loop.time(), lambda: None) as slot:
            slot.spent = slot.granted
            return slot.granted

    def _windows_for(self, limits: Sequence[Limit]) -> list[RateWindow]:
        if not self._scale:
            return []
        for limit in limits:
            if limit not in self._windows:
                self._windows[limit] = RateWindow(limit, self._scale)
        return [self._windows[limit] for limit in limits]

    def _dispatch(self) -> None:
        now = self._loop.time()
        # A grant sends its party to the back, so the order is worked out again after each.
        while (next_at := self._grant_next(now)) is None:
            pass
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(next_at + 0.001, self._dispatch) if next_at < math.inf else None

    def _grant_next(self, now: float) -> float | None:
        """Grants the first slot that can go. If none can, it gives the time at which to look again."""
        next_at = math.inf
        # A window with no room for one slot has none for those behind it either, because their priority is no higher.
        closed: set[RateWindow] = set()
        for priority, party in sorted(self._queues, key=self._rank):
            for slot in self._queues[priority, party]:
                if not closed.isdisjoint(slot.windows):
                    continue
                waits = [self._paused_until.get(scope, now) for scope in slot.scopes]
                for window in slot.windows:
                    waits.append(ready_at := window.ready_at(now, priority))
                    if ready_at > now:
                        closed.add(window)
                if not (later := [at for at in waits if at > now]):
                    self._dequeue(slot, priority, party)
                    self._grant(slot, party, now)
                    return None
                next_at = min(next_at, *later)
        return next_at

    def _rank(self, queue: tuple[Priority, str]) -> tuple[Priority, float, float]:
        priority, party = queue
        return priority, self._served_at.get(party, -math.inf), self._queues[queue][0].since

    def _dequeue(self, slot: Slot, priority: Priority, party: str) -> None:
        self._queues[priority, party].remove(slot)
        if not self._queues[priority, party]:
            del self._queues[priority, party]

    def _grant(self, slot: Slot, party: str, now: float) -> None:
        for window in slot.windows:
            window.take(now)
        self._served_at[party] = now
        slot.granted = True
        slot.wake()

    def _sweep(self, now: float) -> None:
        if now - self._swept_at >= SWEEP_INTERVAL_S:
            self._served_at = {party: at for party, at in self._served_at.items() if at > self._swept_at}
            self._swept_at = now
            self._windows = {limit: w for limit, w in self._windows.items() if w.users or w.used(now)}
            self._paused_until = {scope: until for scope, until in self._paused_until.items() if until > now}
