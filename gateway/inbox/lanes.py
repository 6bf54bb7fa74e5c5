"""Decides when each job of a conversation runs.

A conversation with work to do has a lane. In a lane, each person has one job running at a time, so their messages stay
in order, while different people's jobs run side by side. A question also needs room: there are limits on the questions
answered at once in one lane, for one person and in all. Whenever a job arrives or ends, `_advance` starts whatever can
start.

A place that comes free goes to a person before a schedule or an API client, whose jobs are called background. A client
names a chat, and which conversation that means can change with its members. So a client's jobs for one chat or thread
also keep their order across lanes.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.job import BACKGROUND_SHARE, Job, Question
from gateway.tasks import StopScope, Tasks
from gateway.turn.question import parts
from gateway.turn.shares import Seat, Share

MAX_WAITING_OF_AUTHOR = 100
"""In one lane. It is well below the lane's limit, so that one member cannot shut the others out."""
MAX_WAITING_IN_LANE = 1000
MAX_WAITING = 20_000
"""These three count only what people have sent. Background jobs are limited by their producers."""
PEOPLE_IN_A_ROW = 4
"""After this many people's questions, a background one goes first."""
SET_BACK_S = 5.0
"""A job that seems to arrive this far in the future shows that the clock has been set back."""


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
class _Precedence:
    """Lets people go first, without ever stopping the background."""

    people_in_a_row: int = 0

    def note_start(self, job: Job) -> None:
        self.people_in_a_row = self.people_in_a_row + 1 if job.from_chat else 0

    def goes_later(self, from_chat: bool) -> bool:
        return from_chat == (self.people_in_a_row >= PEOPLE_IN_A_ROW)


class _Waiter(NamedTuple):
    """Somebody who waits in one conversation for a question in another to end."""

    conversation: str
    party: str
    from_chat: bool


class _ClientOrder:
    """The waiting and running jobs that each API client or configured schedule has for each chat and thread."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, str, str], dict[int, str]] = {}
        """The conversations by job, oldest first."""

    def add(self, job: Job) -> None:
        if job.source == "operator":
            self._lines.setdefault(self._key(job), {})[job.id] = job.conversation

    def is_next(self, job: Job) -> bool:
        return next(iter(self._lines.get(self._key(job), ())), job.id) == job.id

    def remove(self, job: Job) -> str:
        """Gives the conversation of the job that is next, if there is one."""
        line = self._lines.get(self._key(job), {})
        line.pop(job.id, None)
        if not line:
            self._lines.pop(self._key(job), None)
        return next(iter(line.values()), "")

    def _key(self, job: Job) -> tuple[str, str, str]:
        return job.route.identity, job.route.thread, job.author.id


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
    steerer: str = ""
    """The author whose turn has just handed over. Their follow-up goes first, because an agent is at work for it."""
    precedence: _Precedence = field(default_factory=_Precedence)
    timer: asyncio.TimerHandle | None = None


Begin = Callable[[Job, Sequence[Job], Seat | None], tuple[StopScope, Callable[[], Awaitable[None]]]]
"""Gives what stops a job and what runs it. It is also given the waiting jobs whose messages were merged into it."""


class Lanes:
    def __init__(
        self, tasks: Tasks, capacity: Callable[[Job], Capacity], begin: Begin, tell_waiting: Callable[[Job], None]
    ) -> None:
        self.waiting = 0
        self.waiting_in_background: Counter[str] = Counter()
        """By party."""
        self.paused = False
        """No further job is begun."""
        self._tasks = tasks
        self._capacity = capacity
        self._begin = begin
        self._tell_waiting = tell_waiting
        self._lanes: dict[str, _Lane] = {}
        self._short_of_room: dict[_Waiter, None] = {}
        """In the order in which they began to wait."""
        self._precedence = _Precedence()
        self._client_order = _ClientOrder()
        self._askers: dict[str, Counter[tuple[str, str]]] = {}
        """By chat, how many questions each author has waiting or running in each conversation."""
        self._shares: dict[str, Share] = {}
        """Of each person who has a turn in progress."""
        self._short_of_share: dict[str, dict[str, None]] = {}
        """By person, the conversations in which they wait for a turn of their own to end, in order."""
        self._answering = 0
        self._background: Counter[str] = Counter()
        """How many of the questions being answered each background party has."""
        self._on_last_attempt = False

    def is_full(self, job: Job) -> bool:
        queue = [each for each in self.queued(job.conversation) if each.from_chat]
        if self.waiting - self.waiting_in_background.total() >= MAX_WAITING or len(queue) >= MAX_WAITING_IN_LANE:
            return True
        return sum(each.author.id == job.author.id for each in queue) >= MAX_WAITING_OF_AUTHOR

    def add(self, job: Job) -> None:
        """The job does not start before `advance`, so that messages which arrived together can be merged."""
        self._lanes.setdefault(job.conversation, _Lane(job.conversation)).queue.append(job)
        self._count_waiting(job, 1)
        self._client_order.add(job)

    def advance(self, conversation: str | None = None) -> None:
        """Starts what can start in one conversation, or in all."""
        for key in list(self._lanes) if conversation is None else [conversation]:
            if lane := self._lanes.get(key):
                self._advance(lane)

    def queued(self, conversation: str) -> list[Job]:
        return self._lanes[conversation].queue if conversation in self._lanes else []

    def is_queued(self, job: Job) -> bool:
        return any(each.id == job.id for each in self.queued(job.conversation))

    def askers(self, chat: str) -> int:
        """How many answers the chat and its threads are waiting for. A person's burst of messages gets only one."""
        return len(self._askers.get(chat, ()))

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
        """Like `add`, it starts nothing before `advance`."""
        self._dequeue(jobs)
        for job in jobs:
            self._client_order.remove(job)

    def _dequeue(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._lanes[job.conversation].queue.remove(job)
            self._count_waiting(job, -1)

    def revise(self, change: Callable[[Job], Job]) -> None:
        """Replaces each waiting job, in its place."""
        for lane in self._lanes.values():
            lane.queue[:] = map(change, lane.queue)

    def _count_waiting(self, job: Job, change: int) -> None:
        self.waiting += change
        if not job.from_chat:
            self.waiting_in_background[job.party] += change
        self._count_asker(job, change)

    def _count_asker(self, job: Job, change: int) -> None:
        if not isinstance(job, Question):
            return
        askers = self._askers.setdefault(job.route.chat, Counter())
        asker = job.conversation, job.author.id
        askers[asker] += change
        if not askers[asker]:
            del askers[asker]
        if not askers:
            del self._askers[job.route.chat]

    def _count_answering(self, question: Question, change: int) -> None:
        self._answering += change
        if not question.from_chat:
            self._background[question.party] += change
        self._count_asker(question, change)

    def _advance(self, lane: _Lane) -> None:
        if self.paused:
            return
        busy, wakes = set(lane.running), []
        in_order = sorted(lane.queue, key=lambda each: lane.precedence.goes_later(each.from_chat))
        for job in sorted(in_order, key=lambda each: each.author.id != lane.steerer) if lane.steerer else in_order:
            if job.author.id in busy:
                continue
            busy.add(job.author.id)
            if not self._client_order.is_next(job):
                continue
            burst = _burst(lane.queue, job)
            if (wait_s := _time_to_wait(burst[-1])) > 0:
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
        must_wait = self._on_last_attempt and self._is_last_attempt(question)
        if must_wait or not self._has_place(question.from_chat, capacity.in_all):
            self._short_of_room[_Waiter(lane.conversation, question.party, question.from_chat)] = None
            return False
        return True

    def _has_place(self, from_chat: bool, in_all: int) -> bool:
        is_within_share = from_chat or self._background.total() < max(1, math.floor(in_all * BACKGROUND_SHARE))
        return is_within_share and self._answering < in_all

    def _is_last_attempt(self, job: Job) -> bool:
        return job.attempts > 0 and job.attempts == self._capacity(job).last_attempt

    def _start(self, lane: _Lane, burst: Sequence[Job]) -> None:
        self._dequeue(burst)
        job, merged = burst[0], burst[1:]
        if isinstance(job, Question):
            messages = (message for each in burst if isinstance(each, Question) for message in each.messages)
            job = replace(job, messages=tuple(messages))
            self._count_answering(job, 1)
            self._precedence.note_start(job)
            lane.precedence.note_start(job)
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
        _, scope, seat = lane.running.pop(job.author.id)
        lane.steerer = job.author.id if scope.has_handed_over else ""
        if seat:
            seat.give_up()
            if not seat.share.turns:
                del self._shares[job.author.id]
        if was_last_attempt:
            self._on_last_attempt = False
        if isinstance(job, Question):
            self._count_answering(job, -1)
        next_in_order = self._client_order.remove(job)
        # The lanes that have been waiting for room come before this one.
        if self._short_of_room:
            self._fill_places(self._capacity(job).in_all)
        self._fill_share(job.author.id)
        self.advance(lane.conversation)
        if next_in_order != lane.conversation:
            self.advance(next_in_order)

    def _fill_places(self, in_all: int) -> None:
        """Among background parties, the one with the fewest places goes first."""

        def rank(waiter: _Waiter) -> tuple[bool, int]:
            return self._precedence.goes_later(waiter.from_chat), self._background[waiter.party]

        for waiter in sorted(self._short_of_room, key=rank):
            if self._answering >= in_all:
                break
            if self._has_place(waiter.from_chat, in_all):
                del self._short_of_room[waiter]
                self.advance(waiter.conversation)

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


def _time_to_wait(job: Job) -> float:
    now = time.time()
    return 0.0 if job.received_at > now + SET_BACK_S else job.not_before - now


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
