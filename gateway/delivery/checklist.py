"""An agent's plan as a checklist."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from config.redaction import redact
from gateway.quoting import shortened

MAX_STEPS = 10
MAX_STEP_CHARS = 80
_MARKS = {"completed": "✓", "in_progress": "▸", "pending": "○"}


class PlanStep(NamedTuple):
    text: str
    state: Literal["pending", "in_progress", "completed"]


def checklist(steps: Sequence[PlanStep]) -> str:
    """Of a long plan it shows the steps around the first unfinished one, and counts the rest."""
    current = next((index for index, step in enumerate(steps) if step.state != "completed"), len(steps))
    start = max(0, min(current - 2, len(steps) - MAX_STEPS))
    lines = [f"✓ +{start}"] if start else []
    for text, state in steps[start : start + MAX_STEPS]:
        # Secrets are filtered first, because shortening could leave a part of one that no longer matches.
        lines.append(f"{_MARKS[state]} {shortened(' '.join(redact(text).split()), MAX_STEP_CHARS)}")
    if (later := len(steps) - start - MAX_STEPS) > 0:
        lines.append(f"… +{later}")
    return "\n".join(lines)
