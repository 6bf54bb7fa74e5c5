"""One running turn, from its admission to the last write of its answer.

A turn has four stages: it is admitted, its question is read, a backend answers, and the whole is recorded. A first
attempt and a recovery take the same path. The writer runs beside the stages, so the chat shows the answer as it grows.
Each of the backend's events goes into the reply, which is what the chat shows, and to the recorder, which stores it.

A stop cancels whatever stage the turn is in, and it then ends in the usual way. A turn is superseded when its question
changes before any tool has run: it stops without a word, and the next turn answers in the same chat messages.

A turn is steered by handing over. Before its next call to the model it ends, with its tools' results in the history,
and the follow-up goes on from there as the next turn. So a follow-up is stored, recovered and erased like any question.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import structlog

from channels.base import Button
from channels.files import File
from channels.inbound import Inbound
from channels.markup.page import Segment
from config.language import tr
from gateway import notices, tracing
from gateway.agent.agent import HandedOver
from gateway.agent.events import AgentEvent, MessageEnd, MessageUpdate, ToolEnd
from gateway.delivery.courier import Courier, Delivery
from gateway.delivery.filters import ReasoningHabits
from gateway.delivery.notifier import Notifier
from gateway.delivery.reply import Display, Reply
from gateway.delivery.writer import Writer
from gateway.job import Job, Question, run_id
from gateway.quoting import one_line
from gateway.readers.speech import SpeechError, speak
from gateway.settings import TurnSettings
from gateway.store.connections import Connections
from gateway.store.errors import LeaseLost
from gateway.store.records import Exchange, TurnRecord
from gateway.tasks import BotTasks, StopScope
from gateway.tools.errors import ToolError
from gateway.turn.admission import Admitted, admit
from gateway.turn.approvals.approvals import Approvals
from gateway.turn.approvals.requests import OpenRequests
from gateway.turn.backend import Backend, OpenBackend, TurnContext
from gateway.turn.ending import Ending
from gateway.turn.long_runs import SilenceWatch
from gateway.turn.outgoing import check_room, store_outgoing
from gateway.turn.question.question import QuestionReader
from gateway.turn.recorder import Recorder
from gateway.turn.screening import screen
from gateway.turn.shares import Seat
from gateway.turn.sign_in import SignInPrompt
from gateway.usage.ledger import Ledger
from gateway.usage.meter import Meter
from providers.events import StreamEvent
from providers.messages import AssistantMessage, ToolResultMessage

log = structlog.get_logger()


class Turn(StopScope):
    # These are made once the question has been admitted.
    _backend: Backend
    _recorder: Recorder
    _reply: Reply
    _approvals: Approvals
    _end: Ending
    _silence: SilenceWatch

    def __init__(
        self,
        job: Question,
        settings: TurnSettings,
        seat: Seat | None,
        *,
        courier: Courier,
        notifier: Notifier,
        reader: QuestionReader,
        open_backend: OpenBackend,
        requests: OpenRequests,
        connections: Connections,
        ledger: Ledger,
        habits: ReasoningHabits,
        tasks: BotTasks,
    ) -> None:
        super().__init__()
        self.job = job
        self.settings = settings
        self.record = TurnRecord(job.id, job.id, job.author.id, job.received_at, exchange=Exchange(job.messages))
        self.once_recorded: list[Callable[[], Awaitable[None]]] = []
        """Run as soon as the turn is complete in the store, and so before its lane starts the next."""
        self._seat = seat
        self._courier = courier
        self._store = courier.store
        self._notifier = notifier
        self._reader = reader
        self._open_backend = open_backend
        self._requests = requests
        self._connections = connections
        self._meter = Meter(
            ledger, courier.store.bot, settings.channel_name, job, tuple(settings.budgets), settings.agent_name
        )
        self._habits = habits
        self._tasks = tasks
        self._is_edited = False
        self.is_withdrawn = False
        self.has_follow_up: Callable[[], bool] = lambda: False
        self.started_at = time.time()
        self._open_requests = 0

    @property
    def question(self) -> tuple[Inbound, ...]:
        """All the parts of the question that is being answered."""
        return self.record.exchange.asked or self.job.messages

    def supersede(self) -> None:
        if not self.stopped and not self.record.ran_tools():
            self.superseded = True
            self.stop()

    def withdraw(self) -> None:
        """Its question has been deleted, so it stops and stays out of the history."""
        self.is_withdrawn = True
        self.stop()

    async def steering_notice(self) -> str:
        """What the sender of a follow-up must be told now. Otherwise the end of this reply soon tells them."""
        if not hasattr(self, "_reply"):
            return ""
        if not await self._backend.can_be_steered():
            return tr("This agent takes no messages while it works, so yours waits until it has finished.")
        is_waiting = self._reply.running_tools or self._open_requests
        return tr("Got it. I will take that into account as soon as this step is done.") if is_waiting else ""

    def mark_edited(self) -> None:
        """Nobody may approve what the old wording asked for, so the turn stops at its open request or its next one."""
        self._is_edited = True
        if self._open_requests:
            self.stop()

    async def run(self, merged: Sequence[Job]) -> None:
        """`merged` are the waiting jobs whose messages this turn's job has taken over."""
        store, settings = self._store, self.settings
        names: tracing.Attributes = {
            "draftwire.channel": settings.channel_name,
            "gen_ai.agent.name": settings.agent_name,
        }
        with tracing.span("turn", names | {"draftwire.run": run_id(store.bot, self.job)}) as span:
            if not (admitted := await admit(store, self._courier.channel, settings, self.job, merged)):
                return
            self.job = admitted.job
            self.record = admitted.record
            settings = replace(settings, timezone=admitted.snapshot.timezone or settings.timezone)
            self.settings = settings
            async with self._open_backend(self.job, settings, admitted.snapshot.conversation) as self._backend:
                await self._answer(admitted)
            span.set_text("draftwire.question", "\n".join(message.text for message in self.record.exchange.asked))
            span.set_text("draftwire.answer", "\n".join(segment.text for segment in self.record.exchange.answer))
        # The person's next question starts when this returns, and must find all that this one has spent.
        await self._meter.ledger.flush()

    # The stages

    async def _answer(self, admitted: Admitted) -> None:
        job, courier = self.job, self._courier
        self._prepare(admitted)
        quiet = job.scheduled or self._end.may_be_silent
        style = replace(courier.style(job, streaming=self._backend.streams), answering=True, quiet=quiet)
        needs_no_notice = style.mode == "partial" or quiet or not job.from_chat
        self._silence = SilenceWatch(self._reply, self._tasks, None if needs_no_notice else self._tell_of_silence)
        async with Delivery(courier, job, self._reply, style, self) as delivery:
            context = self._context(delivery.writer)
            try:
                self._show_recorded()
                if self._end.refusal is None and not self.stopped:
                    with courier.outlet.cpu.streaming(), self._silence:
                        async with self._approvals, self.until_stopped():
                            await self._ask(context, admitted)
                if job.scheduled and await self._end.discard_empty_report():
                    return
                self._end.settle_silence()
                self._reply.add(*job.notes)
                ending = await self._end.notice(has_posted=delivery.writer.message_count > 0)
                if not ending:
                    await self._speak()
            except LeaseLost:
                raise
            except Exception:
                # A fault of our own still closes the draft and keeps its text.
                log.exception("internal error")
                self._end.internal_error = True
                ending = tr(notices.INTERNAL)
            label = self._end.label
            post = await self._end.store(context, ending)
            delivered = await delivery.close(post)
        self._end.report(label if delivered else "undeliverable", delivery.first_words_at)

    def _prepare(self, admitted: Admitted) -> None:
        job, settings, snapshot = self.job, self.settings, admitted.snapshot
        self._recorder = Recorder(self._store, job, self.record, snapshot.history, stored=bool(snapshot.unfinished))
        keep_text = settings.agent.keep_text_before_tools or not self._courier.channel.supports_draft_updates
        display = Display(settings.channel.show_reasoning, self._backend.inline_thinking, keep_text, self._habits)
        self._reply = Reply(display, (Button(tr("Stop"), f"/stop {run_id(self._store.bot, job)}"),))
        self._approvals = Approvals(
            self._requests, self._tasks, job, settings, self._reply, self._recorder, self._seat, self._asking
        )
        self._end = Ending(
            self,
            admitted,
            settings,
            backend=self._backend,
            recorder=self._recorder,
            reply=self._reply,
            courier=self._courier,
            notifier=self._notifier,
        )

    def _context(self, writer: Writer) -> TurnContext:
        job, settings = self.job, self.settings
        prompt = SignInPrompt(self._connections, self._courier, self._tasks, job, settings, self._reply, self._seat)
        asked = self.question
        quoted = next((message.quoted for message in asked if message.quoted), None)
        return TurnContext(
            channel=settings.channel_name,
            platform=settings.channel.type,
            chat=job.route.chat,
            thread=job.route.thread,
            private=job.route.private,
            user_id=job.author.id,
            user_name=job.author.name,
            server=job.route.server,
            roles=settings.person.roles,
            message_id=asked[0].id,
            message="\n".join(message.text for message in asked),
            replied_to_id=quoted.author_id if quoted else "",
            replied_to_name=quoted.author if quoted else "",
            may_be_silent=self._end.may_be_silent,
            timezone=settings.timezone,
            attach=self._attach,
            job=job,
            settings=settings,
            store=self._store,
            note=self._note,
            is_from_visitor=self._is_from_visitor,
            meter=self._meter,
            approve=self._approvals.ask,
            confirm=self._approvals.confirm,
            consent=self._approvals.consent,
            sign_in=prompt.ask,
            begin_rest=writer.begin_rest,
            show_plan=self._reply.show_plan,
            has_follow_up=self.has_follow_up,
        )

    def _show_recorded(self) -> None:
        """After a crash, the reply begins with what the earlier attempt had got to."""
        reply, exchange = self._reply, self.record.exchange
        reply.add(*exchange.notes)
        self._approvals.show_recorded(after=0)
        answers = [message for message in self._recorder.messages if isinstance(message, AssistantMessage)]
        for count, message in enumerate(answers, 1):
            reply.replay(message)
            self._approvals.show_recorded(after=count)
        if exchange.draft:
            # Like a failed attempt's text, it stays unless the agent is rejoined and says something else.
            reply.on_event(MessageUpdate(StreamEvent("text_delta", delta=exchange.draft)))
            reply.on_event(MessageEnd(AssistantMessage(), discarded=True))
        for file in exchange.files:
            reply.attach(file)

    async def _ask(self, context: TurnContext, admitted: Admitted) -> None:
        try:
            if await self._read(context, admitted) and await self._passes_screen(context):
                await self._backend.answer(context, self._recorder, self._on_event)
        except HandedOver:
            self.has_handed_over = True

    async def _read(self, context: TurnContext, admitted: Admitted) -> bool:
        """Gives whether there is anything to ask the model."""
        record = self.record
        if not record.items:
            await self._reader.read(context, self._backend, record, admitted.snapshot)
            if not record.items:
                return False
            self._reply.add(*record.exchange.notes)
            if any(message.attachments for message in record.exchange.asked):
                # Files are slow to read, and their addresses may not last.
                await self._recorder.save()
        text = record.items[0].message.text
        log.info("answering", sender=self.job.author.id, messages=len(record.exchange.asked), text=text)
        return True

    async def _passes_screen(self, context: TurnContext) -> bool:
        """After a crash, a question that the model has begun to answer has passed already."""
        exchange = self.record.exchange
        if self._recorder.last or exchange.draft or not (stopped := await screen(context, self.record)):
            self._end.has_passed_screen = True
            return True
        self._end.screened = stopped
        self._end.refusal = stopped.words
        self._reply.replace()
        await self._store.conversations.leave_out_messages(self.job.conversation, [each.id for each in exchange.asked])
        return False

    async def _speak(self) -> None:
        """A voice note is also answered by voice. The text's last write does not wait for that."""
        was_spoken = any(file.voice for message in self.record.exchange.asked for file in message.attachments)
        if self.has_handed_over or not (was_spoken and self.settings.speak and self._end.has_answer):
            return
        self._reply.complete_text()
        answer = "\n\n".join(segment.text for segment in self._reply.ended() if segment.kind == "answer")
        async with self.until_stopped():
            try:
                if file := await speak(self.settings.speak, answer, self._meter):
                    await self._attach_or_explain(file)
            except SpeechError as error:
                notice = self.job.as_notice(str(error), topic=f"speech/{self.job.conversation}", quiet_s=3600)
                await self._notifier.aside(notice, "speech")

    # What the backend and its tools call

    def _on_event(self, event: AgentEvent) -> Awaitable[None] | None:
        if isinstance(event, MessageUpdate | ToolEnd):
            self._silence.heard()
        if isinstance(event, MessageUpdate):
            self._reply.on_event(event)
            if not self._reply.will_speak and event.stream_event.type == "text_delta":
                self._end.speak_up_if_answering()
            return None
        if self._tasks.closing:
            return None
        match event:
            case MessageEnd(AssistantMessage() as message, discarded):
                # A shorter history may yet bring an answer in place of an overflow.
                self._reply.on_event(MessageEnd(message, discarded or message.error_kind == "context_overflow"))
                if not discarded:
                    files = self._recorder.add_answer(message, inline_thinking=self._backend.inline_thinking)
                    return self._or_stop(self._store_answer(message, files))
            case ToolEnd(result=result) | MessageEnd(ToolResultMessage() as result):
                self._reply.on_event(event)
                return self._or_stop(self._recorder.add_result(self._approvals.explained(result)))
            case _:
                self._reply.on_event(event)
        return None

    async def _store_answer(self, message: AssistantMessage, files: Sequence[File]) -> None:
        for file in files:
            await self._attach_or_explain(file)
        if message.tool_calls:
            await self._recorder.save()

    async def _or_stop(self, write: Awaitable[None]) -> None:
        """The agent goes on after a listener's error, but no tool may run unrecorded."""
        try:
            await write
        except Exception:
            log.exception("internal error")
            self._end.internal_error = True
            self.stop()
            # The stop arrives as a cancellation, which must find the agent still waiting here.
            await asyncio.sleep(1)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """A request for approval is open during the block."""
        if self._is_edited:
            self.stop()
        self._open_requests += 1
        try:
            yield
        finally:
            self._open_requests -= 1

    async def _tell_of_silence(self, text: str) -> None:
        await self._notifier.aside(self.job.as_notice(text), "silent")

    async def _is_from_visitor(self) -> bool:
        return await self._courier.private_chats.is_in(self.job.route, self.job.author.id) is False

    def _note(self, text: str) -> None:
        """It is stored with the turn, so a recovered reply still has it."""
        exchange, note = self.record.exchange, Segment("note", text)
        if note not in exchange.notes:
            exchange.notes += (note,)
            self._reply.add(note)

    async def _attach(self, file: File) -> None:
        exchange = self.record.exchange
        if why := self._courier.channel.file_refusal(self.job.route, file):
            refusal = tr("{name} was not sent: {why}.", name=one_line(file.name), why=tr(why))
            self._note(refusal)
            raise ToolError(refusal)
        stored = await store_outgoing(self._store.blobs, self.job, file, exchange.files)
        if stored not in exchange.files:
            # Another call may have taken the last place meanwhile.
            check_room(exchange.files)
            exchange.files += (stored,)
        self._reply.attach(stored)

    async def _attach_or_explain(self, file: File) -> None:
        try:
            await self._attach(file)
        except ToolError as error:
            self._note(str(error))
