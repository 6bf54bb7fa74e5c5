"""The browsers that are signed in to the pages. Every replica shares them.

`pages` names the rows' owner in `channel_state`. It is no bot's id, because each of those has a colon.
"""

import time
from collections.abc import Callable, Collection

from sqlalchemy import Connection, select

from gateway.store.scope import upsert
from gateway.store.tables import channel_state

_state = channel_state.c


def add(db: Connection, pages: str, id: str, seal: str, expires_at: float) -> None:
    row = {"bot": pages, "key": id, "value": seal, "expires_at": expires_at}
    db.execute(upsert(db, channel_state, "value", "expires_at"), row)


def existing(db: Connection, pages: str, ids: Collection[str]) -> set[str]:
    query = select(_state.key).where(_state.bot == pages, _state.key.in_(ids), _state.expires_at > time.time())
    return set(db.scalars(query))


def remove(db: Connection, pages: str, ids: Collection[str]) -> None:
    db.execute(channel_state.delete().where(_state.bot == pages, _state.key.in_(ids)))


def keep_only(db: Connection, pages: str, is_kept: Callable[[str, str], bool]) -> None:
    """`is_kept` is given each session's id and seal."""
    for row in db.execute(select(_state.key, _state.value).where(_state.bot == pages)).all():
        if not is_kept(row.key, row.value):
            remove(db, pages, [row.key])
