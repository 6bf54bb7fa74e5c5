"""Delivers notices, so that one member's commands and mistakes cannot use up a chat's write budget.

A member has one notice under way at a time, and in a shared chat only a few in a minute. Those that arrive meanwhile
are merged into one message.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import structlog

from channels.base import Limit
from config.language import tr
from gateway.delivery.budget import portion
from gateway.delivery.courier import Courier
from gateway.job import Job, Notice
from gateway.notices import DAMAGED, INTERNAL, WAITING
from gateway.settings import BotSettings
from gateway.store.errors import LeaseLost, StoreDamaged
from gateway.tasks import Tasks

NOTICES_A_MINUTE = 4
QUEUE_NOTICE_SHARE = 1 / 5
"""The share of each limit that may be spent on telling people that they are in the queue."""
CROWD_GATHERS_S = 0.5
"""In a shared chat that notice waits this long, to see how many others are asking."""
_FAULT = "fault"
log = structlog.get_logger()


class Notifier:
    def __init__(self, courier: Courier, settings: BotSettings, tasks: Tasks) -> None:
        self._courier = courier
        self._inbox = courier.store.inbox
        self._budget = courier.outlet.budget
        self._settings = settings
        self._tasks = tasks
        self._waiting: dict[tuple[str, ...], list[Notice]] = {}
        """By chat, thread, audience and member. The limit on a member's messages bounds each list."""

    async def answer(self, notice: Notice) -> None:
        """Ends a stored job with this notice."""
        if stored := await self._inbox.rewrite(notice):
            self._enqueue(stored)

    async def aside(self, notice: Notice, name: str) -> None:
        """Says something about a job that goes on. Each `name` is said once for that job, also across a restart."""
        if stored := await self._inbox.add(replace(notice, key=f"{notice.key}/{name}", progress=None)):
            self._enqueue(stored)

    async def tell_waiting(self, job: Job, is_waiting: Callable[[], bool]) -> None:
        """Says that a question is in the queue, unless the call is better spent on an answer."""
        outlet = self._courier.outlet
        if not job.route.private:
            await asyncio.sleep(CROWD_GATHERS_S)
        allowance = portion(outlet.channel.limits("send", job.route), "queue", QUEUE_NOTICE_SHARE)
        if is_waiting() and not outlet.is_crowded(job.route) and self._budget.try_spend(allowance):
            await self.aside(job.as_notice(tr(WAITING)), "waiting")

    async def take(self, notice: Notice) -> None:
        """Takes a notice that is already stored."""
        self._enqueue(notice)

    def _enqueue(self, notice: Notice) -> None:
        member = notice.route.chat, notice.route.thread, notice.route.person, notice.author.id
        if member not in self._waiting:
            self._waiting[member] = []
            self._tasks.spawn(self._work_through(member))
        self._waiting[member].append(notice)

    def take_allowance(self, job: Job) -> bool:
        """For a notice that the caller would deliver itself. False if its member has had enough for now."""
        return self._budget.try_spend(_limits(job))

    async def guard(self, jobs: Sequence[Job], work: Awaitable[object]) -> None:
        """Does the work of these jobs in the first one's language. A fault of our own ends them with a notice."""
        job = jobs[0]
        with self._settings.speaking_to(job):
            try:
                await work
            except LeaseLost:
                return
            except Exception as error:
                log.exception("internal error", channel=self._courier.channel.name)
                text = DAMAGED if isinstance(error, StoreDamaged) else INTERNAL
                # A fault in telling of a fault must not begin an endless chain of notices.
                if not job.key.endswith(f"/{_FAULT}"):
                    await self.aside(job.as_notice(tr(text)), _FAULT)
                for each in jobs:
                    await self._inbox.close(each, delivered=False, failure=text)

    async def _work_through(self, member: tuple[str, ...]) -> None:
        waiting = self._waiting[member]
        try:
            while waiting:
                async with self._budget.spend(_limits(waiting[0])):
                    notices = _take_mergeable(waiting)
                    await self.guard(notices, self._deliver_as_one(notices))
        finally:
            del self._waiting[member]

    async def _deliver_as_one(self, notices: Sequence[Notice]) -> None:
        first, *others = notices
        merged: Notice | None = first
        if others:
            newest = {notice.topic: notice for notice in notices}
            segments = tuple(segment for notice in newest.values() for segment in notice.segments)
            merged = await self._inbox.rewrite(replace(first, segments=segments, quiet_s=0), others)
        if merged:
            await self._courier.deliver(merged)


def _take_mergeable(waiting: list[Notice]) -> list[Notice]:
    """Takes the first notice off the list, with those that can share its message."""
    if _stands_alone(waiting[0]):
        return [waiting.pop(0)]
    taken = [notice for notice in waiting if not _stands_alone(notice)]
    waiting[:] = [notice for notice in waiting if _stands_alone(notice)]
    return taken


def _stands_alone(notice: Notice) -> bool:
    """It has buttons or files of its own, or a message from before a restart in which it must be finished."""
    return bool(notice.buttons or notice.files or notice.progress)


def _limits(job: Job) -> list[Limit]:
    return [] if job.route.private else [Limit(f"notices/{job.route.chat}/{job.author.id}", NOTICES_A_MINUTE, 60)]
