"""Takes in what a page sends. A page does not know what is a command or what may be edited, so it is told here."""

from dataclasses import replace

from channels.base import Sink
from channels.inbound import Edit, Inbound, Said, message_of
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
        elif sent.is_unconfirmed and parse_command(message_of(sent.said).text, channel.settings)[0] == "new":
            return {"type": "unconfirmed", "id": sent.id}
        else:
            said = await _checked(sent, channel, store)
            await sink.receive(said)
            _show(said, channel)
    except BadMessage as why:
        return {"type": "refused", "id": why.message_id, "why": str(why)}
    return {"type": "stored", "id": sent.id}


async def _checked(sent: Written, channel: WebChannel, store: BotStore) -> Said:
    """Refuses what the gateway would ignore in part or in whole, because the page would show it as done."""
    message = message_of(sent.said)
    chat = message.route.chat
    if message.attachments and as_asked(message.text, channel).command:
        raise BadMessage(tr("A command takes no files. Remove them, or write a question."), sent.id)
    if not isinstance(sent.said, Edit):
        return sent.said
    if parse_command(message.text, channel.settings)[0]:
        return replace(sent.said.message, key=sent.said.key, route=inbound.route_of(chat, sent.id))
    if message.attachments:
        raise BadMessage(tr("An edit cannot bring files. You can send this as a new message."), sent.id)
    asking = [each for each in await whole_chat(store, channel, chat) if each.asked and not each.asked.is_aside]
    if not asking or asking[-1].id != message.id:
        raise BadMessage(tr("Only the latest question can be edited. You can send this as a new message."), sent.id)
    return sent.said


def _show(said: Said, channel: WebChannel) -> None:
    message = message_of(said)
    chat, exchange = message.route.chat, message.id
    if isinstance(said, Edit):
        channel.rooms.tell(chat, f"edited/{exchange}", {"type": "edited", "exchange": exchange, "text": message.text})
    elif isinstance(said, Inbound):
        asked = as_asked(message.text, channel, message.attachments)
        channel.rooms.tell(chat, f"asked/{exchange}", ShownExchange(exchange, asked).asked_event())
