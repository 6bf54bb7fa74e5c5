"""For each part that can fail: when it last failed, why, and whether it has recovered. The status page shows this.

A part calls `failed` and `worked` where it finds out. Like the metrics, these records belong to the process.
"""

import time
from dataclasses import dataclass, replace
from typing import Literal

from config.redaction import redact_error

Kind = Literal[
    "provider", "agent", "mcp", "knowledge", "skills", "connection", "writes", "limit", "user_limit", "store", "config"
]
"""The first five are named as in the configuration, the next four by their channel, and the last two have no name."""
MAX_CAUSE_CHARS = 4000


@dataclass(frozen=True, slots=True)
class Record:
    cause: str | None = None
    failed_at: float | None = None
    recovered_at: float | None = None
    """It lies in the future for a fault that will end by itself."""
    worked_at: float | None = None

    @property
    def failing(self) -> bool:
        return self.cause is not None and (self.recovered_at is None or self.recovered_at > time.time())


_records: dict[tuple[Kind, str], Record] = {}


def failed(kind: Kind, name: str, cause: str, *, until: float | None = None) -> None:
    """`name` must come from the configuration and never from a chat, so that the records stay few."""
    _records[kind, name] = Record(
        redact_error(cause)[:MAX_CAUSE_CHARS], time.time(), until, record_of(kind, name).worked_at
    )


def worked(kind: Kind, name: str) -> None:
    record, now = record_of(kind, name), time.time()
    _records[kind, name] = replace(record, worked_at=now, recovered_at=now if record.failing else record.recovered_at)


def record_of(kind: Kind, name: str) -> Record:
    return _records.get((kind, name)) or Record()


def forget_channel(name: str) -> None:
    """For a channel that a reload has removed or given another connection."""
    _records.pop(("connection", name), None)
