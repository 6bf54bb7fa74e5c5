"""The requests that are waiting in one bot's chats, and the commands that decide them."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import structlog

from channels.base import Button
from channels.errors import ChannelError, within
from channels.inbound import Route, Sender
from channels.markup.page import Segment
from config.language import sentence, tr
from gateway import access, notices
from gateway.delivery.courier import Courier
from gateway.delivery.private_chats import MEMBER_LOOKUP_TIMEOUT_S
from gateway.delivery.reply import Reply
from gateway.job import Command, Job
from gateway.quoting import one_line
from gateway.settings import BotSettings
from gateway.store.grants import Grant
from gateway.store.records import ApprovalState
from gateway.turn.approvals import wording
from providers.messages import ToolCall

UNNAMED = "confirm"
"""Stands for the tool in an outside agent's request that names none. A grant for it would approve anything."""
UNTRUSTED = sentence("This conversation holds text from outside, which may have led me to this.")
PERSONAL = sentence("This uses your own account, and everybody in this chat can read the answer.")
_BY_READER = {
    "Denied by {name}.": sentence("Denied by you."),
    "Approved by {name}.": sentence("Approved by you."),
    "Approved by {name} for this conversation.": sentence("Approved by you for this conversation."),
}
"""A visitor of the web chat is named "you", which other languages cannot put in the place of a name."""
log = structlog.get_logger()


class Terms(NamedTuple):
    """How a call is decided. Only calls with the same terms share a request."""

    asker_decides: bool = False
    """The person who asked decides, whoever the approvers are."""
    untrusted: bool = False
    """The model has read untrusted text, so no lasting grant counts and none is offered."""
    personal: bool = False
    """It is about using the asker's own account in a shared chat. No grant stands in for their word."""
    approvers: tuple[str, ...] = ()
    """As they were when the turn began. They only sort the calls, because the present settings say who decides."""


class Decision(NamedTuple):
    state: ApprovalState
    wording: str
    """The English sentence that the request says from now on."""
    by: str = ""
    by_name: str = ""
    lasting: bool = False

    @property
    def outcome(self) -> str:
        """In the reader's language, which need not be that of the person who decided."""
        wording = _BY_READER.get(self.wording, self.wording) if self.by_name == "you" else self.wording
        return tr(wording, name=self.by_name)


class ApprovalRequest:
    """One question about a batch of calls."""

    def __init__(self, job: Job, calls: Sequence[ToolCall], terms: Terms) -> None:
        self.job = job
        self.calls = calls
        self.code = secrets.token_hex(4)
        self.terms = terms
        self.can_last = not (terms.untrusted or terms.personal) and all(call.name != UNNAMED for call in calls)
        """It may be approved for the whole conversation."""
        self.question, self.whole = wording.describe(calls)
        if terms.untrusted:
            self.question += (Segment("note", tr(UNTRUSTED)),)
        if terms.personal:
            self.question += (Segment("note", tr(PERSONAL)),)
        self.places: list[tuple[Route, Reply]] = []
        """Where it is shown: in the asker's chat, and in approvers' private chats."""
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self.consent: asyncio.Future[None] | None = None
        """For a request that was made in private and needs an approver: the asker has agreed to send it."""

    @property
    def awaits_consent(self) -> bool:
        return self.consent is not None and not self.consent.done()

    @property
    def buttons(self) -> tuple[Button, ...]:
        agree = tr("Send to the approvers") if self.awaits_consent else tr("Approve")
        choices = [Button(agree, f"/approve {self.code}"), Button(tr("Deny"), f"/deny {self.code}")]
        if self.can_last and not self.awaits_consent:
            choices.append(Button(tr("Allow for this conversation"), f"/allow {self.code}"))
        if self.whole:
            choices.append(Button(tr("Show all"), f"/details {self.code}"))
        return tuple(choices)

    def decide(self, decision: Decision) -> None:
        """The first decision stands."""
        if not self.decision.done():
            self.decision.set_result(decision)

    def is_meant_by(self, command: Command) -> bool:
        in_chat = [(route, reply) for route, reply in self.places if route.chat == command.route.chat]
        if command.argument:
            return bool(in_chat) and command.argument.lower() == self.code
        # Without a code it counts only once the request is shown, or it could decide one that nobody has seen.
        return any(route.thread == command.route.thread and self.code in reply.shown_cards for route, reply in in_chat)


class OpenRequests:
    """Who may decide follows the present settings, so an approver who has been removed can approve nothing."""

    def __init__(self, courier: Courier, settings: BotSettings) -> None:
        self.courier = courier
        self.settings = settings
        self._open: dict[str, ApprovalRequest] = {}

    def approvers(self, job: Job, tool: str) -> tuple[str, ...]:
        return access.approvers(self.settings.for_job(job), tool)

    def _may_approve(self, job: Job, tool: str, sender: Sender, asker: str) -> bool:
        person = self.settings.channel.person(sender.id, sender.groups)
        return access.may_approve(self.approvers(job, tool), person, asker)

    async def grants_in(self, job: Job) -> list[Grant]:
        """A grant counts only while the person who gave it may still approve."""
        grants = await self.courier.store.grants.of(job.conversation)
        return [grant for grant in grants if await self._stands(job, grant)]

    async def _stands(self, job: Job, grant: Grant) -> bool:
        approver, channel = Sender(grant.approver), self.courier.channel
        if channel.settings.platform_roles and not self._may_approve(job, grant.tool, approver, grant.asker):
            with suppress(ChannelError):
                approver = await within(MEMBER_LOOKUP_TIMEOUT_S, channel.with_present_groups(job.route, approver))
        return self._may_approve(job, grant.tool, approver, grant.asker)

    async def has_approver(self, job: Job, tool: str) -> bool:
        """Whether somebody who may decide is known to be in the job's chat."""
        approvers, chats = self.approvers(job, tool), self.courier.private_chats
        is_person = job.source != "operator"
        if "*" in approvers or (is_person and self._may_approve(job, tool, job.author, job.author.id)):
            return True
        if job.route.private and is_person:
            return False
        return any(await asyncio.gather(*(chats.is_in(job.route, user) for user in await chats.people_in(approvers))))

    @contextmanager
    def holding(self, request: ApprovalRequest) -> Iterator[None]:
        self._open[request.code] = request
        try:
            yield
        finally:
            del self._open[request.code]

    def answer(self, command: Command) -> str | Segment | notices.Denial | None:
        """Carries out `/approve`, `/allow`, `/deny` or `/details`. Gives what to tell the sender, if anything."""
        meant = [each for each in self._open.values() if not each.decision.done() and each.is_meant_by(command)]
        if not meant:
            return tr("No such request is waiting.")
        if len(meant) > 1:
            return tr("Several requests are waiting. Use its button, or add its code.")
        request, sender = meant[0], command.author
        name = one_line(sender.name or sender.id)
        if command.name == "details" and sender.id == request.job.author.id:
            return _details(request)
        asker, asker_decides = request.job.author.id, request.terms.asker_decides or request.awaits_consent
        may_approve = all(self._may_approve(request.job, call.name, sender, asker) for call in request.calls)
        if not (sender.id == asker if asker_decides else may_approve):
            log.info("approval ignored: not an approver", sender=sender.id)
            if self.approvers(request.job, request.calls[0].name) and not asker_decides:
                return notices.Denial(tr(notices.APPROVERS_ONLY, name=name))
            return notices.Denial(
                tr("You cannot decide this request, {name}. Only the person who asked can.", name=name)
            )
        if command.name == "details":
            return _details(request)
        if command.name == "deny":
            request.decide(Decision("denied", sentence("Denied by {name}."), sender.id, name))
        elif request.consent and request.awaits_consent:
            request.consent.set_result(None)
        elif command.name == "allow" and request.can_last:
            request.decide(
                Decision(
                    "approved", sentence("Approved by {name} for this conversation."), sender.id, name, lasting=True
                )
            )
        else:
            request.decide(Decision("approved", sentence("Approved by {name}."), sender.id, name))
        return None


def _details(request: ApprovalRequest) -> str | Segment:
    return Segment("code", request.whole) if request.whole else tr("The request already shows all its arguments.")
