"""People's own accounts on MCP servers, and the sign-ins that lead to them. Every replica shares both.

A sign-in is `open` while its link works. Once somebody has signed in through it, it is `confirming`: it holds their
tokens, and their browser shows a code. The tokens become a connection only when the person to whom the link was sent
gives that code, so whoever gets a forwarded link can neither take an account nor lose one.
"""

import secrets
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, Executable, Table, select

from gateway.store.database import Database
from gateway.store.errors import WrongSecret
from gateway.store.keys import key_part
from gateway.store.scope import BotScope, upsert
from gateway.store.sealing import Sealer
from gateway.store.tables import connections, sign_ins

LINK_LASTS_S = 900
MAX_OPENINGS = 10
"""Mail and chat programs open a link before the person does, so opening it does not use it up."""
CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
CODE = f"[{CODE_LETTERS}]{{4}}-?[{CODE_LETTERS}]{{4}}"


class Account(NamedTuple):
    """One person of one bot, on one server."""

    bot: str
    person: str
    server: str
    """Its name under `tools.mcp`."""


class Connected(NamedTuple):
    address: str
    """A digest of the server's URL, which may hold a key."""
    since: float


class SignIn(NamedTuple):
    link: str
    """The random part of its link."""
    account: Account
    state: Literal["open", "confirming", "connected", "declined"]
    scopes: tuple[str, ...]
    """Those that the server has asked for, beyond the usual ones."""
    command_prefix: str


class Connections:
    """A value that was sealed under another secret counts as missing, since its person can sign in again."""

    def __init__(self, database: Database, sealer: Callable[[], Sealer]) -> None:
        self._database = database
        self._sealer = sealer

    async def of(self, bot: str, person: str) -> dict[str, Connected]:
        """By server."""
        query = select(connections).where(connections.c.bot == bot, connections.c.person == key_part(person))
        rows = await self._database.run(lambda db: db.execute(query.order_by(connections.c.server)).all())
        return {row.server: Connected(row.address, row.connected_at) for row in rows}

    async def tokens(self, account: Account) -> str | None:
        query = select(connections.c.tokens).where(*_is(connections, account))
        return self._unseal(account, await self._database.run(lambda db: db.scalar(query)))

    async def replace_tokens(self, account: Account, expected: str, tokens: str | None) -> bool:
        """Only if `expected` is still there, so a late refresh cannot bring back a removed connection."""
        unchanged = (*_is(connections, account), connections.c.tokens == self._seal(account, expected))
        if tokens is None:
            return await self._changes(connections.delete().where(*unchanged))
        return await self._changes(connections.update().where(*unchanged).values(tokens=self._seal(account, tokens)))

    async def remove(self, account: Account, since: float) -> None:
        """A newer connection than that of `since` stays."""
        await self._changes(connections.delete().where(*_is(connections, account), connections.c.connected_at == since))

    # Signing in

    async def begin(self, account: Account, prefix: str, scopes: tuple[str, ...] = (), job: int | None = None) -> str:
        """Gives the link. A `job` waits for it, and gets the same one again after a crash."""

        def begin(db: Connection) -> str:
            awaited = select(sign_ins.c.link).where(*_is(sign_ins, account), sign_ins.c.waiting_job == job, _is_live())
            if job is not None and (link := db.scalar(awaited)):
                return str(link)
            link = secrets.token_hex(16)
            row = {"link": link, "state": "open", "scopes": " ".join(scopes), "command_prefix": prefix, "openings": 0}
            more = {"flow": self._seal(account, "{}"), "waiting_job": job, "expires_at": time.time() + LINK_LASTS_S}
            db.execute(sign_ins.insert(), _key(account) | row | more)
            return link

        return await self._database.run(begin)

    async def sign_in(self, link: str) -> SignIn | None:
        """None once it has expired."""
        query = select(sign_ins).where(sign_ins.c.link == link, _is_live())
        if not (row := await self._database.run(lambda db: db.execute(query).first())):
            return None
        account = Account(row.bot, unquote(row.person), row.server)
        return SignIn(link, account, row.state, tuple(row.scopes.split()), row.command_prefix)

    async def count_opening(self, link: str) -> bool:
        """False if the link no longer works."""
        openings = sign_ins.c.openings
        return await self._change_open(link, openings < MAX_OPENINGS, openings=openings + 1)

    async def flow(self, sign_in: SignIn) -> str | None:
        """What the OAuth client keeps between sending a browser away and its return."""
        query = select(sign_ins.c.flow).where(sign_ins.c.link == sign_in.link, sign_ins.c.state == "open")
        return self._unseal(sign_in.account, await self._database.run(lambda db: db.scalar(query)))

    async def replace_flow(self, sign_in: SignIn, expected: str, flow: str) -> bool:
        unchanged = sign_ins.c.flow == self._seal(sign_in.account, expected)
        return await self._change_open(sign_in.link, unchanged, flow=self._seal(sign_in.account, flow))

    async def decline(self, link: str) -> None:
        await self._change_open(link, state="declined", flow=None)

    async def hold(self, sign_in: SignIn, address: str, tokens: str) -> str | None:
        """Uses the link up, and gives the code that `confirm` takes. None if it was used up already."""
        code = "".join(secrets.choice(CODE_LETTERS) for _ in range(8))
        held = {"tokens": self._seal(sign_in.account, tokens), "address": address, "code": code}
        is_first = await self._change_open(sign_in.link, state="confirming", flow=None, **held)
        return f"{code[:4]}-{code[4:]}" if is_first else None

    async def confirm(self, bot: str, person: str, code: str) -> str | None:
        """Gives the server that is now connected. None unless the code is of one of this person's own links."""
        own = (sign_ins.c.bot == bot, sign_ins.c.person == key_part(person), _is_live())
        query = select(sign_ins).where(*own, sign_ins.c.code == code.upper().replace("-", "")).with_for_update()

        def confirm(db: Connection) -> str | None:
            if not (row := db.execute(query).first()):
                return None
            if row.state == "connected":
                # A crash makes the command run again, and its answer must be the same.
                kept = select(connections.c.server).where(*_is(connections, Account(bot, person, row.server)))
                return str(row.server) if db.scalar(kept) else None
            values = {"address": row.address, "tokens": row.tokens, "connected_at": time.time()}
            db.execute(upsert(db, connections, *values), _key(Account(bot, person, row.server)) | values)
            done = sign_ins.update().where(sign_ins.c.link == row.link)
            db.execute(done.values(state="connected", tokens=None))
            return str(row.server)

        return await self._database.run(confirm)

    async def _change_open(self, link: str, *conditions: ColumnElement[bool], **values: Any) -> bool:
        is_open = (sign_ins.c.link == link, sign_ins.c.state == "open", _is_live())
        return await self._changes(sign_ins.update().where(*is_open, *conditions).values(**values))

    async def _changes(self, statement: Executable) -> bool:
        return await self._database.run(lambda db: db.execute(statement).rowcount) > 0

    def _seal(self, account: Account, value: str) -> str:
        return self._sealer().seal(_sealed_as(account), value)

    def _unseal(self, account: Account, stored: str | None) -> str | None:
        try:
            return stored and self._sealer().unseal(_sealed_as(account), stored)
        except WrongSecret:
            return None


class SignInWaits:
    """Which of a bot's jobs wait for a sign-in. None of the latest tool calls of such a job has begun."""

    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def includes(self, job: int) -> bool:
        query = select(sign_ins.c.link).where(sign_ins.c.waiting_job == job)
        return await self._scope.run(lambda db: db.scalar(query)) is not None

    async def end(self, job: int) -> None:
        """It needs the bot's lease, so that the calls cannot run both here and on a replica that has taken over."""
        statement = sign_ins.update().where(sign_ins.c.waiting_job == job).values(waiting_job=None)
        await self._scope.run(lambda db: db.execute(statement))


def _sealed_as(account: Account) -> str:
    return "/".join(("connection", *map(key_part, account)))


def _key(account: Account) -> dict[str, Any]:
    return {"bot": account.bot, "person": key_part(account.person), "server": account.server}


def _is(table: Table, account: Account) -> list[ColumnElement[bool]]:
    return [table.c[name] == value for name, value in _key(account).items()]


def _is_live() -> ColumnElement[bool]:
    return sign_ins.c.expires_at > time.time()
