"""What the status page shows. The figures come from the store, and the state of each part from `faults.py`."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import Connection

from config import cron
from config.payloads import Json
from config.redaction import redact_error
from gateway import faults
from gateway.bots.runner import Runner
from gateway.http.host import Host
from gateway.http.problems import Problem, Standing, standing_of
from gateway.store import health, usage
from gateway.store.counters import DAY_S
from gateway.store.platform_state import noted_channel_names
from gateway.store.schedules import StoredSchedule

STORE_TIMEOUT_S = 2.0
"""The page matters most when the store is down, so it goes without what it cannot read in this time."""
COSTLY_S = 0.02
REST = 50
"""The page asks every second. Totals that were costly to add up are used for this many times as long as that took."""
MAX_REST_S = 5.0


class _Parts(NamedTuple):
    """The configured parts of one kind."""

    kind: faults.Kind
    noun: str
    details: dict[str, str]
    """A few words about each, by its name."""


class _Totals(NamedTuple):
    since: float
    channels: Mapping[str, Counter[str]]
    periods: list[Json]
    usage_today: list[Json]


class Status:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._totals: _Totals | None = None
        self._totals_until = 0.0

    async def report(self) -> Json:
        host, parts = self._host, _parts(self._host)
        standings, totals = await self._stored(parts)
        store, config = host.services.database.health, faults.record_of("config", "")
        schedules = [(name, each) for name, standing in standings.items() for each in standing.schedules]
        silent = {provider for standing in standings.values() for provider in standing.silent_providers}
        problems = [
            *_problems(host, parts, standings),
            *(problem for standing in standings.values() for problem in standing.problems),
            *(_schedule_problem(*each) for each in schedules if each[1].fault),
        ]
        if host.serving and not totals and not store.failing:
            problems.append(Problem("The store is not answering", "The figures could not be read from it."))
        described = {key: _described(each) for key, each in parts.items()}
        return {
            "as_of": time.time(),
            "since": totals and totals.since,
            "serving": host.serving,
            "stopping": host.stopping,
            "problems": [problem._asdict() for problem in sorted(problems, key=lambda each: not each.is_fault)],
            "config_error": config.fault,
            "config_applied_at": config.worked_at,
            "awaiting_restart": list(host.awaiting_restart),
            "store": {"type": "PostgreSQL" if host.services.database.shared else "SQLite", "error": store.fault},
            "channels": [_channel(name, runner, standings.get(name), totals) for name, runner in host.runners.items()],
            **described,
            "providers": [each | {"silent": each["name"] in silent} for each in described["providers"]],
            "knowledge": [
                {"name": name, "detail": folder.progress, **_history("knowledge", name)}
                for name, folder in host.services.library.folders.items()
            ],
            "schedules": [*(_schedule(*each) for each in schedules), *_schedules_not_stored(host, schedules)],
            "omitted_schedules": sum(standing.omitted_schedules for standing in standings.values()),
            "usage": {"today": totals and totals.usage_today},
            "activity": totals.periods if totals else [],
        }

    async def _stored(self, parts: dict[str, _Parts]) -> tuple[dict[str, Standing], _Totals | None]:
        """Nothing while the store cannot be read."""
        host, settings, database = self._host, self._host.services.settings, self._host.services.database
        connected = {name: each.connection.store.bot for name, each in host.runners.items() if each.connection.is_open}
        failing = (faults.record_of(kind, name).failing for kind, _, names in parts.values() for name in names)
        is_explained = any(failing)

        def read(db: Connection) -> tuple[dict[str, Standing], _Totals]:
            names = noted_channel_names(db, settings.channels) | {bot: name for name, bot in connected.items()}
            standings = {}
            for name, channel in settings.channels.items():
                # What a channel's former bot has left behind will never run, and is no fault of the present one.
                bots = [connected[name]] if name in connected else [bot for bot in names if names[bot] == name]
                standings[name] = standing_of(db, name, channel, bots, settings.providers, is_explained=is_explained)
            if not self._totals or time.monotonic() >= self._totals_until:
                began_at = time.monotonic()
                self._totals = _totals(db, names)
                if (took_s := time.monotonic() - began_at) > COSTLY_S:
                    self._totals_until = began_at + min(REST * took_s, MAX_REST_S)
            return standings, self._totals

        if (host.serving or host.stopping) and not database.health.failing:
            with suppress(*database.outages):
                return await database.read(read, STORE_TIMEOUT_S)
        return {}, None


def _totals(db: Connection, names: Mapping[str, str]) -> _Totals:
    since = health.window_start()
    channels: dict[str, Counter[str]] = defaultdict(Counter)
    periods: dict[int, Counter[str]] = defaultdict(Counter)
    for row in health.tallies(db, since):
        counts = {health.FIGURES[row.outcome]: row.entries}
        if row.outcome == "answered":
            counts |= {"timed": row.timed, "waited_ms": round((row.waited_s or 0) * 1000)}
        channels[names.get(row.bot, row.bot)].update(counts)
        periods[int(row.period) * health.PERIOD_S].update(counts)
    for used in usage.report(db, "channel", usage.Selection(since=since)):
        channels[used["channel"]].update(input_tokens=used["input_tokens"], output_tokens=used["output_tokens"])
    starts = range(since, since + health.PERIODS * health.PERIOD_S, health.PERIOD_S)
    today = usage.report(db, "model", usage.Selection(since=time.time() // DAY_S * DAY_S))
    return _Totals(since, channels, [{"from": start, **_figures(periods[start])} for start in starts], today)


def _figures(tally: Counter[str]) -> Json:
    mean_s = tally["waited_ms"] / tally["timed"] / 1000 if tally["timed"] else None
    return {"first_words_s": mean_s, **{name: tally[name] for name in health.FIGURES.values()}}


def _parts(host: Host) -> dict[str, _Parts]:
    settings = host.services.settings
    agents = {name: str(agent.type) for name, agent in settings.agents.items() if agent.is_outside}
    return {
        "providers": _Parts("provider", "provider", {name: each.model for name, each in settings.providers.items()}),
        "agents": _Parts("agent", "agent", agents),
        "mcp_servers": _Parts("mcp", "MCP server", dict.fromkeys(settings.tools.mcp, "")),
    }


def _problems(host: Host, parts: dict[str, _Parts], standings: dict[str, Standing]) -> Iterator[Problem]:
    """The parts that are failing."""
    yield from _if_failing("store", host.services.database.name, "The store is unavailable")
    for name, runner in host.runners.items():
        if runner.health().state == "down":
            yield from _if_failing("connection", name, f"The channel {name} is down")
        elif name in standings and (outage := standings[name].outage_of_owner) and not runner.bot:
            yield Problem(f"The channel {name} is down on the replica that owns it", *outage)
        yield from _if_failing("writes", name, f"Writes to {name} are failing")
    for kind, noun, details in parts.values():
        for name in details:
            yield from _if_failing(kind, name, f"The {noun} {name} is failing")
    library = host.services.library
    for name, folder in library.folders.items():
        yield from _if_failing("knowledge", name, f"Some of the knowledge {name} cannot be read", is_fault=False)
        if folder.waiting:
            yield Problem(f"The knowledge {name} is not complete yet", folder.progress, is_fault=False)
    for name in library.skills:
        yield from _if_failing("skills", name, f"Some skills of the agent {name} cannot be read", is_fault=False)
    yield from _if_failing("config", "", "The last edit was rejected, and the old settings stay", is_fault=False)
    if keys := ", ".join(host.awaiting_restart):
        cause = f"These were changed, and the old values are still in use: {keys}"
        yield Problem("A restart is needed", cause, faults.record_of("config", "").worked_at, is_fault=False)
    for warning in host.warnings:
        yield Problem("Check the configuration", redact_error(warning), is_fault=False)


def _if_failing(kind: faults.Kind, name: str, title: str, *, is_fault: bool = True) -> Iterator[Problem]:
    if (record := faults.record_of(kind, name)).failing:
        yield Problem(title, record.cause or "", record.failed_at, is_fault)


def _described(parts: _Parts) -> list[Json]:
    return [{"name": name, "detail": detail, **_history(parts.kind, name)} for name, detail in parts.details.items()]


def _history(kind: faults.Kind, name: str) -> Json:
    record = faults.record_of(kind, name)
    return {
        "failing": record.failing,
        "last_error": record.cause,
        "last_error_at": record.failed_at,
        "recovered_at": record.recovered_at,
        "worked_at": record.worked_at,
    }


def _schedule(channel: str, stored: StoredSchedule) -> Json:
    """What a person's own schedule says is theirs, and is not shown."""
    schedule = stored.schedule
    timing = f"{schedule.cron} ({schedule.timezone})" if schedule.cron else "once"
    owner = "" if schedule.name else f" · made by {schedule.author.id}"
    return {
        "name": stored.label,
        "detail": f"{channel} · chat {schedule.chat}{owner} · {timing}",
        "next_run": None if stored.paused else cron.in_words(stored.due_at, schedule.timezone),
        "next_run_at": None if stored.paused else stored.due_at,
        "paused": stored.paused,
        "running": stored.running,
        "failing": bool(stored.fault),
        "last_error": redact_error(stored.fault) or None,
        "last_error_at": stored.fault_at,
    }


def _schedules_not_stored(host: Host, stored: list[tuple[str, StoredSchedule]]) -> Iterator[Json]:
    """A configured schedule is stored once its channel has connected."""
    names = {each.schedule.name for _, each in stored}
    idle = dict.fromkeys(("next_run", "next_run_at", "last_error", "last_error_at"))
    for name, each in host.services.settings.schedules.items():
        if name not in names:
            detail = f"{each.channel} · chat {each.chat} · {each.cron}"
            yield {"name": name, "detail": detail, "paused": False, "running": False, "failing": False, **idle}


def _schedule_problem(channel: str, stored: StoredSchedule) -> Problem:
    state = "is paused until the bot answers in its chat again" if stored.paused else "failed"
    title = f"The schedule {stored.label} on {channel} {state}"
    entries = {"channel": channel, "user": stored.schedule.author.id}
    return Problem(title, redact_error(stored.fault), stored.fault_at, bool(stored.schedule.name), entries)


def _channel(name: str, runner: Runner, standing: Standing | None, totals: _Totals | None) -> Json:
    """Its stored figures are left out while the store cannot be read."""
    state, settings, connection = runner.health(), runner.channel.settings, faults.record_of("connection", name)
    channel = asdict(state) | {
        "name": name,
        "type": settings.type,
        "mode": settings.mode,
        "ready": state.ready,
        "last_error_at": connection.failed_at,
        "recovered_at": connection.recovered_at,
        "writes": _history("writes", name),
    }
    if not standing or not totals:
        return channel
    tally = totals.channels.get(name, Counter())
    tokens = {key: tally[key] for key in ("input_tokens", "output_tokens")}
    replies = tally["delivered"] + tally["failed"] + tally["undelivered"]
    return channel | standing.figures | _figures(tally) | tokens | {"replies": replies}
