"""One admitted question, in stages: read, answer and record. A first attempt and a recovery take the same path.

The writer runs beside all the stages, so the chat shows the answer as it grows.
"""

import asyncio
import time
from dataclasses import replace

import structlog

from channels.markup.page import Segment
from config.language import english, joined, tr
from gateway import metrics
from gateway.backends.base import Backend
from gateway.job import Post
from gateway.store.errors import LeaseLost
from gateway.turn import notices, reports
from gateway.turn.admission import Admission
from gateway.turn.finishing import record_turn
from gateway.turn.outcome import Outcome
from gateway.turn.outgoing import spoken_answer
from gateway.turn.posts.notifier import Notifier
from gateway.turn.posts.posting import Posting, style_for
from gateway.turn.question.question import read_question
from gateway.turn.response import Response
from gateway.turn.stop import StopScope
from providers.http.resting import resting
from providers.messages import AssistantMessage

log = structlog.get_logger()


class Turn:
    def __init__(
        self, response: Response, admission: Admission, backend: Backend, scope: StopScope, notifier: Notifier
    ) -> None:
        self._context = response.context()
        self._bot, self._job, self._record = self._context.bot, admission.job, admission.record
        self._response, self._reply, self._admission = response, response.reply, admission
        self._backend, self._scope, self._notifier = backend, scope, notifier

    async def run(self) -> None:
        bot, job = self._bot, self._job
        self._scope.question = self._record.exchange.asked
        style = replace(style_for(bot, job, streaming=self._backend.streams), answering=True, quiet=job.scheduled)
        async with Posting(bot, job, self._reply, style, self._scope) as posting:
            try:
                self._response.show_recorded()
                with bot.services.cpu.streaming(), resting(posting.writer.begin_rest):
                    await self._read_and_answer()
                if job.scheduled and await self._discard_empty_report():
                    return
                if job.scheduled:
                    self._hide_marker()
                self._reply.add(*job.notes)
                ending = await self._ending(has_posted=posting.writer.message_count > 0)
                if not ending:
                    await self._speak()
            except LeaseLost:
                raise
            except Exception:
                # A fault of our own still closes the draft and keeps its text.
                log.exception("internal error")
                self._response.internal_error, ending = True, tr(notices.INTERNAL)
            outcome = self._response.outcome
            delivered = await posting.close(await self._finish(outcome, ending))
        self._report(outcome, delivered, posting.writer.first_words_at)

    async def _read_and_answer(self) -> None:
        response = self._response
        if self._admission.refusal is None and not self._scope.stopped:
            async with response.approvals, self._scope.until_stopped():
                if await self._read():
                    await self._backend.answer(self._context, response.recorder, response.on_event)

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
                await self._response.recorder.save()
        text = record.items[0].message.text
        log.info("answering", sender=self._job.author.id, messages=len(record.exchange.asked), text=text)
        return True

    async def _discard_empty_report(self) -> bool:
        """A scheduled prompt may find nothing to report, and then nothing at all appears. Gives whether that was so."""
        last = self._response.recorder.last
        if not (last and self._response.outcome.is_whole) or self._record.exchange.files:
            return False
        if last.stop_reason != "stop" or last.tool_calls or not reports.reports_nothing(last.text):
            return False
        earlier = [each for each in self._response.recorder.messages if isinstance(each, AssistantMessage)]
        if early := [each for each in earlier if reports.is_early_report(each.text, last.text)]:
            # Where text before a tool call is not kept, a later text has taken the report's place.
            self._reply.replace(*(segment for segment in self._reply.ended() if segment.card or segment.kind == "note"))
            self._reply.add(*(Segment("answer", each.text) for each in early))
            return False
        if self._reply.cards or self._job.progress:
            # The chat already shows a request for approval, which needs an ending.
            cards = [segment for segment in self._reply.ended() if segment.card]
            self._reply.replace(*cards, Segment("answer", tr("Nothing to report.")))
            return False
        await self._bot.store.transcript.discard(self._job)
        log.info("nothing to report")
        return True

    def _hide_marker(self) -> None:
        said = self._reply.ended()
        if (shown := reports.without_marker(said)) != said:
            self._reply.replace(*shown)

    async def _ending(self, *, has_posted: bool) -> str:
        """What the person must be told about how the reply ended, if anything."""
        outcome, refusal = self._response.outcome, self._admission.refusal
        if outcome.internal_error:
            return tr(notices.INTERNAL)
        if outcome.stopped:
            return "" if self._scope.superseded else tr(notices.STOPPED)
        if failure := outcome.failure:
            log.error("the model failed", kind=failure.error_kind, cause=failure.error_message)
        if outcome.last:
            prefix = self._bot.channel.command_prefix
            return self._backend.ending(outcome.last, has_answer=outcome.has_answer, command_prefix=prefix) or ""
        notice = joined(" ", [note.text for note in self._record.exchange.notes]) if refusal is None else refusal
        # A reply that is only a notice counts toward its member's notices, and past their number it is merged.
        if notice and not has_posted and not self._notifier.take_allowance(self._job):
            await self._notifier.aside(self._job.as_notice(notice), "notice")
            return ""
        return notice

    async def _speak(self) -> None:
        """A voice note is also answered by voice. The text's last write does not wait for that."""
        was_spoken = any(file.voice for message in self._record.exchange.asked for file in message.attachments)
        if was_spoken and self._bot.services.settings.speech.speak and self._response.outcome.has_answer:
            self._reply.complete_text()
            async with self._scope.until_stopped():
                if file := await spoken_answer(self._bot, self._job, self._reply.ended(), self._notifier):
                    await self._response.attach_or_explain(file)

    async def _finish(self, outcome: Outcome, ending: str) -> Post:
        """Stores the complete answer before its last write, so that a crash cannot make it be generated again."""
        notes, recorder = [Segment("note", ending)] if ending else [], self._response.recorder
        said = self._reply.ended(*notes)
        post, in_history = await record_turn(self._bot, self._admission, recorder, outcome, said, english(ending))
        if in_history and not ending and not self._scope.stopped:
            self._backend.after_turn(self._context, recorder)
        self._reply.finish(*notes)
        return post

    def _report(self, outcome: Outcome, delivered: bool, first_words_at: float | None) -> None:
        channel = self._bot.channel.name
        if first_words_at is not None:
            since_s = asyncio.get_running_loop().time() - first_words_at
            metrics.time_first_words(channel, time.time() - since_s - self._job.received_at)
        # The turn that takes over its chat messages is the same reply to the people who read it.
        if not self._scope.superseded:
            label = outcome.label if delivered else "undeliverable"
            metrics.count_reply(channel, label)
            log.info("reply finished", outcome=label, text=outcome.last.text if outcome.last else "")
