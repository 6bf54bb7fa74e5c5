"""What the store knows of whether people are getting replies. It covers every replica, and outlasts a restart."""

import json
import time
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection, exists, func, or_, select

from gateway.store.activity import ENTRIES, is_listed
from gateway.store.counters import NANODOLLARS, of_chat
from gateway.store.scope import AnyRow
from gateway.store.tables import counters, leases, messages, outcomes, pauses, replicas, usage

PERIOD_S = 600
PERIODS = 36
FIGURES = {"answered": "delivered", "failed": "failed", "undelivered": "undelivered", "refused": "refused"}
"""The name of each counted outcome's figure."""
MAX_WAITING_READ = 200
MAX_NAMED = 5
_row = outcomes.c


class Unanswered(NamedTuple):
    """A job that has not ended."""

    run: str
    chat: str
    received_at: float
    has_written: bool
    """The chat shows something of its reply."""
    provider: str | None
    """The one that it is waiting for, if any."""
    heard_at: float | None
    """When its latest call to a model began or last sent something."""


class Spent(NamedTuple):
    tokens: int = 0
    usd: float = 0.0


def window_start() -> int:
    """Where the first of the recent periods begins. The last is still running."""
    return (int(time.time() // PERIOD_S) - PERIODS + 1) * PERIOD_S


def tallies(db: Connection, since: float) -> list[AnyRow]:
    """For each bot, period and counted outcome: `entries`, how many had first words (`timed`), and their `waited_s`."""
    period = (_row.received_at // PERIOD_S).label("period")
    query = select(
        _row.bot,
        _row.outcome,
        period,
        func.count().label("entries"),
        func.count(_row.first_words_at).filter(_row.kind == "message").label("timed"),
        func.sum(_row.first_words_at - _row.received_at).filter(_row.kind == "message").label("waited_s"),
    )
    query = query.where(_row.received_at >= since, _row.outcome.in_(FIGURES), is_listed)
    return list(db.execute(query.group_by(_row.bot, _row.outcome, period)))


def latest(db: Connection, bots: Collection[str], outcome: str, since: float, limit: int) -> list[AnyRow]:
    """Entries, newest first. A command is left out, because it is answered without any model."""
    query = ENTRIES.where(_row.outcome == outcome, _row.received_at >= since, _row.bot.in_(bots))
    query = query.where(_row.kind.not_in(["aside", "command"]))
    return list(db.execute(query.order_by(_row.received_at.desc()).limit(limit)))


def was_reached_since(db: Connection, entry: AnyRow) -> bool:
    """Whether a later reply has been shown in its chat."""
    later = _row.chat == entry.chat, _row.received_at > entry.received_at, _row.bot == entry.bot
    return bool(db.scalar(select(exists().where(*later, _row.outcome + "" == "answered"))))


def unanswered(db: Connection, bots: Collection[str]) -> tuple[int, list[Unanswered]]:
    """How many jobs have not ended, and the oldest of them that people wrote."""
    waiting = _row.outcome == "waiting", _row.bot.in_(bots), is_listed
    has_written = exists().where(messages.c.job == _row.job, messages.c.author == "").label("has_written")
    query = ENTRIES.add_columns(has_written).where(*waiting, _row.kind == "message")
    rows = db.execute(query.order_by(_row.received_at).limit(MAX_WAITING_READ)).all()
    # A request that is sent again leaves a failed row, while its call goes on.
    calls = select(usage).where(usage.c.job.in_([row.job for row in rows]), usage.c.outcome != "failed")
    last = {call.job: call for call in db.execute(calls.order_by(usage.c.started_at))} if rows else {}
    oldest = []
    for row in rows:
        call = last.get(row.job)
        provider = call.provider if call and call.outcome == "unfinished" else None
        chat, heard_at = unquote(row.present_chat), call.updated_at if call else None
        oldest.append(Unanswered(row.run, chat, row.received_at, bool(row.has_written), provider, heard_at))
    return db.scalar(select(func.count()).where(*waiting)) or 0, oldest


def outage_of_owner(db: Connection, bots: Collection[str], channel: str) -> tuple[str, float] | None:
    """Why the replica that owns the bot cannot connect, and since when."""
    query = select(replicas.c.outages).join(leases, leases.c.holder == replicas.c.id).where(leases.c.bot.in_(bots))
    outage = json.loads(db.scalar(query) or "{}").get(channel)
    return (outage[0], outage[1]) if outage else None


def longest_pause(db: Connection, bots: Collection[str]) -> AnyRow | None:
    """Of the waits that the platform has ordered."""
    query = select(pauses).where(pauses.c.bot.in_(bots), pauses.c.expires_at > time.time())
    return db.execute(query.order_by(pauses.c.expires_at.desc()).limit(1)).first()


def spent_today(db: Connection, bots: Collection[str], chat: str | None = None) -> Spent:
    """By a channel, or in the chats that one key of `chats` covers."""
    whose = "" if chat is None else of_chat(chat)
    query = select(counters.c.name, counters.c.amount).where(counters.c.name.in_([f"tokens{whose}", f"cost{whose}"]))
    found = dict(db.execute(query.where(counters.c.bot.in_(bots), counters.c.expires_at > time.time())).tuples().all())
    return Spent(found.get(f"tokens{whose}", 0), found.get(f"cost{whose}", 0) / NANODOLLARS)


def big_spenders(db: Connection, bots: Collection[str], tokens: int, usd: float | None) -> dict[str, Spent]:
    """A few of the people who have reached either amount today. An amount that they have not reached reads as 0."""
    name, amount = counters.c.name, counters.c.amount
    reached = [name.startswith("tokens/") & (amount >= tokens)]
    reached += [name.startswith("cost/") & (amount >= usd * NANODOLLARS)] if usd else []
    query = select(name, amount).where(counters.c.bot.in_(bots), counters.c.expires_at > time.time(), or_(*reached))
    found = {}
    for row in db.execute(query.order_by(name).limit(MAX_NAMED)):
        kind, _, person = row.name.partition("/")
        found[person] = Spent(tokens=row.amount) if kind == "tokens" else Spent(usd=row.amount / NANODOLLARS)
    return found
