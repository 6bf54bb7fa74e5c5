"""People's thumbs up and down. Each hangs from the outcome of the job whose answer it judges, and holds no words."""

import time
from collections.abc import Collection
from urllib.parse import unquote

from sqlalchemy import Connection, select

from channels.inbound import Reaction, Thumb
from config.payloads import Json
from gateway.store.keys import key_part
from gateway.store.scope import BotScope, insert_new
from gateway.store.tables import feedback, messages, outcomes

ANSWERS = ("message", "post", "schedule")
"""The kinds of outcome that can be judged. The others show the gateway's own words."""


class Feedback:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def add(self, reaction: Reaction) -> None:
        """A reaction to anything but one of the bot's answers is ignored."""
        key = self._key(reaction)
        shown = messages.c.bot == key["bot"], messages.c.chat == key["chat"], messages.c.author == ""
        answer = (
            select(messages.c.job)
            .join(outcomes)
            .where(*shown, messages.c.id == key_part(reaction.route.reply_to), outcomes.c.kind.in_(ANSWERS))
            # On PostgreSQL the lock keeps the outcome from being deleted before the row refers to it.
            .with_for_update(read=True, key_share=True, of=outcomes)
        )

        def work(db: Connection) -> None:
            if job := db.scalar(answer):
                row = {"job": job, "value": reaction.value, "given_at": time.time()}
                db.execute(insert_new(db, feedback), key | row)

        await self._scope.run(work)

    async def remove(self, reaction: Reaction) -> None:
        await self._scope.run(lambda db: db.execute(feedback.delete().filter_by(**self._key(reaction))))

    async def answers(self, jobs: Collection[int]) -> dict[int, tuple[str, Thumb | None]]:
        """For a private chat. By job, one message of its answer, and the thumb on that answer if there is one."""
        query = (
            select(messages.c.job, messages.c.id, feedback.c.value)
            .outerjoin(feedback, feedback.c.job == messages.c.job)
            .where(messages.c.job.in_(jobs), messages.c.author == "")
        )
        rows = await self._scope.run(lambda db: db.execute(query).all())
        return {row.job: (unquote(row.id), row.value) for row in rows}

    def _key(self, reaction: Reaction) -> dict[str, str]:
        route = reaction.route
        id = reaction.id or f"{route.reply_to}/{reaction.value}"
        named = {"chat": route.identity, "id": id, "person": reaction.sender.id}
        return {"bot": self._scope.bot} | {column: key_part(value) for column, value in named.items()}


def feedback_on(db: Connection, turns: Collection[int]) -> dict[int, Json]:
    """As it is exported. A person counts once, however many of an answer's messages they reacted to."""
    given = select(*feedback.c["job", "person", "value"]).where(feedback.c.job.in_(turns)).order_by(feedback.c.given_at)
    exported: dict[int, Json] = {turn: {"feedback": []} for turn in turns}
    for turn, person, value in dict.fromkeys(db.execute(given)):
        exported[turn]["feedback"].append({"user": unquote(person), "value": value})
    return exported
