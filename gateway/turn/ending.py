"""How a turn ends: what the person is told, what the store and the history keep, and what the metrics count."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol

import structlog

from channels.inbound import Inbound
from channels.markup.page import Segment
from config.language import english, joined, tr
from config.redaction import redact_error
from gateway import metrics, notices
from gateway.delivery.courier import Courier
from gateway.delivery.notifier import Notifier
from gateway.delivery.reply import Reply
from gateway.job import Outcome, Post
from gateway.settings import TurnSettings
from gateway.turn import reports
from gateway.turn.admission import Admitted
from gateway.turn.backend import Backend, TurnContext
from gateway.turn.exposure import TurnExposure
from gateway.turn.recorder import Recorder
from gateway.turn.screening import Stopped
from providers.errors import is_transient
from providers.messages import AssistantMessage

CHECKED_DELTAS = 32
"""A reply that may stay silent is read after each of its first deltas, and then once in this many."""
log = structlog.get_logger()


class RunningTurn(Protocol):
    """What can happen to a turn from outside, at any moment."""

    superseded: bool
    has_handed_over: bool
    is_withdrawn: bool
    started_at: float
    once_recorded: list[Callable[[], Awaitable[None]]]

    @property
    def stopped(self) -> bool: ...

    @property
    def question(self) -> tuple[Inbound, ...]: ...


class Ending:
    """The turn's stages set the public attributes, and all else follows from those and from what was recorded."""

    def __init__(
        self,
        turn: RunningTurn,
        admitted: Admitted,
        settings: TurnSettings,
        *,
        backend: Backend,
        recorder: Recorder,
        reply: Reply,
        courier: Courier,
        notifier: Notifier,
    ) -> None:
        self.refusal = admitted.refusal
        self.internal_error = False
        self.screened: Stopped | None = None
        self.has_passed_screen = not settings.channel.screen
        self._turn = turn
        self._job = admitted.job
        self._record = admitted.record
        self._refusal_cause = admitted.cause
        self._settings = settings
        self._backend = backend
        self._recorder = recorder
        self._reply = reply
        self._store = courier.store
        self._prefix = courier.channel.command_prefix_at(admitted.job.route)
        self._notifier = notifier
        self._chose_silence = False
        self._held_deltas = 0

    def speak_up_if_answering(self) -> None:
        """A reply that may stay silent streams like any other, from the first word that is not the marker's."""
        self._held_deltas += 1
        is_due = self._held_deltas < CHECKED_DELTAS or not self._held_deltas % CHECKED_DELTAS
        if is_due and self.may_be_silent and reports.has_begun_to_answer(self._reply):
            self._reply.speak_up()

    def settle_silence(self) -> None:
        if self.may_be_silent and self._is_whole and (last := self._recorder.last):
            self._chose_silence = reports.settle_silence(self._reply, last, ran_tools=self._record.ran_tools())
        if self._settings.respond == "always" and not self._job.route.private:
            reports.hide_marker(self._reply)

    async def discard_empty_report(self) -> bool:
        """A scheduled prompt may find nothing to report, and then nothing at all appears. Gives whether that was so."""
        last, messages = self._recorder.last, self._recorder.messages
        may_be_empty = self._is_whole and not self._record.exchange.files
        if (
            last
            and may_be_empty
            and reports.settle_report(self._reply, messages, last, has_posted=bool(self._job.progress))
        ):
            await self._store.transcript.discard(self._job)
            log.info("nothing to report")
            return True
        reports.hide_marker(self._reply)
        return False

    async def notice(self, *, has_posted: bool) -> str:
        """What the person must be told about how the reply ended, if anything."""
        if self.internal_error:
            return tr(notices.INTERNAL)
        if self._turn.stopped:
            if self._turn.is_withdrawn and not has_posted:
                self._reply.replace()
                return ""
            return "" if self._turn.superseded else tr(notices.STOPPED)
        if self._chose_silence:
            return ""
        if self._turn.has_handed_over:
            return tr("Continued below, with the new message.") if has_posted or self._reply.ended() else ""
        if failure := self._failure:
            log.error("the model failed", kind=failure.error_kind, cause=failure.error_message)
            self._record.exchange.error = redact_error(failure.error_message or "")
        if last := self._recorder.last:
            return self._backend.ending(last, has_answer=self.has_answer, command_prefix=self._prefix) or ""
        notes = [note.text for note in self._record.exchange.notes]
        notice = joined(" ", notes) if self.refusal is None else self.refusal
        # A reply that is only a notice counts toward its member's notices, and past their number it is merged.
        if notice and not has_posted and not self._notifier.take_allowance(self._job):
            await self._notifier.aside(self._job.as_notice(notice), "notice")
            return ""
        return notice

    async def store(self, context: TurnContext, ending: str) -> Post:
        """Stores the complete answer before its last write, so that a crash cannot make it be generated again."""
        notes = [Segment("note", ending)] if ending else []
        post = self._job.as_post(*self._reply.ended(*notes), files=self._record.exchange.files)
        outcome, cause = self._outcome(english(ending))
        post = replace(post, untrusted=TurnExposure(self._recorder.history, self._record).untrusted)
        post = replace(post, outcome=outcome, cause=cause, started_at=self._turn.started_at, answered_at=time.time())
        if not self._job.from_chat and not self._is_whole:
            post = replace(post, failure=english(ending) or notices.INTERNAL)
        if not self._record.exchange.asked:
            # A `/retry` that found nothing to repeat is no turn.
            await self._store.inbox.rewrite(post)
        elif await self._add_to_history(post) and not (ending or self._turn.stopped or self._turn.has_handed_over):
            self._backend.after_turn(context, self._recorder)
        self._reply.finish(*notes)
        return post

    async def _add_to_history(self, post: Post) -> bool:
        """Gives whether the turn has joined the model's history."""
        failure = self._failure
        if self._job.retry:
            # The old answer stays in the history until there is a new one.
            keep = replaces = self._is_whole and self.has_answer
        else:
            ran_tools = self._record.ran_tools() or bool(self._record.exchange.approvals)
            # Somebody else may ask before a changed question is answered again, and must not be answered its old words.
            keep = (
                bool(self._record.items)
                and not self._turn.superseded
                and not was_rejected(failure, ran_tools=ran_tools)
            )
            replaces = self.refusal is None or bool(self.screened)
        # A stop may have come before the screen's verdict.
        keep &= not self._turn.is_withdrawn and (self.has_passed_screen or bool(self._recorder.last))
        if failure and not keep:
            await self._recorder.leave_out_rejected(failure)
        await self._recorder.finish(post, keep=keep, replaces=replaces, keep_after_new=self._settings.keep_after_new)
        for step in self._turn.once_recorded:
            await step()
        return keep

    def report(self, label: str, first_words_at: float | None) -> None:
        channel = self._settings.channel_name
        if first_words_at is not None:
            metrics.FIRST_WORDS.labels(channel).observe(first_words_at - self._job.received_at)
        # The turn that takes over from it is the same reply to the people who read it.
        if not self._turn.superseded and not self._turn.has_handed_over:
            metrics.REPLIES.labels(channel, label).inc()
            log.info("reply finished", outcome=label, text=self._recorder.last.text if self._recorder.last else "")

    # How it stands

    @property
    def _failure(self) -> AssistantMessage | None:
        """The backend's last message, if it reports that the backend failed."""
        last = self._recorder.last
        return last if last and last.stop_reason == "error" else None

    @property
    def _is_whole(self) -> bool:
        return bool(self._recorder.last) and not (self._failure or self._turn.stopped or self.internal_error)

    @property
    def may_be_silent(self) -> bool:
        is_unasked = (
            self._job.from_chat and not self._job.retry and not any(each.addressed for each in self._turn.question)
        )
        return is_unasked and self._settings.respond == "always" and not self._job.route.private

    @property
    def has_answer(self) -> bool:
        return bool(self._record.exchange.files) or any(segment.kind == "answer" for segment in self._reply.ended())

    def _outcome(self, ending: str) -> tuple[Outcome, str]:
        """With its cause. `ending` is what the person was told."""
        if self._failure or self.internal_error:
            status = re.search(r"\bHTTP \d{3}\b", self._record.exchange.error)
            return "failed", f"{ending} ({status[0]})" if status else ending
        if self._turn.stopped:
            why = "the question was changed" if self._turn.superseded else ""
            return "stopped", "the question was deleted" if self._turn.is_withdrawn else why
        if self.screened:
            return self.screened.outcome, self.screened.cause
        if self._chose_silence and not self.has_answer:
            return "silent", ""
        if self._turn.has_handed_over:
            return "merged", "a follow-up steered it"
        if self._recorder.last:
            return "answered", ending
        if self._refusal_cause:
            return "refused", self._refusal_cause
        # The notes on files that could not be read name those files.
        return "refused", "its files could not be read" if self.refusal is None else english(self.refusal)

    @property
    def label(self) -> str:
        """How it ended, for the log and the metrics."""
        if self._turn.stopped and not self.internal_error:
            return "aborted"
        return self._recorder.last.stop_reason if self._recorder.last and not self.internal_error else "notice"


def was_rejected(last: AssistantMessage | None, *, ran_tools: bool) -> bool:
    """Servers reject a question with any status, so every failure counts but an answer that began and broke off."""
    if not last or last.stop_reason != "error":
        return False
    return not ((last.text or ran_tools) and is_transient(last.error_kind))
