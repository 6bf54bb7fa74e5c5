"""A replica that has lost a lease reports the replies in which its calls may have come after the new owner's.

It writes nothing to the chat itself, because only the owner knows what belongs there, and only the owner may encrypt.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import structlog

from channels.inbound import Sender
from gateway.delivery.courier import CutOff
from gateway.job import Repair
from gateway.store.bot_store import BotStore

SEND_WAIT_S = 2.0
"""How long a send that was under way may still take to give its message's id."""
LANDING_S = 1.0
"""A request that has just gone out has nearly always landed after this."""
log = structlog.get_logger()


async def report_late_calls(store: BotStore, replies: Sequence[CutOff], renewed_at: float) -> None:
    """`store` carries no epoch. `renewed_at` is when the lease was last known to hold."""
    writing = [reply.writing for reply in replies]
    try:
        await asyncio.wait(writing, timeout=SEND_WAIT_S)
    finally:
        for task in writing:
            task.cancel()
        await asyncio.gather(*writing, return_exceptions=True)
    if late := [reply for reply in replies if reply.trail.landed_by > renewed_at]:
        await store.repairs.report([repair for reply in late for repair in _repairs(reply)])
        log.warning("late calls reported", replies=len(late))


def _repairs(reply: CutOff) -> Iterator[Repair]:
    """A call that got no answer may land after the first repair, so a second follows when its time is up."""
    job, trail = reply.job, reply.trail
    first = Repair(
        key=f"repair/{secrets.token_hex(16)}",
        conversation="",
        route=job.route,
        author=Sender(job.author.id, language=job.author.language),
        not_before=time.time() + LANDING_S,
        of=job.id,
        has_deleted=trail.has_deleted,
    )
    yield replace(first, created=trail.created, created_stream=trail.created_stream)
    if (left_s := trail.landed_by - time.monotonic()) > 0:
        yield replace(first, key=f"{first.key}/again", not_before=first.not_before + left_s)
