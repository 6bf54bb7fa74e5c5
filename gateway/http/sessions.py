"""The sessions of the browsers that have signed in to the pages.

A session counts while it is signed with the present token and has a row in the store. The row is what lets a sign-out
or a new token end it for good, on every replica. While the store is away, each replica goes by what it last saw there,
because that is when the status page is needed most.
"""

import asyncio
import hmac
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from aiohttp import web

from gateway.store import page_sessions
from gateway.store.database import Database, Work

SESSION_COOKIE = "draftwire_session"
SESSION_S = 30 * 86_400
MAX_IN_COOKIE = 5
"""A browser sends a host's cookies to all its ports, so the cookie holds a session for each daemon there."""
MAX_REMEMBERED = 10_000
STORE_TIMEOUT_S = 2.0
T = TypeVar("T")


class StoreAway(Exception):
    """The store could not be asked just now."""


class Sessions:
    def __init__(self, token: Callable[[], str], database: Callable[[], Database | None], suffix: str = "") -> None:
        """`database` gives None until the store is open. `suffix` keeps them apart from those of another token."""
        self.cookie = SESSION_COOKIE + suffix
        self._pages = f"pages{suffix}"
        self._token = token
        self._database = database
        self._live: dict[str, None] = {}
        """The ids that the store had when it was last asked, oldest first."""

    def has_one(self, request: web.Request) -> bool:
        """As of the last `refresh`."""
        return any(id in self._live for id in self._signed_ids(request))

    async def refresh(self, request: web.Request) -> None:
        """Asks the store about the request's sessions. Raises `StoreAway`."""
        if ids := self._signed_ids(request):
            stored = await self._in_store(lambda db: page_sessions.existing(db, self._pages, ids))
            for id in ids:
                self._live.pop(id, None)
                if id in stored:
                    self._remember(id)

    async def begin(self, request: web.Request) -> str:
        """Gives the cookie's new value. A session that begins while the store is away ends when it is back."""
        expires_at = int(time.time()) + SESSION_S
        id = f"{expires_at}-{secrets.token_hex(8)}"
        seal = self._signature("stored", id)
        session = f"{id}.{self._signature('session', id)}"
        with suppress(StoreAway):
            await self._in_store(lambda db: page_sessions.add(db, self._pages, id, seal, expires_at))
        self._remember(id)
        return "|".join([session, *self._in_cookie(request)][:MAX_IN_COOKIE])

    async def end(self, request: web.Request) -> str:
        """Gives the cookie's new value. Raises `StoreAway`, and then the session goes on."""
        if ids := self._signed_ids(request):
            await self._in_store(lambda db: page_sessions.remove(db, self._pages, ids))
        for id in ids:
            self._live.pop(id, None)
        return "|".join(session for session in self._in_cookie(request) if session.partition(".")[0] not in ids)

    async def end_those_of_other_tokens(self, database: Database) -> None:
        """Otherwise they would count again if the token were changed back."""
        token = self._token()
        await database.run(
            lambda db: page_sessions.keep_only(db, self._pages, lambda id, seal: seal == _sign(token, "stored", id))
        )

    def _signed_ids(self, request: web.Request) -> list[str]:
        """Of the cookie's sessions that bear this token's signature and have not expired."""
        parts = [session.partition(".") for session in self._in_cookie(request)] if self._token() else []
        signed = [id for id, _, signature in parts if hmac.compare_digest(signature, self._signature("session", id))]
        return [id for id in signed if int(id.partition("-")[0]) > time.time()]

    def _in_cookie(self, request: web.Request) -> list[str]:
        return re.findall(r"[0-9a-f.-]{1,128}", request.cookies.get(self.cookie, ""))[:MAX_IN_COOKIE]

    def _signature(self, purpose: str, id: str) -> str:
        return _sign(self._token(), purpose, id)

    def _remember(self, id: str) -> None:
        self._live[id] = None
        if len(self._live) > MAX_REMEMBERED:
            del self._live[next(iter(self._live))]

    async def _in_store(self, work: Work[T]) -> T:
        database = self._database()
        if not database or database.health.failing:
            raise StoreAway
        try:
            async with asyncio.timeout(STORE_TIMEOUT_S):
                return await database.attempt(work)
        except database.outages as error:  # A timeout is among them, as an `OSError`.
            raise StoreAway from error


def _sign(token: str, purpose: str, id: str) -> str:
    """The store's seal and the cookie's signature differ in `purpose`, so a copy of the store gives no cookie."""
    return hmac.digest(token.encode(errors="backslashreplace"), f"{purpose}/{id}".encode(), "sha256").hex()
