"""What the status page shows. Totals are this process's, since it started."""

from dataclasses import asdict

from prometheus_client.metrics import MetricWrapperBase

from gateway import metrics
from gateway.bots.runner import Runner
from gateway.http.host import Host
from gateway.logs import redact


def report(host: Host) -> dict[str, object]:
    database = host.services.database
    return {
        "serving": host.serving,
        "config_error": host.config_error,
        "store": {"type": "PostgreSQL" if database.shared else "SQLite", "error": redact(database.error or "") or None},
        "channels": [_channel(name, runner) for name, runner in host.runners.items()],
    }


def _channel(name: str, runner: Runner) -> dict[str, object]:
    health, settings = runner.health(), runner.channel.settings
    timed = _total(metrics.FIRST_WORDS, "_count", channel=name)
    return asdict(health) | {
        "name": name,
        "type": settings.type,
        "mode": settings.mode,
        "ready": health.ready,
        "replies": _total(metrics.REPLIES, "_total", channel=name),
        "first_words_s": _total(metrics.FIRST_WORDS, "_sum", channel=name) / timed if timed else None,
        "input_tokens": _total(metrics.TOKENS, "_total", channel=name, direction="input"),
        "output_tokens": _total(metrics.TOKENS, "_total", channel=name, direction="output"),
    }


def _total(metric: MetricWrapperBase, suffix: str, **labels: str) -> float:
    samples = (sample for family in metric.collect() for sample in family.samples)
    return sum(s.value for s in samples if s.name.endswith(suffix) and labels.items() <= s.labels.items())
