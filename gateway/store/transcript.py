"""What was said, by whom and when. The model's history is derived from it, so a summary deletes nothing."""

import json
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Column, ColumnElement, Connection, bindparam, exists, select

from gateway.job import Job, Notice, Post
from gateway.store import codec
from gateway.store.agent_sessions import end_sessions
from gateway.store.blobs import Blobs, release_blobs
from gateway.store.conversations import Conversations
from gateway.store.counters import Counters
from gateway.store.database import Work
from gateway.store.history import read_history
from gateway.store.inbox import UPDATE_UNANSWERED, progress_of
from gateway.store.keys import SET_ASIDE, key_part
from gateway.store.kinds import KINDS
from gateway.store.outcomes import Outcomes
from gateway.store.people import Preferences
from gateway.store.progress import Progress
from gateway.store.records import (
    EarlierTurn,
    Exchange,
    History,
    ShownTurn,
    Snapshot,
    Summary,
    TurnRecord,
    Window,
)
from gateway.store.scope import AnyRow, BotScope, upsert
from gateway.store.tables import (
    blob_uses,
    conversations,
    has_author,
    inbox,
    is_pending,
    is_post_in_history,
    sources,
    summaries,
    turns,
)
from gateway.store.turn_rows import (
    TOLD_SOURCES,
    delete_turns,
    files_of,
    item_rows,
    note_rewrite,
    read_turn,
    save_turn,
    set_aside,
    sources_by_turn,
    uploads_of,
    whole_turn,
)

POSTS_IN_HISTORY = 20
TURNS_SEARCHED_FOR_UPLOADS = 200
TURNS_RELEASED_OF_UPLOADS = 10
TURNS_CLEARED_AT_ONCE = 200
ANY_WINDOW = Window()
MAX_SCHEDULED_SINCE = 20
"""Behind more scheduled turns than this, a question is no longer its author's latest."""

_IN_CONVERSATION = turns.c.conversation == bindparam("conversation")
_LATEST = (
    select(turns).where(_IN_CONVERSATION, turns.c.sequence > 0, has_author).order_by(turns.c.sequence.desc()).limit(1)
)
_LATEST_BY = _LATEST.where(turns.c.author == bindparam("author"))
_STEP = (
    conversations.update()
    .where(conversations.c.key == bindparam("conversation"))
    .values(sequence=conversations.c.sequence + bindparam("step"))
    .returning(*conversations.c["sequence", "cleared", "erased", "rewrites"])
)


class Transcript:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope
        self._blobs = Blobs(scope)
        self._conversations = Conversations(scope)
        self._counters = Counters(scope)
        self._outcomes = Outcomes(scope)
        self._preferences = Preferences(scope)

    async def snapshot(self, job: Job, window: Window = ANY_WINDOW) -> Snapshot:
        """A turn that was cut off gets the history that it began with, and any other gets the latest."""

        def work(db: Connection) -> Snapshot:
            conversation = self._conversations.read(db, job.conversation)
            unfinished = None
            if job.started:
                unfinished = whole_turn(db, db.execute(select(turns).where(turns.c.id == job.id)).first())
            base = unfinished.base if unfinished else None
            history = read_history(db, job.conversation, conversation, window, base)
            timezone = self._preferences.read_timezone(db, job.author.id)
            return Snapshot(
                conversation, history, unfinished, self._counters.read_spending(db, job.author.id), timezone=timezone
            )

        return await self._scope.run(work)

    async def history(self, conversation: str, window: Window = ANY_WINDOW) -> History:
        return await self._scope.run(
            lambda db: read_history(db, conversation, self._conversations.read(db, conversation), window)
        )

    async def latest_turn(self, conversation: str, author: str | None = None, since: float = 0) -> EarlierTurn | None:
        """The turn that was completed last, by anyone or by this author, and not before `since`."""
        query = _LATEST if author is None else _LATEST_BY
        wanted = {"conversation": conversation, "author": key_part(author or "")}

        def work(db: Connection) -> EarlierTurn | None:
            # With `since` in the query, it would search the whole conversation whenever the latest turn is older.
            row = db.execute(query, wanted).first()
            return _earlier(db, whole_turn(db, row)) if row and row.asked_at >= since else None

        return await self._scope.run(work)

    async def latest_typed_turn(self, conversation: str, author: str) -> EarlierTurn | None:
        """The author's latest turn, leaving out those that their schedules have begun since."""
        query = _LATEST_BY.limit(MAX_SCHEDULED_SINCE + 1)
        wanted = {"conversation": conversation, "author": key_part(author)}

        def work(db: Connection) -> EarlierTurn | None:
            records = (whole_turn(db, row) for row in db.execute(query, wanted).all())
            return _earlier(db, next((one for one in records if not one or not one.exchange.was_unasked), None))

        return await self._scope.run(work)

    async def latest_posts(self, conversation: str, since: float, limit: int) -> list[TurnRecord]:
        """Oldest first."""
        posts = (turns.c.conversation == conversation, is_post_in_history)
        query = select(turns).where(*posts, turns.c.asked_at >= since).order_by(turns.c.sequence.desc()).limit(limit)

        def work(db: Connection) -> list[TurnRecord]:
            return [record for row in reversed(db.execute(query).all()) if (record := whole_turn(db, row))]

        return await self._scope.run(work)

    async def exchanges(self, conversation: str, limit: int) -> list[ShownTurn]:
        """The latest turns as people saw them, oldest first."""
        query = select(turns, inbox.c.progress, is_pending.label("is_pending"))
        query = query.outerjoin(inbox, inbox.c.id == turns.c.id).where(turns.c.conversation == conversation)

        def work(db: Connection) -> list[ShownTurn]:
            shown = [
                ShownTurn(record, progress_of(row) or Progress(), bool(row.is_pending))
                for row in reversed(db.execute(query.order_by(turns.c.id.desc()).limit(limit)).all())
                if (record := read_turn(db, row, (), whole=True))
            ]
            told = sources_by_turn(
                db.execute(TOLD_SOURCES.where(sources.c.turn.in_([each.record.id for each in shown])))
            )
            for each in shown:
                each.record.sources = told.get(each.record.id, ())
            return shown

        return await self._scope.run(work)

    async def add_notice(self, notice: Notice) -> None:
        """Keeps a notice for a chat that is drawn from the transcript. The model never reads it."""
        said = Exchange(unasked_id=notice.route.reply_to, command=notice.command, answer=notice.segments)
        said.buttons = notice.buttons
        said.files = notice.files
        record = TurnRecord(notice.id, notice.id, notice.author.id, notice.received_at, sequence=0, exchange=said)

        def work(db: Connection) -> None:
            record.base = self._conversations.read(db, notice.conversation).sequence
            self._save(db, notice, record, (), in_history=False)

        await self._scope.run(work)

    async def save(
        self, job: Job, record: TurnRecord, positions: Sequence[int], also: Work[None] | None = None
    ) -> None:
        """Stores an unfinished turn, and its items at these positions. `also` joins the transaction."""

        def work(db: Connection) -> None:
            self._save(db, job, record, positions, in_history=False)
            if also:
                also(db)

        await self._scope.run(work)

    async def finish(
        self,
        answer: Post,
        record: TurnRecord,
        positions: Sequence[int],
        *,
        keep: bool,
        replaces: bool,
        keep_after_new: bool = False,
    ) -> None:
        """Appends the turn whole. From here on its answer is only delivered, and never generated again.

        With `keep` the turn joins the model's history. With `replaces`, earlier answers to its question leave it.
        """
        row = {"entry": answer.id, "job": codec.JOB.dump(answer), "state": "answered"}

        def work(db: Connection) -> None:
            if not db.execute(UPDATE_UNANSWERED, row).rowcount:
                return
            conversation = self._step(db, answer, 1)
            if not conversation or record.base < conversation.cleared:
                # `/new` came while it was being answered, and it belongs to what was forgotten.
                if conversation and (keep_after_new or record.base >= conversation.erased):
                    self._save(db, answer, replace(record, sequence=conversation.sequence), positions, in_history=False)
                    set_aside(db, turns.c.id == record.id)
                else:
                    delete_turns(db, turns.c.id == record.id)
                return
            if replaces and record.question_id != record.id:
                left = turns.update().where(turns.c.question_id == record.question_id)
                left = left.values(in_history=False).returning(turns.c.sequence)
                note_rewrite(db, answer.conversation, min(filter(None, db.scalars(left)), default=None))
            self._save(db, answer, replace(record, sequence=conversation.sequence), positions, in_history=keep)
            if uploads_of(record):
                # A person may yet edit this question, so their uploads stay until their next ones come.
                for done in _earlier_with_files(db, answer) if answer.from_chat else [record]:
                    _release_uploads(db, done)

        await self._scope.run(work)

    async def discard(self, job: Job) -> None:
        """Ends a turn that has nothing to say. It leaves no trace in the conversation."""
        row = {"entry": job.id, "job": None, "state": "delivered"}

        def work(db: Connection) -> None:
            if db.execute(UPDATE_UNANSWERED, row).rowcount:
                delete_turns(db, turns.c.id == job.id)
                self._outcomes.end(db, job, "silent")

        await self._scope.run(work)

    async def leave_out(self, turn_ids: Sequence[int]) -> None:
        """Takes these turns out of the model's history for good."""
        statement = turns.update().where(turns.c.id.in_(turn_ids)).values(in_history=False)
        await self._scope.run(lambda db: db.execute(statement))

    async def add_post(self, post: Post, record: TurnRecord, moved_to: str = "") -> None:
        """Appends a posted text, once. Only the latest posts stay in the history, however many go unanswered.

        `moved_to` is a conversation to take the place of the one that the post was stored for.
        """
        row = {"entry": post.id, "job": codec.JOB.dump(post), "state": "answered"}
        has_moved = moved_to not in ("", post.conversation)
        post = replace(post, conversation=moved_to or post.conversation)
        posts = (turns.c.conversation == post.conversation, is_post_in_history)
        older = select(turns.c.id).where(*posts).order_by(turns.c.sequence.desc()).offset(POSTS_IN_HISTORY)

        def work(db: Connection) -> None:
            if not db.execute(UPDATE_UNANSWERED, row).rowcount:
                return
            if has_moved:
                self._conversations.keep_alive(db, post.conversation, post.route)
            if conversation := self._step(db, post, 1):
                complete = replace(record, base=conversation.sequence - 1, sequence=conversation.sequence)
                self._save(db, post, complete, list(record.items), in_history=True)
                db.execute(turns.update().where(turns.c.id.in_(older)).values(in_history=False))

        await self._scope.run(work)

    async def summarise(self, job: Job, summary: Summary, rewrites: int = 0) -> None:
        """Keeps the summary unless a later one, `/new` or an erasure has overtaken it. `rewrites` is its history's."""
        stored = select(summaries.c.through).where(summaries.c.conversation == job.conversation)

        def work(db: Connection) -> None:
            conversation = self._step(db, job, 0)
            if not conversation or conversation.rewrites != rewrites:
                return
            if summary.through > max(conversation.cleared, db.scalar(stored) or 0):
                row = {"summary": codec.SUMMARY.dump(summary), "through": summary.through, "since": summary.since}
                db.execute(upsert(db, summaries, *row), row | {"conversation": job.conversation})

        await self._scope.run(work)

    async def clear(
        self, conversation: str, left_out: Sequence[str], *, only_of: str = "", keep_after_new: bool = False
    ) -> None:
        """Ends the history and deletes its turns, or `only_of` one person. What is not deleted stays for export only.

        A turn still in progress follows when it ends.
        """
        following = conversations.c.sequence + 1
        fresh = conversations.update().where(conversations.c.key == conversation)
        fresh = fresh.values(sequence=following, cleared=following, left_out=json.dumps(left_out))
        in_progress = turns.c.sequence.is_(None) & turns.c.id.in_(select(inbox.c.id).where(is_pending))
        doomed: ColumnElement[bool] = turns.c.conversation == conversation + SET_ASIDE
        if only_of:
            doomed &= turns.c.author == key_part(only_of)
        else:
            fresh = fresh.values(erased=following)

        complete = select(turns.c.id).where(turns.c.conversation == conversation, ~in_progress)

        def work(db: Connection) -> bool:
            db.execute(fresh.values(input_tokens=0, output_tokens=0))
            batch = db.scalars(complete.order_by(turns.c.id.desc()).limit(TURNS_CLEARED_AT_ONCE)).all()
            set_aside(db, turns.c.id.in_(batch))
            if not keep_after_new:
                delete_turns(db, doomed)
            end_sessions(db, conversation)
            for kind in KINDS:
                if isinstance(kind.new, Column):
                    db.execute(kind.table.delete().where(kind.new == conversation))
            return len(batch) == TURNS_CLEARED_AT_ONCE

        # One transaction for a long conversation would hold up every reply, or outlast its timeout.
        while await self._scope.run(work):
            pass

    def _step(self, db: Connection, job: Job, step: int) -> AnyRow | None:
        """Gives the conversation's `sequence` after `step`, its `cleared` and `erased`. Its row stays locked."""
        return db.execute(_STEP, {"conversation": job.conversation, "step": step}).first()

    def _save(self, db: Connection, job: Job, record: TurnRecord, positions: Sequence[int], in_history: bool) -> None:
        save_turn(db, job.conversation, record, positions, in_history=in_history)
        # A retry shares the files of the turn that it repeats, and must keep them when that turn expires.
        self._blobs.keep(db, record.id, uploads_of(record) | files_of(record))


def _earlier_with_files(db: Connection, job: Job) -> list[TurnRecord]:
    earlier = (turns.c.conversation == job.conversation, turns.c.id < job.id, turns.c.sequence > 0)
    theirs = turns.c.author == key_part(job.author.id)
    latest = select(turns.c.id).where(*earlier, theirs).order_by(turns.c.sequence.desc())
    searched = turns.c.id.in_(latest.limit(TURNS_SEARCHED_FOR_UPLOADS))
    query = select(turns).where(searched, exists().where(blob_uses.c.job == turns.c.id))
    rows = db.execute(query.order_by(turns.c.id.desc()).limit(TURNS_RELEASED_OF_UPLOADS)).all()
    return [record for row in rows if (record := read_turn(db, row, item_rows(db, row.id), whole=True))]


def _release_uploads(db: Connection, record: TurnRecord) -> None:
    """The model's copies are stored by now, and the originals may be far larger."""
    if record.exchange.read_whole and (uploads := uploads_of(record) - files_of(record)):
        release_blobs(db, blob_uses.c.job == record.id, blob_uses.c.hash.in_(uploads))


def _earlier(db: Connection, record: TurnRecord | None) -> EarlierTurn | None:
    if not record:
        return None
    job = db.execute(select(inbox.c.id, inbox.c.progress).where(inbox.c.id == record.id)).first()
    return EarlierTurn(record, progress_of(job) if job else None)
