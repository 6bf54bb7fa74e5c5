"""The second stage of a turn: what a person sent becomes the message that the model reads."""

from collections.abc import Collection, Sequence
from itertools import islice

from channels.inbound import Attachment, Earlier, Inbound
from channels.markup.page import Segment
from config.language import tr
from gateway.backends.base import Backend
from gateway.store.records import Item, Snapshot, TurnRecord
from gateway.turn.context import TurnContext
from gateway.turn.posts.unasked import posts_in_view
from gateway.turn.question import wording
from gateway.turn.question.attachments import read_files
from gateway.turn.question.surroundings import Surroundings, read_surroundings
from providers.messages import TextContent, UserMessage

TOLD_OF_FAULT = "the chat cannot be read"
"""Stands among a turn's sources, so that the model is told this once and not with every question."""


async def read_question(context: TurnContext, backend: Backend, record: TurnRecord, snapshot: Snapshot) -> None:
    """Fills in the record's question and notes. It gets no question when nothing that was sent can be read."""
    messages, history = record.exchange.asked, snapshot.history
    own = [message.route.reply_to for message in messages]
    seen = {*own, *snapshot.conversation.forgotten, *history.summary.sources}
    seen.update(source for turn in history.turns for source in turn.sources)
    around = Surroundings()
    if context.job.from_chat:
        is_first = not any(turn.author for turn in history.turns)
        around = await read_surroundings(context.bot, messages[0], is_first=is_first)
    unseen = [earlier for earlier in around.messages if earlier.id not in seen]

    groups = [*(message.attachments for message in messages), _files_referred_to(messages, around, unseen)]
    files = await read_files(context, backend, [file for group in groups for file in group])
    remaining = iter(files)
    *sent, referred = [list(islice(remaining, len(group))) for group in groups]

    notes = [note for file in files for note in file.notes]
    if context.bot.settings.show_transcription:
        notes += [tr("Heard: {text}", text=file.text) for file in files if file.is_speech]
    has_words = any(message.text.strip() or not message.attachments for message in messages)
    if has_words or not all(file.failed for file in files):
        fault = around.fault if TOLD_OF_FAULT not in seen else ""
        posts = {id: text for id, text in (await posts_in_view(context.bot, context.job)).items() if id not in seen}
        paragraphs = [*posts.values(), wording.surroundings(unseen, fault, context.timezone)]
        paragraphs += wording.question(context, messages, sent, referred)
        message = UserMessage([TextContent("\n\n".join(filter(None, paragraphs)))])
        record.items[0] = Item(message, tuple(image for file in files for image in file.images))
        record.sources = (*own, *posts, *(earlier.id for earlier in unseen), *([TOLD_OF_FAULT] if fault else []))
        record.exchange.draws_on = tuple(sorted({earlier.author_id for earlier in unseen} - {""}))
        notes += await _thread_fault(context, around)
    record.exchange.notes = tuple(Segment("note", note) for note in dict.fromkeys(notes))
    record.exchange.originals = tuple(file.original for file in files if file.original)
    # `/retry` reuses a question that was read whole, but a person must never be answered "NOTHING_TO_REPORT".
    record.exchange.read_whole = not context.job.scheduled and not any(file.failed or file.original for file in files)


def _files_referred_to(
    messages: Sequence[Inbound], around: Surroundings, unseen: Collection[Earlier]
) -> tuple[Attachment, ...]:
    """Those of the messages that are replied to, and of the message that begins the thread."""
    holders = {message.quoted.id: message.quoted for message in messages if message.quoted}
    if around.in_thread and around.messages and around.messages[0] in unseen:
        holders.setdefault(around.messages[0].id, around.messages[0])
    return tuple(file for earlier in holders.values() for file in earlier.attachments)


async def _thread_fault(context: TurnContext, around: Surroundings) -> list[str]:
    """A question in a thread is nearly always about it. Elsewhere the model says so only if it needed the chat."""
    if not around.fault or not around.in_thread:
        return []
    is_news = await context.bot.store.counters.first_time(f"context/{context.chat}/{context.thread}", 3600)
    return [tr("I cannot read the earlier messages here: {why}.", why=tr(around.fault.rstrip(".")))] if is_news else []
