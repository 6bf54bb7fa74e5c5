"""The tools that a person may have run in a conversation without anyone being asked again."""

import time
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection, select

from gateway.store.conversations import was_cleared_since
from gateway.store.keys import key_part, storable
from gateway.store.scope import BotScope, upsert
from gateway.store.tables import grants


class Grant(NamedTuple):
    tool: str
    asker: str
    asker_name: str
    approver: str


class Grants:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def of(self, conversation: str) -> list[Grant]:
        query = select(grants).where(grants.c.conversation == conversation).order_by(grants.c.asker, grants.c.tool)
        rows = await self._scope.run(lambda db: db.execute(query).all())
        return [Grant(unquote(row.tool), unquote(row.asker), row.asker_name, row.approver) for row in rows]

    def add(self, db: Connection, conversation: str, base: int, new: Sequence[Grant]) -> None:
        """`base` is that of the turn that asked. If `/new` has come since, nothing is granted."""
        if was_cleared_since(db, conversation, base):
            return
        for grant in new:
            key = {"conversation": conversation, "asker": key_part(grant.asker), "tool": key_part(grant.tool)}
            values = {"asker_name": storable(grant.asker_name), "approver": grant.approver, "granted_at": time.time()}
            db.execute(upsert(db, grants, *values), key | values)
