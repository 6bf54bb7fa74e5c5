"""Matrix, in unencrypted rooms: a draft is a message and the replacement events that follow it."""

import re
from collections.abc import Mapping, Sequence
from uuid import uuid4

from channels.base import Channel, Content, Limit, Op, Sink
from channels.errors import Forbidden, Gone, Misconfigured
from channels.files import File
from channels.inbound import Attachment, Earlier, Inbound, Route
from channels.matrix.api import EVENTS, NO_HOMESERVER, Api, Json, NotMatrix
from channels.matrix.dialect import DIALECT
from channels.matrix.events import field, replied_to
from channels.matrix.outbound import file_message, relation, replacement, text_message
from channels.matrix.rooms import Rooms
from channels.matrix.settings import MatrixSettings
from channels.matrix.sync import POLL_S, Sync
from config.finding import Finding

# Synapse's default lets an account send 10 events at once, and gives one back every 5 s. The one window
# "10 in 50 s" would fit, but silence the bot for most of a minute after a burst. These steps follow the refill.
_EVENT_LIMITS = (
    *(Limit(EVENTS, count, 5.0 * (count - 8), burst=5) for count in range(10, 30, 2)),
    Limit(EVENTS, 30, 150.0, burst=5),
)
_TYPING = Limit("typing", 20, 1.0)
_TYPING_TIMEOUT_MS = 30_000
_MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)
_ROOMS_DIAGNOSED = 50


class MatrixChannel(Channel[MatrixSettings]):
    dialect = DIALECT
    supports_buttons = False
    idempotent_sends = True
    typing_lasts_s = 25.0
    silence_limit_s = 3.0 * POLL_S
    command_prefix = "!"

    _api: Api
    _rooms: Rooms

    async def open(self) -> str:
        await self.close()
        self._api = Api(self.settings)
        try:
            bot = field(str, await self._api.call("GET", "v3", "account", "whoami"), "user_id")
        except (Gone, Forbidden) as error:
            raise Misconfigured(f"check `homeserver` and `access_token` ({error})") from None
        except NotMatrix as error:
            raise Misconfigured(f"{NO_HOMESERVER} ({error})") from None
        if not bot:
            raise Misconfigured(NO_HOMESERVER)
        self.clock_ahead_s = self._api.clock_ahead_s()
        self._rooms = Rooms(self._api, bot)
        return bot

    async def close(self) -> None:
        if hasattr(self, "_api"):
            await self._api.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        await Sync(self._api, self._rooms, sink, self._welcome).run()

    def _welcome(self, room: str, inviter: str) -> bool:
        settings, chat = self.settings, self.settings.chats.get(room)
        if {inviter, "*"} & {*settings.deny_from, *(chat.deny_from if chat else ())}:
            return False
        if chat and chat.allow_from is not None:
            return bool({inviter, "*"} & set(chat.allow_from))
        return room in settings.allow_chats or bool({inviter, "*"} & set(settings.allow_from))

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        return (_TYPING,) if op == "typing" else _EVENT_LIMITS

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        return await self._put(route, "send", "m.room.message", nonce, body=text_message(content) | relation(route))

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        # A repeated call uploads the bytes again, but its nonce keeps it from making a second message.
        message = file_message(file, await self._api.upload(file))
        return await self._put(route, "send", "m.room.message", nonce, body=message | relation(route))

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        if message_id in self._rooms.redacted:
            raise Gone("the message was redacted")
        await self._put(route, "send", "m.room.message", uuid4().hex, body=replacement(message_id, content))

    async def delete(self, route: Route, message_id: str) -> None:
        await self._put(route, "redact", message_id, uuid4().hex, body={})
        self._rooms.redacted.append(message_id)

    async def _put(self, route: Route, *path: str, body: Json) -> str:
        answer = await self._api.call("PUT", "v3", "rooms", route.chat, *path, body=body, scope=EVENTS)
        return field(str, answer, "event_id")

    async def typing(self, route: Route, status: str) -> None:
        body = {"typing": True, "timeout": _TYPING_TIMEOUT_MS} if status else {"typing": False}
        await self._api.call(
            "PUT", "v3", "rooms", route.chat, "typing", self._rooms.bot, body=body, scope=_TYPING.scope
        )

    def typing_lingers(self, route: Route) -> bool:
        return True

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not (address := _MEDIA.fullmatch(attachment.ref)):
            raise Gone("the file has no Matrix address")
        return await self._api.download(address[1], address[2], max_bytes)

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        if not limit or not (message.route.thread or message.quoted):
            return []
        events = await (self._thread if message.route.thread else self._reply_chain)(message, limit)
        room = await self._rooms.get(message.route.chat)
        found = [earlier for event in events if event.get("sender") != room.bot and (earlier := room.earlier(event))]
        return found[:limit][::-1]

    async def _thread(self, message: Inbound, limit: int) -> list[Json]:
        """Newest first. Asks for more than `limit`, as the bot's own messages and later ones are among them."""
        room, root = message.route.chat, message.route.thread
        query = {"dir": "b", "limit": str(2 * limit + 20)}
        answer = await self._api.call("GET", "v1", "rooms", room, "relations", root, "m.thread", query=query)
        events: list[Json] = answer["chunk"]
        ids = [event["event_id"] for event in events]
        before = events[ids.index(message.key) + 1 :] if message.key in ids else []
        return before if answer.get("next_batch") else [*before, await self._api.event(room, root)]

    async def _reply_chain(self, message: Inbound, limit: int) -> list[Json]:
        events: list[Json] = []
        parent = message.quoted.id if message.quoted else ""
        while parent and len(events) < 2 * limit:
            events.append(await self._api.event(message.route.chat, parent))
            parent = replied_to(events[-1])
        return events

    async def diagnose(self) -> list[Finding]:
        rooms = (await self._api.call("GET", "v3", "joined_rooms"))["joined_rooms"]
        findings = [
            Finding("ok", f"{self._rooms.bot} is in {len(rooms)} room(s)")
            if rooms
            else Finding("warning", f"{self._rooms.bot} is in no room: invite it from an account in `allow_from`")
        ]
        for room in rooms[:_ROOMS_DIAGNOSED]:
            try:
                await self._api.call("GET", "v3", "rooms", room, "state", "m.room.encryption", "")
            except Gone:
                continue
            findings.append(Finding("warning", f"{room} is encrypted: make a room with encryption off"))
        return findings
