"""A web chat as the store remembers it, through the same filters and paging as a live reply."""

import json
import re
from collections.abc import Iterator

from channels.base import Content
from channels.inbound import Route
from channels.markup.page import Segment
from channels.markup.pager import Pager
from channels.web.dialect import DIALECT
from channels.web.rooms import Asked, Exchange
from gateway.chat import notices
from gateway.chat.bot import Bot
from gateway.chat.history import SUMMARY_HEADING
from gateway.delivery.reply import Reply
from gateway.store.records import conversation_key
from gateway.store.transcript import PastTurn, read_transcript
from providers.messages import AssistantMessage, ImageContent, Message

SUMMARISED = "Earlier messages were summarised for the model, and are no longer kept."
UNANSWERED = "This message got no answer."
_FILE = re.compile(r'^\[File ("(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")\]\n.*?\n\[End of file\]$', re.M | re.S)


async def stored_exchanges(bot: Bot, chat: str) -> list[Exchange]:
    route = Route(chat, private=True)
    key = conversation_key(bot.journal.bot, route)
    turns, pending = await read_transcript(bot.services.database, bot.journal.bot, key)
    exchanges = {exchange.id: exchange for turn in turns for exchange in _exchanges(bot, route, turn)}
    for message, received_at in pending:
        asked = Asked(message.text, tuple(attachment.name for attachment in message.attachments))
        exchanges.setdefault(message.route.reply_to, Exchange(message.route.reply_to, received_at, asked))
    return list(exchanges.values())


def _exchanges(bot: Bot, route: Route, turn: PastTurn) -> Iterator[Exchange]:
    question, *answers = turn.messages
    if not answers and question.text.startswith(SUMMARY_HEADING):
        yield _answered(Exchange("summary", 0), [Segment("note", SUMMARISED)])
        return
    exchange = Exchange(turn.sources[0], turn.asked_at, _asked(question))
    if turn.entry_key and (began_by := turn.entry_key.rpartition("/")[2]) != exchange.id:
        yield exchange
        exchange = Exchange(began_by, turn.began_at, Asked("/retry"))
    yield _answered(exchange, _segments(bot, route, answers)) if turn.finished else exchange


def _asked(question: Message) -> Asked:
    # The search ends with the last file, so that openings which nothing closes cannot make it quadratic.
    before, end, after = f"{question.text}\n".rpartition("\n[End of file]\n")
    names = [json.loads(name, strict=False) for name in _FILE.findall(before + end)]
    images = ["Image" for block in question.content if isinstance(block, ImageContent)]
    return Asked((_FILE.sub("", before + end) + after).strip(), (*names, *images))


def _segments(bot: Bot, route: Route, messages: list[Message]) -> list[Segment]:
    if not (answers := [message for message in messages if isinstance(message, AssistantMessage)]):
        return [Segment("note", UNANSWERED)]
    # A `<think>` block was made reasoning before it was stored.
    reply = Reply(bot.display(route, inline_thinking=False))
    for answer in answers:
        reply.replay(answer)
    if answers[-1].tool_calls:
        # How it ended after its tools was not stored.
        return reply.ended(Segment("note", "The reply ended here."))
    has_answer = any(segment.kind == "answer" for segment in reply.ended())
    notice = notices.ending(answers[-1], has_answer=has_answer, command_prefix=bot.channel.command_prefix)
    return reply.ended(*([Segment("note", notice)] if notice else []))


def _answered(exchange: Exchange, segments: list[Segment]) -> Exchange:
    pages = Pager(DIALECT).pages(segments, final=True)
    exchange.messages = {f"{exchange.id}/{n}": Content(page.text, page.plain) for n, page in enumerate(pages)}
    exchange.recalled = True
    return exchange
