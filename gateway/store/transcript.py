"""What was said, by whom and when. The model's history is derived from it, so a summary deletes nothing."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from urllib.parse import unquote

import structlog
from sqlalchemy import ColumnElement, Connection, exists, select

from gateway.job import Job, Notice, Post
from gateway.store import codec
from gateway.store.blobs import Blobs, release_blobs
from gateway.store.conversations import Conversations
from gateway.store.counters import Counters
from gateway.store.database import Work
from gateway.store.errors import UnreadableRow
from gateway.store.inbox import progress_of
from gateway.store.keys import BEFORE_NEW, key_part
from gateway.store.progress import Progress
from gateway.store.records import EarlierTurn, Exchange, History, Item, ShownTurn, Snapshot, Summary, TurnRecord
from gateway.store.scope import AnyRow, BotScope
from gateway.store.tables import (
    agent_sessions,
    blob_uses,
    conversations,
    grants,
    inbox,
    is_pending,
    items,
    summaries,
    turns,
)

POSTS_IN_HISTORY = 20
TURNS_SEARCHED_FOR_UPLOADS = 10
MAX_SCHEDULED_SINCE = 20
"""Behind more scheduled turns than this, a question is no longer its author's latest."""
log = structlog.get_logger()


class Transcript:
    def __init__(self, scope: BotScope, blobs: Blobs, counters: Counters, conversations: Conversations) -> None:
        self._scope, self._sql = scope, scope.sql
        self._blobs, self._counters, self._conversations = blobs, counters, conversations

    async def snapshot(self, job: Job) -> Snapshot:
        """A turn that was cut off gets the history that it began with, and any other gets the latest."""

        def work(db: Connection) -> Snapshot:
            conversation = self._conversations.read(db, job.conversation)
            unfinished = None
            if job.started:
                unfinished = _whole_turn(db, db.execute(select(turns).where(turns.c.id == job.id)).first())
            history = self._history(db, job.conversation, unfinished.base if unfinished else conversation.sequence)
            history.images_after = conversation.images_after
            return Snapshot(conversation, history, unfinished, self._counters.read_spending(db, job.author.id))

        return await self._scope.run(work)

    async def history(self, conversation: str) -> History:
        return await self._scope.run(
            lambda db: self._history(db, conversation, self._conversations.read(db, conversation).sequence)
        )

    async def latest_turn(self, conversation: str, author: str | None = None, since: float = 0) -> EarlierTurn | None:
        """The turn that was completed last, by anyone or by this author, and not before `since`."""
        query = self._sql.read_latest_turn if author is None else self._sql.read_latest_turn_by
        wanted = {"conversation": conversation, "author": key_part(author or ""), "since": since}
        return await self._scope.run(lambda db: _earlier(db, _whole_turn(db, db.execute(query, wanted).first())))

    async def latest_typed_turn(self, conversation: str, author: str) -> EarlierTurn | None:
        """The author's latest turn, leaving out those that their schedules have begun since."""
        query = self._sql.read_latest_turn_by.limit(MAX_SCHEDULED_SINCE + 1)
        wanted = {"conversation": conversation, "author": key_part(author), "since": 0}

        def work(db: Connection) -> EarlierTurn | None:
            records = (_whole_turn(db, row) for row in db.execute(query, wanted).all())
            return _earlier(db, next((one for one in records if not one or not one.exchange.was_unasked), None))

        return await self._scope.run(work)

    async def latest_posts(self, conversation: str, since: float, limit: int) -> list[TurnRecord]:
        """Oldest first."""
        posts = (turns.c.conversation == conversation, turns.c.author == "", turns.c.in_history)
        query = select(turns).where(*posts, turns.c.asked_at >= since).order_by(turns.c.sequence.desc()).limit(limit)

        def work(db: Connection) -> list[TurnRecord]:
            return [record for row in reversed(db.execute(query).all()) if (record := _whole_turn(db, row))]

        return await self._scope.run(work)

    async def exchanges(self, conversation: str, limit: int) -> list[ShownTurn]:
        """The latest turns as people saw them, oldest first."""
        query = select(turns, inbox.c.progress, is_pending.label("is_pending"))
        query = query.outerjoin(inbox, inbox.c.id == turns.c.id).where(turns.c.conversation == conversation)

        def work(db: Connection) -> list[ShownTurn]:
            return [
                ShownTurn(record, progress_of(row) or Progress(), bool(row.is_pending))
                for row in reversed(db.execute(query.order_by(turns.c.id.desc()).limit(limit)).all())
                if (record := _read(db, row, (), whole=True))
            ]

        return await self._scope.run(work)

    async def add_notice(self, notice: Notice) -> None:
        """Keeps a notice for a chat that is drawn from the transcript. The model never reads it."""
        said = Exchange(unasked_id=notice.route.reply_to, command=notice.command, answer=notice.segments)
        said.buttons = notice.buttons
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
            if not db.execute(self._sql.update_unanswered_job, row).rowcount:
                return
            conversation = self._step(db, answer, 1)
            if not conversation or record.base < conversation.cleared:
                # `/new` came while it was being answered, and it belongs to what was forgotten.
                if conversation and (keep_after_new or record.base >= conversation.erased):
                    self._save(db, answer, replace(record, sequence=conversation.sequence), positions, in_history=False)
                    _set_aside(db, turns.c.id == record.id)
                else:
                    delete_turns(db, turns.c.id == record.id)
                return
            if replaces and record.question_id != record.id:
                same = (turns.c.conversation == answer.conversation, turns.c.question_id == record.question_id)
                db.execute(turns.update().where(*same).values(in_history=False))
            self._save(db, answer, replace(record, sequence=conversation.sequence), positions, in_history=keep)
            if _uploads(record):
                # A person may yet edit this question, so their uploads stay until their next ones come.
                for done in _earlier_with_files(db, answer) if answer.from_chat else [record]:
                    _release_uploads(db, done)

        await self._scope.run(work)

    async def discard(self, job: Job) -> None:
        """Ends a turn that has nothing to say. It leaves no trace in the conversation."""
        row = {"entry": job.id, "job": None, "state": "delivered"}

        def work(db: Connection) -> None:
            if db.execute(self._sql.update_unanswered_job, row).rowcount:
                delete_turns(db, turns.c.id == job.id)

        await self._scope.run(work)

    async def leave_out(self, turn_ids: Sequence[int]) -> None:
        """Takes these turns out of the model's history for good."""
        statement = turns.update().where(turns.c.id.in_(turn_ids)).values(in_history=False)
        await self._scope.run(lambda db: db.execute(statement))

    async def add_post(self, post: Post, record: TurnRecord) -> None:
        """Appends a posted text, once. Only the latest posts stay in the history, however many go unanswered."""
        row = {"entry": post.id, "job": codec.JOB.dump(post), "state": "answered"}
        posts = (turns.c.conversation == post.conversation, turns.c.author == "", turns.c.in_history)
        older = select(turns.c.id).where(*posts).order_by(turns.c.sequence.desc()).offset(POSTS_IN_HISTORY)

        def work(db: Connection) -> None:
            if not db.execute(self._sql.update_unanswered_job, row).rowcount:
                return
            if conversation := self._step(db, post, 1):
                complete = replace(record, base=conversation.sequence - 1, sequence=conversation.sequence)
                self._save(db, post, complete, list(record.items), in_history=True)
                db.execute(turns.update().where(turns.c.id.in_(older)).values(in_history=False))

        await self._scope.run(work)

    async def summarise(self, job: Job, summary: Summary) -> None:
        """Keeps the summary unless a later one or `/new` has overtaken it."""
        stored = select(summaries.c.through).where(summaries.c.conversation == job.conversation)

        def work(db: Connection) -> None:
            conversation = self._step(db, job, 0)
            if conversation and summary.through > max(conversation.cleared, db.scalar(stored) or 0):
                row = {"summary": codec.SUMMARY.dump(summary), "through": summary.through, "since": summary.since}
                db.execute(self._sql.upsert(summaries, *row), row | {"conversation": job.conversation})

        await self._scope.run(work)

    async def clear(
        self, conversation: str, forgotten: Sequence[str], *, only_of: str = "", keep_after_new: bool = False
    ) -> None:
        """Ends the history and deletes its turns, or `only_of` one person. What is not deleted stays for export only.

        A turn still in progress follows when it ends.
        """
        following = conversations.c.sequence + 1
        fresh = conversations.update().where(conversations.c.key == conversation)
        fresh = fresh.values(sequence=following, cleared=following, forgotten=json.dumps(forgotten))
        in_progress = turns.c.sequence.is_(None) & turns.c.id.in_(select(inbox.c.id).where(is_pending))
        doomed: ColumnElement[bool] = turns.c.conversation == conversation + BEFORE_NEW
        if only_of:
            doomed &= turns.c.author == key_part(only_of)
        else:
            fresh = fresh.values(erased=following)

        def work(db: Connection) -> None:
            db.execute(fresh.values(input_tokens=0, output_tokens=0))
            _set_aside(db, turns.c.conversation == conversation, ~in_progress)
            if not keep_after_new:
                delete_turns(db, doomed)
            db.execute(summaries.delete().where(summaries.c.conversation == conversation))
            db.execute(grants.delete().where(grants.c.conversation == conversation))
            db.execute(agent_sessions.delete().where(agent_sessions.c.conversation == conversation))

        await self._scope.run(work)

    def _step(self, db: Connection, job: Job, step: int) -> AnyRow | None:
        """Gives the conversation's `sequence` after `step`, its `cleared` and `erased`. Its row stays locked."""
        return db.execute(self._sql.step_conversation, {"conversation": job.conversation, "step": step}).first()

    def _save(self, db: Connection, job: Job, record: TurnRecord, positions: Sequence[int], in_history: bool) -> None:
        row = {name: getattr(record, name) for name in ("id", "question_id", "asked_at", "base", "sequence", "prefix")}
        row |= {"conversation": job.conversation, "author": key_part(record.author), "in_history": in_history}
        row |= {"sources": codec.IDS.dump(record.sources), "exchange": codec.EXCHANGE.dump(record.exchange)}
        row |= {"untrusted": record.untrusted, "addresses": " ".join(record.addresses)}
        db.execute(self._sql.save_turn, row)
        if positions:
            db.execute(self._sql.add_item, [_item_row(record, position) for position in positions])
        # A retry shares the files of the turn that it repeats, and must keep them when that turn expires.
        self._blobs.keep(db, record.id, _uploads(record) | _images_and_files(record))

    def _history(self, db: Connection, conversation: str, base: int) -> History:
        if not base:
            return History()
        summary = Summary()
        if stored := db.execute(self._sql.read_summary, {"conversation": conversation}).first():
            try:
                summary = codec.SUMMARY.load(stored.summary)
            except UnreadableRow as error:
                log.error("unreadable row set aside", table=summaries.name, row=conversation, cause=str(error))
            summary = replace(summary, through=stored.through)
        span = {"conversation": conversation, "after": summary.through, "through": base}
        history = History(summary)
        for _, group in groupby(db.execute(self._sql.read_history, span).all(), key=lambda row: row.id):
            rows = list(group)
            if record := _read(db, rows[0], rows, whole=False):
                history.turns.append(record)
        return history


def delete_turns(db: Connection, *conditions: ColumnElement[bool]) -> None:
    """Deletes turns whole. The files of an answer that is still being delivered are left for the upkeep."""
    ids = select(turns.c.id).where(*conditions)
    release_blobs(db, blob_uses.c.job.in_(ids), blob_uses.c.job.not_in(select(inbox.c.id).where(is_pending)))
    db.execute(items.delete().where(items.c.turn.in_(ids)))
    db.execute(turns.delete().where(*conditions))


def _set_aside(db: Connection, *conditions: ColumnElement[bool]) -> None:
    db.execute(turns.update().where(*conditions).values(conversation=turns.c.conversation + BEFORE_NEW))


def _earlier_with_files(db: Connection, job: Job) -> list[TurnRecord]:
    earlier = (turns.c.conversation == job.conversation, turns.c.id < job.id, turns.c.sequence > 0)
    theirs = turns.c.author == key_part(job.author.id)
    query = select(turns).where(*earlier, theirs, exists().where(blob_uses.c.job == turns.c.id))
    rows = db.execute(query.order_by(turns.c.id.desc()).limit(TURNS_SEARCHED_FOR_UPLOADS)).all()
    return [record for row in rows if (record := _read(db, row, _item_rows(db, row.id), whole=True))]


def _release_uploads(db: Connection, record: TurnRecord) -> None:
    """The model's copies are stored by now, and the originals may be far larger."""
    if record.exchange.read_whole and (uploads := _uploads(record) - _images_and_files(record)):
        release_blobs(db, blob_uses.c.job == record.id, blob_uses.c.hash.in_(uploads))


def _item_rows(db: Connection, turn: int) -> Sequence[AnyRow]:
    return db.execute(select(items).where(items.c.turn == turn)).all()


def _earlier(db: Connection, record: TurnRecord | None) -> EarlierTurn | None:
    if not record:
        return None
    job = db.execute(select(inbox.c.id, inbox.c.progress).where(inbox.c.id == record.id)).first()
    return EarlierTurn(record, progress_of(job) if job else None)


def _whole_turn(db: Connection, row: AnyRow | None) -> TurnRecord | None:
    return _read(db, row, _item_rows(db, row.id), whole=True) if row else None


def _read(db: Connection, row: AnyRow, item_rows: Sequence[AnyRow], *, whole: bool) -> TurnRecord | None:
    """A turn that cannot be read is left out of the history for good, and costs nothing else."""
    author = unquote(row.author)
    record = TurnRecord(row.id, row.question_id, author, row.asked_at, row.base, row.sequence, row.prefix)
    record.untrusted = row.untrusted
    record.addresses = tuple(row.addresses.split())
    try:
        record.sources = codec.IDS.load(row.sources)
        for item in item_rows:
            images = codec.FILES.load(item.images) if item.images else ()
            record.items[item.position] = Item(codec.MESSAGE.load(item.message), images)
        if whole:
            record.exchange = codec.EXCHANGE.load(row.exchange)
    except UnreadableRow as error:
        log.error("unreadable row set aside", table=turns.name, row=row.id, cause=str(error))
        db.execute(turns.update().where(turns.c.id == row.id).values(in_history=False))
        return None
    return record


def _item_row(record: TurnRecord, position: int) -> dict[str, object]:
    message, images = record.items[position]
    row = {"turn": record.id, "position": position, "message": codec.MESSAGE.dump(message)}
    return row | {"images": codec.FILES.dump(images) if images else None}


def _uploads(record: TurnRecord) -> set[str]:
    return {file.blob for message in record.exchange.asked for file in message.attachments if file.blob}


def _images_and_files(record: TurnRecord) -> set[str]:
    images = [image for item in record.items.values() for image in item.images]
    return {file.blob for file in (*images, *record.exchange.files)}
