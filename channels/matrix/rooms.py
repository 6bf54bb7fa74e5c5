"""What the adapter knows of its rooms: who is in them, and which messages were deleted."""

from collections import deque

from channels.matrix.api import Api, Json
from channels.matrix.events import Room, field

MAX_ROOMS = 1000
MAX_REDACTIONS = 1000


class Rooms:
    def __init__(self, api: Api, bot: str) -> None:
        self._api, self.bot = api, bot
        self._members: dict[str, dict[str, str]] = {}
        self.redacted: deque[str] = deque(maxlen=MAX_REDACTIONS)
        """A homeserver accepts an edit of a redacted message, though no client shows it."""

    async def get(self, room: str) -> Room:
        members = self._members.pop(room, None)
        if members is None:
            answer = await self._api.call("GET", "v3", "rooms", room, "joined_members")
            members = {user: field(str, profile, "display_name") for user, profile in answer["joined"].items()}
        self._members[room] = members
        if len(self._members) > MAX_ROOMS:
            self.forget(next(iter(self._members)))
        return Room(room, self.bot, members)

    def forget(self, room: str) -> None:
        self._members.pop(room, None)

    def note(self, room: str, event: Json) -> None:
        if event["type"] == "m.room.redaction":
            # Room version 11 moved the key into the content.
            self.redacted.append(field(str, event, "redacts") or field(str, event, "content", "redacts"))
        elif event["type"] == "m.room.member" and "state_key" in event and room in self._members:
            if event["content"].get("membership") == "join":
                self._members[room][event["state_key"]] = field(str, event, "content", "displayname")
            else:
                self._members[room].pop(event["state_key"], None)
