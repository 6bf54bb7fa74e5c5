"""Rooms with encryption off. `encryption.encryption.Encryption` overrides these steps once it is turned on."""

import asyncio
import time

from channels.errors import Forbidden, Gone
from channels.files import File
from channels.matrix.api import ClientApi
from channels.matrix.content import value_at
from channels.matrix.events import ENCRYPTED, ENCRYPTED_TYPE, READABLE_TYPES
from channels.matrix.rooms import MAX_ROOMS, ROOM_LASTS_S
from channels.state import State
from config.finding import Finding
from config.language import tr
from config.payloads import Json, parse

HOW_TO_TURN_ON = "install `draftwire[encryption]` and set `encryption_secret`"
_ROOMS_DIAGNOSED = 50


class UnreadableEvent(Exception):
    """An event that must not be acted on. The message tells its sender why."""

    def __init__(self, why: str, event: Json | None = None) -> None:
        """`event` is what it claims to say, where that is known. It only decides whether the sender is told."""
        super().__init__(why)
        self.event = event


class KeyMissing(UnreadableEvent):
    """The event's key may still come."""


def encrypted_room_key(room: str) -> str:
    """Where the state records that a room is encrypted. That can never be undone."""
    return f"encrypted/{room}"


def is_notice(message: Json, notice: str) -> bool:
    """Whether this message, or this edit, says that sentence and nothing else."""
    body = value_at(str, message.get("m.new_content", message), "body")
    return body.split() in (notice.split(), tr(notice).split())


class Cleartext:
    initial_state: tuple[Json, ...] = ()
    """The settings of a room that the bot makes."""

    def __init__(self, api: ClientApi, state: State) -> None:
        self._api = api
        self.state = state
        self._plain_until: dict[str, float] = {}
        """The rooms that were found to be plain, each with the time at which the homeserver is asked again."""

    async def start(self) -> None:
        """Runs before the first poll."""

    async def apply(self, batch: Json) -> None:
        """Takes in the keys and the changes of members in a sync. All is committed when it returns."""
        # The sync would report that a room has become encrypted, so what was known until now stays known.
        now = time.monotonic()
        self._plain_until |= {room: now + ROOM_LASTS_S for room, until in self._plain_until.items() if until > now}
        for room in value_at(dict, batch, "rooms", "leave"):
            self._plain_until.pop(room, None)
        for room, news in value_at(dict, batch, "rooms", "join").items():
            timeline = value_at(dict, news, "timeline")
            types = {value_at(str, event, "type") for event in value_at(list, timeline, "events")}
            if timeline.get("limited") or "m.room.encryption" in types:
                self._plain_until.pop(room, None)

    async def expect(self, room: str, event: Json) -> None:
        """Looks up what `read` will need to know of the room, so that this can go beside other look-ups."""
        if event.get("type") in READABLE_TYPES:
            await self._is_encrypted(room)

    async def has_key(self, room: str, sender: str, session_id: str) -> bool:
        return False

    def is_withheld(self, room: str, sender: str, session_id: str) -> bool:
        """Whether the sender's client has said that it will not give the bot this key."""
        return False

    async def read(self, room: str, event: Json) -> Json:
        """The event as its sender wrote it. Raises `UnreadableEvent`."""
        if event.get("type") in READABLE_TYPES and await self._is_encrypted(room):
            # It could not be answered, so it is treated like every other message in that room.
            return event | {"type": ENCRYPTED_TYPE}
        return event

    async def read_or_skip(self, room: str, event: Json) -> Json:
        """For earlier messages, with their latest edit. An empty event stands for one that cannot be read."""
        try:
            message = await self.read(room, event) if event else {}
        except UnreadableEvent:
            return {}
        if edit := value_at(dict, event, "unsigned", "m.relations", "m.replace"):
            edit = await self.read_or_skip(room, edit | {"unsigned": {}})
            return message | {"unsigned": {"m.relations": {"m.replace": edit}}}
        return message

    async def event_for(self, room: str, message: Json) -> tuple[str, Json]:
        """The type and the content of the event that carries this message."""
        if not is_notice(message, ENCRYPTED):
            await self._refuse_if_encrypted(room)
        return "m.room.message", message

    async def upload(self, room: str, file: File, timeout_s: float) -> Json:
        """Gives the part of a message that says where the file is."""
        await self._refuse_if_encrypted(room)
        return {"url": await self._api.upload(file, timeout_s)}

    async def open_file(self, content: bytes, key: str) -> bytes:
        """`key` is JSON where a plain room showed it to all, and is sealed where it came in an encrypted message."""
        try:
            from channels.matrix.encryption import attachments

            file = parse(key) if key.startswith("{") else self._unseal(key)
        except ImportError:
            raise Gone("the file is encrypted, which needs the extra `draftwire[encryption]`") from None
        except ValueError:
            raise Gone("the file's key is not valid") from None
        return await asyncio.to_thread(attachments.decrypt, content, file)

    def _unseal(self, sealed_key: str) -> Json:
        raise Gone("the file is encrypted, and encryption is off")

    async def diagnose(self, rooms: list[str]) -> list[Finding]:
        return [
            Finding("warning", f"{room} is encrypted: {HOW_TO_TURN_ON}")
            for room in rooms[:_ROOMS_DIAGNOSED]
            if await self._api.room_state(room, "m.room.encryption") is not None
        ]

    async def _refuse_if_encrypted(self, room: str) -> None:
        if await self._is_encrypted(room):
            raise Forbidden(f"the room is encrypted, and encryption is off: {HOW_TO_TURN_ON}")

    async def _is_encrypted(self, room: str) -> bool:
        if time.monotonic() < self._plain_until.get(room, 0):
            return False
        if len(self._plain_until) >= MAX_ROOMS:
            self._plain_until.clear()
        # A sync that reports a change during the calls removes this entry, and their answer is then not kept.
        self._plain_until[room] = 0
        was_encrypted = await self.state.read(encrypted_room_key(room))
        if was_encrypted or await self._api.room_state(room, "m.room.encryption") is not None:
            self._plain_until.pop(room, None)
            return True
        if room in self._plain_until:
            self._plain_until[room] = time.monotonic() + ROOM_LASTS_S
        return False
