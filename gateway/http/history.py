"""A web chat as the transcript has it, through the same filters and paging as a live reply."""

from collections.abc import Iterator, Sequence

from channels.base import Content
from channels.inbound import Inbound, Route
from channels.markup.page import Segment
from channels.markup.pager import Pager
from channels.web.dialect import DIALECT
from channels.web.rooms import Asked, Exchange
from gateway.delivery.reply import Display, Reply
from gateway.job import Question
from gateway.store.records import TurnRecord, conversation_key
from gateway.turn.bot import Bot

MAX_TURNS = 200
UNANSWERED = Segment("note", "This message got no answer.")


async def stored_exchanges(bot: Bot, chat: str) -> list[Exchange]:
    conversation = conversation_key(bot.store.bot, Route(chat, private=True))
    # In this order, a message that is answered meanwhile is read twice rather than not at all.
    pending = await bot.store.inbox.pending_in(conversation)
    turns = await bot.store.transcript.exchanges(conversation, MAX_TURNS)
    exchanges = {exchange.id: exchange for turn in turns for exchange in _exchanges(bot, turn)}
    for job in pending:
        for message in job.messages if isinstance(job, Question) and job.from_chat else ():
            exchanges.setdefault(message.route.reply_to, _asked(message, job.received_at))
    return list(exchanges.values())


def _exchanges(bot: Bot, turn: TurnRecord) -> Iterator[Exchange]:
    """Several messages that were answered together have their answer under the first."""
    others: list[Exchange] = []
    if retry := turn.exchange.asked_again_by:
        first = Exchange(retry, turn.asked_at, Asked("/retry"))
    elif unasked := turn.exchange.unasked_id:
        first = Exchange(unasked, turn.asked_at)
    else:
        first, *others = [_asked(message, turn.asked_at) for message in turn.exchange.asked]
    if turn.sequence is not None:
        _show(first, bot, turn.exchange.answer or [UNANSWERED])
    yield from (first, *others)


def _asked(message: Inbound, at: float) -> Exchange:
    return Exchange(message.route.reply_to, at, Asked(message.text, tuple(file.name for file in message.attachments)))


def _show(exchange: Exchange, bot: Bot, answer: Sequence[Segment]) -> None:
    pages = Pager(DIALECT).pages(Reply(Display(bot.services.secrets)).ended(*answer), final=True)
    exchange.messages = {f"{exchange.id}/{n}": Content(page.text, page.plain) for n, page in enumerate(pages)}
    exchange.recalled = True
