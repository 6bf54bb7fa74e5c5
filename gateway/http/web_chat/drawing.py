"""Draws a web chat from the transcript, through the same filters and paging as a live reply.

A message keeps the id that the writer gave it, so a write that is still to come replaces it and never doubles it.
"""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from channels.base import Content
from channels.inbound import Attachment, Inbound, Route
from channels.web.adapter import WebChannel
from channels.web.exchange import Asked, Rated, Shown, ShownExchange
from gateway.commands.table import parse_command
from gateway.delivery.layout import Layout
from gateway.delivery.reply import Display, Reply
from gateway.delivery.step import file_key
from gateway.job import Command, Job, Notice, Question
from gateway.store.bot_store import BotStore
from gateway.store.records import ShownTurn, TurnRecord

MAX_TURNS = 500


def as_asked(text: str, channel: WebChannel, files: Sequence[Attachment] = ()) -> Asked:
    command, argument = parse_command(text, channel.settings)
    names = tuple(file.name for file in files)
    if not command or (command == "steer" and (argument or files)):
        return Asked(text, names)
    # After these, an edit would not find its question as the latest of its conversation.
    moves_on = command in ("new", "retry") or (command == "agent" and bool(argument))
    return Asked(text, names, command, is_aside=not moves_on)


async def conversations_of(store: BotStore, chat: str) -> list[str]:
    """A chat has one for each agent that has answered there."""
    return await store.conversations.keys_at(Route(chat, private=True))


async def _latest_turns(store: BotStore, conversations: list[str]) -> list[ShownTurn]:
    turns = [turn for key in conversations for turn in await store.transcript.exchanges(key, MAX_TURNS)]
    return sorted(turns, key=_job_id)[-MAX_TURNS:]


async def whole_chat(store: BotStore, channel: WebChannel, chat: str) -> list[ShownExchange]:
    conversations = await conversations_of(store, chat)
    # In this order, a job that ends meanwhile is read twice rather than not at all.
    pending = [job for key in conversations for job in await store.inbox.pending_in(key)]
    turns = await _latest_turns(store, conversations)
    drawing = _Drawing(channel)
    for entry in sorted([*turns, *pending], key=_job_id):
        if isinstance(entry, ShownTurn):
            drawing.add_turn(entry)
        else:
            drawing.add_pending(entry)
        # Paging a long chat takes a while, in which other replies must keep streaming.
        await asyncio.sleep(0)
    thumbs = await store.feedback.answers([answer.turn for answer in drawing.answers.values()])
    for exchange_id, answer in drawing.answers.items():
        if answer.turn in thumbs:
            drawing.exchange(exchange_id).rated = Rated(*thumbs[answer.turn])
    for job in pending:
        exchange, written = drawing.exchange(job.route.reply_to), channel.rooms.written(chat, job.route.reply_to)
        exchange.messages |= written.messages
        exchange.status = written.status
    return list(drawing.exchanges.values())


async def whole_text_file(store: BotStore, channel: WebChannel, chat: str, blob: str) -> bytes | None:
    """The file that follows a reply past `max_reply_chars` is not stored, so it is made again from the transcript."""
    if channel.settings.max_reply_chars is not None:
        for turn in await _latest_turns(store, await conversations_of(store, chat)):
            layout = _layout(turn.record, channel)
            for file in layout.files():
                if file.blob == blob:
                    return layout.made_content(file)
    return None


class _Answer(NamedTuple):
    turn: int
    sequence: int
    message_ids: list[str]


class _Drawing:
    def __init__(self, channel: WebChannel) -> None:
        self.exchanges: dict[str, ShownExchange] = {}
        self._channel = channel
        self.answers: dict[str, _Answer] = {}
        """The latest in each exchange."""

    def exchange(self, exchange_id: str) -> ShownExchange:
        return self.exchanges.setdefault(exchange_id, ShownExchange(exchange_id))

    def add_turn(self, turn: ShownTurn) -> None:
        exchange = self._add_question(turn.record)
        if turn.record.sequence is None:
            return
        messages = dict(_messages(turn, _layout(turn.record, self._channel)))
        earlier = self.answers.get(exchange.id, _Answer(0, 0, []))
        if not turn.record.is_notice:
            # The answer to an edit takes the place of the one before. A refusal read nothing, and replaces nothing.
            for replaced in earlier.message_ids if turn.record.sources else []:
                del exchange.messages[replaced]
            self.answers[exchange.id] = _Answer(turn.record.id, turn.record.sequence, list(messages))
        elif turn.record.base < earlier.sequence:
            # It was said before the answer came, as when a question waits in the queue.
            exchange.messages = messages | exchange.messages
        exchange.messages |= messages

    def add_pending(self, job: Job) -> None:
        self.exchange(job.route.reply_to)
        if isinstance(job, Question) and job.from_chat:
            for message in job.messages:
                self._add_message(message, message.route.reply_to)
        elif isinstance(job, Command) and not job.message.clicked:
            self._add_message(job.message, job.route.reply_to)
        elif isinstance(job, Notice) and job.command:
            self.exchange(job.route.reply_to).asked = as_asked(job.command, self._channel)

    def _add_question(self, record: TurnRecord) -> ShownExchange:
        """Gives the exchange that holds the answer. Of several messages answered together, that is the last one's."""
        said = record.exchange
        if said.asked_again_by or said.unasked_id or not said.asked:
            exchange = self.exchange(said.asked_again_by or said.unasked_id)
            if command := "/retry" if said.asked_again_by else said.command:
                exchange.asked = as_asked(command, self._channel)
            return exchange
        # A turn from the first schema may not know its message's id.
        exchanges = [self._add_message(each, each.route.reply_to or str(record.id)) for each in said.asked]
        return exchanges[-1]

    def _add_message(self, message: Inbound, exchange_id: str) -> ShownExchange:
        exchange = self.exchange(exchange_id)
        if message.edited and exchange.asked:
            exchange.asked = replace(exchange.asked, text=message.text)
        else:
            exchange.asked = as_asked(message.text, self._channel, message.attachments)
        return exchange


def _job_id(entry: ShownTurn | Job) -> int:
    return entry.record.id if isinstance(entry, ShownTurn) else entry.id


def _layout(record: TurnRecord, channel: WebChannel) -> Layout:
    reply = Reply(Display())
    for file in record.exchange.files:
        reply.attach(file)
    reply.finish(*record.exchange.answer)
    by_paragraph = channel.settings.mode == "multi_message" and not record.is_notice
    return Layout(reply, {}, channel.dialect, channel.settings.max_reply_chars, by_paragraph)


def _messages(turn: ShownTurn, layout: Layout) -> Iterator[tuple[str, Shown]]:
    """While the turn is being delivered, what has no id yet is left for the writer to show."""
    pages, _ = layout.pages(with_status=False)
    page_ids = dict(enumerate(turn.progress.messages))
    file_ids = {upload.key: upload.message for upload in turn.progress.uploads}
    contents = [Content(page.text, page.plain) for page in pages]
    if contents:
        contents[-1] = replace(contents[-1], buttons=turn.record.exchange.buttons)
    parts: list[tuple[str | None, Shown]] = [
        *((page_ids.get(index), content) for index, content in enumerate(contents)),
        *((file_ids.get(file_key(file)), file) for file in layout.files()),
    ]
    for index, (message_id, shown) in enumerate(parts):
        if message_id or not turn.is_pending:
            yield message_id or f"{turn.record.id}/{index}", shown
