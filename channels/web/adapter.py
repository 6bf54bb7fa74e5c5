"""The web chat. Its platform is the pages that are open, so a write never fails and never waits."""

import asyncio
from collections.abc import Mapping, Sequence
from uuid import uuid4

from channels.base import Channel, Content, Limit, Op, Sink, check_address
from channels.errors import BadAddress
from channels.inbound import Attachment, Route
from channels.web import inbound
from channels.web.dialect import DIALECT
from channels.web.rooms import Asked, Event, Rooms
from channels.web.settings import WebSettings


class WebChannel(Channel[WebSettings]):
    dialect = DIALECT
    idempotent_sends = True

    def __init__(self, name: str, settings: WebSettings) -> None:
        super().__init__(name, settings)
        self.rooms = Rooms()

    @property
    def max_file_bytes(self) -> int:
        return int(self.settings.max_attachment_mb * 1_000_000)

    async def open(self) -> str:
        return self.name

    async def close(self) -> None:
        """It holds nothing: a socket belongs to the request that opened it."""

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        # Another replica may have owned the channel since this one last did.
        self.rooms.reset()
        sink.alive()
        await asyncio.Event().wait()

    async def accept(self, frame: str, chat: str, sink: Sink) -> Event:
        """Hands a page's message to the gateway, and gives the receipt once it is stored."""
        try:
            message = inbound.read(frame, chat, self.max_file_bytes)
        except inbound.Refused as why:
            return {"type": "refused", "id": why.message_id, "why": str(why)}
        await sink.receive(message)
        if not message.clicked:
            names = tuple(attachment.name for attachment in message.attachments)
            self.rooms.ask(chat, message.route.reply_to, Asked(message.text, names))
        return {"type": "stored", "id": message.route.reply_to}

    def route_to(self, chat: str, thread: str) -> Route:
        check_address("chat", chat, r"[\w-]{1,64}", "the 32 characters in the log's `conversation`")
        if thread:
            raise BadAddress("thread", "cannot be given: the web chat has no threads")
        exchange = uuid4().hex
        return Route(chat, private=True, reply_to=exchange, extra={"exchange": exchange})

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        return ()

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        await self.edit(route, nonce, content)
        return nonce

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        self.rooms.show(route.chat, route.extra["exchange"], message_id, content)

    async def delete(self, route: Route, message_id: str) -> None:
        self.rooms.show(route.chat, route.extra["exchange"], message_id, None)

    async def typing(self, route: Route, status: str) -> None:
        self.rooms.set_status(route.chat, route.extra["exchange"], status)

    def typing_lingers(self, route: Route) -> bool:
        return True

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Only an empty file gets here, because the gateway stores the bytes of any other with their message."""
        return b""
