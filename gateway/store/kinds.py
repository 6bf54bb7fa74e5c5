"""For each table, what `/new`, retention, export and `forget` do to its rows. Those four work from this list.

A rule is a column or a function where it can be. `CASCADES` leaves the rows to their foreign key. Any other text says
where the work is done by hand, or why there is nothing to do.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Table, exists, select

from config.payloads import Json
from gateway.store import tables as t
from gateway.store.counters import DAY_S
from gateway.store.feedback import feedback_on
from gateway.store.pairings import WAITS_FOR_S
from gateway.store.turn_rows import delete_turns

REPEATS_COME_WITHIN_S = 7 * DAY_S
REFUSALS_ARE_KEPT_S = 30 * DAY_S
MAX_REFUSALS = 20_000

CASCADES = "goes with the row that it refers to"
NO_WORDS = "holds nothing that was said"
BY_ERASURE = "forget/erasure.py"
BY_LAST_USE = "release_blobs, when the last job or turn that uses the file goes"
FOR_GOOD = "stays until somebody deletes it"


class Expiry(NamedTuple):
    age: Column[Any]
    after_s: float | None = None
    """None stands for `storage.retention_days`."""
    only: tuple[ColumnElement[bool], ...] = ()
    delete: Callable[..., None] | None = None
    """Takes the conditions, where more is to be done than to delete the rows."""
    most: int | None = None
    """Past this many rows, the oldest expire early."""


@dataclass(frozen=True)
class RecordKind:
    table: Table
    name: str
    """As `forget` reports it."""
    new: Column[Any] | str
    """The column with the conversation whose `/new` deletes the row."""
    retention: tuple[Expiry, ...] | str
    export: Callable[[Connection, Collection[int]], dict[int, Json]] | str
    """Gives the fields that it adds to the export of each turn with one of these ids."""
    forget: Column[Any] | str
    """The column with the person whose erasure deletes the row."""


def _run_of(db: Connection, turns: Collection[int]) -> dict[int, Json]:
    runs = {row.job: row.run for row in db.execute(select(t.outcomes).where(t.outcomes.c.job.in_(turns)))}
    return {turn: {"run": runs.get(turn) or None} for turn in turns}


def _answerer_of(db: Connection, turns: Collection[int]) -> dict[int, Json]:
    """After a failover, it is the model that was asked last."""
    calls = select(*t.usage.c["job", "agent", "model"]).where(t.usage.c.job.in_(turns), t.usage.c.purpose == "answer")
    exported: dict[int, Json] = {turn: {"agent": None, "model": None} for turn in turns}
    for turn, agent, model in db.execute(calls.order_by(t.usage.c.updated_at)):
        exported[turn] = {"agent": agent, "model": model}
    return exported


def _delete_conversations(db: Connection, *conditions: ColumnElement[bool]) -> None:
    delete_turns(db, t.turns.c.conversation.in_(select(t.conversations.c.key).where(*conditions)))
    db.execute(t.conversations.delete().where(*conditions))


def _is_done(job: Column[Any]) -> ColumnElement[bool]:
    return ~exists().where(t.inbox.c.id == job, t.is_pending)


def _is_idle(conversation: Column[Any]) -> ColumnElement[bool]:
    return conversation.not_in(select(t.inbox.c.conversation).where(t.is_pending))


def _part_of_its_parent(table: Table, export: str = NO_WORDS) -> RecordKind:
    return RecordKind(table, table.name, CASCADES, CASCADES, export, CASCADES)


def _of_nobody(table: Table, *retention: Expiry, forget: str = NO_WORDS) -> RecordKind:
    return RecordKind(table, table.name, NO_WORDS, retention or FOR_GOOD, NO_WORDS, forget)


_HAS_NO_TURN = ~exists().where(t.turns.c.id == t.outcomes.c.job)

KINDS = (
    RecordKind(
        t.inbox,
        "jobs",
        new="the command drops its sender's waiting jobs",
        retention=(Expiry(t.inbox.c.received_at, REPEATS_COME_WITHIN_S, (~t.is_pending,)),),
        export="a job is exported once it is a turn",
        forget=BY_ERASURE,
    ),
    _part_of_its_parent(t.api_messages),
    _part_of_its_parent(t.open_texts, "it is exported as a turn once it is closed"),
    RecordKind(
        t.turns,
        "turns",
        new="Transcript.clear",
        retention=(Expiry(t.turns.c.asked_at, None, (_is_done(t.turns.c.id),), delete_turns),),
        export="export.py",
        forget=BY_ERASURE,
    ),
    _part_of_its_parent(t.items, "export.py"),
    _part_of_its_parent(t.sources),
    RecordKind(t.approvers, "decisions on tool calls", CASCADES, CASCADES, "tool_calls.py", t.approvers.c.person),
    RecordKind(
        t.outcomes,
        "outcomes",
        new=NO_WORDS,
        retention=(
            Expiry(t.outcomes.c.received_at, None, (_is_done(t.outcomes.c.job),)),
            Expiry(t.outcomes.c.received_at, REFUSALS_ARE_KEPT_S, (t.is_refusal, _HAS_NO_TURN), most=MAX_REFUSALS),
        ),
        export=_run_of,
        forget=t.outcomes.c.person,
    ),
    _part_of_its_parent(t.messages),
    RecordKind(t.feedback, "reactions", "delete_turns", CASCADES, feedback_on, t.feedback.c.person),
    RecordKind(
        t.conversations,
        "conversations",
        new="Transcript.clear",
        retention=(
            Expiry(t.conversations.c.updated_at, None, (_is_idle(t.conversations.c.key),), _delete_conversations),
        ),
        export=NO_WORDS,
        forget=BY_ERASURE,
    ),
    RecordKind(
        t.summaries,
        "summaries",
        new=t.summaries.c.conversation,
        retention="upkeep.py empties it with the oldest turn that it draws on",
        export="its turns are exported",
        forget=BY_ERASURE,
    ),
    RecordKind(
        t.agent_sessions,
        "sessions with outside agents",
        new="end_sessions keeps those that /resume can return to",
        # It holds all that was said in it, so it goes with its first turn.
        retention=(Expiry(t.agent_sessions.c.started_at, None, (_is_idle(t.agent_sessions.c.conversation),)),),
        export="its turns are exported",
        forget=BY_ERASURE,
    ),
    RecordKind(
        t.grants,
        "grants",
        new=t.grants.c.conversation,
        retention=(Expiry(t.grants.c.granted_at),),
        export=NO_WORDS,
        forget=t.grants.c.asker,
    ),
    RecordKind(
        t.recent_messages,
        "kept messages",
        new="they are left out of the conversation's context",
        retention=(Expiry(t.recent_messages.c.received_at),),
        export="they were not said to the bot",
        forget=t.recent_messages.c.author,
    ),
    RecordKind(t.facts, "facts", FOR_GOOD, FOR_GOOD, "/memory lists them", t.facts.c.author),
    RecordKind(t.schedules, "schedules", FOR_GOOD, FOR_GOOD, "/schedules lists them", t.schedules.c.author),
    RecordKind(
        t.pairings,
        "pairings",
        new=NO_WORDS,
        retention=(Expiry(t.pairings.c.changed_at, WAITS_FOR_S, (t.pairings.c.state == "waiting",)),),
        export=NO_WORDS,
        forget=t.pairings.c.person,
    ),
    RecordKind(t.connections, "connected accounts", FOR_GOOD, FOR_GOOD, NO_WORDS, t.connections.c.person),
    RecordKind(t.sign_ins, "sign-ins", NO_WORDS, (Expiry(t.sign_ins.c.expires_at, 0),), NO_WORDS, t.sign_ins.c.person),
    RecordKind(t.preferences, "time zones", NO_WORDS, FOR_GOOD, NO_WORDS, t.preferences.c.person),
    _of_nobody(t.bans, forget="it stays like an entry in deny_from, or asking to be forgotten would lift it"),
    RecordKind(t.blobs, "files", BY_LAST_USE, BY_LAST_USE, "only their names are exported", BY_LAST_USE),
    RecordKind(t.blob_uses, "files", BY_LAST_USE, BY_LAST_USE, NO_WORDS, BY_LAST_USE),
    RecordKind(t.usage, "usage", NO_WORDS, FOR_GOOD, _answerer_of, BY_ERASURE),
    _of_nobody(t.chats, forget=BY_ERASURE),
    _of_nobody(t.counters, Expiry(t.counters.c.expires_at, 0), forget=BY_ERASURE),
    _of_nobody(t.pauses, Expiry(t.pauses.c.expires_at, 0), forget=BY_ERASURE),
    _of_nobody(t.channel_state, Expiry(t.channel_state.c.expires_at, 0), forget=BY_ERASURE),
    _of_nobody(t.credentials),
    _of_nobody(t.leases),
    _of_nobody(t.replicas),
)
