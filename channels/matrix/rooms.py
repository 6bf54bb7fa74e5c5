"""What the adapter knows of its rooms: who is in them, and which messages were deleted."""

from collections import deque

from channels.caching import remember
from channels.matrix.api import ClientApi
from channels.matrix.content import value_at
from channels.matrix.events import Room
from config.payloads import Json

MAX_ROOMS = 1000
MAX_REDACTIONS = 1000
ROOM_LASTS_S = 60.0
"""How long a room's settings are used. A sync reports each change sooner, so this is for when no sync gets through."""


class RoomCache:
    def __init__(self, api: ClientApi, bot: str) -> None:
        self._api = api
        self.bot = bot
        self._members: dict[str, dict[str, str]] = {}
        self.redacted: deque[str] = deque(maxlen=MAX_REDACTIONS)
        """A homeserver accepts an edit of a redacted message, though no client shows it."""

    async def get(self, room: str) -> Room:
        members = self._members.pop(room, None)
        if members is None:
            answer = await self._api.call("GET", "v3", "rooms", room, "joined_members")
            members = {user: value_at(str, profile, "display_name") for user, profile in answer["joined"].items()}
        remember(self._members, room, members, MAX_ROOMS)
        return Room(room, self.bot, members)

    def forget(self, room: str) -> None:
        self._members.pop(room, None)

    def apply(self, room: str, event: Json) -> None:
        """Takes account of a redaction or a change of members."""
        if event["type"] == "m.room.redaction":
            # Room version 11 moved the key into the content.
            self.redacted.append(value_at(str, event, "redacts") or value_at(str, event, "content", "redacts"))
        elif event["type"] == "m.room.member" and "state_key" in event and room in self._members:
            if event["content"].get("membership") == "join":
                self._members[room][event["state_key"]] = value_at(str, event, "content", "displayname")
            else:
                self._members[room].pop(event["state_key"], None)
