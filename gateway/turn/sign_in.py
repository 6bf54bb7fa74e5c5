"""Sends the asker a link with which to sign in to an MCP server, and holds their turn until they have."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from channels.markup.page import Segment
from config.language import sentence, tr
from gateway.delivery.courier import Courier
from gateway.delivery.reply import Card, Reply
from gateway.job import Question
from gateway.settings import TurnSettings
from gateway.store.connections import LINK_LASTS_S, Account, Connected, Connections
from gateway.tasks import BotTasks
from gateway.turn.shares import Seat

CHECK_INTERVAL_S = 0.5
"""The browser may return to any replica, so the store is where the news arrives."""
SENT = sentence("I need your account on {server}, and have sent you a link in private.")
NOT_SENT = sentence("I need your account on {server}, but cannot write to you. Send me {command} in a private chat.")
SIGNED_IN = sentence("You are signed in to {server}.")
NOT_SIGNED_IN = sentence("You did not sign in to {server}.")


def invitation(server: str, public_url: str, link: str) -> tuple[Segment, ...]:
    text = tr(
        "Sign in to {server} with this link. It works once, only for you, and for {minutes} minutes.",
        server=server,
        minutes=LINK_LASTS_S // 60,
    )
    return Segment("note", text), Segment("answer", f"<{public_url}/connect/{link}>")


class SignInPrompt:
    def __init__(
        self,
        connections: Connections,
        courier: Courier,
        tasks: BotTasks,
        job: Question,
        settings: TurnSettings,
        reply: Reply,
        seat: Seat | None,
    ) -> None:
        self._connections = connections
        self._courier = courier
        self._tasks = tasks
        self._job = job
        self._settings = settings
        self._reply = reply
        self._seat = seat

    async def ask(self, account: Account, scopes: tuple[str, ...], outdated: Connected | None) -> bool:
        """Gives whether the account has a connection now, other than the `outdated` one."""
        if not self._job.from_chat:
            # Nobody is at hand when a schedule runs.
            return False
        prefix = self._courier.channel.command_prefix
        link = await self._connections.begin(account, prefix, scopes, self._job.id)
        is_connected = False
        undelivered = asyncio.Event()
        self._tasks.spawn(self._send(account, link, undelivered))
        if self._seat:
            self._seat.lend()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.tools.approval_timeout_s):
                    is_connected = await self._wait(account, link, outdated, undelivered)
        finally:
            if not self._tasks.closing:
                self._show(link, tr(SIGNED_IN if is_connected else NOT_SIGNED_IN, server=account.server))
        if self._seat:
            await self._seat.take_back()
        return is_connected

    async def _wait(self, account: Account, link: str, outdated: Connected | None, undelivered: asyncio.Event) -> bool:
        command = f"{self._courier.channel.command_prefix}connections add {account.server}"
        # Any of the person's links will do, such as one that they asked for themselves.
        while (await self._connections.of(account.bot, account.person)).get(account.server) in (None, outdated):
            sign_in = await self._connections.sign_in(link)
            if not sign_in or sign_in.state == "declined":
                return False
            text = tr(NOT_SENT if undelivered.is_set() else SENT, server=account.server, command=command)
            self._show(link, text, tr("Waiting for you to sign in…"))
            await asyncio.sleep(CHECK_INTERVAL_S)
        return True

    async def _send(self, account: Account, link: str, undelivered: asyncio.Event) -> None:
        """After a crash the notice is already stored, and is delivered like any other."""
        courier = self._courier
        notice = await courier.private_chats.notice_to(account.person, f"sign-in/{link}", patiently=True)
        # Somebody who writes in the name of a group has no private chat.
        if not notice or not notice.route.private:
            undelivered.set()
            return
        segments = invitation(account.server, self._settings.public_url, link)
        stored = await courier.store.inbox.add(replace(notice, author=self._job.author, segments=segments))
        if stored and not await courier.deliver(stored):
            undelivered.set()

    def _show(self, link: str, text: str, status: str = "") -> None:
        card = Card(f"sign-in/{link[:8]}", (Segment("note", text),), status=status)
        if self._reply.cards.get(card.id) != card:
            self._reply.show_card(card)
