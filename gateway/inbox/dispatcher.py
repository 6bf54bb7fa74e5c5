"""Works through one bot's inbox: it hands each job to its handler, at once or through its lane."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import structlog

from gateway.delivery.notifier import Notifier
from gateway.inbox.lanes import Capacity, Lanes
from gateway.inbox.shelf import is_long, shelved, unshelved
from gateway.job import Job, run_id
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.inbox import Arrival, Inbox
from gateway.tasks import StopScope, Tasks
from gateway.turn.shares import Seat

J = TypeVar("J", bound=Job, contravariant=True)
LOAD_BATCH = 16
"""A stored job may take 3 MB."""


class Handler(Protocol[J]):
    """Runs one kind of job. `handlers.py` has one for each."""

    def enter(self, job: J) -> bool:
        """Is told of the job as it arrives, and gives whether it must wait in its conversation's lane."""

    def begin(
        self, job: J, merged: Sequence[Job], seat: Seat | None
    ) -> tuple[StopScope, Callable[[], Awaitable[None]]]:
        """Gives what stops the job and what runs it."""


class Dispatcher:
    def __init__(self, store: BotStore, settings: BotSettings, notifier: Notifier, tasks: Tasks) -> None:
        self.lanes = Lanes(tasks, self._capacity, self._begin, self._tell_waiting)
        self.handlers: Mapping[type[Job], Handler[Any]] = {}
        """By the class of job. They are set afterwards, because some of them act on the lanes."""
        self._bot = store.bot
        self._inbox = store.inbox
        self._settings = settings
        self._notifier = notifier
        self._tasks = tasks
        self._taken: set[int] = set()
        """The jobs that have been dispatched and may still be queued in the store, where a scan would find them."""
        self._at_hand: dict[int, Job] = {}
        """The jobs that are arriving, by id. One that starts at once need not read its text back from the store."""
        self._held: list[Job] | None = None
        """The new jobs that wait for the first scan, while it is under way."""

    async def recover(self) -> None:
        """Takes up all that an earlier owner left."""
        await self._load(await self._inbox.pending_ids())

    async def first_scan(self) -> None:
        """Takes up the jobs that were stored during the recovery, and lets no newer one overtake them."""
        held: list[Job] = []
        self._held = held
        try:
            await self.scan()
        finally:
            self._held = None
        self._take(held)

    async def scan(self) -> None:
        """Takes up the jobs that another replica has stored."""
        taken_before = set(self._taken)
        queued = await self._inbox.pending_ids(queued_only=True)
        self._taken -= taken_before.difference(queued)
        await self._load(self.not_taken(queued))

    def not_taken(self, ids: Sequence[int]) -> list[int]:
        return [job_id for job_id in ids if job_id not in self._taken]

    def dispatch(self, jobs: Sequence[Job]) -> None:
        if self._held is None:
            self._take(jobs)
        else:
            self._held += [job for job in jobs if job.id not in self._taken]

    def _take(self, jobs: Sequence[Job], entered: Iterable[str] = ()) -> None:
        """`entered` are further conversations, whose new jobs have not had their chance to start."""
        self._enter(jobs)
        self._at_hand = {job.id: job for job in jobs}
        try:
            for conversation in dict.fromkeys([*entered, *(job.conversation for job in jobs)]):
                self.lanes.advance(conversation)
        finally:
            self._at_hand = {}

    async def _load(self, ids: Sequence[int]) -> None:
        """Nothing starts between two batches, so that the parts of one question are still merged."""
        entered: dict[str, None] = {}
        for start in range(0, len(ids), LOAD_BATCH):
            jobs = await self._inbox.load(ids[start : start + LOAD_BATCH])
            if start + LOAD_BATCH < len(ids):
                self._enter(jobs)
                entered |= dict.fromkeys(job.conversation for job in jobs)
            else:
                self._take(jobs, entered)

    def _enter(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.id in self._taken:
                continue
            self._taken.add(job.id)
            if self.handlers[type(job)].enter(job):
                self.lanes.add(shelved(job))
            else:
                _, run = self._begin(job, (), None)
                self._tasks.spawn(run())

    def _begin(
        self, job: Job, merged: Sequence[Job], seat: Seat | None
    ) -> tuple[StopScope, Callable[[], Coroutine[Any, Any, None]]]:
        if all(each.id in self._at_hand for each in merged) and not is_long(job):
            job = unshelved(job, merged, self._at_hand) or job
        scope, run = self.handlers[type(job)].begin(job, merged, seat)
        return scope, partial(self._run, [job, *merged], run)

    async def _run(self, jobs: Sequence[Job], run: Callable[[], Awaitable[None]]) -> None:
        names = {"channel": self._settings.name, "conversation": jobs[0].conversation}
        structlog.contextvars.bind_contextvars(**names, run=run_id(self._bot, jobs[0]))
        await self._notifier.guard(jobs, run())

    def _capacity(self, job: Job) -> Capacity:
        settings = self._settings.for_job(job)
        limits, last_attempt = settings.limits, settings.recovery.max_attempts - 1
        # A conversation has one session with an outside agent, and a session takes one question at a time.
        in_lane = 1 if settings.agent.is_outside else limits.concurrent_runs_per_chat
        return Capacity(in_lane, limits.concurrent_runs, last_attempt, limits.concurrent_runs_per_user)

    def _tell_waiting(self, job: Job) -> None:
        with self._settings.speaking_to(job):
            self._tasks.spawn(self._notifier.tell_waiting(job, partial(self.lanes.is_queued, job)))


class Submitter:
    """The one way by which a new job reaches the store and then its dispatcher. It works on any replica."""

    def __init__(self, inbox: Inbox, tell_owner: Callable[[], Awaitable[None]] | None = None) -> None:
        self._tell_owner = tell_owner
        self.dispatcher: Dispatcher | None = None
        """Set while this replica runs the bot's jobs. Otherwise the owner's next scan finds them."""
        self._inbox = inbox

    async def submit(self, arrivals: Sequence[Arrival], *, advance: bool = True) -> None:
        """Returns once they are stored. `advance` moves their conversations' cursors."""
        await self.start(await self._inbox.receive(arrivals, advance=advance))

    async def start(self, jobs: Sequence[Job]) -> None:
        """Takes jobs that have been committed, as a part of some other transaction or by `submit`."""
        # Another replica may just have stored the job before these, which the next scan would find too late.
        if (dispatcher := self.dispatcher) and (missed := dispatcher.not_taken(await self._inbox.overtaken_by(jobs))):
            jobs = [*await self._inbox.load(missed), *jobs]
        if self.dispatcher:
            self.dispatcher.dispatch(jobs)
        elif jobs and self._tell_owner:
            await self._tell_owner()


def jobs_of(bot: str) -> str:
    """The topic of the signal that jobs have been stored for this bot's owner."""
    return f"jobs/{bot}"
