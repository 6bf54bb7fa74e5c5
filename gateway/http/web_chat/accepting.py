"""Takes in what a page sends. A page does not know what is a command or what may be edited, so it is told here."""

from dataclasses import replace

from channels.base import Sink
from channels.inbound import Inbound
from channels.web import inbound
from channels.web.adapter import WebChannel
from channels.web.exchange import Event, ShownExchange
from channels.web.inbound import BadMessage, Rating, Written
from config.language import tr
from gateway.commands.table import parse_command
from gateway.http.web_chat.drawing import as_asked, whole_chat
from gateway.store.bot_store import BotStore


async def accept(document: str | bytes, chat: str, channel: WebChannel, store: BotStore, sink: Sink) -> Event:
    """Gives the receipt, once the message is stored or refused."""
    try:
        sent = inbound.read(document, chat, channel.settings.max_attachment_bytes)
        if isinstance(sent, Rating):
            await sink.receive(*sent.reactions())
            channel.rooms.tell(
                chat, f"rated/{sent.exchange}", ShownExchange(sent.exchange, rated=sent.rated).rated_event()
            )
        elif sent.is_unconfirmed and parse_command(sent.message.text, channel.settings)[0] == "new":
            return {"type": "unconfirmed", "id": sent.id}
        else:
            message = await _checked(sent, channel, store)
            await sink.receive(message)
            _show(message, channel)
    except BadMessage as why:
        return {"type": "refused", "id": why.message_id, "why": str(why)}
    return {"type": "stored", "id": sent.id}


async def _checked(sent: Written, channel: WebChannel, store: BotStore) -> Inbound:
    """Refuses what the gateway would ignore in part or in whole, because the page would show it as done."""
    message, chat = sent.message, sent.message.route.chat
    if message.attachments and as_asked(message.text, channel).command:
        raise BadMessage(tr("A command takes no files. Remove them, or write a question."), sent.id)
    if not message.edited:
        return message
    if parse_command(message.text, channel.settings)[0]:
        return replace(message, route=inbound.route_of(chat, sent.id), edited=False)
    if message.attachments:
        raise BadMessage(tr("An edit cannot bring files. You can send this as a new message."), sent.id)
    asking = [each for each in await whole_chat(store, channel, chat) if each.asked and not each.asked.is_aside]
    if not asking or asking[-1].id != message.id:
        raise BadMessage(tr("Only the latest question can be edited. You can send this as a new message."), sent.id)
    return message


def _show(message: Inbound, channel: WebChannel) -> None:
    chat, exchange = message.route.chat, message.id
    if message.edited:
        channel.rooms.tell(chat, f"edited/{exchange}", {"type": "edited", "exchange": exchange, "text": message.text})
    elif not message.clicked:
        asked = as_asked(message.text, channel, message.attachments)
        channel.rooms.tell(chat, f"asked/{exchange}", ShownExchange(exchange, asked).asked_event())
