"""A bot's jobs, from their arrival until the chat shows their outcome."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import structlog
from sqlalchemy import Connection, bindparam, or_, select

from channels.inbound import Inbound, Route
from gateway.job import Job, Notice, Outcome, Question, run_id
from gateway.store import codec
from gateway.store.blobs import SMALL_BYTES, Blobs, release_blobs
from gateway.store.chats import Chats
from gateway.store.conversations import Conversations
from gateway.store.counters import Counters
from gateway.store.database import Work
from gateway.store.errors import UnreadableRow
from gateway.store.keys import conversation_key, key_part, storable
from gateway.store.outcomes import Outcomes, note_shown
from gateway.store.progress import Progress
from gateway.store.scope import AnyRow, BotScope, insert_new, under
from gateway.store.tables import blob_uses, inbox, is_pending

J = TypeVar("J", bound=Job)
log = structlog.get_logger()

_UPDATE = inbox.update().where(inbox.c.id == bindparam("entry"), is_pending)
_REWRITE = _UPDATE.returning(inbox.c.id, inbox.c.progress)
UPDATE_UNANSWERED = _UPDATE.where(inbox.c.state != "answered")
_FIND_RECENT = select(inbox.c.id).where(
    inbox.c.received_at > bindparam("since"),
    inbox.c.conversation == bindparam("conversation"),
    inbox.c.author == bindparam("author"),
)


@dataclass(frozen=True, slots=True)
class Arrival:
    """A new job, with what is stored in the same transaction."""

    job: Job
    cursor: str = ""
    blobs: Mapping[str, bytes] = field(default_factory=dict)
    """The files that came inside it, by hash."""
    per_minute: int | None = None
    """With a limit, it counts toward its author's messages in this minute."""
    if_too_fast: Notice | None = None
    """What is stored in its place past that limit."""
    asked_in: Route | None = None
    """The chat whose cursor it also moves, where it is answered in a new thread."""


class Inbox:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope
        self._blobs = Blobs(scope)
        self._chats = Chats(scope)
        self._conversations = Conversations(scope)
        self._counters = Counters(scope)
        self._outcomes = Outcomes(scope)

    async def receive(self, arrivals: Sequence[Arrival], *, advance: bool = True) -> list[Job]:
        """Gives the jobs that are to be run, which a repeat is not. `advance` moves their conversations' cursors."""

        def work(db: Connection) -> list[Job]:
            return [job for arrival in arrivals if (job := self.store(db, arrival, advance=advance))]

        size = sum(len(content) for arrival in arrivals for content in arrival.blobs.values())
        return await self._scope.run(work, slow=size > SMALL_BYTES)

    async def add(self, job: J) -> J | None:
        """Stores a job that the caller delivers itself. None if it is a repeat, or its topic is no news."""

        def work(db: Connection) -> J | None:
            added = self._insert(db, replace(job, started=True, progress=None), is_aside=True)
            return added if added and self._stays(db, added) else None

        return await self._scope.run(work)

    async def would_take(self, key: str, author: str, per_minute: int) -> bool:
        """Whether a message would be neither a repeat nor past its author's limit."""
        known = select(inbox.c.id).where(inbox.c.bot == self._scope.bot, inbox.c.key == key)

        def work(db: Connection) -> bool:
            return db.scalar(known) is None and self._counters.read(db, f"messages/{author}") < per_minute

        return await self._scope.run(work)

    async def has_asked(self, conversation: str, author: str, within_s: float) -> bool:
        row = {"conversation": conversation, "author": key_part(author), "since": time.time() - within_s}
        return await self._scope.run(lambda db: db.scalar(_FIND_RECENT, row)) is not None

    async def pending_ids(self, *, queued_only: bool = False) -> list[int]:
        query = select(inbox.c.id).where(inbox.c.bot == self._scope.bot, is_pending).order_by(inbox.c.id)
        if queued_only:
            query = query.where(inbox.c.state == "queued")
        return await self._scope.run(lambda db: list(db.scalars(query)))

    async def overtaken_by(self, jobs: Sequence[Job]) -> list[int]:
        """The ids of the earlier jobs that are queued in these jobs' chats, where replicas share the store."""
        if not jobs or not self._scope.shared:
            return []
        chats = {f"{self._scope.bot}/{key_part(job.route.identity)}" for job in jobs}
        earlier = or_(*(under(inbox.c.conversation, chat) for chat in chats)), inbox.c.id < jobs[0].id
        query = select(inbox.c.id).where(inbox.c.bot == self._scope.bot, is_pending, inbox.c.state == "queued")
        return await self._scope.run(lambda db: list(db.scalars(query.where(*earlier))))

    async def load(self, ids: Sequence[int]) -> list[Job]:
        """A row that cannot be read is set aside, so that it costs only its own message."""
        return await self._load(inbox.c.id.in_(ids))

    async def pending_in(self, conversation: str) -> list[Job]:
        return await self._load(inbox.c.conversation == conversation)

    async def start(self, question: Question, merged: Sequence[Job] = ()) -> bool:
        """Counts an attempt. `question` already holds the messages of the `merged` jobs. False if it is done."""
        row: dict[str, object] = {"entry": question.id, "state": "started", "attempts": question.attempts + 1}
        if merged:
            row["job"] = codec.JOB.dump(question)

        def work(db: Connection) -> bool:
            if not db.execute(UPDATE_UNANSWERED, row).rowcount:
                return False
            if merged:
                uploads = [file.blob for message in question.messages for file in message.attachments if file.blob]
                self._blobs.keep(db, question.id, uploads)
                self._outcomes.merge(db, merged, question)
                self._drop(db, merged, "merged", f"answered in the run {run_id(self._scope.bot, question)}")
            return True

        return await self._scope.run(work)

    async def move(self, old: Question, new: Question) -> list[Job]:
        """Ends a question and stores another in its place, with its messages and files."""

        def work(db: Connection) -> list[Job]:
            if not (job := self._insert(db, new)):
                return []
            self._blobs.keep(db, job.id, [file.blob for each in new.messages for file in each.attachments if file.blob])
            self._outcomes.merge(db, [old], job)
            self._drop(db, [old], "merged", f"answered in the run {run_id(self._scope.bot, job)}")
            return [job]

        return await self._scope.run(work)

    async def refund_attempts(self, jobs: Sequence[Job]) -> None:
        """Takes back the attempts that an orderly stop cut short."""
        if rows := [{"entry": job.id, "attempts": job.attempts} for job in jobs]:
            await self._scope.run(lambda db: db.execute(_UPDATE, rows))

    async def rewrite(self, job: J, merged: Sequence[Job] = ()) -> J | None:
        """Stores what a job has become, and gives it with its progress. None if nothing is left to do."""
        row = {"entry": job.id, "state": "answered", "job": codec.JOB.dump(job)}

        def work(db: Connection) -> J | None:
            self._drop(db, merged, "merged")
            stored = db.execute(_REWRITE, row).first()
            if stored and self._stays(db, job):
                return replace(job, started=True, progress=progress_of(stored))
            return None

        return await self._scope.run(work)

    async def save_progress(self, job_id: int, progress: Progress, noted: Collection[str] = ()) -> None:
        """`noted` are the messages that an earlier call has stored, which a long reply has many of."""
        row = {"entry": job_id, "progress": codec.PROGRESS.dump(progress)}
        new = set(progress.all_messages).difference(noted)

        def work(db: Connection) -> None:
            if db.execute(_UPDATE, row).rowcount:
                note_shown(db, job_id, sorted(new))

        await self._scope.run(work)

    async def close(
        self,
        job: Job,
        *,
        delivered: bool = True,
        failure: str = "",
        first_words_at: float | None = None,
        writes: Mapping[str, int] | None = None,
        also: Work[None] | None = None,
    ) -> None:
        """`writes` is None where no delivery was tried. `also` is a further step in the same transaction."""
        outcome, cause = ("answered" if job.outcome == "waiting" else job.outcome), job.cause
        if failure or not delivered:
            outcome, cause = "failed" if delivered or writes is None else "undelivered", failure
        failure = failure or job.failure
        state = "delivered" if delivered and not failure else "failed"
        row = {"entry": job.id, "job": None, "state": state, "failure": storable(failure) or None}

        def work(db: Connection) -> None:
            if db.execute(_UPDATE, row).rowcount:
                self._outcomes.end(db, job, outcome, cause, first_words_at, writes)
            if also:
                also(db)

        await self._scope.run(work)

    async def drop(self, jobs: Sequence[Job], cause: str) -> None:
        """Ends jobs that get no answer, and deletes the files that came with them."""
        await self._scope.run(lambda db: self._drop(db, jobs, "dropped", cause))

    def store(self, db: Connection, arrival: Arrival, *, advance: bool) -> Job | None:
        if self._was_deleted(db, arrival.job) or not (job := self._insert(db, arrival.job)):
            return None
        self._chats.note_audience(db, job.route)
        if not job.from_chat:
            self._conversations.keep_alive(db, job.conversation, job.route)
        elif job.conversation:
            self._conversations.touch(db, job.conversation, job.route, arrival.cursor, advance=advance)
        if route := arrival.asked_in:
            self._conversations.touch(
                db, conversation_key(self._scope.bot, route), route, arrival.cursor, advance=advance
            )
        if arrival.per_minute and arrival.if_too_fast:
            # Someone who has asked too much can still give commands.
            counted = "commands" if job.kind == "command" else "messages"
            sent = self._counters.add(db, f"{counted}/{job.author.id}", 1, job.received_at + 60)
            if sent > arrival.per_minute:
                notice = replace(arrival.if_too_fast, id=job.id, received_at=job.received_at)
                if not self._stays(db, notice):
                    return None
                db.execute(_UPDATE, {"entry": job.id, "job": codec.JOB.dump(notice)})
                return notice
        for blob, content in arrival.blobs.items():
            self._blobs.write(db, job.id, blob, content)
        return job if self._stays(db, job) else None

    def _was_deleted(self, db: Connection, job: Job) -> bool:
        if not (isinstance(job, Question) and job.from_chat and (id := job.messages[0].id)):
            return False
        return self._counters.was_deleted(db, job.route.identity, id)

    def _insert(self, db: Connection, job: J, *, is_aside: bool = False) -> J | None:
        now = time.time()
        row = {
            "bot": self._scope.bot,
            "key": job.key,
            "conversation": job.conversation,
            "author": "" if _is_overheard(job) or not job.from_chat else key_part(job.author.id),
            "job": codec.JOB.dump(job),
            "state": "started" if job.started else "queued",
            "received_at": now,
        }
        job_id = db.scalar(insert_new(db, inbox, "id"), row)
        if job_id is None:
            return None
        job = replace(job, id=job_id, received_at=now)
        self._outcomes.begin(db, job, _asked_by(job), is_aside=is_aside)
        return job

    def _stays(self, db: Connection, job: Job) -> bool:
        """Drops a notice on whose topic the bot has just spoken."""
        if isinstance(job, Notice) and job.quiet_s and not self._counters.is_news(db, job.topic, job.quiet_s):
            db.execute(_UPDATE, {"entry": job.id, "job": None, "state": "delivered"})
            self._outcomes.end(db, job, job.outcome, job.cause)
            return False
        return True

    def _drop(self, db: Connection, jobs: Sequence[Job], outcome: Outcome, cause: str = "") -> None:
        for job in jobs:
            self._outcomes.end(db, job, *((outcome, cause) if job.outcome == "waiting" else (job.outcome, job.cause)))
        if jobs:
            db.execute(_UPDATE, [{"entry": job.id, "job": None, "state": "delivered"} for job in jobs])
            release_blobs(db, blob_uses.c.job.in_([job.id for job in jobs]))
        if outcome == "dropped" and (unasked := [job.id for job in jobs if _is_overheard(job)]):
            # An edit that adds the mention asks under the same key, and must not be taken for a repeat.
            db.execute(inbox.delete().where(inbox.c.id.in_(unasked)))

    async def _load(self, condition: Any) -> list[Job]:
        query = select(inbox).where(inbox.c.bot == self._scope.bot, is_pending, condition).order_by(inbox.c.id)

        def work(db: Connection) -> list[Job]:
            return [job for row in db.execute(query).all() if (job := self._read(db, row))]

        return await self._scope.run(work)

    def _read(self, db: Connection, row: AnyRow) -> Job | None:
        try:
            job = codec.JOB.load(row.job)
        except UnreadableRow as error:
            log.error("unreadable row set aside", table=inbox.name, row=row.id, key=row.key, cause=str(error))
            db.execute(_UPDATE, {"entry": row.id, "job": None, "state": "failed", "set_aside": row.job})
            self._outcomes.set_aside(db, row.id)
            return None
        state = {"started": row.state != "queued", "attempts": row.attempts, "progress": progress_of(row)}
        return replace(job, id=row.id, received_at=row.received_at, **state)


def _is_overheard(job: Job) -> bool:
    return isinstance(job, Question) and job.messages[0].overheard


def _asked_by(job: Job) -> Inbound | None:
    """An edit and a `/retry` only repeat a message that belongs to an earlier job."""
    is_new = isinstance(job, Question) and job.from_chat and not job.retry and not job.messages[0].edited
    return job.messages[0] if is_new and isinstance(job, Question) else None


def progress_of(row: AnyRow) -> Progress | None:
    """Without readable progress a reply begins a new message, which is better than no reply."""
    try:
        return codec.PROGRESS.load(row.progress) if row.progress else None
    except UnreadableRow as error:
        log.error("unreadable progress ignored", table=inbox.name, row=row.id, cause=str(error))
        return None
