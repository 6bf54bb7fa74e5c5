"""Turns a client's new message into a stored job, once."""

import hashlib
import time
from dataclasses import dataclass, replace
from uuid import uuid4

import structlog

from channels.errors import BadAddress, ChannelError
from channels.files import File
from channels.inbound import Sender
from channels.markup.page import Segment
from config.redaction import redact_file
from config.schema.api import ClientSettings
from gateway.bots.connection import Connection
from gateway.http.api.bodies import ApiError, NewMessage, try_later
from gateway.http.api.limits import MAX_OPEN, MAX_WAITING
from gateway.http.host import Host
from gateway.inbox.producer import Origin, Producer
from gateway.job import CLIENT_PREFIX
from gateway.store.api_messages import ApiMessage, ApiMessages, Load
from gateway.store.inbox import Arrival

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class ApiClient:
    name: str
    settings: ClientSettings
    through_hook: bool = False
    """This request came to its hook, whose body anybody may have written."""

    def check_rights(self, message: NewMessage) -> None:
        settings = self.settings
        if message.channel not in settings.channels:
            raise ApiError(403, f"is not one of this client's: {', '.join(settings.channels)}", "channel")
        if not settings.may_use(message.channel, message.chat):
            raise ApiError(403, "is not one of this client's `chats`", "chat")
        if message.prompt is not None and not settings.allow_prompts:
            raise ApiError(403, "needs `allow_prompts` on this client", "prompt")
        if message.mentions and not settings.allow_mentions:
            raise ApiError(403, "needs `allow_mentions` on this client", "mentions")

    def refusal_under(self, load: Load, message: NewMessage) -> ApiError | None:
        if load.this_minute >= (limit := self.settings.messages_per_minute):
            return try_later(429, f"This client may post {limit} messages a minute.", 60 - int(time.time() % 60))
        if load.waiting >= MAX_WAITING:
            return try_later(429, f"This client has {MAX_WAITING:,} messages waiting to be delivered.", 10)
        if not message.final and load.open >= MAX_OPEN:
            return try_later(429, f"This client has {MAX_OPEN} open messages. Close one first.", 10)
        return None


class NewMessages:
    def __init__(self, host: Host, messages: ApiMessages) -> None:
        self._host = host
        self._messages = messages

    async def post(self, client: ApiClient, message: NewMessage, key: str, request_hash: str) -> str:
        """Gives the message's id once it is stored. With the same `key`, that is the first message's id."""
        message_id = hashlib.sha256(f"{client.name}/{key}".encode()).hexdigest()[:32] if key else uuid4().hex
        new = ApiMessage(client.name, message.channel, message.chat, request_hash)
        # A repeat is answered even while its channel is down or its client is past a limit.
        earlier = await self._messages.find(message_id) if key else None
        earlier = earlier or await self._store(client, message, message_id, new)
        if earlier and earlier.request != request_hash:
            raise ApiError(422, "has been used for a different request", "Idempotency-Key")
        return message_id

    async def _store(
        self, client: ApiClient, message: NewMessage, message_id: str, new: ApiMessage
    ) -> ApiMessage | None:
        """Gives the message that has this id, if another request has just taken it."""
        connection = self._connection(message.channel)
        arrival = await self._arrival(connection, client, message, message_id)
        open_text = None if message.final else message.text or ""
        stored = await self._messages.add(
            connection.store, message_id, new, arrival, open_text, lambda load: not client.refusal_under(load, message)
        )
        if isinstance(stored, Load):
            raise client.refusal_under(stored, message) or try_later(503, "Nothing was stored.", 1)
        if isinstance(stored, ApiMessage):
            return stored
        log.info("message posted", client=client.name, channel=message.channel, chat=message.chat, id=message_id)
        await connection.submitter.start([stored])
        return None

    def _connection(self, channel: str) -> Connection:
        runner = self._host.runners.get(channel)
        if not runner or not runner.connection.is_open:
            raise try_later(503, f"The channel {channel} has not connected yet. /readyz says why.", 1)
        return runner.connection

    async def _arrival(
        self, connection: Connection, client: ApiClient, message: NewMessage, message_id: str
    ) -> Arrival:
        producer = Producer(connection.channel, connection.store)
        id_format = connection.channel.settings.user_id_format
        for index, person in enumerate(message.mentions):
            if id_format and not id_format.matches(person):
                raise ApiError(400, f"is not a user's id, which looks like {id_format.example}", f"mentions.{index}")
        files = message.decoded_files()
        mentions = list(map(Sender, message.mentions))
        try:
            route = await producer.route(
                message.chat, message.thread or "", mentions, needs_audience=message.prompt is not None
            )
        except BadAddress as error:
            raise ApiError(400, str(error), error.part) from None
        except ChannelError as error:
            raise try_later(503, f"Nothing was stored: {error}.", 5) from None
        origin = Origin(
            f"api/{message_id}", route, Sender(CLIENT_PREFIX + client.name, client.name), untrusted=client.through_hook
        )
        if message.prompt is not None:
            return producer.question(origin, message.prompt, files)
        text = (message.text or "") if message.final else ""
        segment = Segment("code" if message.format == "code" else "answer", text)
        segments = [segment] if text.strip() or not message.final else []
        return producer.post(origin, *segments, files=list(map(self._filtered, files)), is_open=not message.final)

    def _filtered(self, file: File) -> File:
        return replace(file, content=redact_file(file.content))
