"""The built-in tools `schedule_create`, `schedule_list` and `schedule_cancel`, and who may see which schedule."""

import time
from datetime import date, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from config import cron as crontab
from config.language import english, joined, tr
from gateway import access
from gateway.job import Job
from gateway.quoting import quoted
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.keys import agent_of
from gateway.store.schedules import Schedule, StoredSchedule
from gateway.tools.built_in.chat import ChatContext
from gateway.tools.built_in.clock import zone_or
from gateway.tools.errors import ToolError

MAX_CHARS = 4000
MAX_YEARS_AHEAD = 10
LISTED_CHARS = 200


async def schedule_create(
    context: ChatContext,
    text: Annotated[str | None, Field(description="A reminder to post word for word.")] = None,
    prompt: Annotated[str | None, Field(description="A task for you to carry out then, complete in itself.")] = None,
    at: Annotated[str | None, Field(description="Once, at a local time: 2031-05-17T09:00.")] = None,
    in_s: Annotated[float | None, Field(description="Once, this many seconds from now.")] = None,
    cron: Annotated[str | None, Field(description="Repeatedly, in local time: 0 9 * * MON.")] = None,
    timezone: Annotated[str | None, Field(description="An IANA name. Default: the user's zone.")] = None,
) -> str:
    """Schedule a message in this chat. Give one of `text` and `prompt`, and one of `at`, `in_s` and `cron`."""
    job, limits = _from_person(context), context.settings.limits
    # Many models fill in every parameter, with an empty value for those that they do not mean.
    text, prompt, at, cron = ((value or "").strip() for value in (text, prompt, at, cron))
    if bool(text) == bool(prompt):
        raise ToolError("Give exactly one of `text` and `prompt`.")
    if len(text or prompt) > MAX_CHARS:
        raise ToolError(f"A schedule's text or prompt has at most {MAX_CHARS} characters.")
    if sum(map(bool, (at, in_s, cron))) != 1:
        raise ToolError("Give exactly one of `at`, `in_s` (above 0) and `cron`.")

    zone = await zone_or(timezone, context.timezone)
    now = time.time()
    if cron:
        cron = _allowed_cron(cron, limits.schedule_min_interval_s)
        due_at = crontab.next_run(cron, zone, now) or now
    else:
        due_at = now + in_s if in_s else _moment(at, zone)
    if due_at <= now:
        raise ToolError(f"That time has passed. It is now {english(crontab.in_words(now, zone))}.")
    if not due_at - now < MAX_YEARS_AHEAD * 366 * DAY_S:
        raise ToolError(f"That is more than {MAX_YEARS_AHEAD} years away.")

    route = job.route
    by_visitor = await context.is_from_visitor()
    schedule = Schedule(
        route.chat,
        route.thread,
        job.author,
        zone,
        cron,
        text,
        prompt,
        private=route.private,
        by_visitor=by_visitor,
        agent=agent_of(job.conversation),
    )
    schedule_id = await context.store.schedules.add(schedule, due_at, limits.schedules_per_user)
    if schedule_id is None:
        raise ToolError(f"Nothing was scheduled: one person may have {limits.schedules_per_user} schedules at a time.")
    # The gateway says it too, so that the person sees the real time whatever the model makes of it.
    confirmation = tr("Schedule {number} is set for {when}.", number=schedule_id, when=_timing(schedule, due_at))
    context.note(confirmation)
    return english(confirmation)


async def schedule_list(context: ChatContext) -> str:
    """List the person's reminders and other schedules, each with its number and its next run."""
    found = await schedules_of(context.store, context.settings, _from_person(context))
    return "\n".join(english(described(stored, context.job)) for stored in found) or "There are none."


async def schedule_cancel(context: ChatContext, id: Annotated[int, Field(description="The schedule's number.")]) -> str:
    """Cancel a reminder or another schedule."""
    found = await schedules_of(context.store, context.settings, _from_person(context))
    if id not in [stored.id for stored in found]:
        raise ToolError(f"This person has no schedule {id} here.")
    await context.store.schedules.cancel([id])
    return f"Schedule {id} is cancelled."


async def schedules_of(store: BotStore, settings: TurnSettings, job: Job) -> list[StoredSchedule]:
    """Those that the job's author may see and cancel.

    In a group these are their own there, or all there for an admin. In private they are all their own, so that they
    can also cancel those in a group that they have left.
    """
    if job.route.private:
        return await store.schedules.made_by(job.author.id)
    here = [stored for stored in await store.schedules.made_in(job.route) if not stored.schedule.private]
    return [stored for stored in here if access.may_control(settings, stored.schedule.author.id)]


def described(stored: StoredSchedule, job: Job) -> str:
    """One line, for the job's author."""
    schedule = stored.schedule
    words = schedule.text or schedule.prompt
    words = words[:LISTED_CHARS] + ("…" if len(words) > LISTED_CHARS else "")
    parts = [tr("Schedule {number}: {when}", number=stored.id, when=_timing(schedule, stored.due_at))]
    if schedule.chat not in job.route.chat_ids:
        parts.append(tr("in another chat"))
    if schedule.author.id != job.author.id:
        parts.append(tr("by {name}", name=quoted(schedule.author.name or schedule.author.id)))
    words = quoted(words)
    parts.append(tr("text {words}", words=words) if schedule.text else tr("prompt {words}", words=words))
    line = joined(", ", parts)
    if stored.paused:
        return tr("{schedule} (paused until I next answer its owner in its chat)", schedule=line)
    return tr("{schedule} (its last run failed)", schedule=line) if stored.fault else line


def _from_person(context: ChatContext) -> Job:
    # Otherwise one schedule could breed others, or keep itself alive past the limit on its frequency.
    if not context.job.from_chat:
        raise ToolError("Schedules can be managed only in answer to a person's message, and not in a scheduled run.")
    return context.job


def _allowed_cron(written: str, min_interval_s: float) -> str:
    try:
        expression = crontab.checked(written)
    except ValueError as error:
        raise ToolError(f"Nothing was scheduled: {error}.") from None
    if crontab.shortest_gap_s(expression) < min_interval_s:
        raise ToolError(f"Nothing was scheduled: runs must be at least {min_interval_s / 60:g} minutes apart.")
    return expression


def _moment(written: str, timezone: str) -> float:
    try:
        moment = datetime.fromisoformat(written)
        if _is_only_a_date(written):
            raise ValueError
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp()
    except (ValueError, OverflowError):
        raise ToolError("`at` must be a date and a time of day, such as 2031-05-17T09:00.") from None


def _is_only_a_date(written: str) -> bool:
    try:
        date.fromisoformat(written)
    except ValueError:
        return False
    return True


def _timing(schedule: Schedule, due_at: float) -> str:
    when = crontab.in_words(due_at, schedule.timezone)
    return tr("{when}, and then repeats as {cron}", when=when, cron=schedule.cron) if schedule.cron else when
