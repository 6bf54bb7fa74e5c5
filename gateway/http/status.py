"""What the status page shows. Totals are this process's, since it started."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.samples import Sample

from config.payloads import Json
from config.redaction import redact_error
from gateway import faults, metrics
from gateway.bots.runner import Runner
from gateway.http.host import Host
from gateway.store.errors import StoreRefused
from gateway.store.schedules import StoredSchedule

STORE_TIMEOUT_S = 1.0
"""The page matters most when the store is down, so it goes without what it cannot read in this time."""
MAX_MEMBERS_SCHEDULES = 10


class Problem(NamedTuple):
    title: str
    cause: str
    at: float | None = None
    is_fault: bool = True
    """Otherwise it is a warning, and replies may well be going out."""


class _Parts(NamedTuple):
    """The configured parts of one kind."""

    kind: faults.Kind
    noun: str
    details: dict[str, str]
    """A few words about each, by its name."""


async def report(host: Host) -> Json:
    schedules, usage = await asyncio.gather(_schedules(host), _usage(host))
    database, config, parts = host.services.database, faults.record_of("config", ""), _parts(host)
    problems = [*_problems(host, parts), *(_schedule_problem(*each) for each in schedules if each[1].fault)]
    return {
        "as_of": time.time(),
        "serving": host.serving,
        "stopping": host.stopping,
        "problems": [problem._asdict() for problem in sorted(problems, key=lambda each: not each.is_fault)],
        "config_error": config.cause if config.failing else None,
        "awaiting_restart": list(host.awaiting_restart),
        "store": {
            "type": "PostgreSQL" if database.shared else "SQLite",
            "error": redact_error(database.error or "") or None,
        },
        "channels": [_channel(name, runner) for name, runner in host.runners.items()],
        **{key: _described(each) for key, each in parts.items()},
        "knowledge": [
            {"name": name, "detail": folder.progress, **_history("knowledge", name)}
            for name, folder in host.services.library.folders.items()
        ],
        "schedules": [_schedule(*each) for each in schedules],
        "usage": {"today": usage},
        "activity": metrics.recent_periods(),
    }


async def _usage(host: Host) -> list[Json] | None:
    """None while the store cannot be read."""
    database = host.services.database
    if host.serving and not database.error:
        with suppress(TimeoutError, *database.outages):
            return await asyncio.wait_for(host.services.ledger.today(), STORE_TIMEOUT_S)
    return None


def _parts(host: Host) -> dict[str, _Parts]:
    settings = host.services.settings
    agents = {name: str(agent.type) for name, agent in settings.agents.items() if agent.is_outside}
    return {
        "providers": _Parts("provider", "provider", {name: each.model for name, each in settings.providers.items()}),
        "agents": _Parts("agent", "agent", agents),
        "mcp_servers": _Parts("mcp", "MCP server", dict.fromkeys(settings.tools.mcp, "")),
    }


def _problems(host: Host, parts: dict[str, _Parts]) -> Iterator[Problem]:
    """All that is wrong at this moment."""
    if error := host.services.database.error:
        yield Problem("The store is unavailable", redact_error(error), faults.record_of("store", "").failed_at)
    for name, runner in host.runners.items():
        if (health := runner.health()).state == "down":
            at = faults.record_of("connection", name).failed_at
            yield Problem(f"The channel {name} is down", health.last_error or "", at)
        yield from _if_failing("writes", name, f"Writes to {name} are failing")
        yield from _if_failing("limit", name, f"The daily limit of {name} is spent")
        yield from _if_failing("user_limit", name, f"A person's daily limit on {name} is spent", is_fault=False)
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


async def _schedules(host: Host) -> list[tuple[str, StoredSchedule]]:
    """Each with its channel. They come from the store, so their faults outlast a restart and every replica has them."""
    found = []
    with suppress(TimeoutError, StoreRefused):
        async with asyncio.timeout(STORE_TIMEOUT_S):
            for name, runner in list(host.runners.items()):
                if runner.connection.is_open and not host.services.database.error and not host.stopping:
                    stored = await runner.connection.store.schedules.overview(MAX_MEMBERS_SCHEDULES)
                    found += [(name, each) for each in stored]
    return found


def _schedule(channel: str, stored: StoredSchedule) -> Json:
    """What a person's own schedule says is theirs, and is not shown."""
    schedule = stored.schedule
    timing = f"{schedule.cron} ({schedule.timezone})" if schedule.cron else "once"
    return {
        "name": stored.label,
        "detail": f"{channel} · {timing}" + ("" if schedule.name else " · made in a chat"),
        "next_run_at": None if stored.paused else stored.due_at,
        "paused": stored.paused,
        "running": stored.running,
        "failing": bool(stored.fault),
        "last_error": redact_error(stored.fault) or None,
        "last_error_at": stored.fault_at,
    }


def _schedule_problem(channel: str, stored: StoredSchedule) -> Problem:
    state = "is paused until the bot answers in its chat again" if stored.paused else "failed"
    title = f"The schedule {stored.label} on {channel} {state}"
    return Problem(title, redact_error(stored.fault), stored.fault_at, is_fault=bool(stored.schedule.name))


def _channel(name: str, runner: Runner) -> Json:
    health, settings, connection = runner.health(), runner.channel.settings, faults.record_of("connection", name)
    timed = _total(metrics.FIRST_WORDS, "_count", channel=name)
    results = dict.fromkeys(metrics.RESULTS, 0.0)
    for sample in _samples(metrics.REPLIES, "_total", channel=name):
        results[metrics.result_of(sample.labels["outcome"])] += sample.value
    return asdict(health) | {
        "name": name,
        "type": settings.type,
        "mode": settings.mode,
        "ready": health.ready,
        "last_error_at": connection.failed_at,
        "recovered_at": connection.recovered_at,
        "writes": _history("writes", name),
        "replies": sum(results.values()),
        **results,
        "first_words_s": _total(metrics.FIRST_WORDS, "_sum", channel=name) / timed if timed else None,
        "input_tokens": _total(metrics.TOKENS, "_total", channel=name, direction="input"),
        "output_tokens": _total(metrics.TOKENS, "_total", channel=name, direction="output"),
    }


def _total(metric: MetricWrapperBase, suffix: str, **labels: str) -> float:
    return sum(sample.value for sample in _samples(metric, suffix, **labels))


def _samples(metric: MetricWrapperBase, suffix: str, **labels: str) -> list[Sample]:
    samples = (sample for family in metric.collect() for sample in family.samples)
    return [sample for sample in samples if sample.name.endswith(suffix) and labels.items() <= sample.labels.items()]
