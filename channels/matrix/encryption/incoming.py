"""Decrypts room events with the Megolm keys that devices have sent, and checks who wrote each one."""

import asyncio
import time

import structlog
from vodozemac import InboundGroupSession, MegolmMessage, SessionKey

from channels.caching import remember
from channels.matrix.cleartext import KeyMissing, UnreadableEvent
from channels.matrix.content import value_at
from channels.matrix.encryption.devices import Directory, device_of
from channels.matrix.encryption.olm import OlmMessage
from channels.matrix.encryption.own_device import MEGOLM, OwnDevice
from channels.matrix.encryption.vault import Vault, record_name
from config.language import sentence
from config.payloads import Json, parse

KEEP_S = 180 * 24 * 3600.0
MAX_DOUBTED = 1000
QUERY_AGAIN_AFTER_S = 10.0
"""A room's history may hold many messages from one unverified device, and they are worth only one query."""
UNDECRYPTABLE = sentence("I cannot decrypt your message. Please send it again.")
UNVERIFIED = sentence(
    "I did not read your message, because I cannot verify the device that sent it. Please verify that device."
)
NO_IDENTITY = sentence(
    "I did not read your message, because your account cannot vouch for its devices. Please set up "
    "cross-signing in your app's encryption settings, verify this device, and send the message again."
)
NEW_IDENTITY = sentence(
    "I did not read your message, because your cryptographic identity has changed. Please ask this "
    "bot's owner to accept the new one. Its log says how."
)
log = structlog.get_logger()


def key_name(room: str, sender: str, session_id: str) -> str:
    """A key serves only the user who sent it, and only in the room that they named."""
    return record_name("megolm", room, sender, session_id)


class Incoming:
    def __init__(self, vault: Vault, own: OwnDevice, directory: Directory) -> None:
        self._vault = vault
        self._own = own
        self._directory = directory
        self._claiming_index = asyncio.Lock()
        self._doubted_until: dict[tuple[str, str], float] = {}

    async def keep(self, message: OlmMessage) -> None:
        """Stores the key in an `m.room_key`. A forwarded key is never taken, as it proves nothing about its sender."""
        content = message.content
        if message.type != "m.room_key" or content.get("algorithm") != MEGOLM:
            return
        try:
            session = InboundGroupSession(SessionKey(value_at(str, content, "session_key")))
        except ValueError:
            return
        if content.get("session_id") != session.session_id:
            return
        name = key_name(value_at(str, content, "room_id"), message.sender, session.session_id)
        if known := await self._vault.read(name):
            # Only the same device may replace a key, and only with one that opens earlier messages too.
            reaches_further = session.first_known_index < self._unpickle(known).first_known_index
            if known["curve25519"] != message.curve25519 or not reaches_further:
                return
        source = {"curve25519": message.curve25519, "ed25519": message.ed25519, "device_keys": message.device_keys}
        await self._vault.write({name: source | {"pickle": session.pickle(self._vault.pickle_key)}}, KEEP_S)

    async def decrypt(self, room: str, event: Json) -> Json:
        """Raises `UnreadableEvent`. The event's `sender_key` and `device_id` are ignored: anyone can write them."""
        content, sender = event["content"], event["sender"]
        if content.get("algorithm") != MEGOLM:
            raise UnreadableEvent(UNDECRYPTABLE)
        name = key_name(room, sender, value_at(str, content, "session_id"))
        if not (key := await self._vault.read(name)):
            raise KeyMissing(UNDECRYPTABLE)
        try:
            message, session = MegolmMessage.from_base64(value_at(str, content, "ciphertext")), self._unpickle(key)
            if message.message_index() < session.first_known_index:
                raise KeyMissing(UNDECRYPTABLE)
            decrypted = session.decrypt(message)
            payload = parse(decrypted.plaintext)
        except ValueError:
            raise UnreadableEvent(UNDECRYPTABLE) from None
        if value_at(str, payload, "room_id") != room:
            raise UnreadableEvent(UNDECRYPTABLE)
        # The relation that counts is the one that the homeserver can see.
        inner = {field: value for field, value in value_at(dict, payload, "content").items() if field != "m.relates_to"}
        relation = {field: value for field, value in content.items() if field == "m.relates_to"}
        opened = event | {"type": value_at(str, payload, "type"), "content": inner | relation}
        if why := await self._doubt_about(sender, key):
            raise UnreadableEvent(why, opened)
        if not await self._claim_index(name, decrypted.message_index, event):
            log.warning("a replayed message was ignored", user=sender, chat=room)
            # Its sender did nothing, so there is nothing to tell them.
            return event | {"content": {}}
        return opened

    async def _doubt_about(self, sender: str, key: Json) -> str:
        """Why the device that sent this key cannot be taken for the sender's, or an empty string if it can."""
        why, device = await self._doubt_by_list(sender, key), (sender, key["curve25519"])
        if not why or time.monotonic() < self._doubted_until.get(device, 0):
            return why
        # A message can overtake the news of its device, and a refusal is for good.
        await self._directory.forget([sender])
        why = await self._doubt_by_list(sender, key)
        remember(self._doubted_until, device, time.monotonic() + QUERY_AGAIN_AFTER_S, MAX_DOUBTED)
        return why

    async def _doubt_by_list(self, sender: str, key: Json) -> str:
        source, own = (key["curve25519"], key["ed25519"]), self._own.keys
        if (sender, *source) == (own.user, own.curve25519, own.ed25519):
            return ""
        user = (await self._directory.get([sender]))[sender]
        if user.unreachable:
            # The message waits as it would for a late key, because the sender's device may well be verified.
            raise KeyMissing(UNDECRYPTABLE)
        if user.has_new_identity:
            return NEW_IDENTITY
        if any((device.curve25519, device.ed25519) == source for device in user.verified):
            return ""
        # A device that has since logged out is no longer listed, but the keys that it sent are still signed.
        device = device_of(sender, key["device_keys"])
        if device and user.has_signed(device):
            return ""
        return UNVERIFIED if user.known_identity else NO_IDENTITY

    async def _claim_index(self, key: str, index: int, event: Json) -> bool:
        """Whether this is the only event with that index. The record is younger than the key, so it outlasts it."""
        name = record_name("index", key, index)
        # The gateway forgets old ids, and then only its time keeps an old message from being answered again.
        claim = {"event": event["event_id"], "time": event["origin_server_ts"]}
        async with self._claiming_index:
            if first := await self._vault.read(name):
                return first == claim
            await self._vault.write({name: claim}, KEEP_S)
        return True

    def _unpickle(self, key: Json) -> InboundGroupSession:
        return InboundGroupSession.from_pickle(key["pickle"], self._vault.pickle_key)
