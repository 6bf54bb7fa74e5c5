"""What became of each job, why, and how long it took. A row holds ids and times, and none of anybody's words.

A row is made in the transaction that stores its job, and completed in the one that closes it. It outlasts the job, and
the chat messages that asked or show the job hang from it.
"""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, Text, bindparam, literal, select

from channels.inbound import Inbound, Route
from gateway.job import OCCURRENCE_PREFIX, Command, Job, Notice, Outcome, Post, Question, run_id
from gateway.store.keys import key_part, storable
from gateway.store.scope import BotScope, Insert, insert_for, insert_new
from gateway.store.tables import approvers, messages, outcomes, turns

Kind = Literal["message", "command", "post", "schedule", "aside"]
"""An `aside` is something that the gateway says about another job."""
MAX_CAUSE_CHARS = 500

_ADD = outcomes.insert()
_END = outcomes.update().where(outcomes.c.job == bindparam("entry"))


class StoredMessage(NamedTuple):
    job: int
    """Also the id of its turn, if it has one."""
    is_own: bool
    """The bot wrote it."""


class Outcomes:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def refuse(self, job: Job, cause: str) -> None:
        """For what is not stored as a job: a message that is refused in silence, or a schedule's skipped run."""
        now = time.time()
        row = self._row(job, _kind_of(job)) | {"outcome": "refused", "received_at": now, "ended_at": now}
        await self._scope.run(lambda db: db.execute(_ADD, row | {"cause": storable(cause[:MAX_CAUSE_CHARS])}))

    async def note_approver(self, turn: int, after: int, call: str, person: str) -> None:
        """Does nothing for a turn that has been erased meanwhile."""
        values = map(literal, (after, key_part(call), self._scope.bot, key_part(person)))
        row = select(turns.c.id, *values).where(turns.c.id == turn)
        await self._scope.run(lambda db: db.execute(insert_new(db, approvers).from_select(list(approvers.c), row)))

    async def message(self, route: Route, id: str) -> StoredMessage | None:
        query = select(messages).where(*self._named(route, [id]))
        row = await self._scope.run(lambda db: db.execute(query).first())
        return StoredMessage(row.job, not row.author) if row else None

    async def unclaimed(self, route: Route, ids: Sequence[str]) -> list[str]:
        """Those of a chat's messages that belong to no job."""
        query = select(messages.c.id).where(*self._named(route, ids))
        claimed = await self._scope.run(lambda db: set(db.scalars(query)))
        return [id for id in ids if key_part(id) not in claimed]

    async def newest_before(self, route: Route, at: float) -> int:
        """Where ids are rising numbers: the highest that the chat is known to have had by then, or 0."""
        here = messages.c.bot == self._scope.bot, messages.c.chat == key_part(route.identity)
        was_there = (outcomes.c.ended_at < at) | ((messages.c.author != "") & (outcomes.c.received_at < at))
        query = select(messages.c.id).join_from(messages, outcomes).where(*here, was_there)
        ids = await self._scope.run(lambda db: db.scalars(query.order_by(messages.c.job.desc()).limit(20)).all())
        return max((int(id) for id in ids if id.isdecimal()), default=0)

    async def trust_in(self, route: Route, ids: Collection[str]) -> dict[str, bool]:
        """For those of the bot's messages that are known, whether the reply that they show can be trusted."""
        query = (
            select(messages.c.id, outcomes.c.untrusted).join_from(messages, outcomes).where(*self._named(route, ids))
        )
        rows = await self._scope.run(lambda db: db.execute(query).all())
        return {unquote(row.id): not row.untrusted for row in rows}

    def begin(self, db: Connection, job: Job, asked: Inbound | None, *, is_aside: bool) -> None:
        """`asked` is the chat message that the job was made from."""
        if not isinstance(job, Question | Command | Post | Notice):
            return
        row = self._row(job, "aside" if is_aside else _kind_of(job))
        db.execute(_ADD, row | {"job": job.id, "outcome": "waiting", "received_at": job.received_at})
        if asked and asked.id:
            message = {"bot": row["bot"], "chat": row["chat"], "id": key_part(asked.id), "author": row["person"]}
            db.execute(insert_new(db, messages), message | {"job": job.id})

    def merge(self, db: Connection, merged: Sequence[Job], into: Job) -> None:
        db.execute(messages.update().where(messages.c.job.in_([job.id for job in merged])).values(job=into.id))

    def end(
        self,
        db: Connection,
        job: Job,
        outcome: Outcome,
        cause: str = "",
        first_words_at: float | None = None,
        writes: Mapping[str, int] | None = None,
    ) -> None:
        if isinstance(job, Question) and job.messages[0].overheard and outcome == "dropped":
            # It turned out not to be meant for the bot.
            db.execute(outcomes.delete().where(outcomes.c.job == job.id))
            return
        times = {"started_at": job.started_at, "answered_at": job.answered_at, "first_words_at": first_words_at}
        row = {"entry": job.id, "outcome": outcome, "cause": storable(cause[:MAX_CAUSE_CHARS]), "ended_at": time.time()}
        db.execute(_END, row | times | {"untrusted": job.untrusted, "writes": json.dumps(writes) if writes else None})

    def set_aside(self, db: Connection, job_id: int) -> None:
        row = {"outcome": "failed", "cause": "its stored job could not be read", "ended_at": time.time()}
        db.execute(_END, row | {"entry": job_id})

    def _row(self, job: Job, kind: Kind) -> dict[str, object]:
        bot = self._scope.bot
        whose = {"chat": key_part(job.route.identity), "person": key_part(job.author.id)}
        return {"bot": bot, "run": run_id(bot, job), "kind": kind, **whose}

    def _named(self, route: Route, ids: Collection[str]) -> list[ColumnElement[bool]]:
        here = messages.c.bot == self._scope.bot, messages.c.chat == key_part(route.identity)
        return [*here, messages.c.id.in_([key_part(id) for id in ids])]


def note_shown(db: Connection, job_id: int, ids: Collection[str]) -> None:
    """The job takes these messages, also from the answer that it replaces."""
    if ids:
        db.execute(_claiming(db.dialect.name), [{"entry": job_id, "message": key_part(id)} for id in ids])


@cache
def _claiming(dialect: str) -> Insert:
    values = select(outcomes.c.bot, outcomes.c.chat, bindparam("message", type_=Text), outcomes.c.job, literal(""))
    insert = insert_for(dialect, messages)
    insert = insert.from_select(list(messages.c), values.where(outcomes.c.job == bindparam("entry")))
    return insert.on_conflict_do_update(index_elements=list(messages.primary_key), set_={"job": insert.excluded.job})


def _kind_of(job: Job) -> Kind:
    if job.from_chat:
        return "command" if isinstance(job, Command) else "message"
    return "schedule" if job.key.startswith(OCCURRENCE_PREFIX) else "post"
