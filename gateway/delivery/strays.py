"""Finds and deletes the copy that a repeated send left behind, on a platform that numbers its messages.

The copy's id lies between the newest one that was known before the unanswered send and that of the repeat. Deleting a
wrong message is far worse than leaving a stray one, so a message there counts as stray only if it is the bot's, no
stored job has it, and it shows what that send showed and is no older.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar, cast
from weakref import WeakValueDictionary

import structlog

from channels.abilities import NumbersMessages, OwnMessage
from channels.base import Button
from channels.caching import remember
from channels.errors import ChannelError, Gone, OutcomeUnknown, Unavailable, Unchanged
from channels.inbound import Route
from gateway.delivery.budget import Priority
from gateway.delivery.outlet import Outlet
from gateway.delivery.retrying import with_retries
from gateway.store.codec import Codec
from gateway.store.platform_state import STRAY_PREFIX
from gateway.store.progress import UnansweredSend
from gateway.tasks import Tasks

T = TypeVar("T")
KEY = f"{STRAY_PREFIX}searches"
KEEP_S = 48 * 3600
"""A platform may not let a bot delete anything older."""
CLOCK_ERROR_S = 60
MAX_SEARCHES = 200
MAX_LOOKS = 12
"""How many ids one search tries."""
REACH = 50
"""How far from a known id they may lie."""
ATTEMPTS = 5
WITHIN_S = 60.0
MARK = (Button("…", "/help"),)
log = structlog.get_logger()

NewestBefore = Callable[[Route, float], Awaitable[int]]
"""Gives the highest id that the store knows a chat to have had by that time, or 0."""


@dataclass(frozen=True, slots=True)
class Search:
    route: Route
    sends: tuple[UnansweredSend, ...]
    repeat: int
    """The id of the message that took their place."""


SEARCHES = Codec[tuple[Search, ...]](tuple[Search, ...])


class Strays:
    """Searches are stored until they end, so the next owner goes on with them."""

    def __init__(self, outlet: Outlet, tasks: Tasks, newest_before: NewestBefore) -> None:
        self._outlet = outlet
        self._channel = outlet.channel
        self._tasks = tasks
        self._newest_before = newest_before
        self._storing = asyncio.Lock()
        self._chats: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._seen: dict[tuple[str, str], OwnMessage] = {}
        """A look takes a message's buttons off, so another search in that chat needs what it saw."""

    async def note(self, route: Route, sends: Sequence[UnansweredSend], repeat: str) -> Search | None:
        """Stores a search for what these sends may have made. None if their copies could not be recognised."""
        known = tuple(send for send in sends if send.fingerprint)
        if not (isinstance(self._channel, NumbersMessages) and known and repeat.isdecimal()):
            return None
        search = Search(Route(route.chat, private=route.private, formerly=route.formerly), known, int(repeat))
        async with self._storing:
            await self._store((*await self._stored(), search)[-MAX_SEARCHES:])
        return search

    def begin(self, search: Search, *, resumed: bool = False) -> None:
        self._tasks.spawn(self._run(search, resumed))

    async def resume(self) -> None:
        if isinstance(self._channel, NumbersMessages):
            for search in await self._stored():
                self.begin(search, resumed=True)

    async def _run(self, search: Search, resumed: bool) -> None:
        async with self._chats.setdefault(search.route.chat, asyncio.Lock()):
            # `forget` drops the searches, because the store no longer accounts for the replies that it erased.
            if search not in await self._stored():
                return
            try:
                await self._search(search, resumed)
            except ChannelError as error:
                log.warning("a stray copy may remain", channel=self._channel.name, cause=str(error))
        async with self._storing:
            await self._store(tuple(other for other in await self._stored() if other != search))

    async def _search(self, search: Search, resumed: bool) -> None:
        route = search.route
        missing = list(search.sends)
        for id in await self._candidates(search):
            # An interrupted search may have taken the buttons off already.
            may_be_bare = resumed or not all(send.has_buttons for send in missing)
            message = self._seen.get((route.chat, id)) or await self._look(route, id, may_be_bare, missing)
            if message and (send := _origin(message, missing)):
                with suppress(Gone):
                    await self._call("delete", route, partial(self._channel.delete, route, id))
                    log.info("stray copy deleted", channel=self._channel.name)
                self._seen.pop((route.chat, id), None)
                missing.remove(send)
            if not missing:
                return

    async def _candidates(self, search: Search) -> list[str]:
        """The ids that no job accounts for, the likeliest first."""
        starts = [send.after for send in search.sends if send.after]
        if not search.sends[0].after:
            began_at = search.sends[0].at + self._channel.clock_ahead_s
            starts += filter(None, [await self._newest_before(search.route, began_at)])
        if not starts:
            return []
        near = [id for step in range(1, REACH) for id in (*(start + step for start in starts), search.repeat - step)]
        ids = [str(id) for id in dict.fromkeys(near) if min(starts) < id < search.repeat]
        async with self._outlet.claiming(search.route):
            return (await self._outlet.unclaimed(search.route, ids))[:MAX_LOOKS]

    async def _look(
        self, route: Route, id: str, may_be_bare: bool, missing: Sequence[UnansweredSend]
    ) -> OwnMessage | None:
        """The platform shows a message only in answer to a change, and buttons are the least that can be changed."""
        channel = cast(NumbersMessages, self._channel)
        buttons: tuple[Button, ...] = ()

        async def change() -> OwnMessage:
            nonlocal may_be_bare
            try:
                return await channel.set_buttons(route, id, buttons)
            except OutcomeUnknown:
                may_be_bare = True
                raise

        for buttons in ((), MARK) * 2:
            try:
                message = await self._call("find", route, change)
            except Gone:
                return None
            except Unchanged:
                if not may_be_bare:
                    return None
                continue
            remember(self._seen, (route.chat, id), message, MAX_SEARCHES)
            if buttons and not _origin(message, missing):
                with suppress(Gone, Unchanged):
                    await self._call("find", route, lambda: channel.set_buttons(route, id, ()))
            return message
        return None

    async def _call(self, op: Literal["find", "delete"], route: Route, make: Callable[[], Awaitable[T]]) -> T:
        async def call() -> T:
            async with self._outlet.budget.spend(self._channel.limits(op, route), Priority.TYPING):
                return await self._outlet.call(op, make)

        return await with_retries(call, attempts=ATTEMPTS, within_s=WITHIN_S)

    async def _stored(self) -> tuple[Search, ...]:
        with suppress(Unavailable):
            if stored := await self._channel.state.read(KEY):
                return SEARCHES.load(stored)
        return ()

    async def _store(self, searches: tuple[Search, ...]) -> None:
        with suppress(Unavailable):
            await self._channel.state.write({KEY: SEARCHES.dump(searches) if searches else None}, KEEP_S)


def _origin(message: OwnMessage, sends: Sequence[UnansweredSend]) -> UnansweredSend | None:
    alike = (send for send in sends if send.fingerprint == message.fingerprint)
    return next((send for send in alike if message.sent_at > send.at - CLOCK_ERROR_S), None)
