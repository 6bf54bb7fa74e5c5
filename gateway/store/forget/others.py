"""Takes a person's words out of other people's turns and jobs."""

import json
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection, or_, select

from channels.markup.page import Segment
from gateway.job import Command
from gateway.store import codec
from gateway.store.blobs import release_blobs
from gateway.store.errors import UnreadableRow
from gateway.store.forget.traces import Traces
from gateway.store.keys import parts_of
from gateway.store.records import FACT_TOLD, Exchange, TurnRecord
from gateway.store.scope import holds, of_bot
from gateway.store.tables import blob_uses, inbox, is_pending, items, turns
from gateway.store.transcript import delete_turns
from providers.messages import AssistantMessage, Message, TextContent, UserMessage

REMOVED = "This answer was removed, because it drew on the words of someone who has been forgotten."
REMOVED_NOTE = Segment("note", REMOVED)


def clean_turns(db: Connection, bot: str, traces: Traces) -> int:
    """Gives the number of answers that were removed."""
    exchange, removed = turns.c.exchange, 0
    is_suspect = or_(holds(exchange, json.dumps(traces.person)), holds(exchange, '"quoted":{'))
    query = select(*turns.c["id", "conversation", "sources"], is_suspect.label("is_suspect")).where(
        of_bot(turns.c.conversation, bot)
    )
    for row in db.execute(query).all():
        turn, conversation, chat = row.id, row.conversation, parts_of(row.conversation).chat
        record = TurnRecord(turn, turn, "", 0)
        with suppress(UnreadableRow):
            record.sources = codec.IDS.load(row.sources)
        if not row.is_suspect and not traces.any_in(chat, record.sources):
            continue
        try:
            record.exchange = codec.EXCHANGE.load(db.scalar(select(exchange).where(turns.c.id == turn)) or "")
        except UnreadableRow:
            delete_turns(db, turns.c.id == turn)
            continue
        if traces.were_read_by(record, chat) and record.exchange.answer != (REMOVED_NOTE,):
            traces.conversations.add(conversation)
            _keep_only_question(db, record, traces)
            removed += 1
    return removed


def _keep_only_question(db: Connection, record: TurnRecord, traces: Traces) -> None:
    """The answer may retell their words in any form, so only what the asker typed is kept."""
    asked = traces.without_quotes(record.exchange.asked)
    name = json.dumps(asked[0].sender.name or asked[0].sender.id, ensure_ascii=False) if asked else '""'
    question = "\n".join([f"[From {name}]", *(message.text for message in asked)])
    said: list[Message] = [UserMessage([TextContent(question)]), AssistantMessage([TextContent(f"[{REMOVED}]")])]
    db.execute(items.delete().where(items.c.turn == record.id))
    rows = [{"turn": record.id, "position": n, "message": codec.MESSAGE.dump(each)} for n, each in enumerate(said)]
    db.execute(items.insert(), rows)
    uploads = [file.blob for message in asked for file in message.attachments if file.blob]
    release_blobs(db, blob_uses.c.job == record.id, blob_uses.c.hash.not_in(uploads))
    old = record.exchange
    exchange = Exchange(asked, old.asked_again_by, old.unasked_id, read_whole=False, answer=(REMOVED_NOTE,))
    # The facts that it told are gone with its text, so later questions must tell them again.
    sources = tuple(source for source in record.sources if not source.startswith((FACT_TOLD, "post/")))
    # With no prefix, reasoning that a provider signed together with the old text is not sent again.
    values = {"exchange": codec.EXCHANGE.dump(exchange), "sources": codec.IDS.dump(sources), "prefix": 0}
    db.execute(turns.update().where(turns.c.id == record.id).values(values))
    if stored := db.scalar(select(inbox.c.job).where(inbox.c.id == record.id)):
        with suppress(UnreadableRow):
            answer = codec.JOB.dump(codec.JOB.load(stored).as_post(REMOVED_NOTE))
            db.execute(inbox.update().where(inbox.c.id == record.id).values(job=answer, state="answered"))


def clean_jobs(db: Connection, bot: str, traces: Traces) -> None:
    for row in db.execute(select(inbox.c.id, inbox.c.job).where(inbox.c.bot == bot, is_pending)).all():
        with suppress(UnreadableRow):
            cleaned = traces.cleaned(job := codec.JOB.load(row.job))
            if isinstance(job, Command):
                cleaned = replace(job, message=traces.without_quotes([job.message])[0])
            if cleaned != job:
                unchanged = (inbox.c.id == row.id, inbox.c.job == row.job)
                db.execute(inbox.update().where(*unchanged).values(job=codec.JOB.dump(cleaned)))
