"""One turn of an outside agent, whatever its protocol: its session, its recovery, and how its failures are told."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from uuid import uuid4

import structlog

from channels.files import File
from config.language import sentence, tr
from config.payloads import MALFORMED, Json
from gateway import access, faults
from gateway.agent.agent import HandedOver
from gateway.agent.events import (
    MessageEnd,
)
from gateway.backends.outside.call import AgentClient, SessionClient, mode_in_force, session_name
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import Output
from gateway.byte_budget import ByteBudget
from gateway.growing_share import GrowingShare
from gateway.store.agent_sessions import AgentSession
from gateway.store.records import Source
from gateway.tasks import BotTasks
from gateway.tools.context import who_is_asking
from gateway.turn.approvals.requests import UNNAMED
from gateway.turn.backend import FILE_COPIES, Emit, TurnContext, room_for_documents
from gateway.turn.history import size_of, summary_of
from gateway.turn.recorder import Recorder
from gateway.usage.estimates import BYTES_PER_TOKEN
from gateway.usage.meter import Model, settle
from providers.messages import AssistantMessage, StopReason, TextContent, ToolCall, ToolResultMessage, Usage

NO_ANSWER = sentence("The agent ended its turn without an answer.")
CUT_OFF = sentence("The agent reached a limit of its own before it had finished.")
IMAGES_LEFT_OUT = sentence("This agent takes no images, so it was given only the text.")
MAX_LOADED_TURNS = 40
log = structlog.get_logger()


class OutsideBackend:
    streams = True
    inline_thinking = True

    def __init__(
        self, client: AgentClient, bytes_in_flight: ByteBudget, share: GrowingShare, tasks: BotTasks, model: str = ""
    ) -> None:
        self.has_handed_over = False
        self._model = model
        self._client = client
        self._bytes = bytes_in_flight
        self._share = share
        self._tasks = tasks
        self._fault: AgentFault | None = None
        self.takes_images = client.settings.images
        self.max_document_chars = room_for_documents(client.settings.history_tokens)

    async def can_be_steered(self) -> bool:
        try:
            return isinstance(self._client, SessionClient) and await self._client.can_be_steered()
        except AgentFault:
            return False

    async def takes_as_is(self, media_type: str) -> bool:
        try:
            return await self._client.accepts(media_type)
        except AgentFault:
            # The answer will meet the same fault, and report it.
            return False

    async def answer(self, context: TurnContext, recorder: Recorder, emit: Emit) -> None:
        call = _Call(self._client, context, recorder, emit, self._bytes, self._share, self._tasks, self._model)
        await call.load_session()
        # A question that was handed over before a crash has its row already.
        asked = 0 if recorder.record.exchange.handed_over else size_of(recorder.history, recorder.record)
        model = Model(self._client.name, self._client.name)
        with context.meter.call("answer", model, asked) as measured:
            try:
                await self._answer(call, context, recorder, emit)
            finally:
                settle(measured, self._message(call))
                measured.reported_usd = call.cost_usd
        if self.has_handed_over:
            raise HandedOver

    async def _answer(self, call: "_Call", context: TurnContext, recorder: Recorder, emit: Emit) -> None:
        try:
            async with call.output:
                await self._ask(call, recorder)
            faults.worked("agent", self._client.name)
        except HandedOver:
            self.has_handed_over = True
        except AgentFault as fault:
            self._fault = fault
            call.stop_reason = "error"
            if fault.kind not in ("interrupted", "declined"):
                faults.failed("agent", self._client.name, fault.summary)
        except asyncio.CancelledError:
            call.stop_reason = "aborted"
            raise
        finally:
            if not self._tasks.closing:
                await call.save_session()
                if storing := emit(MessageEnd(self._message(call))):
                    await storing

    def ending(self, last: AssistantMessage, *, has_answer: bool, command_prefix: str) -> str | None:
        if self._fault:
            return self._fault.notice(command_prefix)
        if last.stop_reason == "length":
            return tr(CUT_OFF)
        return None if has_answer else tr(NO_ANSWER)

    def after_turn(self, context: TurnContext, recorder: Recorder) -> None:
        """The agent has its own history. An empty summary keeps ours, which every turn loads, from growing."""
        history = recorder.history
        if len(history.turns) > MAX_LOADED_TURNS:
            summary = summary_of("", history.summary, history.turns[: -MAX_LOADED_TURNS // 2])
            self._tasks.spawn(context.store.transcript.summarise(context.job, summary, history.rewrites))

    async def _ask(self, call: "_Call", recorder: Recorder) -> None:
        try:
            if not recorder.record.exchange.handed_over:
                await self._client.answer(call)
            elif call.session.task and call.session.turn == recorder.record.id:
                await self._client.rejoin(call)
            else:
                raise AgentFault("interrupted", "the gateway was restarted, and the agent's work cannot be rejoined")
        except MALFORMED as error:
            log.debug("the agent's answer could not be read", exc_info=True)
            raise AgentFault("malformed", f"{type(error).__name__}: {error}") from None

    def _message(self, call: "_Call") -> AssistantMessage:
        text = call.output.text or call.draft
        message = AssistantMessage([TextContent(text)] if text else [], call.stop_reason, call.usage)
        message = replace(
            message,
            origin=self._client.name,
            cache_read_tokens=call.cache_read_tokens,
            cache_write_tokens=call.cache_write_tokens,
        )
        if self._fault:
            # A question is kept in the transcript's history only if its failure is one that may pass.
            return replace(message, error_message=f"agent {self._client.name}: {self._fault}", error_kind="unavailable")
        return message


class _Call:
    """An `AgentCall` on top of the turn's context and the store."""

    def __init__(
        self,
        client: AgentClient,
        context: TurnContext,
        recorder: Recorder,
        emit: Emit,
        bytes_in_flight: ByteBudget,
        share: GrowingShare,
        tasks: BotTasks,
        model: str,
    ) -> None:
        self._context = context
        self._recorder = recorder
        self._emit = emit
        self._bytes = bytes_in_flight
        self._tasks = tasks
        self._record = recorder.record
        self._store = context.store
        self._name = client.name
        self._agent = session_name(client.name, client.settings)
        self.conversation = context.job.conversation
        self.model = model
        self.session = AgentSession()
        self.output = Output(emit, context.attach, context.note, self._save_draft, context.show_plan, share)
        self.stop_reason: StopReason = "stop"
        self.usage: Usage | None = None
        self.cache_read_tokens = 0
        self.cache_write_tokens = 0
        self.cost_usd: float | None = None

    @property
    def question(self) -> str:
        """An outside agent has a system prompt of its own, so the chat's instructions come with each question."""
        text, instructions = self._record.items[0].message.text, self._context.settings.instructions
        return f"[Instructions for this chat:]\n{instructions}\n\n{text}" if instructions else text

    @property
    def words(self) -> str:
        return (
            "\n".join(message.text for message in self._record.exchange.asked).strip()
            or self._record.items[0].message.text
        )

    @property
    def is_from_person(self) -> bool:
        return self._context.job.from_chat

    @property
    def question_id(self) -> int:
        return self._record.question_id

    @property
    def draft(self) -> str:
        return self._record.exchange.draft

    @property
    def asker(self) -> Json:
        return who_is_asking(self._context)

    @property
    def will_be_recovered(self) -> bool:
        return self._tasks.closing

    @asynccontextmanager
    async def files(self, accepts: Callable[[str], bool]) -> AsyncIterator[list[File]]:
        images = self._record.items[0].images
        if not all(accepts(image.media_type) for image in images):
            self._context.note(tr(IMAGES_LEFT_OUT))
        wanted = [file for file in (*images, *self._record.exchange.originals) if accepts(file.media_type)]
        async with self._bytes.hold(FILE_COPIES * sum(file.size for file in wanted), self._context.user_id):
            files = [
                File(file.name, await self._store.blobs.load(file.blob) or b"", file.media_type) for file in wanted
            ]
            try:
                yield files
            finally:
                files.clear()

    async def hand_over(self) -> None:
        exchange = self._record.exchange
        exchange.handed_over = True
        self.session.turn = self._record.id
        asked = [Source("message", each.id, each.sender.id) for each in exchange.asked]
        quoted = [Source("quote", each.quoted.id, each.quoted.author_id) for each in exchange.asked if each.quoted]
        self.session.note_sources([*asked, *quoted, *self._record.sources])
        try:
            await self.save_session()
            await self._recorder.save()
        except asyncio.CancelledError:
            exchange.handed_over = False
            raise

    async def take_back(self) -> None:
        self._record.exchange.handed_over = False
        await self._recorder.save()

    async def load_session(self) -> None:
        self.session = await self._store.agent_sessions.get(self._context.job.conversation, self._agent)
        self.session.mode = mode_in_force(self.session, self._context.settings, self._context.job.route)

    async def save_session(self) -> None:
        if self.session.id or self.session.task or self.session.turn:
            conversation = self._context.job.conversation
            await self._store.agent_sessions.save(conversation, self._agent, self.session, self._record.base)

    async def forget_mode(self) -> None:
        await self._store.agent_sessions.choose_mode(self.conversation, self._agent, "")

    def has_follow_up(self) -> bool:
        return self._context.has_follow_up()

    def add_usage(self, usage: Usage, cache_read_tokens: int = 0, cache_write_tokens: int = 0) -> None:
        self.usage = usage + (self.usage or Usage(0, 0))
        self.cache_read_tokens += cache_read_tokens
        self.cache_write_tokens += cache_write_tokens

    def record_tool(self, call: ToolCall, result: ToolResultMessage) -> None:
        self._recorder.add_finished_call(AssistantMessage([call], "tool_use", origin=self._name), result)

    async def save_tools(self) -> None:
        if not self._tasks.closing:
            await self._recorder.save()

    async def approve(self, calls: Sequence[ToolCall]) -> list[bool]:
        # A request stands between two messages, so that a recovered reply shows it in the same place.
        await self.output.end_message(self._record_message)
        decisions = await asyncio.gather(*map(self._context.approve, calls))
        for call, (granted, approver, _) in zip(calls, decisions, strict=True):
            decision = "approved" if granted else "rejected" if approver else "unanswered"
            asker = self._context.user_id
            log.info("tool decision", tool=call.name, call=call.id, decision=decision, asker=asker, approver=approver)
        return [decision.granted for decision in decisions]

    async def may_answer(self, question: str) -> bool:
        return await self._is_approved(UNNAMED, {"question": question, "answer": self.words})

    async def may_run(self, command: str) -> bool:
        name, *rest = command.split(maxsplit=1)
        return await self._is_approved(name, {"input": rest[0]} if rest else {})

    async def _is_approved(self, name: str, arguments: Json) -> bool:
        """Somebody who may approve is not asked about their own words. Those that steer their turn may be another's."""
        settings = self._context.settings
        are_own = all(each.sender.id == settings.person.id for each in self._record.exchange.asked)
        if are_own and access.may_approve(access.approvers(settings), settings.person, settings.person.id):
            return True
        [granted] = await self.approve([ToolCall(str(uuid4()), name, arguments)])
        return granted

    async def _record_message(self, text: str) -> None:
        if self._tasks.closing:
            return
        usage = Usage(0, len(text) // BYTES_PER_TOKEN)
        message = AssistantMessage([TextContent(text)], usage=usage, origin=self._name)
        if storing := self._emit(MessageEnd(message)):
            await storing
        await self._recorder.keep_last()

    async def _save_draft(self, text: str) -> None:
        exchange = self._record.exchange
        # An agent that was rejoined may begin by repeating the stored text.
        if not self._tasks.closing and not exchange.draft.startswith(text):
            exchange.draft = text
            await self._recorder.save()
