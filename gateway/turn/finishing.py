"""The last stage of a turn: it joins the transcript, and its job becomes a post that is only delivered."""

from collections.abc import Sequence
from dataclasses import replace

from channels.markup.page import Segment
from gateway.job import Post, Question
from gateway.turn import notices
from gateway.turn.admission import Admission
from gateway.turn.bot import Bot
from gateway.turn.history import unanswered_turns
from gateway.turn.outcome import Outcome
from gateway.turn.recorder import Recorder
from providers.messages import AssistantMessage


async def record_turn(
    bot: Bot, admission: Admission, recorder: Recorder, outcome: Outcome, said: Sequence[Segment], why_not: str
) -> tuple[Post, bool]:
    """Gives the post, and whether the turn has joined the model's history. `why_not` explains a missing answer."""
    job, record = admission.job, admission.record
    post = job.as_post(*said, files=record.exchange.files)
    if not job.from_chat and not outcome.is_whole:
        post = replace(post, failure=why_not or notices.INTERNAL)
    if not record.exchange.asked:
        # A `/retry` that found nothing to repeat is no turn.
        await bot.store.inbox.rewrite(post)
        return post, False
    if job.retry:
        # The old answer stays in the history until there is a new one.
        keep = replaces = outcome.is_whole and outcome.has_answer
    else:
        # Somebody else may ask before a changed question is answered again, and must not be answered its old words.
        keep = bool(record.items) and not outcome.was_rejected and not outcome.superseded
        replaces = admission.refusal is None
    if outcome.failure and not keep:
        await _leave_out_rejected(bot, job, recorder, outcome.failure)
    keep_after_new = bot.services.settings.storage.keep_after_new
    await recorder.finish(post, keep=keep, replaces=replaces, keep_after_new=keep_after_new)
    return post, keep


async def _leave_out_rejected(bot: Bot, job: Question, recorder: Recorder, failure: AssistantMessage) -> None:
    """Otherwise the words that the provider may have rejected would come back with the next question."""
    record = recorder.record
    sources = [message.route.reply_to for message in record.exchange.asked]
    if failure.error_kind in ("refusal", "bad_request"):
        # The cause may also lie in the chat around it, or in a question that was stopped before any answer.
        unanswered = unanswered_turns(recorder.history)
        sources = [source for turn in (*unanswered, record) for source in turn.sources]
        await bot.store.transcript.leave_out([turn.id for turn in unanswered])
    await bot.store.conversations.leave_out_messages(job.conversation, sources)
