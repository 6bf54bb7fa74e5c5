"""Rooms with encryption off. `encryption.encryption.Encryption` overrides these steps once it is turned on."""

from channels.errors import Forbidden, Gone
from channels.files import File
from channels.matrix.api import ClientApi, Json
from channels.matrix.content import value_at
from channels.state import State
from config.finding import Finding

ENCRYPTED_TYPE = "m.room.encrypted"
HOW_TO_TURN_ON = "install `draftwire[encryption]` and set `encryption_secret`"
_ROOMS_DIAGNOSED = 50
_MAX_ROOMS = 1000


class Unreadable(Exception):
    """An event that must not be acted on. The message tells its sender why."""

    def __init__(self, why: str, event: Json | None = None) -> None:
        """`event` is what it claims to say, where that is known. It only decides whether the sender is told."""
        super().__init__(why)
        self.event = event


class KeyMissing(Unreadable):
    """The event's key may still come."""


def encrypted_room_key(room: str) -> str:
    """Where the state records that a room is encrypted. That can never be undone."""
    return f"encrypted/{room}"


class Cleartext:
    initial_state: tuple[Json, ...] = ()
    """The settings of a room that the bot makes."""

    def __init__(self, api: ClientApi, state: State) -> None:
        self._api, self.state = api, state
        self._never_encrypted: set[str] = set()

    async def start(self) -> None:
        """Runs before the first poll."""

    async def apply(self, batch: Json) -> None:
        """Takes in the keys and the changes of members in a sync. All is committed when it returns."""

    async def has_key(self, room: str, sender: str, session_id: str) -> bool:
        return False

    async def read(self, room: str, event: Json) -> Json:
        """The event as its sender wrote it. Raises `Unreadable`."""
        return event

    async def read_or_skip(self, room: str, event: Json) -> Json:
        """For earlier messages, with their latest edit. An empty event stands for one that cannot be read."""
        try:
            message = await self.read(room, event) if event else {}
        except Unreadable:
            return {}
        if edit := value_at(dict, event, "unsigned", "m.relations", "m.replace"):
            edit = await self.read_or_skip(room, edit | {"unsigned": {}})
            return message | {"unsigned": {"m.relations": {"m.replace": edit}}}
        return message

    async def event_for(self, room: str, message: Json) -> tuple[str, Json]:
        """The type and the content of the event that carries this message."""
        await self._refuse_if_once_encrypted(room)
        return "m.room.message", message

    async def upload(self, room: str, file: File, timeout_s: float) -> Json:
        """Gives the part of a message that says where the file is."""
        await self._refuse_if_once_encrypted(room)
        return {"url": await self._api.upload(file, timeout_s)}

    async def open_file(self, content: bytes, sealed_key: str) -> bytes:
        raise Gone("the file is encrypted, and encryption is off")

    async def diagnose(self, rooms: list[str]) -> list[Finding]:
        return [
            Finding("warning", f"{room} is encrypted: {HOW_TO_TURN_ON}")
            for room in rooms[:_ROOMS_DIAGNOSED]
            if await self._api.room_state(room, "m.room.encryption") is not None
        ]

    async def _refuse_if_once_encrypted(self, room: str) -> None:
        """A reply that was begun with encryption must not be finished without it."""
        if room in self._never_encrypted:
            return
        if await self.state.read(encrypted_room_key(room)):
            raise Forbidden(f"the room is encrypted, and encryption has been turned off: {HOW_TO_TURN_ON}")
        if len(self._never_encrypted) < _MAX_ROOMS:
            self._never_encrypted.add(room)
