"""One row for each call to a model. Rows hold counts and no text.

The daily limits and `/status` read running totals, because adding up a day's rows for every question would be slow.
Only `save_calls` moves those totals, and by just what it changes in the rows, so the two cannot drift apart.
"""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, or_, select

from gateway.store.counters import DAY_S, NANODOLLARS, adding, of_chat
from gateway.store.keys import key_part
from gateway.store.scope import upsert
from gateway.store.tables import conversations, usage

Purpose = Literal["answer", "summary", "transcription", "speech"]
Grouping = Literal["user", "chat", "model", "day", "channel", "agent"]
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "characters")
TOTALS = ("calls", "failed_calls", "estimated_calls", "unpriced_calls", *_COUNTS, "audio_seconds", "cost_usd")
"""The figures in each row of a report."""


@dataclass(slots=True, kw_only=True)
class Call:
    bot: str
    channel: str
    chat: str
    person: str
    conversation: str
    """Whose totals it adds to. It is not stored, because it may hold the person's id."""
    budgets: tuple[str, ...] = ()
    """The keys of `chats` whose daily totals it adds to. They are not stored either."""
    purpose: Purpose
    job: int | None = None
    agent: str = ""
    provider: str
    model: str
    address: str = ""
    """Of the model's server, for finding its price. It is not stored."""
    id: str = field(default_factory=lambda: f"{time.time_ns():x}{uuid.uuid4().hex[:8]}")
    started_at: float = field(default_factory=lambda: time.time())
    updated_at: float | None = None
    """When it was last heard from, which for a call that has ended is its end."""
    has_ended: bool = False
    """Its counts are final. This is not stored."""
    outcome: Literal["unfinished", "ok", "failed", "stopped"] = "unfinished"
    """A call that a kill cuts off stays unfinished."""
    estimated: bool = True
    input_tokens: int = 0
    """Those that were read from the cache or written to it are among them."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    audio_seconds: float = 0.0
    characters: int = 0
    output_audio_tokens: int = 0
    """Of the output, the part that is sound, which has a price of its own. It is not stored."""
    reported_usd: float | None = None
    """What an outside agent says that it cost."""
    cost_usd: float | None = None
    """None if the price is unknown."""


class Selection(NamedTuple):
    """Which records an operator asks for. What is unset selects all."""

    channel: str | None = None
    chat: str | None = None
    user: str | None = None
    since: float | None = None
    before: float | None = None


_MEASURED = [column.name for column in usage.c if column.name not in ("id", "chat", "person")]
_OLD_ROWS = select(*usage.c["id", "input_tokens", "output_tokens", "cost_usd"]).where(
    usage.c.id.in_(bindparam("ids", expanding=True))
)


def _plus(column: ColumnElement[int], name: str) -> ColumnElement[int]:
    # An estimate may be corrected downward after `/new` has reset the total.
    total = column + bindparam(name)
    return case((total > 0, total), else_=0)


_CHARGE_CONVERSATION = (
    conversations.update()
    .where(conversations.c.key == bindparam("conversation"))
    .values(
        input_tokens=_plus(conversations.c.input_tokens, "read"),
        output_tokens=_plus(conversations.c.output_tokens, "written"),
    )
)


def save_calls(db: Connection, calls: Sequence[Call]) -> None:
    """Adds or corrects their rows. Saving the same counts again changes nothing."""
    now = time.time()
    old = {row.id: row[1:] for row in db.execute(_OLD_ROWS, {"ids": [call.id for call in calls]})}
    db.execute(upsert(db, usage, *_MEASURED), [_row(call) for call in calls])
    today: Counter[tuple[str, str]] = Counter()
    by_conversation: dict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        was_read, was_written, had_cost = old.get(call.id, (0, 0, None))
        read, written = call.input_tokens - was_read, call.output_tokens - was_written
        by_conversation[call.conversation].update(read=read, written=written)
        if call.started_at // DAY_S == now // DAY_S:
            cost = round((call.cost_usd or 0) * NANODOLLARS) - round((had_cost or 0) * NANODOLLARS)
            for whose in ("", f"/{call.person}", *map(of_chat, call.budgets)):
                today[call.bot, f"tokens{whose}"] += read + written
                today[call.bot, f"cost{whose}"] += cost
    # Rows are locked in one order, so that two replicas cannot deadlock.
    if charges := [{"conversation": key, **by} for key, by in sorted(by_conversation.items()) if any(by.values())]:
        db.execute(_CHARGE_CONVERSATION, charges)
    expiry = {"expires_at": (now // DAY_S + 1) * DAY_S, "now": now}
    if counts := [{"bot": bot, "name": name, "amount": n} | expiry for (bot, name), n in sorted(today.items()) if n]:
        db.execute(adding(db.dialect.name), counts)


def _row(call: Call) -> dict[str, Any]:
    row = {column.name: getattr(call, column.name) for column in usage.c}
    return row | {"chat": key_part(call.chat), "person": key_part(call.person)}


def report(db: Connection, by: Grouping, selection: Selection) -> list[dict[str, Any]]:
    """`cost_usd` adds up the calls whose price is known, and is None if only others used anything."""
    row = usage.c
    groups: dict[str, list[ColumnElement[Any]]] = {
        "user": [row.channel, row.person.label("user")],
        "chat": [row.channel, row.chat],
        "model": [row.provider, row.model],
        "day": [(row.started_at // DAY_S).label("day")],
        "channel": [row.channel],
        "agent": [row.agent],
    }
    used_anything = or_(row.outcome != "failed", row.input_tokens + row.output_tokens > 0)
    query = select(
        *groups[by],
        func.count().label("calls"),
        func.count().filter(row.outcome == "failed").label("failed_calls"),
        func.count().filter(row.estimated).label("estimated_calls"),
        func.count().filter(row.cost_usd.is_(None), used_anything).label("unpriced_calls"),
        *(func.sum(row[name]).label(name) for name in (*_COUNTS, "audio_seconds", "cost_usd")),
    )
    query = query.where(*_selected(selection)).group_by(*groups[by]).order_by(*groups[by])
    return [_reported(dict(each)) for each in db.execute(query).mappings()]


def _selected(selection: Selection) -> list[ColumnElement[bool]]:
    row, conditions = usage.c, []
    if selection.channel is not None:
        conditions.append(row.channel == selection.channel)
    if selection.chat is not None:
        conditions.append(row.chat == key_part(selection.chat))
    if selection.user is not None:
        conditions.append(row.person == key_part(selection.user))
    if selection.since is not None:
        conditions.append(row.started_at >= selection.since)
    if selection.before is not None:
        conditions.append(row.started_at < selection.before)
    return conditions


def _reported(row: dict[str, Any]) -> dict[str, Any]:
    # PostgreSQL gives the sum of integers as a decimal.
    row |= {name: int(row[name]) for name in _COUNTS}
    row |= {name: unquote(row[name]) or None for name in ("user", "chat") if name in row}
    if "day" in row:
        row["day"] = datetime.fromtimestamp(int(row["day"]) * DAY_S, UTC).date().isoformat()
    is_unknown = not row["cost_usd"] and row["unpriced_calls"]
    row["cost_usd"] = None if is_unknown else round(row["cost_usd"] or 0.0, 9)
    row["audio_seconds"] = round(row["audio_seconds"], 1)
    return row
