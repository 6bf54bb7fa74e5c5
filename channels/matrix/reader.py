"""Turns a room's new events into messages for the gateway, and holds on to those whose keys have not come yet."""

import asyncio
import time
from dataclasses import dataclass, replace

import structlog

from channels.inbound import Edit, Inbound, Said
from channels.matrix.api import REFUSALS, ClientApi
from channels.matrix.cleartext import Cleartext, KeyMissing, UnreadableEvent
from channels.matrix.content import value_at
from channels.matrix.events import Room, is_from_person, replaced_by, replied_to, with_edit
from channels.matrix.history import wording_before
from channels.matrix.rooms import RoomCache
from config.language import sentence
from config.payloads import Json

TELL_AFTER_S = 30.0
GIVE_UP_AFTER_S = 24 * 3600.0
MAX_WAITING = 200
MAX_WAITING_PER_SENDER = 20
NO_KEY = sentence(
    "I cannot decrypt your message, because its key has not reached me. I will read it if the key "
    "still comes. Otherwise, please send it again. In Element, it helps to send `/discardsession` "
    "first."
)
WITHHELD = sentence(
    "I cannot decrypt your message, because your app refuses me its key. Please let it send to "
    "unverified users and devices in this room, and send the message again."
)
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Waiting:
    """A message whose key is missing. It is stored with the sync position."""

    room: str
    event_id: str
    sender: str
    session_id: str
    since: float
    told: bool = False


class Reader:
    def __init__(self, api: ClientApi, rooms: RoomCache, codec: Cleartext) -> None:
        self._api = api
        self._rooms = rooms
        self._codec = codec
        self.waiting: list[Waiting] = []

    @property
    def has_untold(self) -> bool:
        return any(not entry.told for entry in self.waiting)

    async def messages(self, room_id: str, event: Json) -> list[Said]:
        """None or one."""
        if not is_from_person(event, self._rooms.bot):
            return []
        room, _ = await asyncio.gather(self._rooms.as_synced(room_id), self._codec.expect(room_id, event))
        try:
            return await self._read(room, event)
        except KeyMissing:
            return self._wait_for_key(room, event)

    async def late_messages(self, may_have_keys: bool) -> list[Said]:
        """The messages whose keys have come, and a notice for each that has now waited too long."""
        messages: list[Said] = []
        waiting, self.waiting = self.waiting, []
        for entry in waiting:
            age_s = time.time() - entry.since
            has_key = may_have_keys and await self._codec.has_key(entry.room, entry.sender, entry.session_id)
            if has_key or self._is_due(entry):
                try:
                    messages += await self._try_again(entry)
                except REFUSALS as error:
                    log.warning("cannot read a room", chat=entry.room, cause=str(error))
            elif age_s < GIVE_UP_AFTER_S:
                self.waiting.append(entry)
        return messages

    def _is_withheld(self, entry: Waiting) -> bool:
        return self._codec.is_withheld(entry.room, entry.sender, entry.session_id)

    def _is_due(self, entry: Waiting) -> bool:
        """Whether its sender is to be told now."""
        return not entry.told and (time.time() - entry.since >= TELL_AFTER_S or self._is_withheld(entry))

    def _keep_waiting(self, entry: Waiting, room: Room, event: Json) -> list[Said]:
        tell = self._is_due(entry)
        self.waiting.append(replace(entry, told=entry.told or tell))
        return [_no_key(room, event, WITHHELD if self._is_withheld(entry) else NO_KEY)] if tell else []

    async def _try_again(self, entry: Waiting) -> list[Said]:
        # It is fetched again because it may have been deleted meanwhile.
        event = await self._api.event(entry.room, entry.event_id)
        if not event or not is_from_person(event, self._rooms.bot):
            return []
        room = await self._rooms.as_synced(entry.room)
        try:
            return await self._read(room, event)
        except KeyMissing:
            return self._keep_waiting(entry, room, event)

    def _wait_for_key(self, room: Room, event: Json) -> list[Said]:
        sender = event["sender"]
        if len(self.waiting) >= MAX_WAITING and (oldest := next((each for each in self.waiting if each.told), None)):
            self.waiting.remove(oldest)
        theirs = sum(entry.sender == sender for entry in self.waiting)
        if len(self.waiting) >= MAX_WAITING or theirs >= MAX_WAITING_PER_SENDER:
            return [_no_key(room, event, NO_KEY)]
        session_id = value_at(str, event, "content", "session_id")[:100]
        return self._keep_waiting(Waiting(room.id, event["event_id"], sender, session_id, time.time()), room, event)

    async def _read(self, room: Room, received: Json) -> list[Said]:
        """Raises `KeyMissing`."""
        try:
            event = await self._codec.read(room.id, received)
        except KeyMissing:
            raise
        except UnreadableEvent as error:
            log.info("message not read", chat=room.id, user=received["sender"], why=str(error))
            if error.event and not await self._is_for_the_bot(room, error.event):
                return []
            return [room.unreadable(received["event_id"], received, str(error))]
        if not is_from_person(event, room.bot):
            return []
        if not replaced_by(event):
            return [room.inbound(event, await self._parent(room, event))]
        edit = await self._edit(room, event)
        return [edit] if edit else []

    async def _is_for_the_bot(self, room: Room, event: Json) -> bool:
        return is_from_person(event, room.bot) and room.inbound(event, await self._parent(room, event)).addressed

    async def _fetch(self, room: Room, event_id: str) -> Json:
        return await self._codec.read_or_skip(room.id, await self._api.event(room.id, event_id))

    async def _parent(self, room: Room, event: Json) -> Json:
        parent_id = replied_to(event)
        if not parent_id:
            return {}
        parent = await self._api.event(room.id, parent_id)
        # A reply is meant for the bot even where the bot can no longer read its own message.
        return await self._codec.read_or_skip(room.id, parent) or {"sender": parent.get("sender")}

    async def _edit(self, room: Room, edit: Json) -> Edit | None:
        """None for an edit that is not valid, or that changes no words, such as the removal of a link preview."""
        original = await self._fetch(room, replaced_by(edit))
        reworded = with_edit(original, edit)
        if not reworded or not is_from_person(original, room.bot):
            return None
        before = await wording_before(self._api, self._codec, room.id, original, edit["event_id"])
        if room.body(reworded) == room.body(before):
            return None
        return room.inbound_edit(edit, reworded, await self._parent(room, original))


def _no_key(room: Room, event: Json, why: str) -> Inbound:
    """Its key differs from the message's own, which must still count as new if it is decrypted later."""
    return room.unreadable(f"{event['event_id']}/no key", event, why)
