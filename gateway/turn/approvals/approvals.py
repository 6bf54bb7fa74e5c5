"""The approvals of one turn: it gathers calls into requests, stores each decision, and tells the truth afterwards."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import structlog

from channels.markup.page import Segment
from config.language import speaking, tr
from gateway import access
from gateway.agent.batch import INTERRUPTED
from gateway.delivery.reply import Card, Reply
from gateway.job import Question
from gateway.settings import TurnSettings
from gateway.store.grants import Grant
from gateway.store.records import ApprovalRecord, ApprovalState
from gateway.tasks import BotTasks
from gateway.tools.gate import REJECTED, UNANSWERED, Approval
from gateway.turn.approvals import wording
from gateway.turn.approvals.copies import PrivateCopies
from gateway.turn.approvals.requests import ApprovalRequest, Decision, OpenRequests, Terms
from gateway.turn.recorder import Recorder
from gateway.turn.shares import Seat
from providers.messages import AssistantMessage, TextContent, ToolCall, ToolResultMessage

NEVER_STARTED = "The call never started: the reply was interrupted while it waited for approval."
_IF_INTERRUPTED: dict[ApprovalState, str] = {
    "waiting": NEVER_STARTED,
    "cancelled": NEVER_STARTED,
    "denied": REJECTED,
    "unanswered": UNANSWERED,
    "approved": "The call was approved, and then interrupted. It may or may not have taken effect.",
}
_CANCELLED = Decision("cancelled", wording.CANCELLED)
log = structlog.get_logger()


@dataclass(slots=True)
class _Batch:
    terms: Terms
    calls: list[tuple[ToolCall, asyncio.Future[Approval]]] = field(default_factory=list)
    request: ApprovalRequest | None = None

    @property
    def waiting(self) -> list[ToolCall]:
        return [call for call, answer in self.calls if not answer.done()]

    def answer(self, approval: Approval, tool: str | None = None) -> None:
        for call, answer in self.calls:
            if not answer.done() and tool in (None, call.name):
                answer.set_result(approval)


class Approvals:
    """When its `async with` block ends, no request of the turn is waiting any more."""

    def __init__(
        self,
        requests: OpenRequests,
        tasks: BotTasks,
        job: Question,
        settings: TurnSettings,
        reply: Reply,
        recorder: Recorder,
        seat: Seat | None,
        asking: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`asking` is entered for as long as a request is open."""
        self._requests = requests
        self._courier = requests.courier
        self._tasks = tasks
        self._job = job
        self._settings = settings
        self._reply = reply
        self._recorder = recorder
        self._seat = seat
        self._asking = asking
        self._records = recorder.record.exchange.approvals
        self._gathering: dict[Terms, _Batch] = {}
        self._batches: dict[asyncio.Task[None], _Batch] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._batches and not self._tasks.closing:
            for batch in self._batches.values():
                batch.answer(Approval(False, ""))
                self._withdraw(batch)
            await asyncio.wait(self._batches)

    async def ask(self, call: ToolCall) -> Approval:
        """The calls that come here in one pass of the event loop share a request."""
        return await self._ask(call, Terms())

    async def confirm(self, call: ToolCall, needs_approver: bool) -> Approval:
        """Asks about a call that follows untrusted text. Where no person has asked, the approvers stand in."""
        asker_decides = not needs_approver and self._job.source != "operator"
        return await self._ask(call, Terms(asker_decides, untrusted=True))

    async def consent(self, call: ToolCall, untrusted: bool) -> Approval:
        """Asks the asker whether the call may use their own account."""
        return await self._ask(call, Terms(asker_decides=True, untrusted=untrusted, personal=True))

    async def _ask(self, call: ToolCall, terms: Terms) -> Approval:
        settings = self._settings
        terms = terms._replace(approvers=access.approvers(settings, call.name))
        if not terms.personal and settings.tools.is_personal(call.name) and not self._job.route.private:
            # An asker who may approve the call is asked once, about it and their account together.
            may_approve = access.may_approve(terms.approvers, settings.person, settings.person.id)
            terms = terms._replace(personal=terms.asker_decides or may_approve)
        if not (batch := self._gathering.get(terms)):
            batch = self._gathering[terms] = _Batch(terms)
            # An outside agent asks from a task of its own, which may serve people of several languages.
            with speaking(self._settings.language):
                self._batches[self._tasks.spawn(self._decide(batch))] = batch
        answer: asyncio.Future[Approval] = asyncio.get_running_loop().create_future()
        batch.calls.append((call, answer))
        try:
            approval = await answer
        finally:
            self._withdraw(batch)
        if approval.by:
            await self._courier.store.outcomes.note_approver(self._job.id, self._answers_so_far(), call.id, approval.by)
        if self._seat:
            await self._seat.take_back()
        return approval

    def show_recorded(self, after: int) -> None:
        """Shows the requests that an earlier attempt made after this many of the model's messages."""
        for record in self._records:
            if record.after != after:
                continue
            if record.state == "waiting":
                record.state = "cancelled"
                record.outcome = tr(wording.RESTARTED_WAITING)
            elif record.state == "approved" and not self._has_results(record):
                record.was_cut_off = True
            self._show_outcome(record)

    def explained(self, result: ToolResultMessage) -> ToolResultMessage:
        """The agent cannot know how far an interrupted call got, but the call's request does."""
        if result.is_error and result.text == INTERRUPTED:
            for record in self._records:
                if record.after == self._answers_so_far() and result.tool_call_id in record.calls:
                    return replace(result, content=[TextContent(_IF_INTERRUPTED[record.state])])
        return result

    def _withdraw(self, batch: _Batch) -> None:
        # When the bot is closing, the request stays as it is stored, for the recovery to explain.
        if batch.request and not batch.waiting and not self._tasks.closing:
            batch.request.decide(_CANCELLED)

    async def _decide(self, batch: _Batch) -> None:
        del self._gathering[batch.terms]
        try:
            for grant in await self._requests.grants_in(self._job):
                if grant.asker == self._job.author.id and not (batch.terms.untrusted or batch.terms.personal):
                    batch.answer(Approval(True, grant.approver), grant.tool)
            is_attended = batch.terms.asker_decides or (
                bool(batch.waiting) and await self._requests.has_approver(self._job, batch.waiting[0].name)
            )
            if calls := batch.waiting:
                batch.request = ApprovalRequest(self._job, calls, batch.terms)
                if self._seat:
                    self._seat.lend()
                decision = await self._ask_people(batch.request, calls, is_attended)
                batch.answer(Approval(decision.state == "approved", decision.by, self._fault(batch.terms)))
        finally:
            if not self._tasks.closing:
                batch.answer(Approval(False, ""))

    async def _ask_people(self, request: ApprovalRequest, calls: Sequence[ToolCall], is_attended: bool) -> Decision:
        """Gives the decision once it is stored, so that no tool starts on one that a crash could lose."""
        record = ApprovalRecord(request.code, self._answers_so_far(), tuple(c.id for c in calls), request.question)
        self._records.append(record)
        request.places.append((self._job.route, self._reply))
        copies = PrivateCopies(self._courier, self._requests.settings, request)
        try:
            await self._recorder.save()
            with self._requests.holding(request), self._asking():
                if is_attended:
                    self._show_waiting(request)
                    await self._wait_for(request.decision)
                elif await self._may_send(request):
                    self._show_waiting(request, tr(wording.SENT_PRIVATELY))
                    self._tasks.spawn(self._send_copies(request, copies))
                    await self._wait_for(request.decision)
                request.decide(Decision("unanswered", wording.TIMED_OUT))
            decision = request.decision.result()
            record.state = decision.state
            record.outcome = decision.outcome
            if decision.state == "unanswered" and (fault := self._fault(request.terms)):
                record.outcome += f" {tr(fault)}"
            await self._store(decision, calls)
        except Exception:
            log.exception("internal error")
            decision = Decision("unanswered", wording.NOT_STORED)
            record.state = decision.state
            record.outcome = decision.outcome
        self._show_outcome(record)
        await copies.conclude(decision)
        return decision

    def _fault(self, terms: Terms) -> str:
        approvers = () if terms.asker_decides else terms.approvers
        return access.approvers_fault(self._settings.channel, approvers, self._job.author)

    async def _may_send(self, request: ApprovalRequest) -> bool:
        """What a person said in private goes to the approvers only once they have agreed."""
        route = self._job.route
        if self._job.source == "operator" or not (route.private or route.private_thread):
            return True
        request.consent = asyncio.get_running_loop().create_future()
        self._show_waiting(request, tr(wording.MAY_SEND))
        await self._wait_for(request.consent, request.decision)
        return request.consent.done() and not request.decision.done()

    async def _wait_for(self, *answers: asyncio.Future[Any]) -> None:
        timeout_s = self._settings.tools.approval_timeout_s
        await asyncio.wait(answers, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)

    async def _store(self, decision: Decision, calls: Sequence[ToolCall]) -> None:
        if not decision.lasting:
            return await self._recorder.save()
        job, asker = self._job, self._job.author
        grants = [Grant(tool, asker.id, asker.name, decision.by) for tool in {call.name for call in calls}]
        store, base = self._courier.store.grants, self._recorder.record.base
        return await self._recorder.save(also=lambda db: store.add(db, job.conversation, base, grants))

    async def _send_copies(self, request: ApprovalRequest, copies: PrivateCopies) -> None:
        approvers = self._requests.approvers(self._job, request.calls[0].name)
        await copies.send(approvers)
        if self._job.route.private or not approvers:
            request.decide(Decision("unanswered", wording.NO_APPROVER))
        elif not request.decision.done():
            # In a shared chat an approver may be present all the same, because not every platform can tell.
            self._show_waiting(request, tr(wording.NOT_SENT_PRIVATELY))

    def _show_waiting(self, request: ApprovalRequest, about_copies: str = "") -> None:
        question, buttons = request.question, request.buttons
        if about_copies:
            question = (*question, Segment("note", about_copies))
            buttons = () if self._job.route.private and not request.awaits_consent else buttons
        self._reply.show_card(self._courier.card(request.code, question, buttons, tr(wording.WAITING)))

    def _show_outcome(self, record: ApprovalRecord) -> None:
        outcome = f"{record.outcome} {tr(wording.RESTARTED_RUNNING)}" if record.was_cut_off else record.outcome
        self._reply.show_card(Card(record.code, (*record.question, Segment("note", outcome))))

    def _answers_so_far(self) -> int:
        return sum(isinstance(message, AssistantMessage) for message in self._recorder.messages)

    def _has_results(self, record: ApprovalRecord) -> bool:
        """Only the results that follow the request count, because some providers reuse the ids of calls."""
        answers, missing = 0, set(record.calls)
        for message in self._recorder.messages:
            answers += isinstance(message, AssistantMessage)
            if isinstance(message, ToolResultMessage) and answers >= record.after:
                missing.discard(message.tool_call_id)
        return not missing
