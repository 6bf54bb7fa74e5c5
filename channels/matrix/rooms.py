"""What the adapter knows of its rooms: who is in them, and which messages were deleted.

A room's members are asked for once, and the sync then reports each change. They say who may read a private reply, so
they are relied on only while that sync is in step.
"""

import asyncio
from collections import deque
from weakref import WeakValueDictionary

from channels.caching import remember
from channels.matrix.api import ClientApi
from channels.matrix.content import value_at
from channels.matrix.events import Room
from channels.state import State
from config.payloads import Json

MAX_ROOMS = 1000
MAX_REDACTIONS = 1000
ROOM_LASTS_S = 60.0
"""How long a room's settings are used. A sync reports each change sooner, so this is for when no sync gets through."""


class RoomCache:
    def __init__(self, api: ClientApi, bot: str) -> None:
        self._api = api
        self.bot = bot
        self.in_step = False
        """This process is syncing, and has caught up."""
        self.redacted: deque[str] = deque(maxlen=MAX_REDACTIONS)
        """A homeserver accepts an edit of a redacted message, though no client shows it."""
        self._members: dict[str, dict[str, str]] = {}
        self._state: State | None = None
        self._lookups: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._unchanged: set[str] = set()
        """The rooms that are being looked up, for as long as the sync reports no change that the answer may lack."""

    async def get(self, room: str) -> Room:
        """The room as it is now."""
        return await self.as_synced(room) if self.in_step else Room(room, self.bot, await self._ask(room))

    async def as_synced(self, room: str) -> Room:
        """The room as of the last event that was applied."""
        async with self._lookups.setdefault(room, asyncio.Lock()):
            self._unchanged.add(room)
            try:
                members = self._members[room] if room in self._members else await self._ask(room)
                if room in self._unchanged:
                    remember(self._members, room, members, MAX_ROOMS)
            finally:
                self._unchanged.discard(room)
        return Room(room, self.bot, members)

    async def _ask(self, room: str) -> dict[str, str]:
        answer = await self._api.call("GET", "v3", "rooms", room, "joined_members")
        return {user: value_at(str, profile, "display_name") for user, profile in answer["joined"].items()}

    def has_space_for(self, room: str) -> bool:
        """Whether it is still unknown, and can be kept without another being forgotten."""
        return room not in self._members and len(self._members) < MAX_ROOMS

    def follow(self, state: State) -> None:
        """A sync goes on from the position in `state`. With a new one, another replica may have read some changes."""
        if state is not self._state:
            self.forget_all()
        self._state = state

    def forget_all(self) -> None:
        self._members.clear()
        self._unchanged.clear()

    def forget(self, room: str) -> None:
        self._members.pop(room, None)
        self._unchanged.discard(room)

    def apply(self, room: str, event: Json) -> None:
        """Takes account of a redaction or a change of members."""
        if event["type"] == "m.room.redaction":
            # Room version 11 moved the key into the content.
            self.redacted.append(value_at(str, event, "redacts") or value_at(str, event, "content", "redacts"))
        elif event["type"] == "m.room.member" and "state_key" in event:
            if room not in self._members:
                self.forget(room)
            elif event["content"].get("membership") == "join":
                self._members[room][event["state_key"]] = value_at(str, event, "content", "displayname")
            else:
                self._members[room].pop(event["state_key"], None)
