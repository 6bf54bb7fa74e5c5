"""What the activity page shows. It holds what people wrote, so only `server.admin_token` opens it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

from aiohttp import web
from sqlalchemy import Connection

from config.payloads import Json
from config.schema.channels import ChannelSettings
from gateway.http.host import Host
from gateway.store import activity
from gateway.store.activity import ActivityFilter, Cursor
from gateway.store.platform_state import noted_channel_names
from gateway.store.timeline import preview, timeline, visible_turns
from gateway.store.usage import Selection

MAX_ID = 2**63


async def report(host: Host, query: Mapping[str, str]) -> web.Response:
    """A page of the list or, with `entry`, one entry's timeline."""
    database, channels = host.services.database, host.services.settings.channels
    asked = {name: value.strip() for name, value in query.items() if value.strip()}
    try:
        if "entry" in asked:
            work = partial(_entry, _id(asked["entry"]), channels)
        else:
            work = partial(_page, _search(asked), _cursor(asked.get("after")), channels)
    except (ValueError, OverflowError):
        why = "This address is not understood. Write a time like 2026-03-01T10:05Z, and an entry as its number."
        return web.Response(status=400, text=why)
    if not host.serving or database.health.failing:
        return web.Response(status=503, text="The store is unavailable.")
    try:
        found = await database.read(work)
    except database.outages:
        return web.Response(status=503, text="The store is unavailable.")
    return web.json_response(found) if found else web.Response(status=404, text="There is no such entry any more.")


def _search(asked: Mapping[str, str]) -> ActivityFilter:
    since, until = (_moment(asked[name]) if name in asked else None for name in ("since", "until"))
    selection = Selection(asked.get("channel"), asked.get("chat"), asked.get("user"), since, until)
    return ActivityFilter(selection, asked.get("outcome"), asked.get("cause"), asked.get("run"), asked.get("feedback"))


def _moment(text: str) -> float:
    """One with no zone is in UTC."""
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _cursor(text: str | None) -> Cursor | None:
    if not text:
        return None
    at, _, id = text.partition("_")
    return Cursor(float(at), _id(id))


def _id(text: str) -> int:
    if not 0 <= (id := int(text)) < MAX_ID:
        raise ValueError
    return id


def _page(
    search: ActivityFilter, after: Cursor | None, channels: Mapping[str, ChannelSettings], db: Connection
) -> Json:
    names = noted_channel_names(db, channels)
    rows, following = activity.page_of(db, names, search, after)
    turns = visible_turns(db, rows, with_items=False)
    entries = [activity.described(row, names) | {"entry": row.id} | preview(turns.get(row.job)) for row in rows]
    return {"entries": entries, "next": following and f"{following.received_at!r}_{following.id}"}


def _entry(id: int, channels: Mapping[str, ChannelSettings], db: Connection) -> Json:
    if not (row := activity.entry(db, id)):
        return {}
    record = visible_turns(db, [row], with_items=True).get(row.job)
    entry = activity.described(row, noted_channel_names(db, channels)) | {"entry": id} | preview(record)
    return entry | {"has_words": bool(record), "timeline": timeline(db, row, record)}
