"""Finds or makes the room in which the bot writes to one person alone."""

from collections.abc import Sequence

from channels.errors import Gone
from channels.matrix.api import REFUSALS, ClientApi
from channels.matrix.content import value_at
from config.payloads import Json


async def direct_room(api: ClientApi, bot: str, user: str, initial_state: Sequence[Json]) -> str:
    """The account's `m.direct` data remembers the room. Rooms that others made are not used, as they control those."""
    path = "v3", "user", bot, "account_data", "m.direct"
    try:
        known = await api.call("GET", *path)
    except Gone:
        known = {}
    rooms = value_at(list, known, user)
    if rooms and await _is_for_two(api, rooms[-1], bot, user):
        return str(rooms[-1])
    # Only the bot may invite, so that nobody else comes to read what was meant for one person.
    settings = {"preset": "private_chat", "is_direct": True, "power_level_content_override": {"invite": 100}}
    body = settings | {"invite": [user], "initial_state": initial_state}
    room = value_at(str, await api.call("POST", "v3", "createRoom", body=body), "room_id")
    await api.call("PUT", *path, body=known | {user: [*rooms, room]})
    return room


async def _is_for_two(api: ClientApi, room: str, bot: str, user: str) -> bool:
    try:
        member = await api.call("GET", "v3", "rooms", room, "state", "m.room.member", user)
        joined = await api.call("GET", "v3", "rooms", room, "joined_members")
    except REFUSALS:
        return False
    return member.get("membership") in ("join", "invite") and value_at(dict, joined, "joined").keys() <= {bot, user}
