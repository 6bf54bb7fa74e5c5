"""Discord, on discord.py."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import aiohttp
import discord
import structlog

from channels.base import Channel, Content, Limit, Op, Sink
from channels.discord import doctor, inbound, outbound
from channels.discord.connection import Connection
from channels.discord.dialect import DIALECT
from channels.discord.errors import (
    FAILURES,
    GLOBAL,
    MISSING_PERMISSIONS,
    NO_FILES,
    NO_INTENT,
    REPLY_NEEDS_HISTORY,
    THREAD_EXISTS,
    code_of,
    translate,
)
from channels.discord.inbound import Payload
from channels.discord.reader import Reader, target
from channels.discord.settings import DiscordSettings
from channels.download import download
from channels.errors import BadMarkup, ChannelError, Forbidden, Misconfigured, Unavailable
from channels.files import File
from channels.inbound import Attachment, Earlier, Inbound, Route
from config.finding import Finding

log = structlog.get_logger()

# Discord allows 50. The rest is left for reading history.
ALL_CALLS = Limit(GLOBAL, 48, 1, burst=5)
MAX_WAITING_EVENTS = 10_000
THREAD_TIMEOUT_S = 5
MESSAGES = "/channels/{channel_id}/messages"


class DiscordChannel(Channel[DiscordSettings]):
    dialect = DIALECT
    idempotent_sends = True
    typing_lasts_s = 10.0
    call_timeout_s = 40.0  # The SDK holds a call for up to 30 s when Discord's headers say that its bucket is empty.
    silence_limit_s = 100.0  # Two heartbeats and a margin.

    _client: Connection
    _reader: Reader
    _files: aiohttp.ClientSession | None = None

    async def open(self) -> str:
        await self.close()
        self._client = Connection(self.settings)
        self._reader = Reader(self._client)
        self._files = aiohttp.ClientSession()
        try:
            async with asyncio.timeout(self.call_timeout_s):
                await self._client.login(self.settings.token.get_secret_value())
        except FAILURES as error:
            raise translate(error) from error
        return self._client.bot_id

    async def close(self) -> None:
        files, self._files = self._files, None
        if files:
            await self._client.release()
            await files.close()

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        # Asked first, since each refused connection counts towards the daily 1,000 after which the token is reset.
        if self.settings.message_content_intent and not doctor.may_read_content(await self._application()):
            raise Misconfigured(NO_INTENT)
        # Events wait here in order, so that a slow store holds up neither heartbeats nor the answer to a click.
        events: asyncio.Queue[Payload] = asyncio.Queue(MAX_WAITING_EVENTS)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._register(commands))
                tasks.create_task(self._hand_over(events, sink))
                await self._collect(events, sink)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _collect(self, events: asyncio.Queue[Payload], sink: Sink) -> None:
        def keep(event: Payload) -> None:
            if events.full():
                raise Unavailable("messages arrive faster than they can be stored")
            events.put_nowait(event)

        def on_message(message: Payload) -> None:
            if inbound.from_person(message):
                keep(message)

        def on_interaction(interaction: Payload) -> None:
            if interaction["type"] in (inbound.SLASH_COMMAND, inbound.CLICK):
                keep(interaction)
                self._client.calls.spawn(self._acknowledge(interaction))

        handlers = {"MESSAGE_CREATE": on_message, "INTERACTION_CREATE": on_interaction}
        try:
            await self._client.stream(sink, handlers)
        except ChannelError as error:
            sink.disconnected(str(error))
            await events.join()  # The next session will not send them again.
            raise

    async def _hand_over(self, events: asyncio.Queue[Payload], sink: Sink) -> None:
        while True:
            batch = [await events.get(), *(events.get_nowait() for _ in range(events.qsize()))]
            if messages := [message for event in batch if (message := await self._map(event, sink))]:
                await sink.receive(*messages)
            for _ in batch:
                events.task_done()

    async def _map(self, event: Payload, sink: Sink) -> Inbound | None:
        try:
            place = await self._reader.place(event)
            if "author" in event:
                return await self._reader.message(event, place)
            return inbound.from_interaction(event, place)
        except ChannelError as error:
            # Without the parent of a thread, its access rules are unknown.
            log.warning("message skipped: cannot look up its channel", channel=self.name, cause=str(error))
            if error.transient:
                sink.catch_up()
            return None

    async def _acknowledge(self, interaction: Payload) -> None:
        body = outbound.acknowledgement(inbound.command_of(interaction), clicked=interaction["type"] == inbound.CLICK)
        path = "/interactions/{webhook_id}/{webhook_token}/callback"
        try:
            async with asyncio.timeout(self.call_timeout_s):
                await self._write("POST", path, body, webhook_id=interaction["id"], webhook_token=interaction["token"])
        except (ChannelError, TimeoutError) as error:
            log.warning("interaction not acknowledged", channel=self.name, cause=str(error))

    async def _register(self, commands: Mapping[str, str]) -> None:
        client, body = self._client, cast(Any, outbound.slash_commands(commands))
        try:
            await client.calls.read(lambda: client.http.bulk_upsert_global_commands(client.application_id or 0, body))
        except ChannelError as error:
            log.warning("slash commands not registered; they work as text", channel=self.name, cause=str(error))

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        # Each kind of call has a bucket of its own in each channel. To Discord, a file is an ordinary message.
        return Limit(target(route), 5, 5, kind="send" if op == "send_file" else op), ALL_CALLS

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        body = outbound.message_body(content) | outbound.once(nonce)
        if route.reply_to and not route.private:
            body["message_reference"] = {"message_id": route.reply_to, "fail_if_not_exists": False}
        try:
            message = await self._write("POST", MESSAGES, body, channel_id=target(route))
        except Forbidden as error:
            if code_of(error) != REPLY_NEEDS_HISTORY or not route.reply_to:
                raise
            return await self.send(replace(route, reply_to=""), content, nonce)
        return str(message["id"])

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        body = outbound.message_body(content)
        await self._write("PATCH", MESSAGES + "/{id}", body, channel_id=target(route), id=message_id)

    async def delete(self, route: Route, message_id: str) -> None:
        await self._write("DELETE", MESSAGES + "/{id}", channel_id=target(route), id=message_id)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        form = outbound.file_form(file, nonce)
        try:
            message = await self._write("POST", MESSAGES, form=form, channel_id=target(route))
        except (Forbidden, BadMarkup) as error:
            if file.voice:
                # Where voice messages are not allowed, the same audio may still be attached.
                return await self.send_file(route, replace(file, voice=False), nonce)
            if code_of(error) == MISSING_PERMISSIONS:
                raise Forbidden(NO_FILES) from error
            raise
        return str(message["id"])

    async def typing(self, route: Route, status: str) -> None:
        await self._write("POST", "/channels/{channel_id}/typing", channel_id=target(route))

    async def _write(self, method: str, path: str, body: Payload | None = None, form: Any = None, **ids: Any) -> Any:
        address = discord.http.Route(method, path, **ids)
        options: Payload = {"json": body} if body else {"form": form}
        scope = ids.get("channel_id", GLOBAL)
        return await self._client.calls.write(lambda: self._client.http.request(address, **options), scope)

    def wants_thread(self, message: Inbound) -> bool:
        route = message.route
        return self.settings.auto_thread and not route.private and not route.thread and bool(route.reply_to)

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
        # The thread takes the question's id. The question stays outside it, where a reply cannot refer.
        return replace(message, route=replace(route, thread=route.reply_to, reply_to=""))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        assert self._files
        return await download(self._files, attachment.ref, max_bytes)

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        return await self._reader.earlier(message, limit) if limit else []

    async def missed(self, route: Route, cursor: str, not_before: float) -> list[Inbound]:
        return await self._reader.missed(route, cursor, not_before, overhears=doctor.overhears(self.settings))

    async def diagnose(self) -> list[Finding]:
        servers = await self._client.calls.read(lambda: self._client.http.get_guilds(200, with_counts=False))
        return list(doctor.findings(self.settings, await self._application(), servers))

    async def _application(self) -> Payload:
        return dict(await self._client.calls.read(self._client.http.application_info))
