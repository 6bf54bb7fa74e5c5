"""The Teams adapter. Teams calls the webhook, on any replica, and a reply grows by edits of one message."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar
from weakref import WeakValueDictionary

import structlog
from aiohttp import web

from channels.abilities import StreamUpdate
from channels.base import Channel, Content, Limit, Op, Sink
from channels.errors import ChannelError, NativeRefused, OutcomeUnknown, Unavailable
from channels.files import File
from channels.inbound import Attachment, Click, Deferred, Earlier, Edit, Event, Inbound, Reaction, Route, Sender
from channels.teams import doctor, fingerprints, outbound
from channels.teams.api import Api, conversation_path, rate_scope
from channels.teams.dialect import EXTENDED, ORDINARY
from channels.teams.files import PERSONAL_ONLY, Downloads, Uploads, fits_in_a_message, upload_failed
from channels.teams.history import ChatHistory
from channels.teams.inbound import BOT_PREFIX, Mapper, route_of
from channels.teams.people import People
from channels.teams.settings import TeamsSettings
from channels.teams.verification import Verifier
from config.finding import Finding
from config.payloads import MALFORMED, Json

TENANT_LIMIT = Limit("tenant", 46, 1)
"""Teams allows 50, and the rest are left for look-ups."""
GRAPH_LIMIT = Limit("graph", 10, 1)
STREAM_LASTS_S = 100.0
"""Teams ends a stream after two minutes."""
RENEW_EVERY_S = 600.0
CLICK_TAKEN = {"statusCode": 200, "type": "application/vnd.microsoft.activity.message", "value": ""}
log = structlog.get_logger()


class TeamsChannel(Channel[TeamsSettings]):
    supports_buttons = True
    typing_lasts_s: ClassVar[float] = 3.0
    command_prefix: ClassVar[str] = "!"
    learns_chats: ClassVar[bool] = True

    _api: Api
    _verifier: Verifier
    _mapper: Mapper
    _people: People
    _history: ChatHistory
    _downloads: Downloads
    _uploads: Uploads

    def __init__(self, name: str, settings: TeamsSettings) -> None:
        super().__init__(name, settings)
        self.dialect = EXTENDED if settings.extended_markdown else ORDINARY
        self._text_format = "extendedmarkdown" if settings.extended_markdown else "markdown"
        self._chat_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def open(self) -> str:
        await self.close()
        self._api = Api(self.settings, self.call_timeout_s)
        self._verifier = Verifier(self._api, self.settings)
        secret = self.settings.app_secret.get_secret_value()
        self._downloads = Downloads(self._api, secret)
        self._uploads = Uploads(self._api, secret, lambda: self.state)
        self._mapper = Mapper(self.settings, self._downloads, self._uploads)
        self._people = People(self._api, lambda: self.settings)
        self._history = ChatHistory(self._api, lambda: self.settings)
        await self._api.authorization()
        await self._verifier.read_keys()
        self.clock_ahead_s = self._api.clock_ahead_s
        return self.settings.app_id

    async def close(self) -> None:
        if hasattr(self, "_api"):
            await self._api.session.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        """The commands are in the app's package. This only renews the token and the keys, so that no reply waits."""
        while True:
            try:
                await self._api.authorization(good_for_s=2 * RENEW_EVERY_S)
                await self._verifier.read_keys()
            except ChannelError as error:
                if not error.transient:
                    raise
                log.warning("teams token or keys not renewed", cause=str(error))
            sink.alive()
            await asyncio.sleep(RENEW_EVERY_S)

    async def webhook(self, request: web.Request, sink: Sink) -> web.StreamResponse:
        activity = await self._verifier.activity(request)
        try:
            events = self._mapper.events(activity)
        except MALFORMED as error:
            log.warning("teams activity not understood", cause=type(error).__name__)
            raise web.HTTPBadRequest from None
        for event in events:
            # A lock for each chat keeps a slow look-up from reordering that chat's messages or holding up other chats.
            async with self._chat_locks.setdefault(route_of(activity).chat, asyncio.Lock()):
                await sink.receive(await self._completed(event, activity))
        return web.json_response(CLICK_TAKEN) if activity.get("name") == "adaptiveCard/action" else web.Response()

    async def _completed(self, event: Event, activity: Json) -> Event:
        """Adds the standing and the roles of the event's people, which Teams does not send."""
        match event:
            case Edit():
                return Edit(event.key, await self._with_people(event.message, activity))
            case Inbound():
                return await self._with_people(event, activity)
            case Click() | Reaction():
                return replace(event, sender=await self._sender(event, activity))
        return event

    async def _with_people(self, message: Inbound, activity: Json) -> Inbound:
        sender = await self._sender(message, activity)
        return replace(message, sender=sender, quoted=message.quoted and self._people.with_standing(message.quoted))

    async def _sender(self, event: Inbound | Click | Reaction, activity: Json) -> Sender:
        try:
            return await self._people.completed(event.route, event.sender, activity["from"]["id"])
        except Unavailable:
            raise web.HTTPServiceUnavailable from None

    async def locate(self, route: Route) -> Route:
        if route.extra or not route.chat.startswith("a:"):
            return route
        # Nobody has written there yet, and some group chats have such an id too.
        answer = await self._api.connector("GET", route, f"{conversation_path(route)}/pagedmembers")
        return replace(route, private=len(answer.get("members", ())) == 1)

    async def private_chat(self, user: str) -> Route:
        tenant = self.settings.tenant_id
        wanted = {
            "bot": {"id": BOT_PREFIX + self.settings.app_id},
            "members": [{"id": user}],
            "isGroup": False,
            "tenantId": tenant,
            "channelData": {"tenant": {"id": tenant}},
        }
        return Route((await self._api.connector("POST", Route(""), "conversations", wanted))["id"], private=True)

    async def has_member(self, route: Route, user: str) -> bool:
        return await self._people.member(route, user) is not None

    async def with_present_groups(self, route: Route, sender: Sender) -> Sender:
        # Only a member is looked up, and their standing may have been a guess.
        return await self._people.completed(route, replace(sender, standing="member"))

    async def holders_of(self, role: str) -> list[str] | None:
        return await self._people.holders_of(role)

    def mention(self, person: Sender) -> str:
        return outbound.mention(person)

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        chat = rate_scope(route)
        if op == "find":
            return [Limit(GRAPH_LIMIT.scope, 1, 1, chat), GRAPH_LIMIT]
        # The bursts let drafts keep their pace until half of a long window is spent.
        limits = [
            Limit(chat, 7, 1),
            Limit(chat, 8, 2),
            Limit(chat, 60, 30, burst=8),
            Limit(chat, 1800, 3600, burst=900),
        ]
        if op in ("start_stream", "append_stream"):
            limits.append(Limit(chat, 1, 1, "stream"))
        return [*limits, TENANT_LIMIT]

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        return _named(await self._api.post(route, outbound.message(route, content, self._text_format)))

    def fingerprint_in(self, route: Route, content: Content) -> str:
        if not self._history.can_read(route):
            return ""
        return fingerprints.of_activity(outbound.message(route, content, self._text_format))

    async def find_alike(self, route: Route, fingerprint: str, at: float) -> list[str]:
        return await self._history.own_alike(route, fingerprint, at)

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        await self._api.change(route, message_id, outbound.message(route, content, self._text_format))

    async def delete(self, route: Route, message_id: str) -> None:
        await self._api.change(route, message_id, None)

    async def typing(self, route: Route, status: str) -> None:
        await self._api.post(route, {"type": "typing"})

    def file_refusal(self, route: Route, file: File) -> str:
        return "" if route.private or fits_in_a_message(file) else PERSONAL_ONLY

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        return _named(await self._uploads.send(route, file, nonce))

    async def carry_out(self, work: Deferred) -> None:
        await self._uploads.settle(work)

    def apology_for(self, work: Deferred) -> str:
        return upload_failed(work)

    def stream_lasts_s(self, route: Route) -> float:
        # Only an answer can stream. In a shared chat anyone could press Stop, whatever the rules say.
        return STREAM_LASTS_S if self.settings.native_streams and route.private and route.reply_to else 0

    async def start_stream(self, route: Route, update: StreamUpdate) -> str:
        return _named(await self._api.post(route, outbound.stream(route, "", update, self._text_format)))

    async def append_stream(self, route: Route, message_id: str, update: StreamUpdate) -> None:
        await self._api.post(route, outbound.stream(route, message_id, update, self._text_format))

    async def stop_stream(self, route: Route, message_id: str, update: StreamUpdate) -> None:
        if update.text is None:
            raise NativeRefused("a stream can be ended only with the exact text that it shows")
        await self._api.post(route, outbound.stream(route, message_id, update, self._text_format, final=True))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await self._downloads.read(attachment, max_bytes)

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        return list(map(self._people.with_standing, await self._history.earlier(message, limit)))

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        return list(map(self._people.with_standing, await self._history.recent(message, limit)))

    async def diagnose(self) -> list[Finding]:
        return await doctor.findings(self.name, self.settings, self._api)


def _named(message_id: str) -> str:
    if not message_id:
        raise OutcomeUnknown("Teams did not name the new message")
    return message_id
