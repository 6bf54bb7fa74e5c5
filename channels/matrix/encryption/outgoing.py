"""Encrypts room events with Megolm, and gives each session's key to exactly the devices that are in the room.

An outgoing session lives only in memory, and each new owner of the bot begins its own. So neither a kill, a takeover
nor a restored backup can make a message index be used twice.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field

import orjson
from vodozemac import GroupSession

from channels.caching import remember
from channels.errors import Forbidden, Unavailable
from channels.matrix.api import EVENTS, ClientApi
from channels.matrix.cleartext import encrypted_room_key
from channels.matrix.content import value_at
from channels.matrix.encryption.devices import Device, Directory
from channels.matrix.encryption.incoming import Incoming
from channels.matrix.encryption.olm import Olm, OlmMessage, send_to_devices
from channels.matrix.encryption.own_device import MEGOLM, OwnDevice
from channels.matrix.encryption.vault import Vault
from channels.matrix.rooms import MAX_ROOMS, ROOM_LASTS_S
from config.payloads import Json

WITHHELD_TYPE = "m.room_key.withheld"
ROTATE_AFTER_MS = 7 * 24 * 3600 * 1000
ROTATE_AFTER_MESSAGES = 100
DEVICES_PER_CALL = 100
MAX_WITHOUT_OLM = 10_000


@dataclass(slots=True)
class _Session:
    shared_history: bool
    """Whether members may hand the key on to people whom they invite."""
    megolm: GroupSession = field(default_factory=GroupSession)
    began_at: float = field(default_factory=time.time)
    offered: set[Device] = field(default_factory=set)
    """The devices that may have the key, because a call that failed may still have delivered it."""
    delivered: set[Device] = field(default_factory=set)
    left_out: set[Device] = field(default_factory=set)
    """The devices that had no one-time key. They are tried again when the room is next read."""
    told: set[Device] = field(default_factory=set)
    """The unverified devices that know that they get no key."""


@dataclass(slots=True)
class _Room:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    changes: int = 0
    """Counts the syncs that changed the room, so that one that comes during a read is noticed."""
    read_at: float = -math.inf
    encryption: Json | None = None
    members: list[str] = field(default_factory=list)
    shared_history: bool = False
    session: _Session | None = None


class Outgoing:
    def __init__(
        self, api: ClientApi, vault: Vault, own: OwnDevice, directory: Directory, olm: Olm, incoming: Incoming
    ) -> None:
        self._api = api
        self._vault = vault
        self._own = own
        self._directory = directory
        self._olm = olm
        self._incoming = incoming
        self._rooms: dict[str, _Room] = {}
        self._without_olm: dict[Device, None] = {}
        """The devices that have been told that no Olm session could be begun. Each is told once."""

    def note_change(self, room_id: str, *, someone_left: bool) -> None:
        if room := self._rooms.get(room_id):
            room.changes = room.changes + 1
            room.read_at = -math.inf
            if someone_left:
                room.session = None

    def share_again(self, curve25519: str) -> None:
        """For a device that has replaced a broken Olm session, and so may have lost the keys that it was sent."""
        for session in (room.session for room in self._rooms.values() if room.session):
            session.delivered = {device for device in session.delivered if device.curve25519 != curve25519}
            session.left_out = {device for device in session.left_out if device.curve25519 != curve25519}

    async def is_encrypted(self, room_id: str) -> bool:
        room = self._room(room_id)
        if room.encryption is None:
            async with room.lock:
                await self._refresh(room_id, room)
        return room.encryption is not None

    async def encrypt(self, room_id: str, payload: Json, *, for_new_identities: bool) -> Json:
        """With `for_new_identities`, people whose identity has changed can read this one event too."""
        room = self._room(room_id)
        async with room.lock:
            while True:
                session = await self._shared_session(room_id, room, for_new_identities)
                # Someone may have left while the key was being shared.
                if room.session is session:
                    break
            ciphertext = session.megolm.encrypt(orjson.dumps(payload | {"room_id": room_id}))
        return {
            "algorithm": MEGOLM,
            "session_id": session.megolm.session_id,
            "ciphertext": ciphertext.to_base64(),
            "sender_key": self._own.keys.curve25519,
            "device_id": self._own.id,
        }

    def _room(self, room_id: str) -> _Room:
        return remember(self._rooms, room_id, self._rooms.get(room_id) or _Room(), MAX_ROOMS)

    async def _refresh(self, room_id: str, room: _Room) -> None:
        while time.monotonic() - room.read_at > ROOM_LASTS_S:
            changes = room.changes
            room.encryption = await self._encryption_of(room_id)
            if room.encryption is not None:
                memberships, visibility = await asyncio.gather(self._memberships(room_id), self._visibility(room_id))
                # Those invited read too, unless the room hides from them what is said before they join.
                readers = ("join",) if visibility == "joined" else ("join", "invite")
                room.members = [user for user, membership in memberships.items() if membership in readers]
                room.shared_history = visibility in ("shared", "world_readable")
            if room.session:
                room.session.left_out.clear()
            if changes == room.changes:
                room.read_at = time.monotonic()

    async def _memberships(self, room_id: str) -> dict[str, str]:
        path, query = ("v3", "rooms", room_id, "members"), {"not_membership": "leave"}
        events = (await self._api.call("GET", *path, query=query, scope=EVENTS))["chunk"]
        return {event["state_key"]: value_at(str, event, "content", "membership") for event in events}

    async def _visibility(self, room_id: str) -> str:
        content = await self._api.room_state(room_id, "m.room.history_visibility")
        return value_at(str, content, "history_visibility") or "shared"

    async def _encryption_of(self, room_id: str) -> Json | None:
        """A room that was once encrypted stays so, whatever the homeserver says later."""
        name = encrypted_room_key(room_id)
        known: Json | None = (await self._vault.read(name)).get("content")
        current = await self._api.room_state(room_id, "m.room.encryption")
        if current is None or current == known or (known is not None and current.get("algorithm") != MEGOLM):
            return known
        await self._vault.write({name: {"content": current}})
        return current

    async def _shared_session(self, room_id: str, room: _Room, for_new_identities: bool) -> _Session:
        while True:
            await self._refresh(room_id, room)
            changes = room.changes
            users = (await self._directory.get(room.members)).values()
            if changes == room.changes:
                break
        if value_at(str, room.encryption, "algorithm") != MEGOLM:
            raise Forbidden("the room is encrypted with an algorithm that Draftwire does not know")
        readers = {device for user in users for device in (user.vouched_for if for_new_identities else user.verified)}
        readers.discard(self._own.keys)
        session = room.session
        if not session or session.offered - readers or _is_outdated(session, room):
            session = await self._begin(room_id, room)
        waiting = list(readers - session.delivered - session.left_out)
        for start in range(0, len(waiting), DEVICES_PER_CALL):
            devices = set(waiting[start : start + DEVICES_PER_CALL])
            session.offered |= devices
            session.delivered |= await self._olm.send(devices, "m.room_key", _room_key(room_id, session))
            session.left_out |= devices - session.delivered
            await self._report_no_olm(devices, session)
        if not session.delivered and (session.left_out or any(user.unreachable for user in users)):
            # A key that is shared later opens only later events, so nobody could ever read this one.
            session.left_out.clear()
            raise Unavailable("no device in the room can be given a key")
        await self._withhold(room_id, session, {device for user in users for device in user.devices} - readers)
        return session

    async def _begin(self, room_id: str, room: _Room) -> _Session:
        session, own, changes = _Session(room.shared_history), self._own.keys, room.changes
        # The bot keeps the key as any reader would, so that it can read the messages of its own that people reply to.
        key = _room_key(room_id, session)
        await self._incoming.keep(OlmMessage(own.user, own.curve25519, own.ed25519, {}, "m.room_key", key))
        room.session = session if changes == room.changes else None
        return session

    async def _withhold(self, room_id: str, session: _Session, unverified: set[Device]) -> None:
        """Lets their clients say why they cannot decrypt."""
        untold = unverified - session.told - {self._own.keys}
        notice = {
            "room_id": room_id,
            "session_id": session.megolm.session_id,
            "code": "m.unverified",
            "reason": "Keys are shared only with devices that their owner has verified. Please verify this device.",
        }
        await self._send_withheld(untold, notice)
        session.told |= untold

    async def _report_no_olm(self, tried: set[Device], session: _Session) -> None:
        """A device that gets this may begin an Olm session itself, over which it is then given the key."""
        for device in tried & session.delivered:
            self._without_olm.pop(device, None)
        untold = tried - session.delivered - self._without_olm.keys()
        await self._send_withheld(untold, {"code": "m.no_olm", "reason": "No secure channel could be begun."})
        for device in untold:
            remember(self._without_olm, device, None, MAX_WITHOUT_OLM)

    async def _send_withheld(self, devices: set[Device], notice: Json) -> None:
        content = {"algorithm": MEGOLM, "sender_key": self._own.keys.curve25519} | notice
        await send_to_devices(self._api, WITHHELD_TYPE, dict.fromkeys(devices, content))


def _room_key(room_id: str, session: _Session) -> Json:
    """It opens the next message and those after it, and none before."""
    key = {"session_id": session.megolm.session_id, "session_key": session.megolm.session_key.to_base64()}
    # The first is the specification's name, and the second the one that Element reads.
    flags = dict.fromkeys(("shared_history", "m.shared_history"), session.shared_history)
    return {"algorithm": MEGOLM, "room_id": room_id, **key, **flags}


def _is_outdated(session: _Session, room: _Room) -> bool:
    if session.shared_history != room.shared_history:
        return True
    # A room may ask for shorter periods than the defaults, but not for longer ones.
    max_ms = min(value_at(int, room.encryption, "rotation_period_ms") or math.inf, ROTATE_AFTER_MS)
    max_messages = min(value_at(int, room.encryption, "rotation_period_msgs") or math.inf, ROTATE_AFTER_MESSAGES)
    return session.megolm.message_index >= max_messages or (time.time() - session.began_at) * 1000 >= max_ms
