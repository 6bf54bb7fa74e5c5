"""Shows the typing indicator while a reply is being worked on and no text is flowing."""

import asyncio
from contextlib import suppress

from channels.errors import ChannelError
from channels.inbound import Route
from config.language import tr
from gateway.delivery.budget import Priority
from gateway.delivery.outlet import Outlet
from gateway.delivery.reply import Reply

CHECK_INTERVAL_S = 0.4
"""The first check also waits this long, so a quick answer costs no typing call."""
CLEAR_TIMEOUT_S = 2.0


class Typing:
    def __init__(self, outlet: Outlet, route: Route, reply: Reply, *, drafts: bool) -> None:
        self._outlet = outlet
        self._route = route
        self._reply = reply
        self._drafts = drafts
        self._shown = False
        self._expires_at = 0.0

    def interrupted(self) -> None:
        """A new message ends the indicator on most platforms."""
        self._expires_at = 0.0

    async def run(self) -> None:
        loop, shown_status = asyncio.get_running_loop(), ""
        while True:
            await self._outlet.cpu.sleep(CHECK_INTERVAL_S)
            if not self._wanted():
                continue
            status = self._reply.status or tr("Working…")
            # The indicators that linger are also those that show the status in words.
            shows_words = self._outlet.channel.typing_lingers(self._route)
            if loop.time() >= self._expires_at or (shows_words and status != shown_status):
                shown_status = status
                await self._show(status)
                self._expires_at = loop.time() + self._outlet.channel.typing_lasts_s - 2 * CHECK_INTERVAL_S

    async def clear(self, *, left_behind: bool) -> None:
        """`left_behind` says that a dead process or a lost native stream may have left an indicator showing."""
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
