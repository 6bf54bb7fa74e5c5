"""One question, in four stages: admit, read, answer and record. A first attempt and a recovery take the same path."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from dataclasses import replace

import structlog

from channels.base import Button
from channels.files import File
from channels.markup.page import Segment
from config.language import english, joined, tr
from gateway import metrics, tracing
from gateway.agent.events import AgentEvent
from gateway.delivery.reply import Display, Reply
from gateway.job import Job, Post, Question
from gateway.store.errors import LeaseLost
from gateway.store.records import TurnRecord
from gateway.tools.gate import Approval
from gateway.tools.tool import ToolError
from gateway.turn import notices, wording
from gateway.turn.admission import Admission, admit
from gateway.turn.approvals.approvals import Approvals
from gateway.turn.approvals.requests import OpenRequests
from gateway.turn.backends.base import Backend
from gateway.turn.backends.model import ModelBackend, providers_for
from gateway.turn.bot import Bot
from gateway.turn.context import TurnContext
from gateway.turn.history import unanswered_turns
from gateway.turn.notifier import Notifier
from gateway.turn.outgoing import spoken_answer, store_outgoing
from gateway.turn.posting import Posting, button_id, style_for
from gateway.turn.private_chats import PrivateChats
from gateway.turn.question import read_question
from gateway.turn.recorder import Recorder
from gateway.turn.stop import StopScope
from gateway.turn.summaries import Summaries
from gateway.turn.usage.limits import report_spent_limits
from providers.errors import is_transient
from providers.events import StreamEvent
from providers.messages import AssistantMessage, ToolCall, ToolResultMessage

log = structlog.get_logger()


class Turns:
    """What the turns of one bot share."""

    def __init__(self, bot: Bot) -> None:
        self.bot = bot
        self.notifier, self.summaries = Notifier(bot), Summaries(bot)
        self.requests, self.private_chats = OpenRequests(bot), PrivateChats(bot)
        self.in_progress: dict[int, TurnRecord] = {}
        """By job."""

    async def run(self, job: Question, merged: Sequence[Job], scope: StopScope) -> None:
        bot = self.bot
        names: tracing.Attributes = {"draftwire.channel": bot.channel.name, "draftwire.run": button_id(bot, job)}
        with tracing.span("turn", names | {"gen_ai.agent.name": bot.agent_name(job.route)}) as span:
            if not (admission := await admit(bot, job, merged)):
                return
            record = self.in_progress[job.id] = admission.record
            try:
                await self._answer(admission, scope)
            finally:
                del self.in_progress[job.id]
            span.set_text("draftwire.question", "\n".join(message.text for message in record.exchange.asked))
            span.set_text("draftwire.answer", "\n".join(segment.text for segment in record.exchange.answer))
        # The person's next question starts when this returns, and must find all that this one has spent.
        await bot.services.ledger.flush()
        report_spent_limits(bot, await bot.store.counters.spent_today(job.author.id))

    async def _answer(self, admission: Admission, scope: StopScope) -> None:
        job = admission.job
        if self.bot.agent_for(job.route).is_outside:
            async with self.bot.services.agents.use(self.bot.agent_name(job.route)) as client:
                # This was imported with the client, away from the event loop.
                from gateway.turn.backends.outside.backend import OutsideBackend

                await Turn(self, admission, OutsideBackend(client), scope).run()
        else:
            provider, _ = await providers_for(self.bot, job, admission.snapshot.conversation)
            with self.bot.services.providers_in_use():
                await Turn(self, admission, ModelBackend(self.bot, job, provider, self.summaries), scope).run()


class Turn:
    def __init__(self, turns: Turns, admission: Admission, backend: Backend, scope: StopScope) -> None:
        bot, job, snapshot = turns.bot, admission.job, admission.snapshot
        self._bot, self._job, self._notifier = bot, job, turns.notifier
        self._admission, self._record, self._backend, self._scope = admission, admission.record, backend, scope
        self._recorder = Recorder(bot.store, job, self._record, snapshot.history, stored=bool(snapshot.unfinished))
        keep_text = bot.agent_for(job.route).keep_text_before_tools or not bot.channel.supports_draft_updates
        display = Display(bot.services.secrets, bot.settings.show_reasoning, backend.inline_thinking, keep_text)
        self._reply = Reply(display, (Button(tr("Stop"), f"/stop {button_id(bot, job)}"),))
        self._approvals = Approvals(bot, turns.requests, turns.private_chats, job, self._reply, self._recorder)
        self._has_failed = False
        """Something went wrong in the gateway itself."""
        self._context = TurnContext(
            channel=bot.channel.name,
            platform=bot.settings.type,
            chat=job.route.chat,
            thread=job.route.thread,
            private=job.route.private,
            user_id=job.author.id,
            user_name=job.author.name,
            timezone=bot.services.settings.timezone_of(bot.settings, job.route.chat),
            attach=self._attach,
            bot=bot,
            job=job,
            approve=self._approve,
            note=self._note,
        )

    async def run(self) -> None:
        bot, job = self._bot, self._job
        self._scope.question = self._record.exchange.asked
        style = replace(style_for(bot, job, streaming=self._backend.streams), answering=True, quiet=job.scheduled)
        async with Posting(bot, job, self._reply, style, self._scope) as posting:
            try:
                self._show_recorded()
                if self._admission.refusal is None and not self._scope.stopped:
                    async with self._approvals, self._scope.until_stopped():
                        if await self._read():
                            await self._backend.answer(self._context, self._recorder, self._on_event)
                if self._has_nothing_to_report:
                    if not (self._reply.cards or job.progress):
                        await self._discard()
                        return
                    # The chat already shows a request for approval, which needs an ending.
                    cards = [segment for segment in self._reply.ended() if segment.card]
                    self._reply.replace(*cards, Segment("answer", tr("Nothing to report.")))
                self._reply.add(*job.notes)
                ending = await self._ending(posting)
                await self._speak(ending)
            except LeaseLost:
                raise
            except Exception:
                # A fault of our own still closes the draft and keeps its text.
                log.exception("internal error")
                self._has_failed, ending = True, [Segment("note", tr(notices.INTERNAL))]
            delivered = await posting.close(await self._finish(ending))
        self._report(delivered, posting.writer.first_words_at)

    def _show_recorded(self) -> None:
        """After a crash, the reply begins with what the earlier attempt had got to."""
        self._reply.add(*self._record.exchange.notes)
        self._approvals.show_recorded(after=0)
        answers = [message for message in self._recorder.messages if isinstance(message, AssistantMessage)]
        for count, message in enumerate(answers, 1):
            self._reply.replay(message)
            self._approvals.show_recorded(after=count)
        self._scope.ran_tools = bool(answers or self._record.exchange.approvals)
        self._scope.ran_tools |= self._record.exchange.handed_over or self._record.exchange.ran_tools_earlier
        if draft := self._record.exchange.draft:
            # Like a failed attempt's text, it stays unless the agent is rejoined and says something else.
            self._reply.on_event(AgentEvent("message_update", stream_event=StreamEvent("text_delta", delta=draft)))
            self._reply.on_event(AgentEvent("message_end", AssistantMessage(), discarded=True))
        for file in self._record.exchange.files:
            self._reply.attach(file)

    async def _read(self) -> bool:
        """Gives whether there is anything to ask the model."""
        record = self._record
        if not record.items:
            await read_question(self._context, self._backend, record, self._admission.snapshot)
            if not record.items:
                return False
            self._reply.add(*record.exchange.notes)
            if any(message.attachments for message in record.exchange.asked):
                # Files are slow to read, and their addresses may not last.
                await self._recorder.save()
        text = record.items[0].message.text
        log.info("answering", sender=self._job.author.id, messages=len(record.exchange.asked), text=text)
        return True

    def _on_event(self, event: AgentEvent) -> Awaitable[None] | None:
        if event.stream_event:
            self._reply.on_event(event)
            return None
        if self._bot.closing:
            return None
        self._scope.ran_tools |= self._record.exchange.handed_over
        message = event.result or (event.message if event.type == "message_end" else None)
        # A shorter history may yet bring an answer in place of an overflow.
        overflowed = isinstance(message, AssistantMessage) and message.error_kind == "context_overflow"
        self._reply.on_event(replace(event, discarded=True) if overflowed else event)
        if isinstance(message, AssistantMessage):
            if not event.discarded:
                self._scope.ran_tools |= bool(message.tool_calls)
                files = self._recorder.add_answer(message, inline_thinking=self._backend.inline_thinking)
                return self._or_stop(self._store_answer(message, files))
        elif isinstance(message, ToolResultMessage):
            return self._or_stop(self._recorder.add_result(self._approvals.explained(message)))
        return None

    async def _store_answer(self, message: AssistantMessage, files: Sequence[File]) -> None:
        for file in files:
            try:
                await self._attach(file)
            except ToolError as error:
                self._context.note(str(error))
        if message.tool_calls:
            await self._recorder.save()

    async def _or_stop(self, write: Awaitable[None]) -> None:
        """The agent goes on after a listener's error, but no tool may run unrecorded."""
        try:
            await write
        except Exception:
            log.exception("internal error")
            self._has_failed = True
            self._scope.stop()
            # The stop arrives as a cancellation, which must find the agent still waiting here.
            await asyncio.sleep(1)

    async def _approve(self, call: ToolCall) -> Approval:
        self._scope.ran_tools = True
        return await self._approvals.ask(call)

    def _note(self, text: str) -> None:
        """It is stored with the turn, so a recovered reply still has it."""
        exchange, note = self._record.exchange, Segment("note", text)
        if note not in exchange.notes:
            exchange.notes += (note,)
            self._reply.add(note)

    async def _attach(self, file: File) -> None:
        exchange = self._record.exchange
        stored = await store_outgoing(self._bot, self._job, file, exchange.files)
        if stored not in exchange.files:
            exchange.files += (stored,)
        self._reply.attach(stored)

    async def _ending(self, posting: Posting) -> list[Segment]:
        """What the person must be told about how the reply ended."""
        last, refusal = self._recorder.last, self._admission.refusal
        text: str | None
        if self._has_failed:
            text = tr(notices.INTERNAL)
        elif self._scope.stopped:
            text = "" if self._scope.superseded else tr(notices.STOPPED)
        elif last:
            if last.stop_reason == "error":
                log.error("the model failed", kind=last.error_kind, cause=last.error_message)
            prefix = self._bot.channel.command_prefix
            text = self._backend.ending(last, has_answer=self._has_answer, command_prefix=prefix)
        else:
            text = joined(" ", [note.text for note in self._record.exchange.notes]) if refusal is None else refusal
            # A reply that is only a notice counts toward its member's notices, and past their number is merged.
            if text and not posting.writer.message_count and not self._notifier.take_allowance(self._job):
                await self._notifier.aside(self._job.as_notice(text), "notice")
                text = ""
        return [Segment("note", text)] if text else []

    async def _speak(self, ending: Sequence[Segment]) -> None:
        """A voice note is also answered by voice. The text's last write does not wait for that."""
        was_spoken = any(file.voice for message in self._record.exchange.asked for file in message.attachments)
        if was_spoken and self._bot.services.settings.speech.speak and self._has_answer and not ending:
            self._reply.complete_text()
            async with self._scope.until_stopped():
                if file := await spoken_answer(self._bot, self._job, self._reply.ended(), self._notifier):
                    await self._store_answer(AssistantMessage(), [file])

    async def _finish(self, ending: Sequence[Segment]) -> Post:
        """Stores the complete answer before its last write, so that a crash cannot make it be generated again."""
        record, recorder = self._record, self._recorder
        answer = self._job.as_post(*self._reply.ended(*ending), files=record.exchange.files)
        if not answer.from_chat and not self._has_whole_answer:
            answer = replace(answer, failure=" ".join(english(note.text) for note in ending) or notices.INTERNAL)
        if record.exchange.asked:
            keep, replaces = self._place_in_history()
            if recorder.last and recorder.last.stop_reason == "error" and not keep:
                await self._leave_out_rejected(recorder.last)
            storage = self._bot.services.settings.storage
            await recorder.finish(answer, keep=keep, replaces=replaces, keep_after_new=storage.keep_after_new)
            if keep and not ending and not self._scope.stopped:
                self._backend.after_turn(self._context, recorder)
        else:
            await self._bot.store.inbox.rewrite(answer)
        self._reply.finish(*ending)
        return answer

    async def _leave_out_rejected(self, failure: AssistantMessage) -> None:
        """Otherwise the words that the provider may have rejected would come back with the next question."""
        store, record = self._bot.store, self._record
        # Servers reject a question with any status, so its own messages are left out after any failure.
        sources = [message.route.reply_to for message in record.exchange.asked]
        if failure.error_kind in ("refusal", "bad_request"):
            # The cause may also lie in the chat around it, or in a question that was stopped before any answer.
            unanswered = unanswered_turns(self._recorder.history)
            sources = [source for turn in (*unanswered, record) for source in turn.sources]
            await store.transcript.leave_out([turn.id for turn in unanswered])
        await store.conversations.leave_out_messages(self._job.conversation, sources)

    async def _discard(self) -> None:
        await self._bot.store.transcript.discard(self._job)
        log.info("nothing to report")

    def _place_in_history(self) -> tuple[bool, bool]:
        """Whether the turn joins the model's history, and whether earlier answers to its question leave it."""
        last, scope = self._recorder.last, self._scope
        keep, failed = bool(self._record.items), False
        if last and last.stop_reason == "error":
            # A question that the provider rejected would be rejected again with every later one.
            broke_off = is_transient(last.error_kind) and bool(last.text or scope.ran_tools)
            keep, failed = broke_off, True
        if self._job.retry:
            is_new_answer = keep and self._has_answer and not (failed or scope.stopped or self._has_failed)
            return is_new_answer, is_new_answer
        return keep, self._admission.refusal is None

    @property
    def _has_answer(self) -> bool:
        return bool(self._record.exchange.files) or any(segment.kind == "answer" for segment in self._reply.ended())

    @property
    def _has_whole_answer(self) -> bool:
        last = self._recorder.last
        return bool(last and last.stop_reason != "error" and not self._has_failed and not self._scope.stopped)

    @property
    def _has_nothing_to_report(self) -> bool:
        last = self._recorder.last
        if not (self._job.scheduled and last and self._has_whole_answer) or self._record.exchange.files:
            return False
        return last.stop_reason == "stop" and not last.tool_calls and wording.reports_nothing(last.text)

    def _report(self, delivered: bool, first_words_at: float | None) -> None:
        channel, last = self._bot.channel.name, self._recorder.last
        if not delivered:
            outcome = "undeliverable"
        elif self._has_failed or not (last or self._scope.stopped):
            outcome = "notice"
        else:
            outcome = last.stop_reason if last and not self._scope.stopped else "aborted"
        if first_words_at is not None:
            since_s = asyncio.get_running_loop().time() - first_words_at
            metrics.time_first_words(channel, time.time() - since_s - self._job.received_at)
        # The turn that takes over its chat messages is the same reply to the people who read it.
        if not self._scope.superseded:
            metrics.count_reply(channel, outcome)
            log.info("reply finished", outcome=outcome, text=last.text if last else "")
