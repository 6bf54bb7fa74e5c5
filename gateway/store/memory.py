"""The facts that an agent keeps for a chat. They outlast `/new` and summaries, and the chat's threads share them."""

from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, select

from channels.inbound import Route
from gateway.job import Job
from gateway.store.keys import key_part, storable
from gateway.store.scope import BotScope
from gateway.store.tables import facts


class Fact(NamedTuple):
    id: int
    author: str
    text: str
    author_name: str
    """As it was when they had the fact saved."""


class Memory:
    """Every method takes the job on whose behalf it acts, which alone decides what can be reached."""

    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def facts(self, job: Job) -> list[Fact]:
        """Oldest first."""
        return await self._scope.run(lambda db: self._read(db, job))

    async def save(self, job: Job, text: str, most: int) -> int | None:
        """Gives the fact's id, also if it was known. None if the chat has `most` facts already."""
        row = {"bot": self._scope.bot, "chat": _place(job.route), "private": job.route.private}
        row |= {"author_name": storable(job.author.name)}
        insert = facts.insert().values(row | {"author": key_part(job.author.id), "text": text}).returning(facts.c.id)

        def work(db: Connection) -> int | None:
            # The calls of one batch run side by side, and must not all take the last place.
            self._scope.lock(db, facts.name)
            known = {fact.text: fact.id for fact in self._read(db, job)}
            if text in known:
                return known[text]
            return db.scalar(insert) if len(known) < most else None

        return await self._scope.run(work)

    async def forget(self, job: Job, ids: Collection[int]) -> None:
        await self._scope.run(lambda db: db.execute(facts.delete().where(*self._reach(job), facts.c.id.in_(ids))))

    def _read(self, db: Connection, job: Job) -> list[Fact]:
        rows = db.execute(select(facts).where(*self._reach(job)).order_by(facts.c.id))
        return [Fact(row.id, unquote(row.author), row.text, row.author_name) for row in rows]

    def _reach(self, job: Job) -> list[ColumnElement[bool]]:
        # On some platforms a private chat keeps its id when it becomes a group, or passes to another person.
        route = job.route
        here = [facts.c.bot == self._scope.bot, facts.c.chat == _place(route), facts.c.private == route.private]
        if route.private and (route.person or job.source != "operator"):
            here.append(facts.c.author == key_part(route.person or job.author.id))
        return here


def _place(route: Route) -> str:
    """A thread that the rest of its chat cannot read has a memory of its own."""
    return key_part(route.identity) + (f"/{key_part(route.thread)}" if route.private_thread else "")
