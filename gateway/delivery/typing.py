"""The sign of life while no text is flowing."""

import asyncio
from contextlib import suppress

from channels.errors import ChannelError
from channels.inbound import Route
from gateway.delivery.budget import Priority
from gateway.delivery.outlet import Outlet
from gateway.delivery.reply import Reply

GLANCE_S = 0.4
"""Also the wait before the first sign, which a quick answer never needs."""
CLEAR_TIMEOUT_S = 2.0


class Typing:
    def __init__(self, outlet: Outlet, route: Route, reply: Reply, *, drafts: bool) -> None:
        self._outlet, self._route, self._reply, self._drafts = outlet, route, reply, drafts
        self._shown = False
        self._expires_at = 0.0

    def interrupted(self) -> None:
        """A new message ends the sign on most platforms."""
        self._expires_at = 0.0

    async def run(self) -> None:
        loop, shown_status = asyncio.get_running_loop(), ""
        while True:
            await asyncio.sleep(GLANCE_S)
            if not self._wanted():
                continue
            status = self._reply.status or "Working…"
            worded = self._outlet.channel.typing_lingers(self._route)
            if loop.time() >= self._expires_at or (worded and status != shown_status):
                await self._show(shown_status := status)
                self._expires_at = loop.time() + self._outlet.channel.typing_lasts_s - 2 * GLANCE_S

    async def clear(self, *, left_behind: bool) -> None:
        """The sign may also be left behind by a dead process, or by a native stream not stopped in good order."""
        if (self._shown or left_behind) and self._outlet.channel.typing_lingers(self._route):
            with suppress(TimeoutError):
                async with asyncio.timeout(CLEAR_TIMEOUT_S):
                    await self._show("")

    def _wanted(self) -> bool:
        return not self._reply.final and not (self._drafts and self._reply.writing)

    async def _show(self, status: str) -> None:
        channel, granted = self._outlet.channel, asyncio.Event()
        priority = Priority.TYPING if status else Priority.URGENT
        since = asyncio.get_running_loop().time()
        with self._outlet.budget.slot(channel.limits("typing", self._route), priority, since, granted.set) as slot:
            await granted.wait()
            if self._wanted() or not status:
                slot.spent = self._shown = True
                with suppress(ChannelError):
                    await self._outlet.call("typing", lambda: channel.typing(self._route, status))
