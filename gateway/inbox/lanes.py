"""Decides when each job of a conversation runs.

A conversation with work to do has a lane. In a lane, each person has one job running at a time, so their messages stay
in order, while different people's jobs run side by side. A question also needs room: there are limits on the questions
answered at once in one lane, for one person and in all. Whenever a job arrives or ends, `_advance` starts whatever can
start.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.job import Job, Question
from gateway.tasks import StopScope, Tasks
from gateway.turn.question import parts
from gateway.turn.shares import Seat, Share

MAX_WAITING_OF_AUTHOR = 100
"""In one lane. It is well below the lane's limit, so that one member cannot shut the others out."""
MAX_WAITING_IN_LANE = 1000
MAX_WAITING = 20_000


class Capacity(NamedTuple):
    """How many questions may be answered at once."""

    in_lane: int
    in_all: int
    last_attempt: int
    """A question with this many attempts behind it is on its last."""
    of_person: int


class Running(NamedTuple):
    job: Job
    scope: StopScope
    seat: Seat | None


@dataclass(slots=True)
class _Lane:
    conversation: str
    queue: list[Job] = field(default_factory=list)
    running: dict[str, Running] = field(default_factory=dict)
    """By author."""
    told: set[str] = field(default_factory=set)
    """The authors who know that they are waiting."""
    stopping: set[str] = field(default_factory=set)
    """The authors whose next job starts stopped, because it takes over a reply that has been stopped."""
    timer: asyncio.TimerHandle | None = None


Begin = Callable[[Job, Sequence[Job], Seat | None], tuple[StopScope, Callable[[], Awaitable[None]]]]
"""Gives what stops a job and what runs it. It is also given the waiting jobs whose messages were merged into it."""


class Lanes:
    def __init__(
        self, tasks: Tasks, capacity: Callable[[Job], Capacity], begin: Begin, tell_waiting: Callable[[Job], None]
    ) -> None:
        self.waiting = 0
        self.paused = False
        """No further job is begun."""
        self._tasks = tasks
        self._capacity = capacity
        self._begin = begin
        self._tell_waiting = tell_waiting
        self._lanes: dict[str, _Lane] = {}
        self._short_of_room: dict[str, _Lane] = {}
        """The lanes that wait for a question in another lane to end, in the order in which they began to wait."""
        self._shares: dict[str, Share] = {}
        """Of each person who has a turn in progress."""
        self._short_of_share: dict[str, dict[str, None]] = {}
        """By person, the conversations in which they wait for a turn of their own to end, in order."""
        self._answering = 0
        self._on_last_attempt = False

    def is_full(self, job: Job) -> bool:
        queue = self.queued(job.conversation)
        if self.waiting >= MAX_WAITING or len(queue) >= MAX_WAITING_IN_LANE:
            return True
        return sum(each.author.id == job.author.id for each in queue) >= MAX_WAITING_OF_AUTHOR

    def add(self, job: Job) -> None:
        """The job does not start before `advance`, so that messages which arrived together can be merged."""
        self._lanes.setdefault(job.conversation, _Lane(job.conversation)).queue.append(job)
        self.waiting += 1

    def advance(self, conversation: str | None = None) -> None:
        """Starts what can start in one conversation, or in all."""
        for key in list(self._lanes) if conversation is None else [conversation]:
            if lane := self._lanes.get(key):
                self._advance(lane)

    def queued(self, conversation: str) -> list[Job]:
        return self._lanes[conversation].queue if conversation in self._lanes else []

    def all_queued(self) -> list[Job]:
        return [job for lane in self._lanes.values() for job in lane.queue]

    def running(self, conversation: str | None = None) -> list[Running]:
        lanes = self._lanes.values() if conversation is None else filter(None, [self._lanes.get(conversation)])
        return [each for lane in lanes for each in lane.running.values()]

    def current(self) -> Iterator[Job]:
        """Each person's running job in each lane, or else the one that they are waiting to have started."""
        for lane in self._lanes.values():
            waiting = {job.author.id: job for job in reversed(lane.queue)}
            yield from (waiting | {author: each.job for author, each in lane.running.items()}).values()

    def stop(self, job: Job) -> None:
        """Stops a job of `current`. One that waits is started stopped, which needs no room, to say so in the chat."""
        lane = self._lanes[job.conversation]
        if job.author.id not in lane.running:
            self._start(lane, _burst(lane.queue, job))
        scope = lane.running[job.author.id].scope
        scope.stop()
        if scope.superseded:
            lane.stopping.add(job.author.id)

    def remove(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._lanes[job.conversation].queue.remove(job)
            self.waiting -= 1

    def revise(self, change: Callable[[Job], Job]) -> None:
        """Replaces each waiting job, in its place."""
        for lane in self._lanes.values():
            lane.queue[:] = map(change, lane.queue)

    def _advance(self, lane: _Lane) -> None:
        if self.paused:
            return
        busy, wakes = set(lane.running), []
        for job in list(lane.queue):
            if job.author.id in busy:
                continue
            busy.add(job.author.id)
            burst = _burst(lane.queue, job)
            if (wait_s := burst[-1].not_before - time.time()) > 0:
                wakes.append(wait_s)
            elif not isinstance(job, Question) or self._has_room(lane, job):
                self._start(lane, burst)
            elif job.author.id not in lane.told and (asking := next(filter(_awaits_an_answer, burst), None)):
                lane.told.add(job.author.id)
                self._tell_waiting(asking)
        if lane.timer:
            lane.timer.cancel()
        if wakes:
            lane.timer = asyncio.get_running_loop().call_later(min(wakes), self.advance, lane.conversation)
        if not lane.queue and not lane.running:
            self._lanes.pop(lane.conversation, None)

    def _has_room(self, lane: _Lane, question: Question) -> bool:
        capacity = self._capacity(question)
        if sum(isinstance(each.job, Question) for each in lane.running.values()) >= capacity.in_lane:
            return False
        if (share := self._shares.get(question.author.id)) and not share.has_room:
            self._short_of_share.setdefault(question.author.id, {})[lane.conversation] = None
            return False
        # Last attempts run one at a time, so a message that kills the process does not use up another's.
        if self._answering >= capacity.in_all or (self._on_last_attempt and self._is_last_attempt(question)):
            self._short_of_room.setdefault(lane.conversation, lane)
            return False
        return True

    def _is_last_attempt(self, job: Job) -> bool:
        return job.attempts > 0 and job.attempts == self._capacity(job).last_attempt

    def _start(self, lane: _Lane, burst: Sequence[Job]) -> None:
        self.remove(burst)
        job, merged = burst[0], burst[1:]
        if isinstance(job, Question):
            messages = (message for each in burst if isinstance(each, Question) for message in each.messages)
            job = replace(job, messages=tuple(messages))
            self._answering += 1
        is_last_attempt = self._is_last_attempt(job) and not self._on_last_attempt
        self._on_last_attempt |= is_last_attempt
        lane.told.discard(job.author.id)
        seat = Seat(self._share_of(job)) if isinstance(job, Question) and job.source != "operator" else None
        scope, run = self._begin(job, merged, seat)
        lane.running[job.author.id] = Running(job, scope, seat)
        if job.author.id in lane.stopping:
            lane.stopping.remove(job.author.id)
            scope.stop()

        async def work() -> None:
            try:
                await run()
            except Exception:
                self._end(lane, job, is_last_attempt)
                raise
            # A cancelled job stays listed, so that the attempts which an orderly stop cut short can be refunded.
            self._end(lane, job, is_last_attempt)

        self._tasks.spawn(work())

    def _end(self, lane: _Lane, job: Job, was_last_attempt: bool) -> None:
        if seat := lane.running.pop(job.author.id).seat:
            seat.give_up()
            if not seat.share.turns:
                del self._shares[job.author.id]
        if was_last_attempt:
            self._on_last_attempt = False
        if isinstance(job, Question):
            self._answering -= 1
        # The lanes that have been waiting for room come before this one.
        for conversation in list(self._short_of_room):
            if self._answering >= self._capacity(job).in_all:
                break
            self._short_of_room.pop(conversation)
            self.advance(conversation)
        self._fill_share(job.author.id)
        self.advance(lane.conversation)

    def _share_of(self, question: Question) -> Share:
        person = question.author.id
        if person not in self._shares:
            self._shares[person] = Share(lambda: self._capacity(question).of_person, lambda: self._fill_share(person))
        return self._shares[person]

    def _fill_share(self, person: str) -> None:
        """Starts the questions that waited for one of this person's seats."""
        waiting = self._short_of_share.get(person, {})
        while waiting and (person not in self._shares or self._shares[person].has_room):
            del waiting[conversation := next(iter(waiting))]
            self.advance(conversation)
        if not waiting:
            self._short_of_share.pop(person, None)


def _awaits_an_answer(job: Job) -> bool:
    return isinstance(job, Question) and job.from_chat and not job.started and parts.asks(job.messages[0])


def _burst(queue: Sequence[Job], first: Job) -> list[Job]:
    """A question with those of its author that wait right behind it. They are answered as one.

    Only a further part of the same Send may pass another person's job to join them.
    """
    if not isinstance(first, Question) or not first.from_chat or first.started:
        return [first]
    burst, has_passed_another = [first], False
    for job in queue[queue.index(first) + 1 :]:
        if job.author.id != first.author.id:
            has_passed_another = True
            continue
        if not isinstance(job, Question) or not job.from_chat or job.retry != first.retry:
            break
        if has_passed_another and not parts.revises(job.messages[0], burst[-1].messages):
            break
        burst.append(job)
    return list(burst)
