"""Reads the part of a transcript that the model is given: its summary, and the latest turns that fit a window."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import structlog
from sqlalchemy import Connection, bindparam, select

from gateway.store import codec
from gateway.store.errors import UnreadableRow
from gateway.store.records import (
    Conversation,
    History,
    Summary,
    TurnRecord,
    Window,
)
from gateway.store.tables import (
    is_in_history,
    items,
    sources,
    summaries,
    turns,
)
from gateway.store.turn_rows import (
    TOLD_SOURCES,
    read_turn,
    sources_by_turn,
)

TURNS_IN_PAGE = 128
TURNS_BESIDE_WINDOW = 4
"""The latest turns count for nothing, so that one long turn does not hide those that no summary holds yet."""
log = structlog.get_logger()

_SUMMARY = select(summaries).where(summaries.c.conversation == bindparam("conversation"))
_IN_SPAN = (
    turns.c.conversation == bindparam("conversation"),
    turns.c.sequence > bindparam("after"),
    turns.c.sequence <= bindparam("through"),
    is_in_history,
)
_PAGE = (
    select(*(column for column in turns.c if column is not turns.c.exchange))
    .where(*_IN_SPAN)
    .order_by(turns.c.sequence.desc())
    .limit(TURNS_IN_PAGE)
    .subquery()
)
_HISTORY = (
    select(_PAGE, items)
    .join_from(_PAGE, items, items.c.turn == _PAGE.c.id)
    .order_by(_PAGE.c.sequence.desc(), items.c.position)
)
_HISTORY_SOURCES = TOLD_SOURCES.where(sources.c.turn.in_(bindparam("turns", expanding=True)))


def read_history(
    db: Connection, conversation: str, known: Conversation, window: Window, base: int | None = None
) -> History:
    """As it was when the conversation had the sequence `base`, or else as it is now."""
    base = known.sequence if base is None else base
    if not base:
        return History(rewrites=known.rewrites)
    summary = Summary()
    if stored := db.execute(_SUMMARY, {"conversation": conversation}).first():
        try:
            summary = codec.SUMMARY.load(stored.summary)
        except UnreadableRow as error:
            log.error("unreadable row set aside", table=summaries.name, row=conversation, cause=str(error))
        summary = replace(summary, through=stored.through)
    history = History(summary, [], known.images_after, known.rewrites)
    room = window.size
    for record in _latest_first(db, conversation, summary.through, base):
        history.turns.append(record)
        if len(history.turns) > TURNS_BESIDE_WINDOW and (room := room - window.measure(record)) < 0:
            break
    history.turns.reverse()
    return history


def _latest_first(db: Connection, conversation: str, after: int, through: int) -> Iterator[TurnRecord]:
    """The turns of the history between two sequences. A page is read only when its first turn is asked for."""
    while True:
        found = db.execute(_HISTORY, {"conversation": conversation, "after": after, "through": through}).all()
        page = [list(rows) for _, rows in groupby(found, key=lambda row: row.id)]
        told = sources_by_turn(db.execute(_HISTORY_SOURCES, {"turns": [rows[0].id for rows in page]}))
        for rows in page:
            if record := read_turn(db, rows[0], rows, whole=False):
                record.sources = told.get(record.id, ())
                yield record
        if len(page) < TURNS_IN_PAGE:
            return
        through = found[-1].sequence - 1
