"""For each part that can fail: when it last failed, why, and whether it has recovered. The status page shows this.

A part calls `failed` and `worked` where it finds out. Like the metrics, these records belong to the process.
"""

import time
from dataclasses import dataclass, replace
from typing import Literal

from config.redaction import redact_error

Kind = Literal["provider", "agent", "mcp", "knowledge", "skills", "connection", "writes", "store", "config"]
"""The first five are named as in the configuration, the next two by their channel, and the last has no name."""
MAX_CAUSE_CHARS = 4000


@dataclass(frozen=True, slots=True)
class Record:
    cause: str | None = None
    """The latest. It stays after a recovery."""
    failed_at: float | None = None
    """When the outage began, however often the part has been tried since."""
    recovered_at: float | None = None
    worked_at: float | None = None

    @property
    def failing(self) -> bool:
        return self.cause is not None and self.recovered_at is None

    @property
    def fault(self) -> str | None:
        """The cause, while it is failing."""
        return self.cause if self.failing else None


_records: dict[tuple[Kind, str], Record] = {}


def failed(kind: Kind, name: str, cause: str) -> None:
    """`name` must come from the configuration and never from a chat, so that the records stay few."""
    record = record_of(kind, name)
    since = record.failed_at if record.failing else time.time()
    _records[kind, name] = Record(redact_error(cause)[:MAX_CAUSE_CHARS], since, None, record.worked_at)


def worked(kind: Kind, name: str) -> None:
    record, now = record_of(kind, name), time.time()
    _records[kind, name] = replace(record, worked_at=now, recovered_at=now if record.failing else record.recovered_at)


def record_of(kind: Kind, name: str) -> Record:
    return _records.get((kind, name)) or Record()


def failing(kind: Kind) -> dict[str, Record]:
    return {name: record for (its_kind, name), record in _records.items() if its_kind == kind and record.failing}


def forget(kind: Kind, name: str) -> None:
    """For a part that a reload has removed or changed, of which nothing is known yet."""
    _records.pop((kind, name), None)
