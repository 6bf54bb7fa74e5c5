"""The strangers who have asked to use a bot, and what its admins decided."""

import secrets
import time
from typing import Literal, NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection, func, select

from channels.inbound import Route, Sender
from gateway.store import codec
from gateway.store.counters import DAY_S, Counters
from gateway.store.keys import key_part, storable
from gateway.store.scope import AnyRow, BotScope
from gateway.store.tables import pairings

REQUESTS_AN_HOUR = 10
MAX_WAITING = 50
WAITS_FOR_S = 7 * DAY_S

PairingState = Literal["waiting", "admitted", "refused"]


class Pairing(NamedTuple):
    code: str
    """Names it in a button, which has no room for every platform's ids."""
    person: Sender
    state: PairingState
    route: Route | None
    """Where to tell the person that they have been admitted."""
    job: int
    """The job that made the request."""


class Pairings:
    def __init__(self, scope: BotScope, counters: Counters) -> None:
        self._scope = scope
        self._counters = counters
        self._of_bot = pairings.c.bot == scope.bot

    async def admits(self, user: str) -> bool:
        query = select(pairings.c.state).where(self._of_bot, pairings.c.person == key_part(user))
        return bool(await self._scope.run(lambda db: db.scalar(query)) == "admitted")

    async def request(self, person: Sender, route: Route | None, job: int) -> Pairing | None:
        """Gives the person's pairing, which is new only if they had none. None if too many have asked lately."""
        key = {"bot": self._scope.bot, "person": key_part(person.id)}
        known = select(pairings).where(self._of_bot, pairings.c.person == key["person"])
        waiting = select(func.count()).where(self._of_bot, pairings.c.state == "waiting")

        def work(db: Connection) -> Pairing | None:
            if row := db.execute(known).first():
                return _read(row)
            now = time.time()
            # The counter's row is locked from here on, so requests that come together are counted one by one.
            if self._counters.add(db, "pairing requests", 1, now + 3600) > REQUESTS_AN_HOUR:
                return None
            if not db.execute(known).first() and (db.scalar(waiting) or 0) < MAX_WAITING:
                values = {"name": storable(person.name), "code": secrets.token_hex(4), "state": "waiting", "job": job}
                values |= {"route": codec.ROUTE.dump(route) if route else None, "changed_at": now}
                values |= {"language": storable(person.language)}
                db.execute(pairings.insert(), key | values)
            row = db.execute(known).first()
            return _read(row) if row else None

        return await self._scope.run(work)

    async def withdraw(self, code: str) -> None:
        gone = pairings.delete().where(self._of_bot, pairings.c.code == code, pairings.c.state == "waiting")
        await self._scope.run(lambda db: db.execute(gone))

    async def decide(self, code_or_id: str, state: PairingState) -> Pairing | None:
        """Gives the pairing as it was before."""
        named = (pairings.c.code == key_part(code_or_id.lower())) | (pairings.c.person == key_part(code_or_id))

        def work(db: Connection) -> Pairing | None:
            if not (row := db.execute(select(pairings).where(self._of_bot, named)).first()):
                return None
            change = pairings.update().where(self._of_bot, pairings.c.person == row.person)
            db.execute(change.values(state=state, changed_at=time.time()))
            return _read(row)

        return await self._scope.run(work)

    async def all(self) -> list[Pairing]:
        query = select(pairings).where(self._of_bot).order_by(pairings.c.changed_at)
        return [_read(row) for row in await self._scope.run(lambda db: db.execute(query).all())]


def _read(row: AnyRow) -> Pairing:
    route = codec.ROUTE.load(row.route) if row.route else None
    return Pairing(row.code, Sender(unquote(row.person), row.name, language=row.language), row.state, route, row.job)
