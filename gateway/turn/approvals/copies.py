"""Takes a request to the approvers' private chats, when none of them is where it was made."""

import asyncio
from dataclasses import replace

from channels.markup.page import Segment
from config.language import tr
from gateway import access
from gateway.delivery.reply import Card, Display, Reply
from gateway.job import Job, Notice
from gateway.turn.approvals import wording
from gateway.turn.approvals.requests import Decision, Request
from gateway.turn.bot import Bot
from gateway.turn.posts.posting import Posting, card_for, style_for
from gateway.turn.posts.private_chats import PrivateChats


async def has_approver(bot: Bot, chats: PrivateChats, job: Job) -> bool:
    """Whether somebody who may decide is known to be in the job's chat."""
    approvers = access.approvers(bot.settings)
    asker, is_person = job.author.id, job.source != "operator"
    if "*" in approvers or (is_person and access.may_approve(bot.settings, asker, asker)):
        return True
    if job.route.private and is_person:
        return False
    return any(await asyncio.gather(*(chats.is_in(job.route, approver) for approver in approvers)))


class PrivateCopies:
    """Each copy is a stored notice, written as it must read if the process dies before there is a decision."""

    def __init__(self, bot: Bot, chats: PrivateChats, request: Request) -> None:
        self._bot, self._chats, self._request = bot, chats, request
        self._copies: list[tuple[Notice, Reply]] = []
        self._decision: Decision | None = None

    async def send(self) -> None:
        """Returns once no copy is waiting any longer: each has been concluded, or could not be delivered."""
        await asyncio.gather(*map(self._send_to, access.approvers(self._bot.settings)))

    async def conclude(self, decision: Decision) -> None:
        self._decision = decision
        for notice, reply in list(self._copies):
            with self._bot.speaking_to(notice):
                await self._conclude(notice, reply, decision)

    async def _send_to(self, approver: str) -> None:
        notice = await self._chats.notice_to(approver, f"approval/{self._request.code}")
        if notice and not self._decision:
            with self._bot.speaking_to(notice):
                await self._show(replace(notice, segments=self._saying(tr(wording.COPY_LAPSED))))

    async def _show(self, copy: Notice) -> None:
        bot, request = self._bot, self._request
        if not (notice := await bot.store.inbox.add(copy)):
            return
        reply = Reply(Display())
        reply.show_card(card_for(bot, request.code, self._question(), request.buttons))
        request.places.append((notice.route, reply))
        self._copies.append((notice, reply))
        if self._decision:
            await self._conclude(notice, reply, self._decision)
        async with Posting(bot, notice, reply, style_for(bot, notice, streaming=False)) as posting:
            await posting.close(notice)

    async def _conclude(self, notice: Notice, reply: Reply, decision: Decision) -> None:
        segments = self._saying(decision.outcome)
        await self._bot.store.inbox.rewrite(replace(notice, segments=segments))
        reply.show_card(Card(self._request.code, segments))
        reply.finish()

    def _question(self) -> tuple[Segment, ...]:
        """It is worded anew for each copy, because an approver need not share the asker's language."""
        asker, route = self._request.job.author, self._request.job.route
        person = f"{wording.one_line(asker.name)} ({wording.one_line(asker.id)})"
        if route.private:
            origin = tr("For {person} in a private chat:", person=person)
        else:
            origin = tr("For {person} in the chat {chat}:", person=person, chat=route.chat)
        return (Segment("note", origin), *wording.describe(self._request.calls).short)

    def _saying(self, outcome: str) -> tuple[Segment, ...]:
        return (*self._question(), Segment("note", outcome))
