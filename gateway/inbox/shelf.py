"""Keeps the texts of waiting jobs out of memory.

A job waits in its lane with a mark in place of each text, and the texts are read from the store when it runs. So a
backlog costs the same however long its texts are. A long text then holds a share of the memory until its job ends.
"""

import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Self, TypeVar

from channels.inbound import Inbound
from gateway.byte_budget import LONG_TEXT_BYTES, TEXT_COPIES, ByteBudget
from gateway.job import Job, Post, Question
from gateway.store.inbox import Inbox
from gateway.tasks import StopScope

J = TypeVar("J", bound=Job)


class _Mark(str):
    """Stands for a text. Equal texts have equal marks, so that a waiting edit is still seen to change nothing."""

    __slots__ = ("size",)
    size: int

    @classmethod
    def of(cls, text: str) -> Self:
        if isinstance(text, cls):
            return text
        mark = cls(f"{hash(text):x}")
        mark.size = sys.getsizeof(text)
        return mark


def shelved(job: Job) -> Job:
    if isinstance(job, Post):
        return replace(job, segments=tuple(each._replace(text=_Mark.of(each.text)) for each in job.segments))
    if isinstance(job, Question):
        return replace(job, messages=tuple(map(marked, job.messages)))
    return job


def unshelved(job: J, merged: Sequence[Job], whole: Mapping[int, Job]) -> J | None:
    """The job with the texts of its `whole` form, and those of the jobs merged into it. None if it has no such form."""
    first = whole.get(job.id)
    if isinstance(job, Post) and isinstance(first, Post):
        return replace(job, segments=first.segments)
    if isinstance(job, Question) and isinstance(first, Question):
        parts = [whole.get(each.id) for each in (job, *merged)]
        messages = [message for part in parts if isinstance(part, Question) for message in part.messages]
        # A quote that has been deleted leaves the lanes before it leaves the store.
        quoting = {message.key for message in job.messages if message.quoted}
        return replace(job, messages=tuple(m if m.key in quoting else replace(m, quoted=None) for m in messages))
    return None


def is_long(job: Job) -> bool:
    return _shelved_bytes(job) > LONG_TEXT_BYTES


class Shelf:
    def __init__(self, inbox: Inbox, memory: ByteBudget) -> None:
        self._inbox = inbox
        self._memory = memory

    @asynccontextmanager
    async def take_down(self, job: J, merged: Sequence[Job], scope: StopScope) -> AsyncIterator[J | None]:
        """Gives the job with its texts, or None if it has been closed while it waited."""
        if not (size := _shelved_bytes(job)):
            yield job
            return
        async with AsyncExitStack() as stack:
            if is_long(job):
                # A job that is stopped only has to say so, and must not wait for that.
                async with scope.until_stopped():
                    await stack.enter_async_context(self._memory.hold(TEXT_COPIES * size, job.author.id))
            stored = await self._inbox.load([each.id for each in (job, *merged)])
            yield unshelved(job, merged, {each.id: each for each in stored})


def marked(message: Inbound) -> Inbound:
    """The form in which it can be compared with a message that may still be on the shelf."""
    quoted = message.quoted and replace(message.quoted, text=_Mark.of(message.quoted.text))
    return replace(message, text=_Mark.of(message.text), quoted=quoted)


def _shelved_bytes(job: Job) -> int:
    return sum(text.size for text in _texts(job) if isinstance(text, _Mark))


def _texts(job: Job) -> Iterator[str]:
    if isinstance(job, Post):
        yield from (segment.text for segment in job.segments)
    elif isinstance(job, Question):
        for message in job.messages:
            yield message.text
            if message.quoted:
                yield message.quoted.text
