"""Takes a request to the approvers' private chats, when none of them is where it was made."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from channels.markup.page import Segment
from config.language import tr
from gateway.delivery.courier import Courier, Delivery
from gateway.delivery.reply import Card, Display, Reply
from gateway.job import Notice
from gateway.quoting import one_line
from gateway.settings import BotSettings
from gateway.turn.approvals import wording
from gateway.turn.approvals.requests import ApprovalRequest, Decision


class PrivateCopies:
    """Each copy is a stored notice, written as it must read if the process dies before there is a decision."""

    def __init__(self, courier: Courier, settings: BotSettings, request: ApprovalRequest) -> None:
        self._courier = courier
        self._settings = settings
        self._request = request
        self._copies: list[tuple[Notice, Reply]] = []
        self._decision: Decision | None = None

    async def send(self, approvers: Collection[str]) -> None:
        """Returns once no copy is waiting any longer: each has been concluded, or could not be delivered."""
        await asyncio.gather(*map(self._send_to, await self._courier.private_chats.people_in(approvers)))

    async def conclude(self, decision: Decision) -> None:
        self._decision = decision
        for notice, reply in list(self._copies):
            with self._settings.speaking_to(notice):
                await self._conclude(notice, reply, decision)

    async def _send_to(self, approver: str) -> None:
        notice = await self._courier.private_chats.notice_to(approver, f"approval/{self._request.code}", patiently=True)
        if notice and not self._decision:
            with self._settings.speaking_to(notice):
                await self._show(replace(notice, segments=self._saying(tr(wording.COPY_LAPSED))))

    async def _show(self, copy: Notice) -> None:
        courier, request = self._courier, self._request
        if not (notice := await courier.store.inbox.add(copy)):
            return
        reply = Reply(Display())
        reply.show_card(courier.card(request.code, self._question(), request.buttons))
        request.places.append((notice.route, reply))
        self._copies.append((notice, reply))
        if self._decision:
            await self._conclude(notice, reply, self._decision)
        async with Delivery(courier, notice, reply, courier.style(notice, streaming=False)) as delivery:
            await delivery.close(notice)

    async def _conclude(self, notice: Notice, reply: Reply, decision: Decision) -> None:
        segments = self._saying(decision.outcome)
        await self._courier.store.inbox.rewrite(replace(notice, segments=segments))
        reply.show_card(Card(self._request.code, segments))
        reply.finish()

    def _question(self) -> tuple[Segment, ...]:
        """It is worded anew for each copy, because an approver need not share the asker's language."""
        asker, route = self._request.job.author, self._request.job.route
        person = f"{one_line(asker.name)} ({one_line(asker.id)})"
        if route.private:
            origin = tr("For {person} in a private chat:", person=person)
        else:
            origin = tr("For {person} in the chat {chat}:", person=person, chat=route.chat)
        return (Segment("note", origin), *wording.describe(self._request.calls).short)

    def _saying(self, outcome: str) -> tuple[Segment, ...]:
        return (*self._question(), Segment("note", outcome))
