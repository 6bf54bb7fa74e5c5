"""The Slack adapter. A reply grows by edits at a chat's top level, and as one of Slack's own streams in a thread."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar
from weakref import WeakValueDictionary

import structlog
from aiohttp import web

from channels.abilities import StreamUpdate
from channels.base import Channel, Content, Limit, Op, Sink
from channels.errors import BadMarkup, ChannelError, Forbidden, Gone, Misconfigured, Refused
from channels.files import File
from channels.http import clock_ahead_s
from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from channels.slack.api import BEFORE_ACK_TIMEOUT_S, MAX_PAGES, WebApi, rate_scope
from channels.slack.blocks import chunks, command_response, new_message, whole_message
from channels.slack.dialect import DIALECT
from channels.slack.doctor import scope_findings
from channels.slack.errors import NoStreams, NotInChat
from channels.slack.events_api import verified_payload
from channels.slack.files import Files
from channels.slack.history import ChatHistory
from channels.slack.inbound import EventMapper, chat_of, is_direct
from channels.slack.labels import Labels
from channels.slack.people import Identity, People
from channels.slack.sent import Sent, history_method, metadata
from channels.slack.settings import SlackSettings
from channels.slack.socket_mode import SocketMode
from channels.slack.user_groups import UserGroups
from config.finding import Finding
from config.payloads import MALFORMED, Json

log = structlog.get_logger()

POSTS = ("chat.postMessage", 5, 5)
RATES: dict[Op, list[tuple[str, int, float]]] = {
    "send": [POSTS],
    "edit": [("chat.update", 50, 60)],
    "delete": [("chat.delete", 50, 60)],
    "typing": [("agents.sessions.setStatus", 100, 60)],
    "start_stream": [("chat.startStream", 20, 60)],
    "append_stream": [("chat.appendStream", 100, 60)],
    "stop_stream": [("chat.stopStream", 20, 60)],
    "send_file": [("files.getUploadURLExternal", 100, 60), ("files.completeUploadExternal", 100, 60), POSTS],
}
"""The methods whose limits each kind of call counts against: so many calls in so many seconds."""
STREAM_LASTS_S = 240.0
"""Slack ends a stream after about five minutes."""
LOOKS_A_MINUTE = 20
"""How much of the limit on reading history the search for a sent message may take."""
MEMBERS_A_PAGE = 1000
KEEP_FILE_ID_S = 6 * 24 * 3600
"""A job's key, and with it a nonce, may be used again after a week."""
COMMAND_RESPONSE = "response"
"""Stands for the id of a message that was written through a `response_url`, which has none."""
NO_TRANSPORT = "set app_token for Socket Mode, or signing_secret for the Events API"


class SlackChannel(Channel[SlackSettings]):
    dialect = DIALECT
    supports_buttons = True
    typing_lasts_s: ClassVar[float] = 3600.0
    # Reading history allows 50 calls a minute, and the rest are left for the context of new questions.
    catch_up_limits: ClassVar[tuple[Limit, ...]] = (Limit("history", 30, 60),)
    command_prefix: ClassVar[str] = "/draftwire "

    _api: WebApi
    _files: Files
    _groups: UserGroups
    _mapper: EventMapper
    _history: ChatHistory
    _sent: Sent

    def __init__(self, name: str, settings: SlackSettings) -> None:
        super().__init__(name, settings)
        self._streams_refused = False
        self._chat_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def overlaps_listeners(self) -> bool:
        return bool(self.settings.app_token)

    async def open(self) -> str:
        await self.close()
        self._api = WebApi(
            self.settings.bot_token.get_secret_value(),
            self.settings.api_base_url,
            self.call_timeout_s,
            self.settings.proxy,
        )
        auth = await self._api.read("auth.test")
        if not auth["bot_id"]:
            raise Misconfigured(
                "bot_token is not a bot's: copy the Bot User OAuth Token (xoxb-) from OAuth & Permissions"
            )
        self.clock_ahead_s = clock_ahead_s(auth.headers.get("Date"))
        me = Identity(auth["user_id"], auth["team_id"], auth["enterprise_id"] or "")
        self._files = Files(self._api)
        self._groups = UserGroups(self._api, lambda: self.settings.platform_roles)
        people, labels = People(self._api, me), Labels(self._api)
        self._mapper = EventMapper(me, people, self._groups, labels, self._files, lambda: self.settings)
        self._history = ChatHistory(self._api, self._mapper, lambda: self.settings)
        self._sent = Sent(self._api, me.user)
        return me.user

    async def close(self) -> None:
        if hasattr(self, "_api"):
            await self._api.session.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        """The one slash command is declared in the app's manifest, so there is nothing to register."""

        def catch_up() -> None:
            self._history.begin_catching_up()
            sink.catch_up()

        if self.settings.app_token:
            await SocketMode(
                self._api.session,
                new_url=self._socket_url,
                handle=lambda payload: self._receive(payload, sink),
                alive=sink.alive,
                catch_up=catch_up,
            ).run()
        elif self.settings.signing_secret:
            sink.alive()
            catch_up()
            await asyncio.Event().wait()
        else:
            raise Misconfigured(NO_TRANSPORT)

    async def webhook(self, request: web.Request, sink: Sink) -> web.StreamResponse:
        if not self.settings.signing_secret:
            raise web.HTTPNotFound
        if not hasattr(self, "_mapper"):
            raise web.HTTPServiceUnavailable
        payload = await verified_payload(request, self.settings.signing_secret.get_secret_value())
        sink.alive()
        try:
            if payload.get("type") == "url_verification":
                return web.Response(text=payload["challenge"])
            await self._receive(payload, sink)
        except MALFORMED as error:
            log.warning("slack request not understood", channel=self.name, cause=type(error).__name__)
            raise web.HTTPBadRequest from None
        return web.Response()

    async def _socket_url(self) -> str:
        token = self.settings.app_token and self.settings.app_token.get_secret_value().strip()
        return str((await self._api.read("apps.connections.open", token=token))["url"])

    async def _receive(self, payload: Json, sink: Sink) -> None:
        event = payload.get("event", {})
        if event.get("type") == "app_home_opened" and event.get("tab") == "messages":
            await self._suggest_prompts(event["channel"])
            await self._mapper.expect(event["user"])
            return
        # A lock for each chat keeps a slow look-up from reordering that chat's messages or holding up other chats.
        async with self._chat_locks.setdefault(chat_of(payload), asyncio.Lock()):
            if message := await self._mapper.payload(payload):
                await sink.receive(message)

    async def _suggest_prompts(self, chat: str) -> None:
        prompts = [{"title": prompt, "message": prompt} for prompt in self.settings.suggested_prompts]
        if not prompts:
            return
        try:
            async with asyncio.timeout(BEFORE_ACK_TIMEOUT_S):
                await self._api.write("assistant.threads.setSuggestedPrompts", channel_id=chat, prompts=prompts)
        except (ChannelError, TimeoutError) as error:
            log.warning("suggested prompts not shown", channel=self.name, cause=str(error) or "timed out")

    def route_to(self, chat: str, thread: str) -> Route:
        return Route(chat, thread, private=is_direct(chat))

    async def private_chat(self, user: str) -> Route:
        answer = await self._api.write("conversations.open", users=user)
        return Route(answer["channel"]["id"], private=True)

    async def has_left(self, route: Route, user: str) -> bool:
        if route.private:
            return False
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self._api.read(
                "conversations.members", channel=route.chat, limit=MEMBERS_A_PAGE, cursor=cursor
            )
            if user in page["members"]:
                return False
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return True
        return False

    def command_prefix_at(self, route: Route) -> str:
        # A slash command names no thread, so it would act on the chat outside.
        return "!" if route.thread else self.command_prefix

    async def with_present_groups(self, route: Route, sender: Sender) -> Sender:
        sender = await self._mapper.with_workspaces(sender)
        return replace(sender, groups=(*sender.groups, *await self._groups.of(sender.id)))

    async def holders_of(self, role: str) -> list[str]:
        return sorted((await self._groups.members()).get(role, ()))

    def mention(self, person: Sender) -> str:
        return f"<@{person.id}>"

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        if op == "typing" and not route.thread:
            return ()
        if op == "find":
            return Limit(history_method(route), LOOKS_A_MINUTE, 60), Limit("files.info", 100, 60)
        return tuple(Limit(rate_scope(method, route.chat), calls, span) for method, calls, span in RATES.get(op, ()))

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        try:
            answer = await self._api.write(
                "chat.postMessage",
                channel=route.chat,
                thread_ts=route.thread or None,
                unfurl_links=False,
                unfurl_media=False,
                metadata=metadata(nonce),
                **new_message(content),
            )
        except NotInChat:
            # A slash command can be typed in any chat, and brings an address that answers it there.
            if not route.extra.get("response_url"):
                raise
            await self._api.respond(route.extra["response_url"], command_response(content))
            return COMMAND_RESPONSE
        return str(answer["ts"])

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        if message_id != COMMAND_RESPONSE:
            await self._api.write("chat.update", channel=route.chat, ts=message_id, **whole_message(content))
        elif not content.buttons:
            # The address takes too few calls to spend any on drafts, which are the edits that have a Stop button.
            await self._api.respond(route.extra["response_url"], command_response(content) | {"replace_original": True})

    async def delete(self, route: Route, message_id: str) -> None:
        if message_id == COMMAND_RESPONSE:
            await self._api.respond(route.extra["response_url"], {"delete_original": True})
        elif message_id.startswith("F"):
            await self._api.read("files.delete", file=message_id)
        else:
            await self._api.write("chat.delete", channel=route.chat, ts=message_id)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        """Gives the file's id, because Slack posts the message later and does not say which one it is."""
        earlier_id = await self.state.read(f"file/{nonce}")
        if earlier_id and await self._share_again(route, earlier_id, file):
            return earlier_id
        file_id = await self._files.upload(file, self.upload_timeout_s)
        await self.state.write({f"file/{nonce}": file_id}, KEEP_FILE_ID_S)
        await self._share(route, file_id, file)
        return file_id

    async def _share_again(self, route: Route, file_id: str, file: File) -> bool:
        """An upload can be completed only once, so this posts no second copy. False if it must be uploaded anew."""
        with suppress(Gone, Refused):
            await self._share(route, file_id, file)
            return True
        try:
            # Slack drops an upload that is never completed. One that it still has is posted, or soon will be.
            return await self._files.shares(file_id) is not None
        except Misconfigured:
            return False

    async def _share(self, route: Route, file_id: str, file: File) -> None:
        await self._api.write(
            "files.completeUploadExternal",
            files=[{"id": file_id, "title": file.name}],
            channel_id=route.chat,
            thread_ts=route.thread or None,
        )

    async def find_sent(self, route: Route, op: Op, nonce: str, at: float) -> list[str]:
        if op == "send":
            return await self._sent.posts(route, nonce, at)
        if op == "start_stream":
            return await self._sent.streams(route, at)
        file_id = await self.state.read(f"file/{nonce}")
        return [file_id] if file_id and await self._files.shares(file_id) else []

    async def typing(self, route: Route, status: str) -> None:
        """Only an agent app's threads have a status. It takes no words, and brings Slack's Stop button."""
        if route.thread:
            with suppress(Forbidden, Refused, Gone, BadMarkup, Misconfigured):
                await self._api.write(
                    "agents.sessions.setStatus",
                    channel_id=route.chat,
                    thread_ts=route.thread,
                    status="processing" if status else "active",
                )

    def typing_lingers(self, route: Route) -> bool:
        return bool(route.thread)

    def stream_lasts_s(self, route: Route) -> float:
        # Outside direct messages, a stream must name the person whom it answers.
        can_stream = route.thread and (route.private or route.extra)
        return STREAM_LASTS_S if can_stream and self.settings.native_streams and not self._streams_refused else 0

    async def start_stream(self, route: Route, update: StreamUpdate) -> str:
        try:
            answer = await self._api.write(
                "chat.startStream",
                channel=route.chat,
                thread_ts=route.thread,
                chunks=chunks(update.added, update.tools) or None,
                recipient_user_id=route.extra.get("recipient_user_id"),
                recipient_team_id=route.extra.get("recipient_team_id"),
            )
        except NoStreams as error:
            self._streams_refused = True
            log.warning("slack offers this app no native streams; editing instead", channel=self.name, cause=str(error))
            raise
        return str(answer["ts"])

    async def append_stream(self, route: Route, message_id: str, update: StreamUpdate) -> None:
        if added := chunks(update.added, update.tools):
            await self._api.write("chat.appendStream", channel=route.chat, ts=message_id, chunks=added)

    async def stop_stream(self, route: Route, message_id: str, update: StreamUpdate) -> None:
        await self._api.write(
            "chat.stopStream", channel=route.chat, ts=message_id, chunks=chunks(update.added, update.tools) or None
        )

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await self._files.download(attachment, max_bytes)

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        return await self._history.earlier(message, limit)

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        return await self._history.recent(message, limit)

    async def missed(self, route: Route, cursor: str, not_before: float) -> list[Inbound]:
        return await self._history.missed(route, cursor, not_before)

    async def diagnose(self) -> list[Finding]:
        return [*scope_findings(self.settings, self._api.scopes), await self._transport_finding()]

    async def _transport_finding(self) -> Finding:
        if self.settings.app_token:
            try:
                await self._socket_url()
            except ChannelError as error:
                return Finding("error", str(error))
            return Finding("ok", "app_token opens Socket Mode")
        if self.settings.signing_secret:
            return Finding("ok", f"the Events API is served at /webhooks/{self.name}")
        return Finding("error", NO_TRANSPORT)
