"""Reads from the store how each channel stands, and judges what keeps its people from their replies."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection

from config.payloads import Json
from config.redaction import redact_error
from config.schema.channels import ChannelSettings, Limits
from gateway.store import health
from gateway.store.health import Spent, Unanswered
from gateway.store.schedules import StoredSchedule, overview

SILENT_MODEL_S = 30
UNANSWERED_S = 60
RECENT_S = 3600
FAILURES_IN_A_ROW = 3
"""Fewer may well be about one question or one chat, and are only a warning."""
MAX_MEMBERS_SCHEDULES = 50


class Problem(NamedTuple):
    title: str
    cause: str
    at: float | None = None
    """When it began."""
    is_fault: bool = True
    """Otherwise it is a warning, and replies may well be going out."""
    entries: Mapping[str, str] | None = None
    """The filter of the activity page that shows whom it concerns."""


class Standing(NamedTuple):
    """Of one channel."""

    problems: list[Problem]
    figures: Json
    silent_providers: set[str]
    outage_of_owner: tuple[str, float] | None
    schedules: list[StoredSchedule]
    omitted_schedules: int


def standing_of(
    db: Connection,
    name: str,
    settings: ChannelSettings,
    bots: Collection[str],
    providers: Collection[str],
    *,
    is_explained: bool,
) -> Standing:
    """`is_explained` says that a failing part is listed already, which accounts for failed messages."""
    now = time.time()
    count, oldest = health.unanswered(db, bots)
    pause = health.longest_pause(db, bots)
    silent = _silent_providers(oldest, providers)
    limits = list(_limits(db, settings, bots))
    problems = [
        Problem(
            f"The provider {provider} is not answering", _waiting_for(each), each.heard_at, entries={"run": each.run}
        )
        for provider, each in silent.items()
    ]
    if pause:
        cause = f"Its rate limit holds back writes ({pause.scope}) for another {_span(pause.expires_at - now)}."
        waiting = {"channel": name, "outcome": "waiting"}
        problems.append(Problem(f"The platform has told {name} to wait", cause, None, bool(count), waiting))
    if not problems:
        problems += _overdue(name, oldest)
    problems += [_spent_limit(name, limit) for limit in limits if not limit["left"]]
    problems += _undelivered(db, name, bots)
    if not is_explained:
        problems += _failures(db, name, bots)
    figures = {
        "unanswered": count,
        "oldest_unanswered_s": max(0, now - oldest[0].received_at) if oldest else None,
        "paused_until": pause.expires_at if pause else None,
        "limits": limits,
    }
    outage = health.outage_of_owner(db, bots, name)
    return Standing(problems, figures, set(silent), outage, *overview(db, bots, MAX_MEMBERS_SCHEDULES))


def _silent_providers(oldest: Sequence[Unanswered], providers: Collection[str]) -> dict[str, Unanswered]:
    """Each with a job that waits for it. An outside agent may work for long without a word, and is not among them."""
    quiet = [each for each in reversed(oldest) if time.time() - (each.heard_at or math.inf) > SILENT_MODEL_S]
    return {each.provider: each for each in quiet if each.provider and each.provider in providers}


def _waiting_for(job: Unanswered) -> str:
    return f"It has sent nothing for {_span(time.time() - (job.heard_at or 0))}, and the chat {job.chat} is waiting."


def _overdue(name: str, oldest: Sequence[Unanswered]) -> list[Problem]:
    """Whatever the cause. A reply that has begun to appear, or whose model is at work, is on its way."""
    since = time.time() - UNANSWERED_S
    late = [each for each in oldest if not each.has_written and max(each.received_at, each.heard_at or 0) < since]
    if not late:
        return []
    cause = f"The chat {late[0].chat} has seen nothing of its reply for {_span(time.time() - late[0].received_at)}."
    waiting = {"channel": name, "outcome": "waiting"}
    return [Problem(f"A message on {name} is still unanswered", cause, late[0].received_at, False, waiting)]


def _limits(db: Connection, settings: ChannelSettings, bots: Collection[str]) -> Iterator[Json]:
    """The daily limits of the channel and of its chats, and those that people have spent."""
    limits = settings.limits
    yield from _measured(limits, Limits.totals, health.spent_today(db, bots))
    for key, chat in settings.chats.items():
        if any(totals := [each if each in chat.limits.model_fields_set else "" for each in Limits.totals]):
            yield from _measured(chat.limits, totals, health.spent_today(db, bots, key), chat=key)
    for user, spent in health.big_spenders(db, bots, limits.user_tokens_per_day, limits.user_usd_per_day).items():
        measured = _measured(limits, ("user_tokens_per_day", "user_usd_per_day"), spent, user=user)
        yield from (each for each in measured if not each["left"])


def _measured(limits: Limits, keys: Sequence[str], spent: Spent, chat: str = "", user: str = "") -> Iterator[Json]:
    """`keys` name the limit on tokens and the one on money. An empty one does not apply."""
    for key, amount in zip(keys, spent, strict=True):
        if key and (limit := getattr(limits, key)) is not None:
            whose = {"chat": chat or None, "user": user or None}
            yield {"key": key, **whose, "limit": limit, "spent": amount, "left": max(0, limit - amount)}


def _spent_limit(name: str, limit: Json) -> Problem:
    user, chat = limit["user"], limit["chat"]
    whose = f"{user} on {name}" if user else f"the chat {chat} on {name}" if chat else name
    cause = f"limits.{limit['key']} is {limit['limit']:,}, and {round(limit['spent'], 2):,} is spent."
    cause += " It begins again at midnight UTC." if user else " Only admins are answered until midnight UTC."
    refused = {"channel": name, "outcome": "refused"} | ({"user": user} if user else {})
    return Problem(f"The daily limit of {whose} is spent", cause, None, not (user or chat), refused)


def _undelivered(db: Connection, name: str, bots: Collection[str]) -> Iterator[Problem]:
    """One chat that refuses the bot says nothing about the others."""
    since = time.time() - RECENT_S
    by_chat = {row.chat: row for row in reversed(health.latest(db, bots, "undelivered", since, 10 * health.MAX_NAMED))}
    lost = sorted(by_chat.values(), key=lambda row: -row.received_at)[: health.MAX_NAMED]
    answered_at = (
        max((row.received_at for row in health.latest(db, bots, "answered", since, 1)), default=0) if lost else 0
    )
    is_fault = sum(row.received_at > answered_at for row in lost) >= FAILURES_IN_A_ROW
    for row in lost:
        if not health.was_reached_since(db, row):
            chat = unquote(row.present_chat)
            title = f"A reply could not be delivered in the chat {chat} on {name}"
            yield Problem(title, redact_error(row.cause), row.ended_at, is_fault, {"channel": name, "chat": chat})


def _failures(db: Connection, name: str, bots: Collection[str]) -> Iterator[Problem]:
    """They may have happened on another replica, or before a restart. A failed schedule is listed as such."""
    since = time.time() - RECENT_S
    if not (failed := [row for row in health.latest(db, bots, "failed", since, 10) if row.kind == "message"]):
        return
    answered_at = max((row.ended_at or 0 for row in health.latest(db, bots, "answered", since, 1)), default=0)
    if failed := [row for row in failed if (row.ended_at or 0) > answered_at]:
        title = f"The latest {'messages' if len(failed) > 1 else 'message'} on {name} failed"
        entries = {"channel": name, "outcome": "failed"}
        yield Problem(
            title, redact_error(failed[0].cause), failed[-1].ended_at, len(failed) >= FAILURES_IN_A_ROW, entries
        )


def _span(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 120 else f"{round(seconds / 60)} min"
