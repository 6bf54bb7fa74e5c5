"""Finds and deletes the copy that a repeated send left behind, on a platform that numbers its messages.

The copy's id lies between the newest one that was known before the unanswered send and that of the repeat. Harming a
wrong message is far worse than leaving a stray one, so a search edits nothing. A message counts as stray only if it is
the bot's, no stored job has it, and it shows what that send showed and is no older.

To see what one of the bot's messages shows, the search replies to it and deletes the reply at once. Such a reply is a
send too. If it gets no answer, it becomes one more copy to search for.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar, cast
from uuid import uuid4
from weakref import WeakValueDictionary

import structlog

from channels.abilities import NumbersMessages, OwnMessage, Reading
from channels.base import Content
from channels.errors import ChannelError, Gone, OutcomeUnknown, Refused, Unavailable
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
"""How many ids are tried for each unanswered send."""
MAX_LOOKS_IN_ALL = 48
"""For all the tries of one send together."""
REACH = 50
"""How far from a known id a copy may lie."""
MAX_SENDS = 40
MAX_LOST_REPLIES = 8
"""A search ends when this many of its own replies have got no answer, or it would leave more than it removes."""
ATTEMPTS = 8
WITHIN_S = 60.0
REPLY = Content(None, "\N{LEFT-POINTING MAGNIFYING GLASS}")
log = structlog.get_logger()

NewestBefore = Callable[[Route, float], Awaitable[int]]
"""Gives the highest id that the store knows a chat to have had by that time, or 0."""


@dataclass(frozen=True, slots=True)
class Search:
    route: Route
    sends: tuple[UnansweredSend, ...]
    """Those whose copies are still to be looked for."""
    repeat: int
    """The id of the message that took their place, or 0 if the reply turned out to need none."""
    name: str
    reply: str = ""
    """The id of the search's latest reply, which a crash may have kept it from deleting."""
    tried: tuple[int, ...] = ()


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

    async def note(self, route: Route, sends: Sequence[UnansweredSend], repeat: str) -> Search | None:
        """Stores a search for what these sends may have made. None where there can be none."""
        # A reply would show the readers of a private thread a message from another.
        if not (isinstance(self._channel, NumbersMessages) and sends and repeat.isdecimal()) or route.private_thread:
            return None
        search = Search(replace(route, reply_to="", mentions=()), tuple(sends), int(repeat), uuid4().hex)
        async with self._storing:
            await self._store((*await self._stored(), search)[-MAX_SEARCHES:])
        return search

    def begin(self, search: Search) -> None:
        self._tasks.spawn(self._run(search))

    async def resume(self) -> None:
        if isinstance(self._channel, NumbersMessages):
            for search in await self._stored():
                self.begin(search)

    async def _run(self, search: Search) -> None:
        async with self._chats.setdefault(search.route.chat, asyncio.Lock()):
            try:
                await _Searcher(self._outlet, search, self._update, self._newest_before).run()
            except ChannelError as error:
                log.warning("a stray copy may remain", channel=self._channel.name, cause=str(error))
        async with self._storing:
            await self._store(tuple(other for other in await self._stored() if other.name != search.name))

    async def _update(self, search: Search) -> bool:
        """False if `forget` has dropped it, because the store no longer accounts for the replies that it erased."""
        async with self._storing:
            stored = await self._stored()
            if (updated := tuple(search if other.name == search.name else other for other in stored)) != stored:
                await self._store(updated)
            return search in updated

    async def _stored(self) -> tuple[Search, ...]:
        with suppress(Unavailable):
            if stored := await self._channel.state.read(KEY):
                return SEARCHES.load(stored)
        return ()

    async def _store(self, searches: tuple[Search, ...]) -> None:
        with suppress(Unavailable):
            await self._channel.state.write({KEY: SEARCHES.dump(searches) if searches else None}, KEEP_S)


class _Searcher:
    """Makes the calls of one search, and stores how far it has got."""

    def __init__(
        self, outlet: Outlet, search: Search, update: Callable[[Search], Awaitable[bool]], newest_before: NewestBefore
    ) -> None:
        self._outlet = outlet
        self._channel = outlet.channel
        self._numbered = cast(NumbersMessages, outlet.channel)
        self._route = search.route
        self._search = search
        self._update = update
        self._newest_before = newest_before
        self._lost_replies = 0

    async def run(self) -> None:
        if self._search.reply:
            await self._delete(self._search.reply)
        if any(not send.fingerprint for send in self._search.sends):
            await self._learn_from_repeat()
        while self._search.sends and await self._update(self._search):
            await self._look_for(self._search.sends[0])

    async def _learn_from_repeat(self) -> None:
        """The platform changes some files, so only the repeat tells what their copies show."""
        repeat = await self._read(self._search.repeat)
        shows = repeat.fingerprint if repeat else ""
        sends = (replace(send, fingerprint=send.fingerprint or shows) for send in self._search.sends)
        self._search = replace(self._search, sends=tuple(send for send in sends if send.fingerprint))

    async def _look_for(self, send: UnansweredSend) -> None:
        for id in await self._candidates(send):
            # An id beyond these may yet be given to a message.
            exists = id <= max(self._newest, self._numbered.newest_id(self._route))
            message = await self._read(id)
            if message and (origin := self._origin(id, message)) and await self._is_unclaimed(id):
                await self._delete(str(id))
                log.info("stray copy deleted", channel=self._channel.name)
                self._drop(origin)
            if exists or message:
                self._search = replace(self._search, tried=(*self._search.tried, id))
            if send not in self._search.sends:
                return
        self._drop(send)

    def _origin(self, id: int, message: OwnMessage) -> UnansweredSend | None:
        is_before_repeat = not self._search.repeat or id < self._search.repeat
        for send in self._search.sends:
            is_alike = send.fingerprint == message.fingerprint and message.sent_at > send.at - CLOCK_ERROR_S
            if is_alike and (is_before_repeat or self._is_reply(send)):
                return send
        return None

    def _is_reply(self, send: UnansweredSend) -> bool:
        return send.fingerprint == self._numbered.fingerprint(REPLY)

    def _drop(self, send: UnansweredSend) -> None:
        self._search = replace(self._search, sends=tuple(other for other in self._search.sends if other is not send))

    @property
    def _newest(self) -> int:
        """The id of the last message that this search knows to have been made."""
        search = self._search
        return int(search.reply) if search.reply.isdecimal() else search.repeat

    async def _candidates(self, send: UnansweredSend) -> list[int]:
        """The ids that no job accounts for, the likeliest first."""
        search = self._search
        start = send.after or await self._newest_before(self._route, send.at + self._channel.clock_ahead_s)
        end = self._newest if self._is_reply(send) else search.repeat
        near = [id for step in range(1, REACH) for id in (start and start + step, end - step)]
        among = range(start + 1, end if end > start else start + REACH)
        ids = await self._unclaimed([id for id in dict.fromkeys(near) if id in among and id not in search.tried])
        left = MAX_LOOKS if self._is_reply(send) else max(0, MAX_LOOKS_IN_ALL - len(search.tried))
        return ids[: min(MAX_LOOKS, left)]

    async def _unclaimed(self, ids: Sequence[int]) -> list[int]:
        async with self._outlet.claiming(self._route):
            return list(map(int, await self._outlet.unclaimed(self._route, list(map(str, ids)))))

    async def _is_unclaimed(self, id: int) -> bool:
        """It may have been made, or erased from the store, since the ids were chosen."""
        return bool(await self._unclaimed([id])) and await self._update(self._search)

    async def _read(self, id: int) -> OwnMessage | None:
        try:
            if message := await self._paced("find", partial(self._numbered.check_own, self._route, str(id))):
                return message
            reading = await self._in_slot("find", partial(self._reply_to, str(id)))
        except Gone:
            return None
        # The reply does not stay in sight for as long as the store takes.
        await asyncio.gather(self._update(self._search), self._delete(reading.reply))
        return reading.message

    async def _reply_to(self, id: str) -> Reading:
        if self._lost_replies >= MAX_LOST_REPLIES:
            raise Refused("too many calls got no answer")
        before, now = self._search, time.time()
        known = self._numbered.newest_id(self._route) or await self._newest_before(self._route, now)
        at, after = now - self._channel.clock_ahead_s, max(known, self._newest)
        send = UnansweredSend("send", "", at, self._numbered.fingerprint(REPLY), after)
        self._search = replace(before, sends=(*before.sends[: MAX_SENDS - 1], send))
        await self._update(self._search)
        await self._outlet.admit()
        try:
            reading = await self._outlet.call("find", partial(self._numbered.reply_to, self._route, id, REPLY))
        except OutcomeUnknown:
            self._lost_replies += 1
            raise
        except ChannelError:
            self._search = before
            raise
        self._search = replace(before, reply=reading.reply)
        return reading

    async def _delete(self, id: str) -> None:
        with suppress(Gone):
            await self._paced("delete", partial(self._channel.delete, self._route, id))

    async def _paced(self, op: Literal["find", "delete"], make: Callable[[], Awaitable[T]]) -> T:
        return await self._in_slot(op, partial(self._outlet.call, op, make))

    async def _in_slot(self, op: Literal["find", "delete"], work: Callable[[], Awaitable[T]]) -> T:
        async def attempt() -> T:
            async with self._outlet.budget.spend(self._channel.limits(op, self._route), Priority.TYPING):
                return await work()

        return await with_retries(attempt, attempts=ATTEMPTS, within_s=WITHIN_S)
