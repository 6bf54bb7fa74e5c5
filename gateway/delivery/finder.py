"""Looks for what a send of unknown outcome has made, before the writer would send it again.

A message that is found becomes part of the screen, and the next edit puts its text right. If none is found, the call
may still be on its way, also from a process that has died, so there is a second look a little later. Only then does
the send count as having had no effect. Where the platform cannot be searched, the doubt stays and the send is repeated.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

import structlog

from channels.abilities import FindsAlike, FindsSent
from channels.errors import ChannelError
from channels.inbound import Route
from gateway.delivery.caller import Caller
from gateway.delivery.outlet import Outlet
from gateway.delivery.retrying import with_retries
from gateway.delivery.screen import Screen
from gateway.store.progress import SentFile, UnansweredSend

SECOND_LOOK_AFTER_S = 3.0
PATIENCE_S = 120.0
"""After looks have failed for this long, the reply matters more than the risk of a duplicate."""
log = structlog.get_logger()


class Finder:
    def __init__(self, outlet: Outlet, route: Route, screen: Screen, caller: Caller) -> None:
        self._outlet = outlet
        self._channel = outlet.channel
        self._route = route
        self._screen = screen
        self._caller = caller
        self._loop = asyncio.get_running_loop()
        self._failing_since: float | None = None
        self._by_nonce = isinstance(self._channel, FindsSent)
        self._can_look = isinstance(self._channel, FindsSent | FindsAlike) and self._channel.supports_draft_updates

    async def find_unanswered(self) -> None:
        """Returns at once unless a send is in doubt."""
        if not self._can_look:
            return
        screen = self._screen
        try:
            if screen.unanswered and (self._by_nonce or all(send.fingerprint for send in screen.unanswered)):
                await self._find_text()
            for key in [key for key, upload in screen.uploads.items() if upload.state == "sending" and self._by_nonce]:
                await self._find_file(key)
        except ChannelError as error:
            log.warning("cannot look for a message that may have been sent", cause=str(error))
            self._can_look = error.transient
            screen.looked_at = 0.0

    async def _look_twice(self, is_found: Callable[[], Awaitable[bool]]) -> bool:
        """The first look is stored, or a process that keeps dying during the pause would never get to the second."""
        screen = self._screen
        if not screen.looked_at:
            if await is_found():
                return True
            screen.looked_at = time.time()
            await self._caller.store_screen()
        await asyncio.sleep(min(SECOND_LOOK_AFTER_S, screen.looked_at + SECOND_LOOK_AFTER_S - time.time()))
        screen.looked_at = 0.0
        return await is_found()

    async def _find_text(self) -> None:
        # One look from the earliest time serves all the tries of one call.
        earliest = {(send.op, send.nonce): send for send in reversed(self._screen.unanswered)}

        async def is_found() -> bool:
            return any([await self._adopt(send) for send in earliest.values()])

        if not await self._look_twice(is_found):
            self._screen.forget_unanswered()
            await self._caller.store_screen()

    async def _adopt(self, send: UnansweredSend) -> bool:
        if self._by_nonce:
            find = partial(cast(FindsSent, self._channel).find_sent, self._route, send.op, send.nonce, send.at)
        else:
            find = partial(cast(FindsAlike, self._channel).find_alike, self._route, send.fingerprint, send.at)
        found = await self._look(find)
        if not found:
            return False
        async with self._outlet.claiming(self._route):
            if send.op == "start_stream" or not self._by_nonce:
                # What bears no nonce may belong to another reply in the same thread.
                found = (await self._outlet.unclaimed(self._route, found))[:1]
            if found:
                log.info("found a message whose send had no known outcome")
                self._screen.found(send, found)
                await self._caller.store_screen()
        return bool(found)

    async def _find_file(self, key: str) -> None:
        find = partial(cast(FindsSent, self._channel).find_sent, self._route, "send_file", self._caller.nonce(key), 0.0)

        async def is_found() -> bool:
            if found := await self._look(find):
                self._screen.record_upload(SentFile(key, "sent", found[0]))
            return bool(found)

        if not await self._look_twice(is_found):
            self._screen.forget_upload(key)
        await self._caller.store_screen()

    async def _look(self, find: Callable[[], Awaitable[list[str]]]) -> list[str]:
        async def look() -> list[str]:
            async with self._outlet.budget.spend(self._channel.limits("find", self._route)):
                return await self._outlet.call("find", find)

        if self._failing_since is None:
            self._failing_since = self._loop.time()
        patience_s = self._failing_since + PATIENCE_S - self._loop.time()
        found = await with_retries(look, attempts=math.inf, within_s=patience_s)
        self._failing_since = None
        return found
