"""Matrix: a draft is a message and the replacement events that follow it."""

import asyncio
import html
import importlib
import re
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from urllib.parse import quote
from uuid import uuid4

import structlog

from channels.base import Channel, Content, Limit, Op, Sink
from channels.errors import Gone, Misconfigured, NoLongerPrivate
from channels.files import File
from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from channels.matrix import history
from channels.matrix.api import EVENTS, NO_HOMESERVER, REFUSALS, ClientApi, NotMatrix
from channels.matrix.cleartext import Cleartext
from channels.matrix.content import value_at
from channels.matrix.dialect import DIALECT
from channels.matrix.direct import direct_room
from channels.matrix.events import thread_of
from channels.matrix.outbound import file_message, mentions, relation, replacement, text_message
from channels.matrix.rooms import RoomCache
from channels.matrix.settings import MatrixSettings
from channels.matrix.sync import POLL_S, SyncLoop
from config.finding import Finding
from config.payloads import Json

# By default Synapse lets an account send 10 events at once, and then one more every 5 s. A single window of
# "10 in 50 s" would obey that, but would silence the bot for most of a minute after a burst. So there is a ladder
# of windows (10 in 10 s, 12 in 20 s, 14 in 30 s and so on), which allows events about as fast as Synapse does.
_EVENT_LIMITS = (
    *(Limit(EVENTS, count, 5.0 * (count - 8), burst=5) for count in range(10, 30, 2)),
    Limit(EVENTS, 30, 150.0, burst=5),
)
_TYPING = Limit("typing", 20, 1.0)
_TYPING_TIMEOUT_MS = 30_000
_MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)
_NO_EXTRA = "`encryption_secret` is set, but encrypted rooms also need the extra `draftwire[encryption]`"
log = structlog.get_logger()


class MatrixChannel(Channel[MatrixSettings]):
    dialect = DIALECT
    idempotent_sends = True
    typing_lasts_s = 25.0
    silence_limit_s = 3.0 * POLL_S
    command_prefix = "!"
    changing_audiences = True

    _api: ClientApi
    _rooms: RoomCache
    _device_id: str
    _encrypts = False
    _last_codec: Cleartext | None = None

    async def open(self) -> str:
        await self.close()
        self._api = ClientApi(self.settings)
        try:
            account = await self._api.call("GET", "v3", "account", "whoami")
        except REFUSALS as error:
            raise Misconfigured(f"check `homeserver` and `access_token` ({error})") from None
        except NotMatrix as error:
            raise Misconfigured(f"{NO_HOMESERVER} ({error})") from None
        if not (bot := value_at(str, account, "user_id")):
            raise Misconfigured(NO_HOMESERVER)
        self.clock_ahead_s = self._api.clock_ahead_s()
        self._rooms = RoomCache(self._api, bot)
        self._device_id = value_at(str, account, "device_id")
        self._last_codec = None
        self._encrypts = bool(self.settings.encryption_secret) and await _import_encryption()
        return bot

    @property
    def _codec(self) -> Cleartext:
        """Made anew with each `state`, because another replica may have owned the bot in between."""
        if self._last_codec and self._last_codec.state is self.state:
            return self._last_codec
        if self._encrypts:
            from channels.matrix.encryption.encryption import Encryption

            codec: Cleartext = Encryption(
                self._api, self.state, lambda: self.settings, self._rooms.bot, self._device_id
            )
        else:
            codec = Cleartext(self._api, self.state)
        self._last_codec = codec
        return codec

    async def close(self) -> None:
        if hasattr(self, "_api"):
            await self._api.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        await SyncLoop(self._api, self._rooms, sink, self._codec).run()

    async def locate(self, route: Route) -> Route:
        room = await self._rooms.get(route.chat)
        return replace(route, private=room.private, person=room.person)

    async def private_chat(self, user: str) -> Route:
        room = await direct_room(self._api, self._rooms.bot, user, self._codec.initial_state)
        return Route(room, private=True, person=user)

    async def has_member(self, route: Route, user: str) -> bool:
        return user in (await self._rooms.get(route.chat)).members

    def mention(self, person: Sender) -> str:
        return f'<a href="https://matrix.to/#/{quote(person.id)}">{html.escape(person.name or person.id)}</a>'

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        return (_TYPING,) if op == "typing" else _EVENT_LIMITS

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        body = text_message(content) | relation(route) | mentions(route)
        return await self._send(route, body, nonce)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        # A repeated call uploads the bytes again, but its nonce keeps it from making a second message.
        message = file_message(file, await self._codec.upload(route.chat, file, self.upload_timeout_s))
        return await self._send(route, message | relation(route), nonce)

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        if message_id in self._rooms.redacted:
            raise Gone("the message was redacted")
        await self._send(route, replacement(message_id, content), uuid4().hex)

    async def delete(self, route: Route, message_id: str) -> None:
        await self._put(route, "redact", message_id, uuid4().hex, body={})
        self._rooms.redacted.append(message_id)

    async def _send(self, route: Route, message: Json, nonce: str) -> str:
        event_type, content = await self._codec.event_for(route.chat, message)
        # This comes last, because sharing keys may take a while.
        if route.person and (await self._rooms.get(route.chat)).members.keys() - {self._rooms.bot, route.person}:
            raise NoLongerPrivate("somebody else has joined the private chat")
        return await self._put(route, "send", event_type, nonce, body=content)

    async def _put(self, route: Route, *path: str, body: Json) -> str:
        answer = await self._api.call("PUT", "v3", "rooms", route.chat, *path, body=body, scope=EVENTS)
        return value_at(str, answer, "event_id")

    async def typing(self, route: Route, status: str) -> None:
        body = {"typing": True, "timeout": _TYPING_TIMEOUT_MS} if status else {"typing": False}
        await self._api.call(
            "PUT", "v3", "rooms", route.chat, "typing", self._rooms.bot, body=body, scope=_TYPING.scope
        )

    def typing_lingers(self, route: Route) -> bool:
        return True

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        url, _, sealed_key = attachment.ref.partition("#")
        if not (address := _MEDIA.fullmatch(url)):
            raise Gone("the file has no Matrix address")
        content = await self._api.download(address[1], address[2], max_bytes)
        return await self._codec.open_file(content, sealed_key) if sealed_key else content

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        route = message.route
        if limit and route.thread:
            events = await history.thread_before(self._api, route.chat, route.thread, route.reply_to, limit)
        elif limit and message.quoted:
            events = await history.reply_chain(self._api, route.chat, message.quoted.id, limit)
        else:
            return []
        return (await self._by_others(route, events))[:limit][::-1]

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        route = message.route
        if not limit or not route.reply_to:
            return []
        found: list[Earlier] = []
        async with aclosing(history.timeline_before(self._api, route.chat, route.reply_to, self._rooms.bot)) as pages:
            async for page in pages:
                found += await self._by_others(route, [event for event in page if not thread_of(event)])
                if len(found) >= limit:
                    break
        return found[:limit][::-1]

    async def _by_others(self, route: Route, events: list[Json]) -> list[Earlier]:
        room = await self._rooms.get(route.chat)
        theirs = [await self._codec.read_or_skip(room.id, event) for event in events if event.get("sender") != room.bot]
        return [earlier for event in theirs if (earlier := room.earlier(event))]

    async def diagnose(self) -> list[Finding]:
        rooms = (await self._api.call("GET", "v3", "joined_rooms"))["joined_rooms"]
        findings = [
            Finding("ok", f"{self._rooms.bot} is in {len(rooms)} room(s)")
            if rooms
            else Finding("warning", f"{self._rooms.bot} is in no room: invite it from an account in `allow_from`")
        ]
        if self.settings.encryption_secret and not self._encrypts:
            findings.append(Finding("error", _NO_EXTRA))
        return findings + await self._codec.diagnose(rooms)


async def _import_encryption() -> bool:
    try:
        await asyncio.to_thread(importlib.import_module, "channels.matrix.encryption.encryption")
    except ImportError as error:
        log.error(_NO_EXTRA, cause=str(error))
        return False
    return True
