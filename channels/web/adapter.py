"""The web chat. Its platform is the pages that are open, so a write never fails and never waits."""

import asyncio
from collections.abc import Mapping, Sequence
from uuid import uuid4

from channels.base import Channel, Content, Limit, Op, Sink
from channels.files import File, StoredFile
from channels.inbound import Attachment, Route
from channels.web import inbound
from channels.web.dialect import DIALECT
from channels.web.exchange import Asked, Event, ShownExchange
from channels.web.rooms import Rooms
from channels.web.settings import WebSettings


class WebChannel(Channel[WebSettings]):
    dialect = DIALECT
    supports_buttons = True
    idempotent_sends = True
    drawn_from_transcript = True

    def __init__(self, name: str, settings: WebSettings) -> None:
        super().__init__(name, settings)
        self.rooms = Rooms()

    async def open(self) -> str:
        return ""

    async def close(self) -> None:
        """It holds nothing: a socket belongs to the request that opened it."""

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        # Another replica may have owned the channel since this one last did.
        self.rooms.reset()
        sink.alive()
        await asyncio.Event().wait()

    async def accept(self, document: str | bytes, chat: str, sink: Sink) -> Event:
        """Hands a page's message to the gateway, and gives the receipt once it is stored."""
        try:
            message_id, message = inbound.read(document, chat, self.settings.max_attachment_bytes)
        except inbound.BadMessage as why:
            return {"type": "refused", "id": why.message_id, "why": str(why)}
        await sink.receive(message)
        exchange = message.route.reply_to
        if message.edited:
            self.rooms.tell(chat, f"edited/{exchange}", {"type": "edited", "exchange": exchange, "text": message.text})
        elif not message.clicked:
            asked = Asked(message.text, tuple(attachment.name for attachment in message.attachments))
            self.rooms.tell(chat, f"asked/{exchange}", ShownExchange(exchange, asked).asked_event())
        return {"type": "stored", "id": message_id}

    def route_to(self, chat: str, thread: str) -> Route:
        exchange = uuid4().hex
        return Route(chat, private=True, reply_to=exchange, extra={"exchange": exchange})

    async def private_chat(self, user: str) -> Route:
        return self.route_to(user, "")

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        return ()

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        await self.edit(route, nonce, content)
        return nonce

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        self.rooms.show(route.chat, route.extra["exchange"], message_id, content)

    async def delete(self, route: Route, message_id: str) -> None:
        self.rooms.show(route.chat, route.extra["exchange"], message_id, None)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        """The page is only told of the file. It fetches the bytes from the store, by their hash."""
        self.rooms.show(route.chat, route.extra["exchange"], nonce, StoredFile.of(file))
        return nonce

    async def typing(self, route: Route, status: str) -> None:
        self.rooms.set_status(route.chat, route.extra["exchange"], status)

    def typing_lingers(self, route: Route) -> bool:
        return True

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Only an empty file gets here, because the gateway stores the bytes of any other with their message."""
        return b""
