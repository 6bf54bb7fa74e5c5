"""Delivers notices, so that one member's commands and mistakes cannot use up a chat's write budget.

A member has one notice under way at a time, and in a shared chat only a few in a minute. Those that arrive meanwhile
are merged into one message.
"""

from dataclasses import replace

from channels.base import Limit
from gateway.job import Job, Notice
from gateway.turn.bot import Bot
from gateway.turn.posts.posting import deliver

NOTICES_A_MINUTE = 4


class Notifier:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._waiting: dict[tuple[str, str, str], list[Notice]] = {}
        """By chat, thread and member. The limit on a member's messages bounds each list."""

    async def answer(self, notice: Notice) -> None:
        """Ends a stored job with this notice."""
        if stored := await self._bot.store.inbox.rewrite(notice):
            self.enqueue(stored)

    async def aside(self, notice: Notice, name: str) -> None:
        """Says something about a job that goes on. Each `name` is said once for that job, also across a restart."""
        if stored := await self._bot.store.inbox.add(replace(notice, key=f"{notice.key}/{name}")):
            self.enqueue(stored)

    def enqueue(self, notice: Notice) -> None:
        """Takes a notice that is already stored."""
        member = notice.route.chat, notice.route.thread, notice.author.id
        if member not in self._waiting:
            self._waiting[member] = []
            self._bot.tasks.spawn(self._work_through(member))
        self._waiting[member].append(notice)

    def take_allowance(self, job: Job) -> bool:
        """For a notice that the caller would deliver itself. False if its member has had enough for now."""
        return self._bot.outlet.budget.try_spend(_limits(job))

    async def _work_through(self, member: tuple[str, str, str]) -> None:
        waiting = self._waiting[member]
        try:
            while waiting:
                async with self._bot.outlet.budget.spend(_limits(waiting[0])):
                    if notice := await self._merged(waiting):
                        with self._bot.speaking_to(notice):
                            await deliver(self._bot, notice)
        finally:
            del self._waiting[member]

    async def _merged(self, waiting: list[Notice]) -> Notice | None:
        """Takes the first notice off the list, with those that can share its message."""
        first = waiting.pop(0)
        others = [] if _stands_alone(first) else [notice for notice in waiting if not _stands_alone(notice)]
        if not others:
            return first
        waiting[:] = [notice for notice in waiting if _stands_alone(notice)]
        newest = {notice.topic: notice for notice in (first, *others)}
        segments = tuple(segment for notice in newest.values() for segment in notice.segments)
        return await self._bot.store.inbox.rewrite(replace(first, segments=segments, quiet_s=0), others)


def _stands_alone(notice: Notice) -> bool:
    """It has buttons of its own, or a message from before a restart in which it must be finished."""
    return bool(notice.buttons or notice.progress)


def _limits(job: Job) -> list[Limit]:
    return [] if job.route.private else [Limit(f"notices/{job.route.chat}/{job.author.id}", NOTICES_A_MINUTE, 60)]
