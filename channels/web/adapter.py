"""The web chat. Its platform is the pages that are open, so a write never fails and never waits."""

import asyncio
from collections.abc import Mapping, Sequence
from uuid import uuid4

from channels.base import Channel, Content, Limit, Op, Sink
from channels.files import File, StoredFile
from channels.inbound import Attachment, Route
from channels.web import inbound
from channels.web.dialect import DIALECT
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

    def route_to(self, chat: str, thread: str) -> Route:
        return inbound.route_of(chat, uuid4().hex)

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
