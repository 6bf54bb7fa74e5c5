"""Slack: edits in direct messages, and Slack's own append-only streams in threads."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar, Literal
from weakref import WeakValueDictionary

import structlog
from aiohttp import web
from yarl import URL

from channels.base import Channel, Content, Limit, Op, Sink, ToolStatus
from channels.download import download
from channels.errors import BadMarkup, ChannelError, Forbidden, Gone, Misconfigured
from channels.files import File
from channels.inbound import Attachment, Earlier, Inbound, Route
from channels.slack.api import Json, WebApi, rate_scope
from channels.slack.blocks import chunks, new_message, whole_message
from channels.slack.dialect import DIALECT
from channels.slack.errors import NoStreams, missing_scope
from channels.slack.inbound import Reader, chat_of
from channels.slack.people import Identity, People
from channels.slack.settings import SlackSettings
from channels.slack.transport import serve_socket, serve_webhook
from config.finding import Finding

log = structlog.get_logger()

POSTS = ("chat.postMessage", 5, 5)
RATES: dict[Op, list[tuple[str, int, float]]] = {
    "send": [POSTS],
    "edit": [("chat.update", 50, 60)],
    "delete": [("chat.delete", 50, 60)],
    "typing": [("agents.sessions.setStatus", 50, 60)],
    "start_stream": [("chat.startStream", 20, 60)],
    "append_stream": [("chat.appendStream", 100, 60)],
    "stop_stream": [("chat.stopStream", 20, 60)],
    "send_file": [("files.getUploadURLExternal", 100, 60), ("files.completeUploadExternal", 100, 60), POSTS],
}
"""The methods whose limits each kind of call counts against: so many calls in so many seconds."""
SCOPES = {
    "chat:write": "answer at all",
    "im:history": "hear direct messages",
    "app_mentions:read": "hear mentions where it cannot read the history",
    "channels:history": "read threads in public channels",
    "groups:history": "read threads in private channels",
    "mpim:history": "read threads in group messages",
    "users:read": "learn names, or admit people by workspace or chat",
    "files:read": "read files",
    "files:write": "send files",
    "commands": "offer /draftwire",
    "assistant:write": "appear as an agent, with Slack's Stop button",
}
NO_TRANSPORT = "set app_token for Socket Mode, or signing_secret for the Events API"


class SlackChannel(Channel[SlackSettings]):
    dialect = DIALECT
    native_lasts_s = 240.0
    """Slack ends a stream after about five minutes."""
    typing_lasts_s: ClassVar[float] = 3600.0
    command_prefix: ClassVar[str] = "/draftwire "

    _api: WebApi
    _reader: Reader

    def __init__(self, name: str, settings: SlackSettings) -> None:
        super().__init__(name, settings)
        self._scopes: str | None = None
        self._streams_refused = False
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._searched_since: dict[str, float] = {}

    async def open(self) -> str:
        await self.close()
        self._api = WebApi(self.settings.bot_token.get_secret_value(), self.settings.api_base_url, self.call_timeout_s)
        auth = await self._api.read("auth.test")
        if not auth["bot_id"]:
            raise Misconfigured(
                "bot_token is not a bot's: copy the Bot User OAuth Token (xoxb-) from OAuth & Permissions"
            )
        me = Identity(auth["user_id"], auth["team_id"], auth["enterprise_id"] or "")
        self._scopes = auth.headers.get("X-OAuth-Scopes")
        self._reader = Reader(me, People(self._api, me), lambda: self.settings)
        return me.user

    async def close(self) -> None:
        if hasattr(self, "_api"):
            await self._api.session.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        """The one slash command is declared in the app's manifest, so there is nothing to register."""
        while self.settings.app_token:
            self._searched_since.clear()
            await serve_socket(self._api.session, await self._socket_url(), sink, self._receive)
            log.debug("slack asked for a fresh connection", channel=self.name)
        if not self.settings.signing_secret:
            raise Misconfigured(NO_TRANSPORT)
        self._searched_since.clear()
        sink.alive()
        sink.catch_up()
        await asyncio.Event().wait()

    async def webhook(self, request: web.Request, sink: Sink) -> web.StreamResponse:
        if not self.settings.signing_secret:
            raise web.HTTPNotFound
        if not hasattr(self, "_reader"):
            raise web.HTTPServiceUnavailable
        return await serve_webhook(request, self.settings.signing_secret.get_secret_value(), sink, self._receive)

    async def _socket_url(self) -> str:
        token = self.settings.app_token and self.settings.app_token.get_secret_value().strip()
        return str((await self._api.read("apps.connections.open", token=token))["url"])

    async def _receive(self, payload: Json, sink: Sink) -> None:
        # A chat's payloads take turns, so that a look-up neither reorders them nor holds up other chats.
        async with self._turns.setdefault(chat_of(payload), asyncio.Lock()):
            if message := await self._reader.payload(payload):
                await sink.receive(message)

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        if op == "typing" and not route.thread:
            return ()
        return tuple(Limit(rate_scope(method, route.chat), calls, span) for method, calls, span in RATES.get(op, ()))

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        answer = await self._api.write(
            "chat.postMessage",
            channel=route.chat,
            thread_ts=route.thread or None,
            unfurl_links=False,
            unfurl_media=False,
            **new_message(content),
        )
        return str(answer["ts"])

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        await self._api.write("chat.update", channel=route.chat, ts=message_id, **whole_message(content))

    async def delete(self, route: Route, message_id: str) -> None:
        if message_id.startswith("F"):
            await self._api.read("files.delete", file=message_id)
        else:
            await self._api.write("chat.delete", channel=route.chat, ts=message_id)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        """Gives the file's id, because Slack posts the message later and does not say which one it is."""
        file_id = await self._api.upload(file)
        await self._api.write(
            "files.completeUploadExternal",
            files=[{"id": file_id, "title": file.name}],
            channel_id=route.chat,
            thread_ts=route.thread or None,
        )
        return file_id

    async def typing(self, route: Route, status: str) -> None:
        """Only an agent app's threads have a status. It takes no words, and brings Slack's Stop button."""
        if route.thread:
            with suppress(Forbidden, Gone, BadMarkup, Misconfigured):
                await self._api.write(
                    "agents.sessions.setStatus",
                    channel_id=route.chat,
                    thread_ts=route.thread,
                    status="processing" if status else "active",
                )

    def typing_lingers(self, route: Route) -> bool:
        return bool(route.thread)

    def native(self, route: Route) -> Literal["stream"] | None:
        return "stream" if route.thread and self.settings.native_streams and not self._streams_refused else None

    async def start_stream(self, route: Route, text: str, tools: Sequence[ToolStatus]) -> str:
        try:
            answer = await self._api.write(
                "chat.startStream",
                channel=route.chat,
                thread_ts=route.thread,
                chunks=chunks(text, tools) or None,
                **route.extra,
            )
        except NoStreams as error:
            self._streams_refused = True
            log.warning("slack offers this app no native streams; editing instead", channel=self.name, cause=str(error))
            raise
        return str(answer["ts"])

    async def append_stream(self, route: Route, message_id: str, text: str, tools: Sequence[ToolStatus]) -> None:
        if added := chunks(text, tools):
            await self._api.write("chat.appendStream", channel=route.chat, ts=message_id, chunks=added)

    async def stop_stream(self, route: Route, message_id: str, text: str, tools: Sequence[ToolStatus]) -> None:
        await self._api.write("chat.stopStream", channel=route.chat, ts=message_id, chunks=chunks(text, tools) or None)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not self._is_slack(attachment.ref):
            raise Forbidden("the file is not kept by Slack")
        headers = {"Authorization": f"Bearer {self.settings.bot_token.get_secret_value().strip()}"}
        data = await download(self._api.session, attachment.ref, max_bytes, headers=headers)
        if len(data) != attachment.size and data[:14].lower() == b"<!doctype html":  # Slack's sign-in page.
            raise Misconfigured(missing_scope("files:read"))
        return data

    def _is_slack(self, address: str) -> bool:
        try:
            origin = URL(address).origin()
        except ValueError:
            return False
        own = origin.scheme == "https" and f".{origin.host}".endswith((".slack.com", ".slack-gov.com"))
        return own or origin == URL(self.settings.api_base_url).origin()

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        route = message.route
        if not limit or route.thread in ("", route.reply_to):
            return []
        thread = await self._api.messages(
            "conversations.replies", channel=route.chat, ts=route.thread, latest=route.reply_to or None
        )
        before = [item for item in thread if item["ts"] != route.reply_to and self._reader.is_context(item)]
        return await self._reader.earlier(before[-limit:])

    async def missed(self, route: Route, cursor: str, not_before: float) -> list[Inbound]:
        since = max(float(cursor or 0), not_before)
        found: list[Inbound] = []
        if route.thread:
            with suppress(Gone):
                found += await self._since(since, "conversations.replies", route.chat, ts=route.thread)
        if route.private and not route.thread:
            found += await self._since(since, "conversations.history", route.chat)
        # New questions in a channel open new threads. One search serves all of its known threads.
        if not route.private and since < self._searched_since.get(route.chat, float("inf")):
            always = self._reader.respond(route.chat) == "always"
            top = await self._since(since, "conversations.history", route.chat)
            found += [message for message in top if always or message.addressed]
            self._searched_since[route.chat] = since
        return sorted({message.key: message for message in found}.values(), key=lambda message: message.sent_at)

    async def _since(self, since: float, method: str, chat: str, **arguments: str) -> list[Inbound]:
        events = await self._api.messages(method, channel=chat, oldest=f"{since:.6f}", **arguments)
        messages = [await self._reader.message(chat, event) for event in events if float(event["ts"]) > since]
        return [replace(message, sent_at=float(message.cursor)) for message in messages if message]

    async def diagnose(self) -> list[Finding]:
        return [*self._scope_findings(), await self._transport_finding()]

    def _scope_findings(self) -> list[Finding]:
        if self._scopes is None:
            return [Finding("warning", "Slack did not list the token's scopes, so they were not checked")]
        granted = {scope.strip() for scope in self._scopes.split(",")}
        by_standing = self.settings.allow_workspaces or self.settings.allow_chats
        essential = {"chat:write", "users:read"} if by_standing else {"chat:write"}
        return [
            Finding("error" if scope in essential else "warning", f"the bot cannot {use}, as {missing_scope(scope)}")
            for scope, use in SCOPES.items()
            if scope not in granted
        ] or [Finding("ok", "the bot token has every scope")]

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
