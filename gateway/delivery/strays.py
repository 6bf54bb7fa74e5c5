"""Deletes the copy that a repeated send left behind, once a click or a reply has revealed its id.

Deleting a wrong message is far worse than leaving a stray one, so a message counts as stray only if all of this holds:
a send to that thread went unanswered and has been replaced by another; the message shows the very text of that send
and dates from its time; and no reply in the store has the message as its own.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog

from channels.base import Channel
from channels.errors import ChannelError, Gone, Unavailable
from channels.inbound import OwnMessage, Route
from gateway.delivery.budget import Priority
from gateway.delivery.outlet import Outlet
from gateway.delivery.retrying import with_retries
from gateway.store.platform_state import STRAY_PREFIX
from gateway.store.progress import UnansweredSend

KEEP_S = 48 * 3600
"""A platform may not let a bot delete anything older."""
CLOCK_ERROR_S = 60
DELETE_ATTEMPTS = 8
DELETE_WITHIN_S = 60.0
log = structlog.get_logger()


async def note_replaced(channel: Channel[Any], route: Route, sends: Sequence[UnansweredSend], by: str) -> None:
    """Takes the unanswered sends that came before the one that made the message `by`."""
    if notes := {_key(route, send.fingerprint): f"{send.at} {by}" for send in sends if send.fingerprint}:
        with suppress(Unavailable):
            await channel.state.write(notes, KEEP_S)


async def delete_if_stray(outlet: Outlet, route: Route, message: OwnMessage) -> None:
    channel = outlet.channel
    note = await channel.state.read(_key(route, message.fingerprint))
    if not note:
        return
    # The note names the replacement, because its reply may be gone from the store before the note is.
    sent_at, replacement = note.split(" ", 1)
    if message.id == replacement or abs(message.sent_at - float(sent_at)) > CLOCK_ERROR_S:
        return
    async with outlet.claiming(route):
        if not await outlet.unclaimed(route, [message.id]):
            return

    async def delete() -> None:
        async with outlet.budget.spend(channel.limits("delete", route), Priority.DRAFT):
            await outlet.call("delete", lambda: channel.delete(route, message.id))

    try:
        await with_retries(delete, attempts=DELETE_ATTEMPTS, within_s=DELETE_WITHIN_S)
    except Gone:
        return
    except ChannelError as error:
        log.warning("a stray copy was not deleted", channel=channel.name, cause=str(error))
    else:
        log.info("stray copy deleted", channel=channel.name)


def _key(route: Route, fingerprint: str) -> str:
    return f"{STRAY_PREFIX}{route.chat}/{route.thread}/{fingerprint}"
