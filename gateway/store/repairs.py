"""Takes a former owner's report of late calls, and finds what the messages that they touched should show.

A repair stores no text. It reads the transcript when it runs, so whatever has been deleted there stays deleted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, select

from gateway.job import Repair
from gateway.store import codec
from gateway.store.errors import UnreadableRow
from gateway.store.inbox import Arrival, Inbox, progress_of
from gateway.store.outcomes import note_shown
from gateway.store.progress import Progress
from gateway.store.records import Exchange
from gateway.store.scope import AnyRow, BotScope
from gateway.store.tables import inbox, is_pending, turns

_HAS_WRITTEN = inbox.c.progress.is_not(None)
"""Forgetting a person clears this, or deletes the row."""


@dataclass(slots=True)
class ShownReply:
    """The job whose reply some messages show now. That of an edited question takes over those of the first answer."""

    job: int
    progress: Progress
    is_pending: bool
    known: set[str] = field(default_factory=set)
    """The ids of the messages of this job, and of those from which it took over."""
    exchange: Exchange | None = None
    """Its complete turn, while the transcript has it."""


class Repairs:
    def __init__(self, scope: BotScope, jobs: Inbox) -> None:
        self._scope = scope
        self._jobs = jobs

    async def report(self, repairs: Sequence[Repair]) -> None:
        """Stores them as jobs, unless their people have been forgotten meanwhile."""
        written = select(inbox.c.id).where(inbox.c.id.in_({repair.of for repair in repairs}), _HAS_WRITTEN)

        def work(db: Connection) -> None:
            remembered = set(db.scalars(written))
            for repair in repairs:
                if repair.of in remembered:
                    self._jobs.store(db, Arrival(repair), advance=False)

        await self._scope.run(work)

    async def shown(self, job_id: int) -> ShownReply | None:
        """None once the store no longer knows that job's messages."""
        conversation = select(inbox.c.conversation).where(inbox.c.id == job_id).scalar_subquery()
        query = (
            select(inbox.c.id, inbox.c.progress, turns.c.question_id, is_pending.label("is_pending"))
            .outerjoin(turns, turns.c.id == inbox.c.id)
            .where(inbox.c.id >= job_id, inbox.c.conversation == conversation.correlate(None), _HAS_WRITTEN)
            .order_by(inbox.c.id)
        )

        def work(db: Connection) -> ShownReply | None:
            rows = db.execute(query).all()
            shown = _latest_in_same_messages(rows) if rows and rows[0].id == job_id else None
            if shown and not shown.is_pending:
                shown.exchange = _exchange(db, shown.job)
            return shown

        return await self._scope.run(work)

    async def note_cut(self, job_id: int, max_pages: int) -> None:
        """For a delivery that was stopped, once its writer has ended."""
        query = select(inbox.c.id, inbox.c.progress).where(inbox.c.id == job_id)

        def work(db: Connection) -> None:
            if (row := db.execute(query).first()) and (progress := progress_of(row)):
                _save(db, job_id, replace(progress, max_pages=max_pages))

        await self._scope.run(work)

    async def save_progress(self, shown: ShownReply, progress: Progress) -> None:
        """For a job that is done."""
        await self._scope.run(lambda db: _save(db, shown.job, replace(progress, max_pages=shown.progress.max_pages)))


def _save(db: Connection, job_id: int, progress: Progress) -> None:
    db.execute(inbox.update().where(inbox.c.id == job_id, _HAS_WRITTEN).values(progress=codec.PROGRESS.dump(progress)))
    note_shown(db, job_id, progress.all_messages)


def _latest_in_same_messages(rows: Sequence[AnyRow]) -> ShownReply | None:
    first, shown = rows[0], None
    known: set[str] = set()
    for row in rows:
        if not (progress := progress_of(row)):
            continue
        # A turn that has only just begun is not in the transcript yet.
        same_question = row.is_pending if row.question_id is None else row.question_id == first.question_id
        if row is first or (same_question and known.intersection(progress.messages)):
            known.update(progress.all_messages)
            shown = ShownReply(row.id, progress, bool(row.is_pending), known)
    return shown


def _exchange(db: Connection, job_id: int) -> Exchange | None:
    # A turn that was kept through `/new` has another conversation than its job, and is for export only.
    same = (inbox.c.id == turns.c.id, inbox.c.conversation == turns.c.conversation)
    stored = db.scalar(select(turns.c.exchange).where(turns.c.id == job_id, turns.c.sequence > 0, *same))
    try:
        exchange = codec.EXCHANGE.load(stored) if stored else None
    except UnreadableRow:
        return None
    return exchange if exchange and not exchange.was_removed else None
