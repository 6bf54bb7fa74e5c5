"""Lists the stored outcomes for the operator, newest first. Each is an entry.

No filter may make the store read a large table whole. So one index drives a search, one page looks at a bounded stretch
of that index, and the other filters sift the stretch. A page may therefore be empty and still have a next one.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, func, or_, select

from config.payloads import Json
from config.redaction import redact_error
from gateway.store.keys import UNKNOWN_AUTHOR, key_part, storable
from gateway.store.scope import AnyRow
from gateway.store.tables import chats, feedback, outcomes
from gateway.store.usage import Selection

PAGE = 50
STRETCH = 10_000
_row = outcomes.c
is_listed = _row.kind != "aside"
_NEWEST_FIRST = _row.received_at.desc(), _row.id.desc()
_PRESENT_CHAT = select(chats.c.id).where(chats.c.bot == _row.bot, chats.c.identity == _row.chat).scalar_subquery()


def _thumbs(value: str) -> ColumnElement[int]:
    """How many people gave an entry this one."""
    given = feedback.c.job == _row.job, feedback.c.value == storable(value)
    return select(func.count(feedback.c.person.distinct())).where(*given).scalar_subquery()


ENTRIES = select(
    outcomes,
    func.coalesce(_PRESENT_CHAT, _row.chat).label("present_chat"),
    *(_thumbs(value).label(value) for value in ("up", "down")),
)


class ActivityFilter(NamedTuple):
    """What is unset selects all."""

    selection: Selection = Selection()
    outcome: str | None = None
    cause: str | None = None
    """Any part of it."""
    run: str | None = None
    feedback: str | None = None
    """`up` or `down`, which at least one person gave."""


class Cursor(NamedTuple):
    """The next page begins after this entry."""

    received_at: float
    id: int


def page_of(
    db: Connection, names: Mapping[str, str], search: ActivityFilter, after: Cursor | None = None, size: int = PAGE
) -> tuple[list[AnyRow], Cursor | None]:
    """Also gives where the next page begins, if there may be one. `names` gives each bot's channel."""
    selection = search.selection
    wanted = {"run": search.run, "person": selection.user, "chat": selection.chat, "outcome": search.outcome}
    exact = [(_row[name], key_part(value)) for name, value in wanted.items() if value is not None]
    exact = [(column, _identity(db, value) if column is _row.chat else value) for column, value in exact]
    stretch = [column == value for column, value in exact[:1]]
    # As an expression a column has no index, so the database cannot prefer a worse one.
    sifted = [column + "" == value for column, value in exact[1:]]
    if selection.since is not None:
        stretch.append(_row.received_at >= selection.since)
    if selection.before is not None and not after:
        stretch.append(_row.received_at < selection.before)
    if after:
        stretch += [
            _row.received_at <= after.received_at,
            or_(_row.received_at < after.received_at, _row.id < after.id),
        ]
    if selection.channel is not None:
        sifted.append(_row.bot.in_([bot for bot, name in names.items() if name == selection.channel]))
    if search.cause:
        sifted.append(_row.cause.icontains(storable(search.cause), autoescape=True))
    if search.feedback:
        sifted.append(_thumbs(search.feedback) > 0)
    return _read(db, stretch, sifted, size)


def _read(
    db: Connection, stretch: list[ColumnElement[bool]], sifted: list[ColumnElement[bool]], size: int
) -> tuple[list[AnyRow], Cursor | None]:
    times = select(_row.received_at).where(*stretch).order_by(_row.received_at.desc())
    edge = db.scalar(times.offset(STRETCH).limit(1))
    # It comes first, because of two lower bounds SQLite searches by the first.
    within = [] if edge is None else [_row.received_at >= edge]
    rows = db.execute(
        ENTRIES.where(*within, *stretch, *sifted, is_listed).order_by(*_NEWEST_FIRST).limit(size + 1)
    ).all()
    if len(rows) > size:
        return list(rows[:size]), Cursor(rows[size - 1].received_at, rows[size - 1].id)
    return list(rows), None if edge is None else Cursor(edge, 0)


def entry(db: Connection, id: int) -> AnyRow | None:
    return db.execute(ENTRIES.where(_row.id == id)).first()


def _identity(db: Connection, chat: str) -> str:
    """A chat that has moved is found under either of its ids."""
    identity: str | None = db.scalar(select(chats.c.identity).where(chats.c.id == chat).limit(1))
    return identity or chat


def described(row: AnyRow, names: Mapping[str, str]) -> Json:
    """A row of `ENTRIES` in the format that docs/operating/monitoring.md promises. It holds none of anybody's words."""
    person = unquote(row.person)
    return {
        "time": iso_time(row.received_at),
        "channel": names.get(row.bot, row.bot),
        "chat": unquote(row.present_chat),
        "user": None if person in ("", UNKNOWN_AUTHOR) else person,
        "run": row.run or None,
        "kind": row.kind,
        "outcome": row.outcome,
        "cause": redact_error(row.cause) or None,
        "thumbs_up": row.up,
        "thumbs_down": row.down,
    }


def iso_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
