"""Carries a deletion or an edit in a chat over into the complete turns, so that the old words reach no model again.

What is still in progress lives in the memory of the bot's owner. So a deletion also stores a job, by which the owner
ends that work and then erases once more.
"""

import secrets
from collections.abc import Callable, Collection
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, exists, select

from channels.inbound import Deletion, Earlier, Inbound, Route, Sender
from gateway.job import Job, Withdraw
from gateway.quoting import defused, reported
from gateway.store.agent_sessions import erase_sessions
from gateway.store.counters import Counters
from gateway.store.forget.others import clean_jobs, keep_only_question
from gateway.store.forget.traces import Traces
from gateway.store.inbox import Arrival, Inbox
from gateway.store.keys import SET_ASIDE, key_part, parts_of
from gateway.store.records import DREW_ON_DELETED, Item, TurnRecord
from gateway.store.scope import AnyRow, BotScope, under
from gateway.store.tables import agent_sessions, feedback, inbox, is_pending, messages, recent_messages, sources, turns
from gateway.store.turn_rows import delete_turns, note_rewrite, save_turn, set_aside, whole_turn
from providers.messages import TextContent, UserMessage

EDITED_LATER = "[This was edited after it had been answered.]"

_IS_BEING_ANSWERED = exists().where(inbox.c.id == turns.c.id, is_pending, inbox.c.state != "answered")


def traces_of(chat: str, ids: Collection[str]) -> Traces:
    return Traces(None, sources={(key_part(chat), id) for id in ids})


class Corrections:
    def __init__(self, scope: BotScope, jobs: Inbox) -> None:
        self._scope = scope
        self._jobs = jobs
        self._counters = Counters(scope)

    async def delete(self, event: Deletion, *, keep_for_export: bool) -> Job | None:
        """Gives the owner's job, unless no work in that chat can hold the messages."""
        bot = self._scope.bot
        in_chat = under(inbox.c.conversation, f"{bot}/{key_part(event.chat)}")
        has_work = select(exists().where(inbox.c.bot == bot, is_pending, in_chat))

        def work(db: Connection) -> Job | None:
            here = feedback.c.bot == bot, feedback.c.chat == key_part(event.chat)
            db.execute(feedback.delete().where(*here, feedback.c.id.in_([key_part(id) for id in event.ids])))
            # The bot deletes its own spare messages, and what it wrote is not anybody's to take back.
            own = set(
                db.scalars(select(messages.c.id).where(*self._named(event.chat, event.ids), messages.c.author == ""))
            )
            if not (ids := tuple(id for id in event.ids if key_part(id) not in own)):
                return None
            self._counters.note_deleted(db, event.chat, ids)
            # On PostgreSQL a turn may end, or begin, between two statements of this transaction.
            had_work = db.scalar(has_work)
            conversations = self._erase(db, event.chat, ids, keep_for_export)
            if not (had_work or db.scalar(has_work)):
                return None
            job = Withdraw(
                key=f"withdraw/{secrets.token_hex(16)}",
                conversation="",
                route=Route(event.chat),
                author=Sender(""),
                ids=ids,
                conversations=tuple(conversations),
            )
            return self._jobs.store(db, Arrival(job), advance=False)

        return await self._scope.run(work)

    async def erase_again(self, job: Withdraw, *, keep_for_export: bool) -> None:
        def work(db: Connection) -> None:
            self._erase(db, job.route.chat, job.ids, keep_for_export)
            # A turn that was running then has stored its session again.
            db.execute(agent_sessions.delete().where(agent_sessions.c.conversation.in_(job.conversations)))

        await self._scope.run(work)

    async def clean_jobs(self, job: Withdraw) -> None:
        bot, chat = self._scope.bot, job.route.chat
        in_chat = under(inbox.c.conversation, f"{bot}/{key_part(chat)}")
        await self._scope.run(lambda db: clean_jobs(db, bot, traces_of(chat, job.ids), in_chat))

    async def jobs_asked_by(self, job: Withdraw) -> set[int]:
        query = select(messages.c.job).where(*self._named(job.route.chat, job.ids))
        return await self._scope.run(lambda db: set(db.scalars(query)))

    async def reword(self, edit: Inbound) -> None:
        """For an edit that is not answered. The answer stays, as it does in the chat."""
        which = self._asked_by(edit.route.identity, [edit.id]) & turns.c.in_history
        await self._rewrite(which, lambda record: _reword(record, edit))

    async def reword_quotes(self, edit: Inbound) -> None:
        """Replaces the old words in the other turns that quoted the message or read it as context."""
        which = self._read_by(edit.route.identity, [edit.id]) & ~_IS_BEING_ANSWERED
        await self._rewrite(which, lambda record: _reword_quotes(record, edit))

    async def _rewrite(self, which: ColumnElement[bool], change: Callable[[TurnRecord], bool]) -> None:
        """`change` alters a turn's question, and gives whether there was anything to alter."""

        def work(db: Connection) -> None:
            for row in db.execute(select(turns).where(which)).all():
                if not (record := whole_turn(db, row)):
                    continue
                question = record.items.get(0)
                if not change(record):
                    continue
                positions = [] if record.items.get(0) == question else [0]
                if positions:
                    # With no prefix, reasoning that a provider signed together with the old text is not sent again.
                    record.prefix = 0
                    note_rewrite(db, row.conversation, row.sequence)
                save_turn(db, row.conversation, record, positions, in_history=row.in_history)

        await self._scope.run(work)

    def _erase(self, db: Connection, chat: str, ids: Collection[str], keep_for_export: bool) -> set[str]:
        """Gives the conversations whose history held the messages."""
        here, stored_ids = f"{self._scope.bot}/{key_part(chat)}", [key_part(id) for id in ids]
        traces = traces_of(chat, ids)
        db.execute(
            recent_messages.delete().where(under(recent_messages.c.place, here), recent_messages.c.id.in_(stored_ids))
        )
        found = {
            row.id: row
            for holds_one in (self._asked_by(chat, ids), self._read_by(chat, ids))
            for row in db.execute(select(turns).where(holds_one, ~_IS_BEING_ANSWERED, ~turns.c.deleted))
        }
        for row in found.values():
            if _erase_from(db, row, traces, ids, keep_for_export):
                traces.conversations.add(row.conversation)
                note_rewrite(db, row.conversation, row.sequence)
        db.execute(agent_sessions.delete().where(agent_sessions.c.conversation.in_(traces.conversations)))
        erase_sessions(db, here, traces.includes)
        return traces.conversations

    def _asked_by(self, chat: str, ids: Collection[str]) -> ColumnElement[bool]:
        """The turns of those messages, with the ones that answered the same question again."""
        jobs = select(messages.c.job).where(*self._named(chat, ids))
        first = turns.alias()
        # The first turn itself may have expired.
        return turns.c.question_id.in_(select(first.c.question_id).where(first.c.id.in_(jobs)).union(jobs))

    def _read_by(self, chat: str, ids: Collection[str]) -> ColumnElement[bool]:
        """The turns whose questions hold the words of those messages."""
        named = sources.c.id.in_([key_part(id) for id in ids]), sources.c.kind.in_(["message", "quote"])
        in_chat = under(turns.c.conversation, f"{self._scope.bot}/{key_part(chat)}")
        return turns.c.id.in_(select(sources.c.turn).where(*named)) & in_chat

    def _named(self, chat: str, ids: Collection[str]) -> list[ColumnElement[bool]]:
        here = messages.c.bot == self._scope.bot, messages.c.chat == key_part(chat)
        return [*here, messages.c.id.in_([key_part(id) for id in ids])]


def _erase_from(db: Connection, row: AnyRow, traces: Traces, ids: Collection[str], keep_for_export: bool) -> bool:
    """Gives whether the turn held any of the messages."""
    this, record = turns.c.id == row.id, whole_turn(db, row)
    asked = record.exchange.asked if record else ()
    left = tuple(message for message in asked if message.id not in ids)
    if record and left == asked and not traces.were_read_by(record, parts_of(row.conversation).chat):
        return False
    if record and keep_for_export and left != asked:
        db.execute(turns.update().where(this).values(deleted=True, in_history=False))
        if not row.conversation.endswith(SET_ASIDE):
            set_aside(db, this)
    elif record and left:
        keep_only_question(db, row, record, traces.without_quotes(left), DREW_ON_DELETED, keeps_answer=keep_for_export)
    else:
        delete_turns(db, this)
    return True


def _reword(record: TurnRecord, edit: Inbound) -> bool:
    exchange = record.exchange
    part = next((each for each in exchange.asked if each.id == edit.id), None)
    if not part or 0 not in record.items:
        return False
    old, new = (defused(text.strip()) for text in (exchange.reworded.get(edit.id, part.text), edit.text))
    question, images = record.items[0]
    # A person's words stand on lines of their own, after those of the context.
    before, found, after = f"\n{question.text}\n".rpartition(f"\n{old}\n")
    if not old or old == new or not found or edit.sender.id != part.sender.id:
        return False
    mark = "" if edit.id in exchange.reworded else f"{EDITED_LATER}\n"
    record.items[0] = Item(UserMessage([TextContent(f"{before}\n{mark}{new}\n{after}".strip())]), images)
    exchange.reworded[edit.id] = edit.text
    return True


def _reword_quotes(record: TurnRecord, edit: Inbound) -> bool:
    """A turn also keeps the quotes that the model was given only in part, or not at all."""
    exchange = record.exchange
    before = exchange.context, exchange.asked

    def reworded(earlier: Earlier) -> Earlier:
        # A quote may be only a part of its message, which still stands.
        if (earlier.id, earlier.author_id) != (edit.id, edit.sender.id) or earlier.text in edit.text:
            return earlier
        now = replace(earlier, text=edit.text)
        if 0 in record.items:
            question, images = record.items[0]
            if (text := question.text.replace(reported(earlier), reported(now), 1)) != question.text:
                record.items[0] = Item(UserMessage([TextContent(text)]), images)
        return now

    exchange.context = tuple(map(reworded, exchange.context))
    exchange.asked = tuple(replace(each, quoted=each.quoted and reworded(each.quoted)) for each in exchange.asked)
    return (exchange.context, exchange.asked) != before
