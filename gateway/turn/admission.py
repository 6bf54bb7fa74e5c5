"""The first stage of a turn: count the attempt, find out what is being asked, and decide whether to answer it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import structlog

from config.language import tr
from gateway import access
from gateway.job import Job, Question
from gateway.store.progress import Progress
from gateway.store.records import EarlierTurn, Exchange, Snapshot, TurnRecord
from gateway.turn import notices
from gateway.turn.bot import Bot
from gateway.turn.question import parts
from gateway.usage.limits import over_limit

log = structlog.get_logger()


@dataclass(slots=True)
class Admission:
    job: Question
    """With the progress to begin from, which for a revised question is that of the earlier answer."""
    record: TurnRecord
    snapshot: Snapshot
    refusal: str | None = None
    """What to say in place of an answer. Empty where it has been said before."""
    replaced: Progress | None = None
    """The chat messages of the answer to the question that this one revises."""


async def admit(bot: Bot, job: Question, merged: Sequence[Job] = ()) -> Admission | None:
    """None where nothing is to be said, and the job has been closed. `job` holds the `merged` jobs' messages."""
    # The attempt is committed before anything large is loaded, so a question that exhausts the memory is counted too.
    if not await bot.store.inbox.start(job, merged):
        return None
    record = TurnRecord(job.id, job.id, job.author.id, job.received_at, exchange=Exchange(job.messages))
    if job.attempts >= bot.services.settings.recovery.max_attempts:
        log.error("message set aside", attempts=job.attempts)
        conversation = await bot.store.conversations.get(job.conversation)
        exchange = Exchange(() if job.retry else job.messages)
        record = replace(record, base=conversation.sequence, exchange=exchange)
        return Admission(job, record, Snapshot(conversation), tr(notices.SET_ASIDE))

    snapshot = await bot.store.transcript.snapshot(job)
    admission = Admission(job, snapshot.unfinished or replace(record, base=snapshot.conversation.sequence), snapshot)
    if job.retry:
        await _repeat_earlier(bot, admission)
    elif job.from_chat:
        await _join_parts(bot, admission)
    else:
        admission.record.exchange.unasked_id = job.route.reply_to
    if not admission.record.exchange.asked and not admission.refusal:
        await bot.store.inbox.drop([job])
        return None
    # The model must not see the answer that this turn is to replace.
    history = snapshot.history
    history.turns = [turn for turn in history.turns if turn.question_id != admission.record.question_id]
    admission.refusal = admission.refusal or _too_old(bot, job) or await over_limit(bot, job, snapshot.spent)
    if admission.replaced and not job.progress and admission.refusal is None:
        # Only an answer takes the place of the earlier one. A refusal leaves it standing.
        progress = admission.replaced.for_new_answer()
        await bot.store.inbox.save_progress(job.id, progress)
        admission.job = replace(admission.job, progress=progress)
    return admission


async def _repeat_earlier(bot: Bot, admission: Admission) -> None:
    """`/retry` means the conversation's last question or, where that is somebody else's, the sender's own last one."""
    job, record, transcript = admission.job, admission.record, bot.store.transcript
    if admission.snapshot.unfinished:
        return
    record.exchange = Exchange()
    if not (earlier := await transcript.latest_turn(job.conversation)):
        admission.refusal = tr(notices.NOTHING_TO_RETRY)
        return
    if not access.may_control(bot.settings, job.author.id, earlier.record.author):
        earlier = await transcript.latest_turn(job.conversation, job.author.id)
    if not earlier:
        admission.refusal = tr(notices.ASKER_ONLY)
        return
    old = earlier.record
    record.question_id = old.question_id
    record.untrusted = old.untrusted
    record.exchange = Exchange(old.exchange.asked, asked_again_by=job.route.reply_to, ran_tools_earlier=old.ran_tools())
    if 0 in old.items and old.exchange.read_whole:
        record.items[0], record.sources = old.items[0], old.sources
        record.addresses = old.addresses
        record.exchange.draws_on = old.exchange.draws_on


async def _join_parts(bot: Bot, admission: Admission) -> None:
    """A message that revises its author's latest question is answered in the chat messages of that one's answer."""
    job, record = admission.job, admission.record
    earlier, messages = await _turn_to_revise(bot, job), job.messages
    revision = parts.revision_among(messages, earlier.record.exchange.asked) if earlier else None
    if earlier and revision and earlier.record.ran_tools():
        if not revision.edited:
            # The tools must not run twice, so the late part becomes a question of its own.
            messages = tuple(replace(each, overheard=False) if each is revision else each for each in messages)
        if any(map(parts.asks, messages)):
            revision = None
        else:
            admission.refusal = tr(notices.EDITED_AFTER_TOOLS, prefix=bot.channel.command_prefix)
    if earlier and revision:
        messages = (*earlier.record.exchange.asked, *messages)
        record.question_id, admission.replaced = earlier.record.question_id, earlier.progress
    if not admission.snapshot.unfinished:
        record.exchange = Exchange(parts.join(messages), ran_tools_earlier=admission.refusal is not None)
    if record.exchange.asked and job.messages[0].overheard:
        # The reply refers to the question, and not to the chatter that happened to wait before it.
        admission.job = replace(admission.job, route=record.exchange.asked[0].route)
    elif record.exchange.asked and bot.channel.drawn_from_transcript:
        # The answer to several messages follows them all.
        admission.job = replace(admission.job, route=record.exchange.asked[-1].route)


async def _turn_to_revise(bot: Bot, job: Question) -> EarlierTurn | None:
    """The author's latest turn, if any of the job's messages could change its question."""
    if any(message.edited for message in job.messages):
        return await bot.store.transcript.latest_typed_turn(job.conversation, job.author.id)
    if not bot.channel.splits_messages:
        return None
    # A part that waited while the bot was away is received long after it was sent.
    since = min(job.received_at, job.messages[0].sent_at or job.received_at) - parts.LATE_PART_S
    return await bot.store.transcript.latest_turn(job.conversation, job.author.id, since)


def _too_old(bot: Bot, job: Question) -> str | None:
    if not job.from_chat:
        # Its producer was told that it is stored, and is not there to send it again.
        return None
    sent_at = job.messages[-1].sent_at
    age_s = time.time() - (sent_at + bot.channel.clock_ahead_s if sent_at else job.received_at)
    if age_s <= bot.services.settings.recovery.max_age_s:
        return None
    log.warning("message too old to answer; if it is new, check this machine's clock", age_s=round(age_s))
    return tr(notices.TOO_OLD)
