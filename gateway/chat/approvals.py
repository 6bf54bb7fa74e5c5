"""Asks in the chat whether a tool call may run."""

import asyncio
import json
import secrets
from dataclasses import dataclass, replace

import structlog

from channels.base import Button
from channels.inbound import Inbound, Route, Sender
from channels.markup.page import Segment
from gateway import access
from gateway.chat.bot import Bot
from gateway.delivery.reply import Display, Reply
from gateway.delivery.writer import Writer
from gateway.store.records import Delivery, Entry
from gateway.tools.gate import Approval
from providers.messages import ToolCall

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Request:
    question: Inbound
    writer: Writer
    decision: asyncio.Future[tuple[bool, Sender] | None]

    def in_view(self, route: Route) -> bool:
        """Without its code, a late answer to the request before must not decide one that nobody has seen."""
        return self.question.route.thread == route.thread and self.writer.has_posted


class Approvals:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._open: dict[str, _Request] = {}

    async def ask(self, entry: Entry, call: ToolCall) -> Approval:
        bot, code = self._bot, secrets.token_hex(4)
        reply = Reply(
            Display(bot.services.secrets), (Button("Approve", f"/approve {code}"), Button("Deny", f"/deny {code}"))
        )
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        reply.add(Segment("note", f"May I run {call.name} with these arguments?"), Segment("code", arguments))
        # Stored as it must read if the process dies meanwhile.
        lapsed = [*reply.segments(), Segment("note", "Denied: the bot was restarted.")]
        delivery = Delivery(bot.delivery_id(entry, code), "", entry.message.route, answer=lapsed)
        if not bot.channel.supports_buttons:
            prefix = bot.channel.command_prefix
            reply.add(Segment("answer", f"Answer `{prefix}approve {code}` or `{prefix}deny {code}`."))
        writer = bot.writer(delivery, reply, replace(bot.style(), mode="partial"))
        request = self._open[code] = _Request(entry.message, writer, asyncio.get_running_loop().create_future())
        bot.tasks.spawn(self._show(delivery, request))
        outcome = "Cancelled."
        try:
            await asyncio.wait([request.decision], timeout=bot.services.settings.tools.approval_timeout_s)
            if not request.decision.done() or not (decision := request.decision.result()):
                outcome = "Denied: nobody approved it in time."
                return Approval(False, "")
            granted, approver = decision
            outcome = f"{'Approved' if granted else 'Denied'} by {approver.name or approver.id}."
            return Approval(granted, approver.id)
        finally:
            del self._open[code]
            reply.finish(Segment("note", outcome))

    def decide(self, message: Inbound, code: str, *, granted: bool) -> str | None:
        """Gives what to tell the sender when it did not count."""
        route = message.route
        meant = [
            request
            for its_code, request in self._open.items()
            if request.question.route.chat == route.chat
            and not request.decision.done()
            and (its_code == code.lower() if code else request.in_view(route))
        ]
        if not meant:
            return "No such request is waiting."
        if len(meant) > 1:
            return "Several requests are waiting. Use its button, or add its code."
        if not access.may_approve(self._bot.settings, message.sender.id, meant[0].question.sender.id):
            log.info("approval ignored: not an approver", sender=message.sender.id)
            return "You cannot decide this request."
        meant[0].decision.set_result((granted, message.sender))
        return None

    async def _show(self, delivery: Delivery, request: _Request) -> None:
        bot = self._bot
        await bot.journal.settle([], delivery)
        shown = await request.writer.run()
        if not shown and not request.decision.done():
            request.decision.set_result(None)
        await bot.journal.delivered(delivery.id)
