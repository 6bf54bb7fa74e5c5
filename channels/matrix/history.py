"""Fetches what came before a message. Every list here is newest first, as the homeserver gives it."""

from collections.abc import AsyncGenerator

import orjson

from channels.matrix.api import REFUSALS, ClientApi
from channels.matrix.cleartext import Cleartext
from channels.matrix.events import MESSAGE_TYPES, replied_to, with_edit
from config.payloads import Json

MAX_PAGES = 5
PAGE = 100
FIRST_EVENT = "m.room.create"
"""It is asked for too, because nothing else shows without a further call that a room holds no more."""


async def thread_before(api: ClientApi, room: str, root: str, event_id: str, limit: int) -> list[Json]:
    # This asks for more than `limit`, because the bot's own messages and later ones are among them.
    events, has_more = await _relations(api, room, root, "m.thread", 2 * limit + 20)
    before = _before(event_id, events)
    return before if has_more else [*before, await api.event(room, root)]


async def reply_chain(api: ClientApi, room: str, parent: str, limit: int) -> list[Json]:
    events: list[Json] = []
    # Every other message in a chain is usually the bot's.
    while parent and len(events) < 2 * limit:
        events.append(await api.event(room, parent))
        parent = replied_to(events[-1])
    return events


async def timeline_before(api: ClientApi, room: str, event_id: str, bot: str) -> AsyncGenerator[list[Json], None]:
    """A few pages of what others wrote. The bot's events are filtered out, or its edits would fill the pages."""
    types = [*MESSAGE_TYPES, FIRST_EVENT]
    wanted = orjson.dumps({"types": types, "not_senders": [bot], "lazy_load_members": True}).decode()
    query = {"limit": str(PAGE), "filter": wanted}
    context = await api.call("GET", "v3", "rooms", room, "context", event_id, query=query)
    page, token = context.get("events_before", []), context.get("start")
    yield page
    for _ in range(MAX_PAGES):
        if not token or any(event.get("type") == FIRST_EVENT for event in page):
            return
        answer = await api.call("GET", "v3", "rooms", room, "messages", query=query | {"dir": "b", "from": token})
        page, token = answer["chunk"], answer.get("end")
        yield page


async def wording_before(api: ClientApi, codec: Cleartext, room: str, original: Json, edit_id: str) -> Json:
    """The message as it read just before this edit."""
    try:
        edits, _ = await _relations(api, room, original["event_id"], "m.replace", 20)
    except REFUSALS:
        return original
    for edit in _before(edit_id, edits):
        if reworded := with_edit(original, await codec.read_or_skip(room, edit)):
            return reworded
    return original


async def _relations(api: ClientApi, room: str, event_id: str, rel_type: str, limit: int) -> tuple[list[Json], bool]:
    """The events that relate to this one, and whether there are older ones."""
    query = {"dir": "b", "limit": str(limit)}
    answer = await api.call("GET", "v1", "rooms", room, "relations", event_id, rel_type, query=query)
    return answer["chunk"], bool(answer.get("next_batch"))


def _before(event_id: str, events: list[Json]) -> list[Json]:
    ids = [event["event_id"] for event in events]
    return events[ids.index(event_id) + 1 :] if event_id in ids else []
