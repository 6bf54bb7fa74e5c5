"""What the status page shows. Totals are this process's, since it started."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.samples import Sample

from gateway import faults, metrics
from gateway.bots.runner import Runner
from gateway.http.host import Host
from gateway.logs import redact

Json = dict[str, object]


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


def report(host: Host) -> Json:
    database, config, parts = host.services.database, faults.record_of("config", ""), _parts(host)
    return {
        "as_of": time.time(),
        "serving": host.serving,
        "stopping": host.stopping,
        "problems": [problem._asdict() for problem in sorted(_problems(host, parts), key=lambda p: not p.is_fault)],
        "config_error": config.cause if config.failing else None,
        "awaiting_restart": list(host.awaiting_restart),
        "store": {"type": "PostgreSQL" if database.shared else "SQLite", "error": redact(database.error or "") or None},
        "channels": [_channel(name, runner) for name, runner in host.runners.items()],
        **{key: _described(each) for key, each in parts.items()},
        "activity": metrics.recent_periods(),
    }


def _parts(host: Host) -> dict[str, _Parts]:
    settings = host.services.settings
    agents = {name: str(agent.type) for name, agent in settings.agents.items() if agent.is_outside}
    # People's own schedules are not in the configuration, and report under one name for each channel.
    schedules = {name: "" for name in faults.names_of("schedule") if " " in name}
    schedules |= {name: schedule.cron for name, schedule in settings.schedules.items()}
    return {
        "providers": _Parts("provider", "provider", {name: each.model for name, each in settings.providers.items()}),
        "agents": _Parts("agent", "agent", agents),
        "mcp_servers": _Parts("mcp", "MCP server", dict.fromkeys(settings.tools.mcp, "")),
        "schedules": _Parts("schedule", "schedule", schedules),
    }


def _problems(host: Host, parts: dict[str, _Parts]) -> Iterator[Problem]:
    """All that is wrong at this moment."""
    if error := host.services.database.error:
        yield Problem("The store is unavailable", redact(error), faults.record_of("store", "").failed_at)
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
    yield from _if_failing("config", "", "The last edit was rejected, and the old settings stay", is_fault=False)
    if keys := ", ".join(host.awaiting_restart):
        cause = f"These were changed, and the old values are still in use: {keys}"
        yield Problem("A restart is needed", cause, faults.record_of("config", "").worked_at, is_fault=False)
    for warning in host.warnings:
        yield Problem("Check the configuration", redact(warning), is_fault=False)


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
