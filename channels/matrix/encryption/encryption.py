"""What the adapter calls once encryption is on. One of these serves one ownership of the bot."""

import asyncio
from collections.abc import Callable

import structlog

from channels.caching import remember
from channels.errors import ChannelError, Gone, Misconfigured
from channels.files import File
from channels.matrix.api import ClientApi
from channels.matrix.cleartext import Cleartext, UnreadableEvent, is_notice
from channels.matrix.content import value_at
from channels.matrix.encryption import attachments
from channels.matrix.encryption.devices import Directory
from channels.matrix.encryption.incoming import NEW_IDENTITY, NO_IDENTITY, UNVERIFIED, Incoming, key_name
from channels.matrix.encryption.olm import BrokenSession, Olm, OlmMessage
from channels.matrix.encryption.outgoing import WITHHELD_TYPE, Outgoing
from channels.matrix.encryption.own_device import MEGOLM, OwnDevice
from channels.matrix.encryption.vault import Vault
from channels.matrix.events import ENCRYPTED_TYPE, READABLE_TYPES
from channels.matrix.settings import MatrixSettings
from channels.state import State
from config.finding import Finding
from config.language import sentence
from config.payloads import Json

NOT_ENCRYPTED = sentence("I did not read your message, because this room is encrypted and the message was not.")
ROOM_NOT_ENCRYPTED = sentence("I did not read your message, because it was encrypted and this room is not.")
EDIT_FALLBACK_CHARS = 200
"""An edit repeats its text for clients that cannot apply edits. Encrypted, the whole of both might not fit an event."""
MAX_WITHHELD = 1000
log = structlog.get_logger()


class Encryption(Cleartext):
    initial_state = ({"type": "m.room.encryption", "state_key": "", "content": {"algorithm": MEGOLM}},)

    def __init__(
        self, api: ClientApi, state: State, settings: Callable[[], MatrixSettings], bot: str, device_id: str
    ) -> None:
        super().__init__(api, state)
        secret = settings().encryption_secret
        assert secret
        self._settings = settings
        self._vault = vault = Vault(state, secret.get_secret_value())
        self._own = own = OwnDevice(api, vault, bot, device_id)
        self._directory = Directory(api, vault, settings)
        self._olm = Olm(api, vault, own)
        self._incoming = Incoming(vault, own, self._directory)
        self._outgoing = Outgoing(api, vault, own, self._directory, self._olm, self._incoming)
        self._withheld: dict[str, None] = {}
        """The names of the keys that their senders refuse to give. That comes in the clear, so it decides no more than
        what the sender is told."""

    async def start(self) -> None:
        await self._own.publish(self._settings().identity_reset_password)

    async def apply(self, batch: Json) -> None:
        for room in value_at(dict, batch, "rooms", "leave"):
            self._outgoing.note_change(room, someone_left=True)
        for room, news in value_at(dict, batch, "rooms", "join").items():
            self._note_state(room, value_at(dict, news, "timeline"))
        lists = value_at(dict, batch, "device_lists")
        if changed := value_at(list, lists, "changed") + value_at(list, lists, "left"):
            await self._directory.forget(changed)
        for event in value_at(list, batch, "to_device", "events"):
            # A room key that comes in the clear could be from anyone.
            if event.get("type") == ENCRYPTED_TYPE:
                await self._receive(event)
            elif event.get("type") == WITHHELD_TYPE:
                await self._note_withheld(value_at(str, event, "sender"), value_at(dict, event, "content"))
        await self._own.refill(batch)

    async def expect(self, room: str, event: Json) -> None:
        await self.start()
        await self._outgoing.is_encrypted(room)

    async def has_key(self, room: str, sender: str, session_id: str) -> bool:
        return bool(await self._vault.read(key_name(room, sender, session_id)))

    def is_withheld(self, room: str, sender: str, session_id: str) -> bool:
        return key_name(room, sender, session_id) in self._withheld

    async def read(self, room: str, event: Json) -> Json:
        if event.get("type") not in (ENCRYPTED_TYPE, *READABLE_TYPES) or not event.get("content"):
            return event
        await self.start()
        room_is_encrypted = await self._outgoing.is_encrypted(room)
        if event["type"] != ENCRYPTED_TYPE:
            if room_is_encrypted:
                raise UnreadableEvent(NOT_ENCRYPTED, event)
            return event
        if not room_is_encrypted:
            # The answer would go out in the clear.
            raise UnreadableEvent(ROOM_NOT_ENCRYPTED)
        opened = await self._incoming.decrypt(room, event)
        if opened["type"] not in READABLE_TYPES:
            return event | {"content": {}}
        content = self._with_sealed_key(opened["content"])
        if new_content := value_at(dict, content, "m.new_content"):
            content["m.new_content"] = self._with_sealed_key(new_content)
        if gallery := value_at(list, content, "itemtypes"):
            content["itemtypes"] = [self._with_sealed_key(item) for item in gallery if isinstance(item, dict)]
        return opened | {"content": content}

    async def event_for(self, room: str, message: Json) -> tuple[str, Json]:
        if not await self._outgoing.is_encrypted(room):
            return "m.room.message", message
        await self.start()
        is_new_text = message["msgtype"] == "m.text" and "m.new_content" not in message
        if is_new_text and any(is_notice(message, each) for each in (UNVERIFIED, NO_IDENTITY)):
            # The device that must read this gets no key. Only the fixed sentence goes in the clear, without any markup.
            return "m.room.message", {key: value for key, value in message.items() if not key.startswith("format")}
        content = dict(message)
        # The homeserver needs the relation, to keep threads and edits together.
        relation = {"m.relates_to": content.pop("m.relates_to")} if "m.relates_to" in content else {}
        if "m.new_content" in content:
            content["body"] = content["body"][:EDIT_FALLBACK_CHARS]
        payload = {"type": "m.room.message", "content": content}
        encrypted = await self._outgoing.encrypt(room, payload, for_new_identities=is_notice(message, NEW_IDENTITY))
        return ENCRYPTED_TYPE, encrypted | relation

    async def upload(self, room: str, file: File, timeout_s: float) -> Json:
        if not await self._outgoing.is_encrypted(room):
            return {"url": await self._api.upload(file, timeout_s)}
        await self.start()
        ciphertext, key = await asyncio.to_thread(attachments.encrypt, file.content)
        # The homeserver learns neither the name nor the type.
        address = await self._api.upload(File("encrypted", ciphertext, "application/octet-stream"), timeout_s)
        return {"file": key | {"url": address}}

    async def diagnose(self, rooms: list[str]) -> list[Finding]:
        return [await self._own.diagnose()]

    def _unseal(self, sealed_key: str) -> Json:
        try:
            return self._vault.unseal("file", sealed_key)
        except Misconfigured:
            raise Gone("the file's key is not valid") from None

    def _note_state(self, room: str, timeline: Json) -> None:
        events = [event for event in value_at(list, timeline, "events") if "state_key" in value_at(dict, event)]
        memberships = {value_at(str, e, "content", "membership") for e in events if e.get("type") == "m.room.member"}
        # In a gap, somebody may have joined, been given the key by another member, and left again.
        someone_left = bool(timeline.get("limited") or memberships - {"join", "invite"})
        if events or someone_left:
            self._outgoing.note_change(room, someone_left=someone_left)

    async def _receive(self, event: Json) -> None:
        try:
            await self._olm.receive(event, self._keep)
        except BrokenSession:
            sender, sender_key = event["sender"], value_at(str, event, "content", "sender_key")
            log.warning("a message to the device cannot be decrypted", user=sender)
            await self._repair(sender, sender_key)

    async def _note_withheld(self, sender: str, content: Json) -> None:
        code = value_at(str, content, "code")
        if code == "m.no_olm":
            await self._repair(sender, value_at(str, content, "sender_key"))
        elif code in ("m.unverified", "m.blacklisted"):
            name = key_name(value_at(str, content, "room_id"), sender, value_at(str, content, "session_id"))
            remember(self._withheld, name, None, MAX_WITHHELD)

    async def _repair(self, sender: str, sender_key: str) -> None:
        try:
            for device in (await self._directory.get([sender]))[sender].verified:
                if device.curve25519 == sender_key:
                    await self._olm.repair(device)
        except ChannelError as error:
            log.warning("no new session could be begun", user=sender, cause=str(error))

    async def _keep(self, message: OlmMessage) -> None:
        if message.type == "m.dummy":
            self._outgoing.share_again(message.curve25519)
        await self._incoming.keep(message)

    def _with_sealed_key(self, content: Json) -> Json:
        """Puts a file's key after its address, where `open_file` gets it. It is sealed, because that gets stored."""
        if not (file := value_at(dict, content, "file")):
            return content
        return content | {"url": f"{value_at(str, file, 'url')}#{self._vault.seal('file', file)}"}
