"""Olm: the channel between two devices, through which room keys travel.

A session's new state is committed before anything that it encrypted is sent, and before the poll that makes the
homeserver delete what it decrypted.
"""

import contextlib
import hashlib
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from uuid import uuid4

import orjson
import structlog
from vodozemac import AnyOlmMessage, Curve25519PublicKey, Session

from channels.matrix.api import EVENTS, ClientApi
from channels.matrix.content import value_at
from channels.matrix.encryption.devices import FEDERATION_TIMEOUT_MS, Device, device_of
from channels.matrix.encryption.own_device import OLM, ONE_TIME_KEY, OwnDevice
from channels.matrix.encryption.signing import from_base64, is_signed, to_base64
from channels.matrix.encryption.vault import Vault, record_name
from channels.matrix.events import ENCRYPTED_TYPE
from config.payloads import Json, parse

MAX_SESSIONS = 8
MAX_DIGESTS = 100
"""One sync holds at most about this many messages, and a kill can make the homeserver repeat it."""
REPAIR_EVERY_S = 3600.0
log = structlog.get_logger()


class BrokenSession(Exception):
    """No session decrypts the message, so the two devices need a new one."""


@dataclass(frozen=True, slots=True)
class OlmMessage:
    sender: str
    curve25519: str
    """The sending device's key, which Olm has authenticated. That it is the sender's is for the reader to check."""
    ed25519: str
    device_keys: Json
    """Empty where the sender did not include them."""
    type: str
    content: Json


async def send_to_devices(api: ClientApi, event_type: str, contents: Mapping[Device, Json]) -> None:
    messages: dict[str, Json] = {}
    for device, content in contents.items():
        messages.setdefault(device.user, {})[device.id] = content
    if messages:
        await api.call("PUT", "v3", "sendToDevice", event_type, uuid4().hex, body={"messages": messages}, scope=EVENTS)


class Olm:
    """Each other device has one record, in which the session that was last used to receive comes first.

    A record belongs to a user as well as to a key, because anyone can publish somebody else's Curve25519 key.
    """

    def __init__(self, api: ClientApi, vault: Vault, own: OwnDevice) -> None:
        self._api = api
        self._vault = vault
        self._own = own
        self._renewed: set[Device] = set()
        """The devices with which this owner has begun a session. A stored one may come from a backup, and be behind."""

    async def receive(self, event: Json, keep: Callable[[OlmMessage], Awaitable[None]]) -> None:
        """Hands a valid message to `keep` before the ratchet is committed, as it can never be decrypted after that."""
        sender, sender_key = value_at(str, event, "sender"), value_at(str, event, "content", "sender_key")
        ours = value_at(dict, event, "content", "ciphertext", self._own.keys.curve25519)
        if value_at(str, event, "content", "algorithm") != OLM or not ours:
            return
        digest = hashlib.sha256(value_at(str, ours, "body").encode()).hexdigest()[:16]
        name = self._name(sender, sender_key)
        async with self._own.lock:
            record = await self._read(name)
            if digest in record["digests"]:
                return
            try:
                ciphertext = AnyOlmMessage.from_parts(ours["type"], from_base64(ours["body"]))
                plaintext, changed = await self._decrypt(record, sender_key, ciphertext)
            except (ValueError, TypeError, KeyError, OverflowError):
                raise BrokenSession from None
            try:
                message = self._validated(sender, sender_key, parse(plaintext))
            except ValueError as error:
                log.warning("an encrypted message to the device was discarded", user=sender, cause=str(error))
                return
            await keep(message)
            record["digests"] = [digest, *record["digests"]][:MAX_DIGESTS]
            await self._vault.write(changed | {name: record})

    async def send(self, devices: Collection[Device], event_type: str, content: Json) -> set[Device]:
        """Gives the devices that it was sent to. One with no session and no key to begin one is left out."""
        one_time_keys = await self._claim([device for device in devices if device not in self._renewed])
        contents, records, renewed = {}, dict[str, Json](), set()
        async with self._own.lock:
            account = await self._own.account()
            for device in devices:
                name = self._name(device.user, device.curve25519)
                record = records.get(name) or await self._read(name)
                try:
                    if device in one_time_keys:
                        keys = map(Curve25519PublicKey.from_base64, (device.curve25519, one_time_keys[device]))
                        session = account.create_outbound_session(*keys)
                        renewed.add(device)
                    elif record["sessions"]:
                        session = self._unpickle(record["sessions"].pop(0))
                    else:
                        continue
                    contents[device] = self._encrypt(session, device, event_type, content)
                except ValueError as error:
                    log.warning("a device's keys cannot be used", user=device.user, device=device.id, cause=str(error))
                    continue
                self._put_first(record, session)
                records[name] = record
            await self._vault.write(records)
            self._renewed |= renewed
        await send_to_devices(self._api, ENCRYPTED_TYPE, contents)
        return set(contents)

    async def repair(self, device: Device) -> None:
        """Begins a new session, which the other device takes up in place of the broken one."""
        name = record_name("repaired", device.user, device.curve25519)
        if await self._vault.read(name):
            return
        await self._vault.write({name: {"at": time.time()}}, REPAIR_EVERY_S)
        self._renewed.discard(device)
        await self.send([device], "m.dummy", {})

    async def _decrypt(self, record: Json, sender_key: str, message: AnyOlmMessage) -> tuple[bytes, dict[str, Json]]:
        """Updates `record`. Gives the plaintext and, if a one-time key was spent, the account's new record."""
        pre_key = message.to_pre_key()
        for pickle in record["sessions"]:
            session = self._unpickle(pickle)
            if pre_key and not session.session_matches(pre_key):
                continue
            # A message that belongs to this session must not begin a second one, as a fallback key would allow.
            with contextlib.nullcontext() if pre_key else contextlib.suppress(ValueError):
                plaintext = session.decrypt(message)
                record["sessions"].remove(pickle)
                self._put_first(record, session)
                return plaintext, {}
        if not pre_key:
            raise BrokenSession
        account = await self._own.account()
        session, plaintext = account.create_inbound_session(Curve25519PublicKey.from_base64(sender_key), pre_key)
        self._put_first(record, session)
        return plaintext, self._own.record_of(account)

    def _validated(self, sender: str, sender_key: str, payload: Json) -> OlmMessage:
        """The specification's "Validation of incoming decrypted events". Raises `ValueError`.

        Where the payload has no `sender_device_keys`, its Ed25519 key is compared with the homeserver's list each time
        that a room key from it is used. That way a homeserver that is briefly away costs no key.
        """
        ed25519 = value_at(str, payload, "keys", "ed25519")
        if value_at(str, payload, "sender") != sender or not ed25519:
            raise ValueError("it names another sender")
        if value_at(str, payload, "recipient") != self._own.user:
            raise ValueError("it is meant for another user")
        if value_at(str, payload, "recipient_keys", "ed25519") != self._own.keys.ed25519:
            raise ValueError("it is meant for another device")
        device_keys = value_at(dict, payload, "sender_device_keys")
        if "sender_device_keys" in payload:
            device = device_of(sender, device_keys)
            if not device or (device.curve25519, device.ed25519) != (sender_key, ed25519):
                raise ValueError("its device keys are not those of the device that sent it")
        event_type, content = value_at(str, payload, "type"), value_at(dict, payload, "content")
        return OlmMessage(sender, sender_key, ed25519, device_keys, event_type, content)

    def _encrypt(self, session: Session, device: Device, event_type: str, content: Json) -> Json:
        own = self._own.keys
        payload = {
            "type": event_type,
            "content": content,
            "sender": own.user,
            "keys": {"ed25519": own.ed25519},
            "sender_device_keys": {key: value for key, value in own.published.items() if key != "unsigned"},
            "recipient": device.user,
            "recipient_keys": {"ed25519": device.ed25519},
        }
        message_type, body = session.encrypt(orjson.dumps(payload)).to_parts()
        ciphertext = {device.curve25519: {"type": message_type, "body": to_base64(body)}}
        return {"algorithm": OLM, "sender_key": own.curve25519, "ciphertext": ciphertext}

    async def _claim(self, devices: list[Device]) -> dict[Device, str]:
        """A one-time key for each device that has one and has signed it."""
        if not devices:
            return {}
        wanted: dict[str, Json] = {}
        for device in devices:
            wanted.setdefault(device.user, {})[device.id] = ONE_TIME_KEY
        body = {"one_time_keys": wanted, "timeout": FEDERATION_TIMEOUT_MS}
        answer = await self._api.call("POST", "v3", "keys", "claim", body=body, scope=EVENTS)
        return {
            device: value_at(str, key, "key")
            for device in devices
            for key in value_at(dict, answer, "one_time_keys", device.user, device.id).values()
            if isinstance(key, dict) and is_signed(key, device.ed25519, device.user, device.id)
        }

    def _name(self, user: str, curve25519: str) -> str:
        return record_name("olm", self._own.id, user, curve25519)

    async def _read(self, name: str) -> Json:
        return await self._vault.read(name) or {"sessions": [], "digests": []}

    def _put_first(self, record: Json, session: Session) -> None:
        record["sessions"] = [session.pickle(self._vault.pickle_key), *record["sessions"]][:MAX_SESSIONS]

    def _unpickle(self, pickle: str) -> Session:
        return Session.from_pickle(pickle, self._vault.pickle_key)
