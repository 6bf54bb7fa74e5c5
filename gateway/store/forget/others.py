"""Takes erased words out of the turns and jobs that only read or quoted them."""

from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, select

from channels.inbound import Inbound
from channels.markup.page import Segment
from gateway.quoting import defused, quoted
from gateway.store import codec
from gateway.store.blobs import release_blobs
from gateway.store.errors import UnreadableRow
from gateway.store.forget.traces import Traces
from gateway.store.records import Exchange, Item, Source, TurnRecord
from gateway.store.scope import AnyRow
from gateway.store.tables import blob_uses, inbox, is_pending, items, sources
from gateway.store.turn_rows import save_turn, uploads_of
from providers.messages import AssistantMessage, TextContent, UserMessage


def keep_only_question(
    db: Connection, row: AnyRow, old: TurnRecord, asked: tuple[Inbound, ...], why: str, *, keeps_answer: bool = False
) -> None:
    """The answer may retell the words in any form, so only the messages in `asked` are kept, as they were typed.

    With `keeps_answer` the export still has the answer, but the model does not.
    """
    name = quoted(asked[0].sender.name or asked[0].sender.id if asked else "")
    words = [defused(old.exchange.reworded.get(message.id, message.text)) for message in asked]
    answer = old.exchange.answer if keeps_answer else (Segment("note", why),)
    # With no prefix, reasoning that a provider signed together with the old text is not sent again.
    record = TurnRecord(old.id, old.question_id, old.author, old.asked_at, old.base, old.sequence, prefix=0)
    record.untrusted = old.untrusted
    record.exchange = Exchange(asked, old.exchange.asked_again_by, old.exchange.unasked_id, answer=answer)
    record.exchange.read_whole = False
    record.exchange.ran_tools_earlier = old.ran_tools()
    record.exchange.reworded = {id: text for id, text in old.exchange.reworded.items() if id in {m.id for m in asked}}
    record.items[0] = Item(UserMessage([TextContent("\n".join([f"[From {name}]", *words]))]))
    record.items[1] = Item(AssistantMessage([TextContent(f"[{why}]")]))
    # The facts that it told are gone with its text, so later questions must tell them again.
    record.sources = tuple(Source("message", message.id, message.sender.id) for message in asked)
    for table in (items, sources):
        db.execute(table.delete().where(table.c.turn == old.id))
    save_turn(db, row.conversation, record, list(record.items), in_history=row.in_history)
    release_blobs(db, blob_uses.c.job == old.id, blob_uses.c.hash.not_in(uploads_of(record)))
    if stored := db.scalar(select(inbox.c.job).where(inbox.c.id == old.id)):
        with suppress(UnreadableRow):
            post = codec.JOB.dump(codec.JOB.load(stored).as_post(Segment("note", why)))
            db.execute(inbox.update().where(inbox.c.id == old.id).values(job=post, state="answered"))


def clean_jobs(db: Connection, bot: str, traces: Traces, *only: ColumnElement[bool]) -> None:
    for row in db.execute(select(inbox.c.id, inbox.c.job).where(inbox.c.bot == bot, is_pending, *only)).all():
        with suppress(UnreadableRow):
            if (cleaned := traces.cleaned(job := codec.JOB.load(row.job))) != job:
                unchanged = (inbox.c.id == row.id, inbox.c.job == row.job)
                db.execute(inbox.update().where(*unchanged).values(job=codec.JOB.dump(cleaned)))
