"""The Discord adapter. A reply grows by edits."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import aiohttp
import structlog
from discord.http import Route as Endpoint

from channels.base import Channel, Content, Limit, Op, Sink
from channels.discord import doctor, inbound, outbound
from channels.discord.client import GatewayClient
from channels.discord.commands import SlashCommands
from channels.discord.dialect import DIALECT
from channels.discord.errors import (
    GLOBAL,
    MISSING_PERMISSIONS,
    NO_FILES,
    NO_INTENT,
    REPLY_NEEDS_HISTORY,
    THREAD_EXISTS,
    code_of,
)
from channels.discord.history import ChatHistory
from channels.discord.listener import Listener
from channels.discord.mapper import EventMapper
from channels.discord.members import Members
from channels.discord.outbound import target
from channels.discord.rest import MESSAGES
from channels.discord.roles import Roles
from channels.discord.settings import DiscordSettings
from channels.errors import BadAddress, BadMarkup, ChannelError, Forbidden, Misconfigured, Refused
from channels.files import File
from channels.http import download
from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from config.finding import Finding
from config.network import open_session, proxy_for
from config.payloads import Json

log = structlog.get_logger()

ALL_CALLS = Limit(GLOBAL, 50, 1, burst=2)
THREAD_TIMEOUT_S = 5


class DiscordChannel(Channel[DiscordSettings]):
    dialect = DIALECT
    supports_buttons = True
    idempotent_sends = True
    typing_lasts_s = 10.0
    call_timeout_s = 40.0  # The SDK holds a call for up to 30 s when Discord's headers say that its bucket is empty.
    silence_limit_s = 100.0  # Two heartbeats and a margin.
    splits_messages = True

    _client: GatewayClient
    _members: Members
    _roles: Roles
    _mapper: EventMapper
    _history: ChatHistory
    _files: aiohttp.ClientSession | None = None

    @property
    def overlaps_listeners(self) -> bool:
        return True

    async def open(self) -> str:
        await self.close()
        self._client = GatewayClient(self.settings, lambda: self.slot([ALL_CALLS]))
        self._members = Members(self._client.rest)
        self._roles = Roles(self._client, self._members, lambda: self.settings.platform_roles)
        self._mapper = EventMapper(
            self._client, self._members, self._roles, lambda: doctor.answers_unaddressed(self.settings)
        )
        self._history = ChatHistory(self._client, self._mapper, self._members)
        self._files = open_session(proxy_for(self.settings.api_base_url, self.settings.proxy))
        await self._client.log_in()
        self.clock_ahead_s = self._client.clock_ahead_s
        return self._client.bot_id

    async def close(self) -> None:
        files, self._files = self._files, None
        if files:
            await self._client.release()
            await files.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        # This is asked first, because each refused connection counts towards the 1,000 a day after which Discord
        # resets the token.
        if self.settings.message_content_intent and not doctor.may_read_content(await self._application()):
            raise Misconfigured(NO_INTENT)
        slash = SlashCommands(self.name, self._client, self.state, replace=self.settings.replace_commands)
        await Listener(self.name, self._client, self._mapper, sink, slash).run(commands)

    async def locate(self, route: Route) -> Route:
        found = (await self._mapper.location_of(route)).route()
        # A thread is written to by its own id alone, so this keeps a caller within the chat that it named.
        if route.thread and (found.chat, found.thread) != (route.chat, route.thread):
            raise BadAddress("thread", "is not a thread of this chat")
        return found

    async def private_chat(self, user: str) -> Route:
        async with self.slot([ALL_CALLS]):
            chat = await self._write("POST", "/users/@me/channels", {"recipient_id": user})
        return Route(str(chat["id"]), private=True)

    async def has_left(self, route: Route, user: str) -> bool:
        """People join and leave a server, and not its channels."""
        server = (await self._mapper.location_of(route)).server
        return bool(server) and await self._members.fetch(server, user) is None

    async def with_present_groups(self, route: Route, sender: Sender) -> Sender:
        if route.private:
            return await self._roles.of(sender)
        location = await self._mapper.location_of(route)
        member = await self._members.fetch(location.server, sender.id) if location.server else None
        return inbound.sender(member["user"], member, location) if member else Sender(sender.id, sender.name)

    async def holders_of(self, role: str) -> list[str] | None:
        return await self._roles.holders_of(role)

    def mention(self, person: Sender) -> str:
        return f"<@{person.id}>"

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        # Each kind of call has a bucket of its own in each channel. To Discord, a file is an ordinary message.
        return Limit(target(route), 5, 5, kind="send" if op == "send_file" else op), ALL_CALLS

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        body = outbound.message_body(content, route.mentions) | outbound.once(nonce)
        # A question that the thread was opened on lies outside the thread, where a reply cannot refer to it.
        if route.reply_to not in ("", route.thread) and not route.private:
            body["message_reference"] = {"message_id": route.reply_to, "fail_if_not_exists": False}
        try:
            message = await self._write("POST", MESSAGES, body, channel_id=target(route))
        except (Forbidden, Refused) as error:
            if code_of(error) != REPLY_NEEDS_HISTORY or not route.reply_to:
                raise
            return await self.send(replace(route, reply_to=""), content, nonce)
        return str(message["id"])

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        body = outbound.message_body(content, route.mentions)
        await self._write("PATCH", MESSAGES + "/{id}", body, channel_id=target(route), id=message_id)

    async def delete(self, route: Route, message_id: str) -> None:
        await self._write("DELETE", MESSAGES + "/{id}", channel_id=target(route), id=message_id)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        form = outbound.file_form(file, nonce)
        try:
            message = await self._client.rest.write(Endpoint("POST", MESSAGES, channel_id=target(route)), form=form)
        except (Forbidden, Refused, BadMarkup) as error:
            if file.voice:
                # Where voice messages are not allowed, the same audio may still be attached.
                return await self.send_file(route, replace(file, voice=False), nonce)
            if code_of(error) == MISSING_PERMISSIONS:
                raise Forbidden(NO_FILES) from error
            raise
        return str(message["id"])

    async def typing(self, route: Route, status: str) -> None:
        await self._write("POST", "/channels/{channel_id}/typing", channel_id=target(route))

    async def _write(self, method: str, path: str, body: Json | None = None, **ids: Any) -> Any:
        options = {"json": body} if body else {}
        return await self._client.rest.write(Endpoint(method, path, **ids), **options)

    def wants_thread(self, message: Inbound) -> bool:
        route = message.route
        asked_in_channel = bool(route.reply_to) and not route.private and not route.thread
        return self.settings.auto_thread and asked_in_channel

    async def open_thread(self, message: Inbound) -> Inbound:
        route = message.route
        body = {"name": outbound.thread_name(message.text), "auto_archive_duration": 1440}
        try:
            async with asyncio.timeout(THREAD_TIMEOUT_S):
                await self._write("POST", MESSAGES + "/{id}/threads", body, channel_id=route.chat, id=route.reply_to)
        except (ChannelError, TimeoutError) as error:
            if code_of(error) != THREAD_EXISTS:
                log.warning("no thread opened; answering in the channel", channel=self.name, cause=str(error))
                return message
        # The thread takes the question's id.
        return replace(message, route=replace(route, thread=route.reply_to))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        assert self._files
        return await download(self._files, attachment.ref, max_bytes)

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        return await self._history.earlier(message, limit) if limit else []

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        return await self._history.recent(message, limit) if limit else []

    async def missed(self, route: Route, cursor: str, not_before: float) -> list[Inbound]:
        answers_unaddressed = doctor.answers_unaddressed(self.settings)
        return await self._history.missed(route, cursor, not_before, answers_unaddressed=answers_unaddressed)

    async def diagnose(self) -> list[Finding]:
        servers = await doctor.servers_of(self._client.rest)
        return list(doctor.findings(self.settings, await self._application(), servers))

    async def _application(self) -> Json:
        return dict(await self._client.rest.get("/oauth2/applications/@me"))
