"""Which API client posted which job. It answers a repeated request and a question about a message's state."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from gateway.job import Job
from gateway.store.bot_store import BotStore
from gateway.store.counters import Counters
from gateway.store.database import Database
from gateway.store.inbox import Arrival
from gateway.store.scope import BotScope, insert_new
from gateway.store.tables import api_messages, inbox, is_pending, open_texts

State = Literal["queued", "open", "delivered", "failed"]

_WITH_JOBS = api_messages.join(inbox, inbox.c.id == api_messages.c.job).outerjoin(
    open_texts, open_texts.c.job == api_messages.c.job
)
_FIND = (
    select(api_messages, *inbox.c["bot", "state", "failure"], open_texts.c.state.label("text_state"))
    .select_from(_WITH_JOBS)
    .where(api_messages.c.id == bindparam("message"))
)
_COUNT_WAITING = (
    select(func.count(), func.count().filter(open_texts.c.state == "open"))
    .select_from(api_messages.outerjoin(open_texts, open_texts.c.job == api_messages.c.job))
    .where(
        api_messages.c.client == bindparam("client"),
        api_messages.c.job.in_(select(inbox.c.id).where(is_pending).correlate(None)),
    )
)


class ApiMessage(NamedTuple):
    client: str
    channel: str
    chat: str
    request: str
    """A hash of the request that made it."""
    bot: str = ""
    job: int = 0
    state: State = "queued"
    failure: str = ""


class Load(NamedTuple):
    """What one client has asked for lately."""

    this_minute: int
    waiting: int
    open: int


class ApiMessages:
    def __init__(self, database: Database) -> None:
        # A client's rate is counted across bots, so its counter belongs to none of them.
        self._scope = BotScope(database, "api")
        self._counters = Counters(self._scope)

    async def find(self, message_id: str) -> ApiMessage | None:
        return await self._scope.run(lambda db: self.read(db, message_id))

    def read(self, db: Connection, message_id: str) -> ApiMessage | None:
        if not (row := db.execute(_FIND, {"message": message_id}).first()):
            return None
        waiting: State = "open" if row.text_state == "open" else "queued"
        state: State = row.state if row.state in ("delivered", "failed") else waiting
        return ApiMessage(row.client, row.channel, row.chat, row.request, row.bot, row.job, state, row.failure or "")

    async def add(
        self,
        store: BotStore,
        message_id: str,
        message: ApiMessage,
        arrival: Arrival,
        open_text: str | None,
        admits: Callable[[Load], bool],
    ) -> Job | ApiMessage | Load:
        """Gives the new job, or the message that has taken this id, or the client's load if `admits` refuses that."""
        row = {name: getattr(message, name) for name in ("client", "channel", "chat", "request")}

        def work(db: Connection) -> Job | ApiMessage | Load:
            counts = db.execute(_COUNT_WAITING, {"client": message.client}).one()
            load = Load(self._counters.read(db, message.client), *counts)
            # While another replica is taking the id, the insert waits for that transaction.
            if not admits(load) or db.scalar(insert_new(db, api_messages, "id"), row | {"id": message_id}) is None:
                return self.read(db, message_id) or load
            job = store.inbox.store(db, arrival, advance=False)
            assert job, "an id is forgotten only together with its job"
            db.execute(api_messages.update().where(api_messages.c.id == message_id).values(job=job.id))
            self._counters.add(db, message.client, 1, expires_at=(time.time() // 60 + 1) * 60)
            if open_text is not None:
                store.open_texts.add(db, job.id, open_text)
            return job

        return await self._scope.run(work)
