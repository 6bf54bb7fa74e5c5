"""The first stage of a turn: count the attempt, find out what is being asked, and decide whether to answer it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import structlog

from channels.base import Channel
from channels.errors import ChannelError, within
from config.language import tr
from gateway import access, notices
from gateway.job import Job, Question
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.store.progress import Progress
from gateway.store.records import EarlierTurn, Exchange, Snapshot, TurnRecord, Window
from gateway.store.transcript import Transcript
from gateway.turn.question import parts
from gateway.usage.estimates import window_of
from gateway.usage.limits import over_limit

OUTSIDE_WINDOW = Window(100)
"""It counts turns, because an outside agent's session may hold them all, however long they are."""
log = structlog.get_logger()


@dataclass(slots=True)
class Admitted:
    """What a turn begins with."""

    job: Question
    """With the progress to begin from, which for a revised question is that of the earlier answer."""
    record: TurnRecord
    snapshot: Snapshot
    refusal: str | None = None
    """What to say in place of an answer. Empty where it has been said before."""
    cause: str = ""
    """Why it is refused, where `refusal` does not tell the operator that."""
    replaced: Progress | None = None
    """The chat messages of the answer to the question that this one revises."""


async def admit(
    store: BotStore, channel: Channel[Any], settings: TurnSettings, job: Question, merged: Sequence[Job]
) -> Admitted | None:
    """None where nothing is to be said, and the job has been closed. `job` holds the `merged` jobs' messages."""
    # The attempt is committed before anything large is loaded, so a question that exhausts the memory is counted too.
    if not await store.inbox.start(job, merged):
        return None
    record = TurnRecord(job.id, job.id, job.author.id, job.received_at, exchange=Exchange(job.messages))
    if job.attempts >= settings.recovery.max_attempts:
        log.error("message set aside", attempts=job.attempts)
        conversation = await store.conversations.get(job.conversation)
        exchange = Exchange(() if job.retry else job.messages)
        record = replace(record, base=conversation.sequence, exchange=exchange)
        return Admitted(job, record, Snapshot(conversation), tr(notices.SET_ASIDE))

    window = OUTSIDE_WINDOW if settings.agent.is_outside else window_of(settings.agent.history_tokens)
    snapshot = await store.transcript.snapshot(job, window)
    admitted = Admitted(job, snapshot.unfinished or replace(record, base=snapshot.conversation.sequence), snapshot)
    if job.retry:
        await _repeat_earlier(store.transcript, settings, admitted)
    elif job.from_chat:
        await _join_parts(store.transcript, channel, admitted)
    else:
        admitted.record.exchange.unasked_id = job.route.reply_to
    for edit in (message for message in job.messages if message.edited):
        # Where no new answer takes the old one's place, the old wording must still leave the history.
        if admitted.refusal or edit.id not in {message.id for message in admitted.record.exchange.asked}:
            await store.corrections.reword(edit)
    if not admitted.record.exchange.asked and not admitted.refusal:
        await store.inbox.drop([job], "it is an edit of an earlier question")
        return None
    # The model must not see the answer that this turn is to replace.
    history = snapshot.history
    is_summarised = history.summary.text and all(
        turn.question_id != admitted.record.question_id for turn in history.turns
    )
    if is_summarised and not admitted.refusal and (edits := [message for message in job.messages if message.edited]):
        # Nor must it read the old wording in the summary, which this discards.
        for edit in edits:
            await store.corrections.reword(edit)
        history = await store.transcript.history(job.conversation, window)
        admitted.snapshot = replace(snapshot, history=history)
    history.turns = [turn for turn in history.turns if turn.question_id != admitted.record.question_id]
    admitted.refusal = (
        admitted.refusal
        or (None if settings.may_use_agent else notices.with_roles_fault(tr(notices.AGENT_NOT_THEIRS), job.author))
        or _too_old(channel, settings, job)
        or await _no_longer_private(channel, job)
    )
    if not admitted.refusal and (spent := await over_limit(settings, store.counters, job, snapshot.spent)):
        admitted.refusal, admitted.cause = spent
    if admitted.replaced and not job.progress and admitted.refusal is None:
        # Only an answer takes the place of the earlier one. A refusal leaves it standing.
        progress = admitted.replaced.for_new_answer()
        await store.inbox.save_progress(job.id, progress)
        admitted.job = replace(admitted.job, progress=progress)
    return admitted


async def _repeat_earlier(transcript: Transcript, settings: TurnSettings, admitted: Admitted) -> None:
    """`/retry` means the conversation's last question or, where that is somebody else's, the sender's own last one."""
    job, record = admitted.job, admitted.record
    if admitted.snapshot.unfinished:
        return
    record.exchange = Exchange()
    if not (earlier := await transcript.latest_turn(job.conversation)):
        admitted.refusal = tr(notices.NOTHING_TO_RETRY)
        return
    if earlier.record.exchange.was_unasked:
        # A schedule or a client has asked something since, and the sender means their own words.
        earlier = await transcript.latest_typed_turn(job.conversation, job.author.id) or earlier
    if not access.may_control(settings, earlier.record.author):
        earlier = await transcript.latest_turn(job.conversation, job.author.id)
    if not earlier:
        admitted.refusal = tr(notices.ASKER_ONLY)
        return
    old = earlier.record
    record.question_id = old.question_id
    record.untrusted = old.untrusted
    record.exchange = Exchange(
        old.exchange.asked,
        reworded=old.exchange.reworded,
        asked_again_by=job.route.reply_to,
        ran_tools_earlier=old.ran_tools(),
    )
    if 0 in old.items and old.exchange.read_whole:
        record.items[0], record.sources = old.items[0], old.sources
        record.addresses = old.addresses
        record.exchange.heard = old.exchange.heard
        record.exchange.context = old.exchange.context


async def _join_parts(transcript: Transcript, channel: Channel[Any], admitted: Admitted) -> None:
    """A message that revises its author's latest question is answered in the chat messages of that one's answer."""
    job, record = admitted.job, admitted.record
    earlier, messages = await _turn_to_revise(transcript, channel, job), job.messages
    revision = parts.revision_among(messages, earlier.record.exchange.asked) if earlier else None
    if earlier and revision and earlier.record.ran_tools():
        if not revision.edited:
            # The tools must not run twice, so the late part becomes a question of its own.
            messages = tuple(replace(each, overheard=False) if each is revision else each for each in messages)
        if any(map(parts.asks, messages)):
            revision = None
        else:
            admitted.refusal = tr(notices.EDITED_AFTER_TOOLS, prefix=channel.command_prefix_at(job.route))
    if earlier and revision:
        messages = (*earlier.record.exchange.asked, *messages)
        record.question_id, admitted.replaced = earlier.record.question_id, earlier.progress
    if not admitted.snapshot.unfinished:
        record.exchange = Exchange(parts.join(messages), ran_tools_earlier=admitted.refusal is not None)
    if record.exchange.asked and job.messages[0].overheard:
        # The reply refers to the question, and not to the chatter that happened to wait before it.
        admitted.job = replace(admitted.job, route=record.exchange.asked[0].route)
    elif record.exchange.asked and channel.drawn_from_transcript:
        # The answer to several messages follows them all.
        admitted.job = replace(admitted.job, route=record.exchange.asked[-1].route)


async def _turn_to_revise(transcript: Transcript, channel: Channel[Any], job: Question) -> EarlierTurn | None:
    """The author's latest turn, if any of the job's messages could change its question."""
    if any(message.edited for message in job.messages):
        return await transcript.latest_typed_turn(job.conversation, job.author.id)
    if not channel.splits_messages:
        return None
    # A part that waited while the bot was away is received long after it was sent.
    since = min(job.received_at, job.messages[0].sent_at or job.received_at) - parts.LATE_PART_S
    return await transcript.latest_turn(job.conversation, job.author.id, since)


async def _no_longer_private(channel: Channel[Any], job: Question) -> str | None:
    """Spares the model and its tools. What keeps a private reply from a newcomer is the adapter, at each write."""
    if job.route.person:
        with suppress(ChannelError):
            now = await within(channel.call_timeout_s, channel.locate(job.route))
            if not now.private or now.person not in ("", job.route.person):
                return tr(notices.NO_LONGER_PRIVATE)
    return None


def _too_old(channel: Channel[Any], settings: TurnSettings, job: Question) -> str | None:
    if not job.from_chat:
        # Its producer was told that it is stored, and is not there to send it again.
        return None
    sent_at = job.messages[-1].sent_at
    age_s = time.time() - (sent_at + channel.clock_ahead_s if sent_at else job.received_at)
    if age_s <= settings.recovery.max_age_s:
        return None
    log.warning("message too old to answer; if it is new, check this machine's clock", age_s=round(age_s))
    return tr(notices.TOO_OLD)
