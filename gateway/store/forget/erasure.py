"""Takes a person out of every table of one bot, in steps that can each be a short transaction.

Running it again does no harm, and finishes a run that was cut short. For that, the rows that show where the person's
words went are deleted only after those places have been cleaned.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Column, ColumnElement, Connection, Table, func, or_, select, tuple_

from gateway.job import CLIENT_PREFIX, SCHEDULE_PREFIX, Forget
from gateway.store import codec, tables
from gateway.store.agent_sessions import erase_sessions
from gateway.store.blobs import release_blobs, uses_in_batches
from gateway.store.conversations import MAX_LEFT_OUT
from gateway.store.errors import UnreadableRow
from gateway.store.forget import others
from gateway.store.forget.traces import Traces
from gateway.store.keys import key_part, parts_of
from gateway.store.kinds import KINDS, RecordKind
from gateway.store.platform_state import STRAY_PREFIX
from gateway.store.records import DREW_ON_FORGOTTEN, Source
from gateway.store.scope import AnyRow, under
from gateway.store.tables import blob_uses, conversations, inbox, is_pending, turns
from gateway.store.turn_rows import delete_turns, whole_turn

Step = Callable[["Erasure"], None]
BATCH = 200
NOT_PEOPLE = (key_part(CLIENT_PREFIX), key_part(SCHEDULE_PREFIX))


class Erasure:
    def __init__(self, db: Connection, bot: str, traces: Traces) -> None:
        assert traces.person is not None
        self._db = db
        self._bot = bot
        self._traces = traces
        self._person = traces.person
        self._id = key_part(traces.person)
        self._removed = Counter[str]()

    def run(self) -> Counter[str]:
        """Takes all the steps in this transaction. Gives what was removed, in words for the operator."""
        return sum(map(self.take, self.plan()), Counter[str]())

    def take(self, step: Step) -> Counter[str]:
        self._removed.clear()
        step(self)
        return +self._removed

    def plan(self) -> list[Step]:
        """Only reads, so replies need not wait for it."""
        own, shared = self._sort_conversations()
        self._note_sources()
        own_turns = self._find_own_turns()
        holding = self._find_others_turns(own_turns)
        self._traces.conversations.update(own)
        own_jobs = self._find_own_jobs(own) - own_turns
        last = self._find_proof_of_private_chats()
        steps: list[Step] = [Erasure._erase_retellings, Erasure._erase_remains_of_jobs]
        steps += [partial(Erasure._clean_conversations, keys=keys) for keys in _batches(shared)]
        steps += [partial(Erasure._clean_others_turns, ids=ids) for ids in _batches(holding)]
        for ids in _batches(own_turns | own_jobs):
            files = uses_in_batches(self._db, blob_uses.c.job.in_(ids))
            steps += [partial(Erasure._erase_files, uses=uses) for uses in files]
        steps += [partial(Erasure._erase_turns, ids=ids) for ids in _batches(own_turns - last)]
        steps += [partial(Erasure._end_jobs, ids=ids) for ids in _batches(own_jobs - last)]
        for kind in KINDS:
            if isinstance(kind.forget, Column):
                steps += [partial(Erasure._erase_rows, kinds=[kind], only=[each]) for each in self._parts(kind.forget)]
        steps += [partial(Erasure._erase_from_usage, only=[each]) for each in self._parts(tables.usage.c.person)]
        return [*steps, partial(Erasure._finish, turn_ids=own_turns & last, job_ids=own_jobs & last, own=own)]

    def _find_proof_of_private_chats(self) -> set[int]:
        """A turn and a job of theirs in each. Those show whose the chat is, so they must stay as long as it does."""
        ids: set[int] = set()
        for row in (turns.c, inbox.c):
            query = select(row.conversation, func.max(row.id)).group_by(row.conversation)
            newest = self._db.execute(query.where(under(row.conversation, self._bot), row.author == self._id))
            ids.update(id for key, id in newest if parts_of(key).chat in self._traces.private_chats)
        return ids

    def _parts(self, person: Column[Any]) -> Sequence[ColumnElement[bool]]:
        """Conditions that each pick a batch of their rows in this table. The last step is left one batch."""
        key = person.table.primary_key.columns
        rows = self._db.execute(select(*key).where(self._is_theirs(person)))
        return [tuple_(*key).in_(batch) for batch in _batches([tuple(row) for row in rows])][1:]

    def _finish(self, turn_ids: Collection[int], job_ids: Collection[int], own: Collection[str]) -> None:
        self._erase_turns(turn_ids)
        self._end_jobs(job_ids)
        self._erase_remains_of_jobs()
        self._erase_rows(KINDS)
        self._erase_retellings()
        for keys in _batches(own):
            self._delete(conversations, "conversations", conversations.c.key.in_(keys))
        self._erase_from_usage()
        self._erase_names()

    def _sort_conversations(self) -> tuple[set[str], set[str]]:
        """The keys of those that are the person's alone, and of the rest."""
        db, traces = self._db, self._traces
        speakers: dict[str, set[str]] = defaultdict(set)
        for table in (turns, inbox):
            query = select(table.c.conversation, table.c.author).where(under(table.c.conversation, self._bot))
            for key, author in db.execute(query.where(table.c.author != "").distinct()):
                if not author.startswith(NOT_PEOPLE):
                    speakers[parts_of(key).chat].add(author)
        rows = db.execute(select(conversations).where(conversations.c.bot == self._bot)).all()
        for row in rows:
            chat = parts_of(row.key).chat
            # On some platforms a private chat keeps its id when it becomes a group, or passes to another person.
            with suppress(UnreadableRow):
                if (speakers[chat] or {chat}) == {self._id} and codec.ROUTE.load(row.route).private:
                    traces.private_chats.add(chat)
        own = {row.key for row in rows if self._is_own(row.key)}
        return own, {row.key for row in rows} - own

    def _is_own(self, conversation: str) -> bool:
        parts = parts_of(conversation)
        return parts.owner == self._id or parts.chat in self._traces.private_chats

    def _note_sources(self) -> None:
        """Their messages and facts, and the bot's answers to them, before the rows that name those are deleted."""
        db, found = self._db, self._traces.sources
        facts, recent, messages, outcomes = tables.facts, tables.recent_messages, tables.messages, tables.outcomes
        for chat, fact in db.execute(select(facts.c.chat, facts.c.id).where(self._is_theirs(facts.c.author))):
            found.add((chat.partition("/")[0], Source("fact", str(fact)).key))
        for place, id in db.execute(select(recent.c.place, recent.c.id).where(self._is_theirs(recent.c.author))):
            found.add((parts_of(place).chat, unquote(id)))
        theirs = select(messages.c.chat, messages.c.id).join(outcomes).where(self._is_theirs(outcomes.c.person))
        found.update((chat, unquote(id)) for chat, id in db.execute(theirs))

    def _erase_rows(self, kinds: Iterable[RecordKind], only: Collection[ColumnElement[bool]] = ()) -> None:
        for kind in kinds:
            if isinstance(kind.forget, Column):
                self._delete(kind.table, kind.name, self._is_theirs(kind.forget), *only)

    def _is_theirs(self, person: Column[Any]) -> ColumnElement[bool]:
        """A row names its bot, or else has a conversation's key. All that is in their private chats is theirs."""
        row = person.table.c
        of_this_bot = (
            row.bot == self._bot
            if "bot" in row
            else under(row["place" if "place" in row else "conversation"], self._bot)
        )
        in_private = [row.chat.in_(sorted(self._traces.private_chats))] if "chat" in row else []
        return of_this_bot & or_(person == self._id, *in_private)

    def _find_others_turns(self, own: Collection[int]) -> set[int]:
        db, traces, sources = self._db, self._traces, tables.sources
        named = [sources.c.author == self._id]
        ids = {key_part(key.removeprefix("fact/").removeprefix("post/")) for _, key in traces.sources}
        named += [sources.c.id.in_(batch) for batch in _batches(ids)]
        query = select(sources, turns.c.conversation).join(turns).where(under(turns.c.conversation, self._bot))
        holding = set()
        for row in [row for condition in named for row in db.execute(query.where(condition))]:
            chat, source = parts_of(row.conversation).chat, Source(row.kind, unquote(row.id), unquote(row.author))
            if row.turn not in own and traces.includes(chat, source):
                holding.add(row.turn)
                traces.conversations.add(row.conversation)
                if source.id:
                    traces.sources.add((chat, source.key))
        return holding

    def _clean_others_turns(self, ids: Collection[int]) -> None:
        db, traces = self._db, self._traces
        for row in db.execute(select(turns).where(turns.c.id.in_(ids)).order_by(turns.c.id)).all():
            record = whole_turn(db, row)
            # They may have steered another person's turn, whose question is then in their words.
            if record and all(message.sender.id != self._person for message in record.exchange.asked):
                others.keep_only_question(
                    db, row, record, traces.without_quotes(record.exchange.asked), DREW_ON_FORGOTTEN
                )
            else:
                delete_turns(db, turns.c.id == row.id)
            self._removed["answers to others that drew on their words"] += 1

    def _find_own_turns(self) -> set[int]:
        """A text that was posted for them, such as a reminder, is theirs too."""
        source = tables.sources.c
        reminders = select(source.turn).where(source.kind == "reminder", source.author == self._id)
        of_this_bot = under(turns.c.conversation, self._bot)
        keys = self._db.scalars(select(turns.c.conversation).where(of_this_bot).distinct())
        theirs = [turns.c.author == self._id, turns.c.id.in_(reminders)]
        theirs += [turns.c.conversation.in_(batch) for batch in _batches([key for key in keys if self._is_own(key)])]
        ids = {turn for each in theirs for turn in self._db.scalars(select(turns.c.id).where(of_this_bot, each))}
        for batch in _batches(ids):
            for row in self._db.execute(select(turns.c.id, turns.c.conversation).where(turns.c.id.in_(batch))):
                self._traces.conversations.add(row.conversation)
                self._traces.sources.add((parts_of(row.conversation).chat, Source("post", str(row.id)).key))
        return ids

    def _erase_files(self, uses: ColumnElement[bool]) -> None:
        release_blobs(self._db, uses)

    def _erase_turns(self, ids: Collection[int]) -> None:
        # Their jobs end first, or the files of those that are pending would be spared.
        self._end_jobs(ids)
        delete_turns(self._db, turns.c.id.in_(ids))
        self._removed["turns"] += len(ids)

    def _find_own_jobs(self, own: Collection[str]) -> set[int]:
        db, ids = self._db, []
        for row in self._pending():
            with suppress(UnreadableRow):
                if self._traces.owns(job := codec.JOB.load(row.job)) and not isinstance(job, Forget):
                    ids.append(row.id)
        ids += db.scalars(select(inbox.c.id).where(inbox.c.bot == self._bot, inbox.c.author == self._id))
        for keys in _batches(own):
            ids += db.scalars(select(inbox.c.id).where(inbox.c.conversation.in_(keys)))
        return set(ids)

    def _erase_remains_of_jobs(self) -> None:
        db = self._db
        # A job that cannot be decoded may still name them.
        unreadable = select(inbox.c.id, inbox.c.set_aside).where(
            inbox.c.bot == self._bot, inbox.c.set_aside.is_not(None)
        )
        naming = [row.id for row in db.execute(unreadable) if json.dumps(self._person) in row.set_aside]
        db.execute(inbox.update().where(inbox.c.id.in_(naming)).values(set_aside=None))
        # Without their jobs, the replies that they got could be taken for stray copies.
        state = tables.channel_state
        db.execute(state.delete().where(state.c.bot == self._bot, state.c.key.startswith(STRAY_PREFIX)))

    def _end_jobs(self, ids: Collection[int]) -> None:
        """A shared chat's row stays, with no author, or catching up would take its message for a new one."""
        db = self._db
        nameless: list[int] = []
        private: list[int] = []
        for row in db.execute(select(*inbox.c["id", "conversation", "key"]).where(inbox.c.id.in_(ids))):
            is_private = row.conversation and parts_of(row.conversation).chat in self._traces.private_chats
            (private if is_private or self._is_named_in(row.key) else nameless).append(row.id)
        release_blobs(db, blob_uses.c.job.in_(ids))
        db.execute(inbox.delete().where(inbox.c.id.in_(private)))
        blank = dict.fromkeys(("job", "progress", "failure", "set_aside")) | {"author": "", "conversation": ""}
        db.execute(inbox.update().where(inbox.c.id.in_(nameless)).values(**blank, state="delivered"))

    def _erase_retellings(self) -> None:
        """Without its summary, a shared conversation's history is again made of its latest turns."""
        summaries, sessions = tables.summaries, tables.agent_sessions
        others.clean_jobs(self._db, self._bot, self._traces)
        for keys in _batches(self._traces.conversations):
            rewritten = conversations.update().where(conversations.c.key.in_(keys))
            self._db.execute(rewritten.values(rewrites=conversations.c.rewrites + 1))
            self._delete(summaries, "summaries", summaries.c.conversation.in_(keys))
            self._delete(sessions, "sessions with outside agents", sessions.c.conversation.in_(keys))
        self._removed["sessions with outside agents"] += erase_sessions(self._db, self._bot, self._traces.includes)

    def _clean_conversations(self, keys: Collection[str]) -> None:
        """Their messages stay on the platform, and must not be read from there as the context of later questions."""
        by_chat = defaultdict(list)
        for chat, source in self._traces.sources:
            if not source.startswith(("fact/", "post/")):
                by_chat[chat].append(source)
        for row in self._db.execute(select(conversations).where(conversations.c.key.in_(keys))).all():
            changes = {}
            with suppress(UnreadableRow):
                route = codec.ROUTE.load(row.route)
                extra = {name: value for name, value in route.extra.items() if value != self._person}
                if extra != route.extra:
                    changes["route"] = codec.ROUTE.dump(replace(route, extra=extra))
            if theirs := by_chat.get(parts_of(row.key).chat):
                with suppress(ValueError, TypeError):
                    ids = dict.fromkeys([*json.loads(row.left_out), *sorted(theirs, key=lambda id: (len(id), id))])
                    changes["left_out"] = json.dumps(list(ids)[-MAX_LEFT_OUT:])
            if changes:
                self._db.execute(conversations.update().where(conversations.c.key == row.key).values(changes))

    def _erase_from_usage(self, only: Collection[ColumnElement[bool]] = ()) -> None:
        db, usage = self._db, tables.usage
        in_private = usage.c.chat.in_(sorted({self._id, *self._traces.private_chats}))
        db.execute(usage.update().where(usage.c.bot == self._bot, in_private, *only).values(chat=""))
        nameless = usage.update().where(usage.c.bot == self._bot, usage.c.person == self._id, *only).values(person="")
        self._removed["ids from usage rows"] += db.execute(nameless).rowcount

    def _erase_names(self) -> None:
        db, grants, chats = self._db, tables.grants, tables.chats
        here = under(grants.c.conversation, self._bot)
        as_approver = grants.c.approver.in_([self._id, self._person])
        db.execute(grants.update().where(here, as_approver).values(approver=""))
        db.execute(chats.update().where(chats.c.bot == self._bot, chats.c.person == self._id).values(person=""))
        state = tables.channel_state
        for chat in self._traces.private_chats:
            in_chat = state.c.bot == self._bot, under(state.c.key, f"chat/{unquote(chat)}")
            self._delete(state, "files that waited for their consent", *in_chat)
        for column in (tables.counters.c.name, tables.pauses.c.scope):
            here = column.table.c.bot == self._bot
            names = [name for name in db.scalars(select(column).where(here)) if self._is_named_in(name)]
            db.execute(column.table.delete().where(here, column.in_(names)))

    def _is_named_in(self, name: str) -> bool:
        ids = "|".join(map(re.escape, {self._person, self._id, *self._traces.private_chats}))
        return bool(re.search(rf"(^|[/: ])({ids})($|[/: ])", name.replace(self._bot, "")))

    def _pending(self) -> list[AnyRow]:
        return list(self._db.execute(select(inbox.c.id, inbox.c.job).where(inbox.c.bot == self._bot, is_pending)))

    def _delete(self, table: Table, what: str, *conditions: ColumnElement[bool]) -> None:
        self._removed[what] += self._db.execute(table.delete().where(*conditions)).rowcount


def _batches(values: Collection[Any]) -> Iterator[list[Any]]:
    """A statement takes only so many values."""
    ordered = sorted(set(values))
    for start in range(0, len(ordered), BATCH):
        yield ordered[start : start + BATCH]
