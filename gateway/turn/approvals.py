"""Asks in the chat whether a tool call may run."""

import asyncio
import json
import secrets
from dataclasses import dataclass, replace

import structlog

from channels.base import Button
from channels.inbound import Route, Sender
from channels.markup.page import Segment
from gateway import access
from gateway.delivery.reply import Display, Reply
from gateway.job import Command, Job, Notice
from gateway.tools.gate import Approval
from gateway.turn.bot import Bot
from gateway.turn.posting import Posting, style_for
from providers.messages import ToolCall

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Request:
    notice: Notice
    posting: Posting
    decision: asyncio.Future[tuple[bool, Sender] | None]

    def in_view(self, route: Route) -> bool:
        """A bare `/approve` counts only once the request is shown, or it could decide one that nobody has seen."""
        return self.notice.route.thread == route.thread and self.posting.writer.message_count > 0


class Approvals:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._open: dict[str, _Request] = {}

    async def ask(self, job: Job, call: ToolCall) -> Approval:
        bot, code = self._bot, secrets.token_hex(4)
        buttons = Button("Approve", f"/approve {code}"), Button("Deny", f"/deny {code}")
        reply = Reply(Display(bot.services.secrets), buttons)
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        reply.add(Segment("note", f"May I run {call.name} with these arguments?"), Segment("code", arguments))
        question = reply.segments()
        # The request is stored as it must read if the process dies before anyone decides.
        lapsed = job.as_notice(*question, "Denied: the bot was restarted.", topic=code)
        if not (notice := await bot.store.inbox.add(replace(lapsed, key=f"{job.key}/{code}"))):
            return Approval(False, "")
        if not bot.channel.supports_buttons:
            prefix = bot.channel.command_prefix
            reply.add(Segment("answer", f"Answer `{prefix}approve {code}` or `{prefix}deny {code}`."))
        posting = Posting(bot, notice, reply, replace(style_for(bot, notice, streaming=False), mode="partial"))
        request = self._open[code] = _Request(notice, posting, asyncio.get_running_loop().create_future())
        bot.tasks.spawn(self._show(request))
        outcome = "Cancelled."
        try:
            await asyncio.wait([request.decision], timeout=bot.services.settings.tools.approval_timeout_s)
            if not request.decision.done() or not (decision := request.decision.result()):
                outcome = "Denied: nobody approved it in time."
                return Approval(False, "")
            granted, approver = decision
            decided = f"{'Approved' if granted else 'Denied'} by {approver.name or approver.id}."
            # The decision is stored before the tool starts, so that after a crash the chat shows what happened.
            await bot.store.inbox.rewrite(notice.as_notice(*question, decided, topic=code))
            outcome = decided
            return Approval(granted, approver.id)
        finally:
            del self._open[code]
            reply.finish(Segment("note", outcome))

    def decide(self, command: Command) -> str | None:
        """Gives what to tell the sender when it did not count."""
        route, code = command.route, command.argument.lower()
        meant = [
            request
            for its_code, request in self._open.items()
            if request.notice.route.chat == route.chat
            and not request.decision.done()
            and (its_code == code if code else request.in_view(route))
        ]
        if not meant:
            return "No such request is waiting."
        if len(meant) > 1:
            return "Several requests are waiting. Use its button, or add its code."
        if not access.may_approve(self._bot.settings, command.author.id, meant[0].notice.author.id):
            log.info("approval ignored: not an approver", sender=command.author.id)
            return "You cannot decide this request."
        meant[0].decision.set_result((command.name == "approve", command.author))
        return None

    async def _show(self, request: _Request) -> None:
        async with request.posting as posting:
            shown = await posting.close(request.notice)
        if not shown and not request.decision.done():
            request.decision.set_result(None)
