"""Works through one bot's inbox: it hands each job to the part that runs it, and answers for their faults."""

from collections.abc import Awaitable, Sequence

import structlog

from config.language import tr
from gateway.commands.commands import Commands
from gateway.delivery.strays import delete_if_stray
from gateway.inbox.forgetting import end_work_on
from gateway.inbox.lanes import Capacity, Lanes
from gateway.job import Command, Forget, Job, Notice, Post, Question, Repair
from gateway.store.errors import LeaseLost, StoreDamaged
from gateway.turn import notices
from gateway.turn.bot import Bot
from gateway.turn.posts.open_message import deliver_open
from gateway.turn.posts.posting import button_id, deliver
from gateway.turn.posts.repair import run_repair
from gateway.turn.posts.unasked import deliver_posted
from gateway.turn.question import parts
from gateway.turn.stop import StopScope
from gateway.turn.turns import Turns

LOAD_BATCH = 500
log = structlog.get_logger()


class Orchestrator:
    def __init__(self, bot: Bot) -> None:
        self.bot = bot
        self.lanes = Lanes(bot.tasks, self._capacity, self._run_in_lane, self._tell_waiting)
        self._turns = Turns(bot)
        self._commands = Commands(self._turns, self.lanes)
        self._taken: set[int] = set()
        """The jobs that have been dispatched and may still be queued in the store, where a scan would find them."""
        self._held: list[Job] | None = None
        """The new jobs that wait for the first scan, while it is under way."""

    async def recover(self) -> None:
        """Takes up all that an earlier owner left."""
        for scope, seconds in (await self.bot.store.platform.pauses()).items():
            self.bot.outlet.budget.pause(scope, seconds)
        await self._load(await self.bot.store.inbox.pending_ids())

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
        queued = await self.bot.store.inbox.pending_ids(queued_only=True)
        self._taken -= taken_before.difference(queued)
        await self._load(self.not_taken(queued))

    def not_taken(self, ids: Sequence[int]) -> list[int]:
        return [job_id for job_id in ids if job_id not in self._taken]

    def dispatch(self, jobs: Sequence[Job]) -> None:
        if self._held is None:
            self._take(jobs)
        else:
            self._held += [job for job in jobs if job.id not in self._taken]

    def _take(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.id not in self._taken:
                self._taken.add(job.id)
                self._dispatch(job)
                self._delete_revealed_stray(job)
        for conversation in dict.fromkeys(job.conversation for job in jobs):
            self.lanes.advance(conversation)

    async def _load(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), LOAD_BATCH):
            self._take(await self.bot.store.inbox.load(ids[start : start + LOAD_BATCH]))

    def _dispatch(self, job: Job) -> None:
        if isinstance(job, Notice):
            self._turns.notifier.enqueue(job)
        elif isinstance(job, Forget):
            self.bot.tasks.spawn(end_work_on(job, self._turns, self.lanes))
        elif isinstance(job, Repair):
            self.bot.tasks.spawn(run_repair(self.bot, job))
        elif isinstance(job, Command) and job.name != "new":
            self._spawn(job, self._commands.run(job))
        elif isinstance(job, Command):
            # It changes the history, so it waits in the lane for its author's reply to end.
            self._commands.make_way_for_new(job)
            self.lanes.add(job)
        elif isinstance(job, Post) and job.is_open:
            # It may stay open for hours, so it takes no place in the lane.
            self._spawn(job, deliver_open(self.bot, job))
        elif isinstance(job, Post) and job.source == "member":
            # In the lane a reminder would wait for its owner's reply, which may take an hour.
            self._spawn(job, deliver_posted(self.bot, job, StopScope()))
        elif not job.from_chat:
            # Its producer limits how many of them wait.
            self.lanes.add(job)
        elif isinstance(job, Question) and not job.started and self.lanes.is_full(job):
            self._spawn(job, self._turn_away(job))
        else:
            if isinstance(job, Question):
                self._interrupt(job)
            self.lanes.add(job)

    def _delete_revealed_stray(self, job: Job) -> None:
        if not isinstance(job, Question | Command):
            return
        message = job.messages[-1] if isinstance(job, Question) else job.message
        if message.reveals:
            self.bot.tasks.spawn(delete_if_stray(self.bot.outlet, message.route, message.reveals))

    async def _turn_away(self, job: Question) -> None:
        if job.messages[0].overheard:
            await self.bot.store.inbox.drop([job])
        else:
            full = job.as_notice(tr(notices.QUEUE_FULL), topic=f"queue full/{job.conversation}", quiet_s=60)
            await self._turns.notifier.answer(full)

    def _interrupt(self, question: Question) -> None:
        """Stops its author's reply in progress, if the new question takes that one's place."""
        message = question.messages[0]
        interrupts = self.bot.settings.on_busy == "interrupt" and parts.asks(message)
        # Behind a new question a revision is no longer answered, so it must not cut the first answer short.
        queued = self.lanes.queued(question.conversation)
        ahead = [job for job in queued if job.author.id == question.author.id and job.from_chat]
        is_next = all(isinstance(job, Question) and not parts.asks(job.messages[0]) for job in ahead)
        for job, scope in self.lanes.running(question.conversation):
            if job.author.id != question.author.id or not isinstance(job, Question) or not job.from_chat:
                continue
            if parts.revises(message, scope.question or job.messages):
                if is_next:
                    scope.supersede()
                if message.edited:
                    scope.mark_edited()
            elif interrupts or (question.retry and not job.retry):
                scope.stop()

    def _capacity(self, job: Job) -> Capacity:
        limits, recovery = self.bot.settings.limits, self.bot.services.settings.recovery
        # A conversation has one session with an outside agent, and a session takes one question at a time.
        in_lane = 1 if self.bot.agent_for(job.route).is_outside else limits.concurrent_runs_per_chat
        return Capacity(in_lane, limits.concurrent_runs, recovery.max_attempts - 1, limits.concurrent_runs_per_user)

    def _tell_waiting(self, job: Job) -> None:
        with self.bot.speaking_to(job):
            self.bot.tasks.spawn(self._turns.notifier.aside(job.as_notice(tr(notices.WAITING)), "waiting"))

    async def _run_in_lane(self, job: Job, merged: Sequence[Job], scope: StopScope) -> None:
        names = {"channel": self.bot.channel.name, "conversation": job.conversation, "run": button_id(self.bot, job)}
        structlog.contextvars.bind_contextvars(**names)
        await self._guarded(job, merged, self._run(job, merged, scope))

    async def _run(self, job: Job, merged: Sequence[Job], scope: StopScope) -> None:
        if isinstance(job, Post) and not job.from_chat:
            await deliver_posted(self.bot, job, scope)
            return
        if isinstance(job, Post | Notice):
            await deliver(self.bot, job, scope)
            return
        # The rules may have been reloaded while it waited.
        if job.source != "operator" and not await self.bot.admits(job.route, job.author):
            if not job.progress:
                await self.bot.store.inbox.drop([job, *merged])
                return
            # Its draft from before a crash must still be closed.
            scope.stop()
        if isinstance(job, Question):
            await self._turns.run(job, merged, scope)
        elif isinstance(job, Command):
            await self._commands.run(job)

    def _spawn(self, job: Job, work: Awaitable[None]) -> None:
        self.bot.tasks.spawn(self._guarded(job, (), work))

    async def _guarded(self, job: Job, merged: Sequence[Job], work: Awaitable[None]) -> None:
        """A fault of our own costs one reply, and is never met with silence."""
        try:
            with self.bot.speaking_to(job):
                await work
        except LeaseLost:
            return
        except Exception as error:
            log.exception("internal error", channel=self.bot.channel.name)
            text = notices.DAMAGED if isinstance(error, StoreDamaged) else notices.INTERNAL
            with self.bot.speaking_to(job):
                await self._turns.notifier.aside(job.as_notice(tr(text)), "fault")
            for each in (job, *merged):
                await self.bot.store.inbox.close(each, delivered=False, failure=text)
