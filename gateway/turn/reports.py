"""Reads a scheduled run's answer, which may say that there is nothing to report. No I/O."""

import re
from collections.abc import Sequence

from channels.markup.page import Segment
from gateway.turn.question.wording import NOTHING_TO_REPORT

_WORDS = NOTHING_TO_REPORT.split("_")
_DRESS = r"[*_`~\"'\[\]()<>]{0,4}"
_MARKER = re.compile(_DRESS + r"\\?_".join(_WORDS) + rf"[.!]?{_DRESS}[.!:]?", re.IGNORECASE)
_ONE_SHORT_SENTENCE = re.compile(r"(?:(?![.!?] )[^\n]){0,120}")
_ANNOUNCEMENT = re.compile(r"^(let me|let.s|i.ll|i will|checking|looking|one moment)\b|(:|…|\.\.\.)$", re.IGNORECASE)


def reports_nothing(answer: str) -> bool:
    """Models dress the marker up with emphasis, spaces or a full stop. Any further word makes it a report."""
    return not answer.strip() or re.findall(r"[^\W_]+", answer.upper()) == _WORDS


def is_early_report(text: str, last_answer: str) -> bool:
    """Whether text that came before a tool call is a report, where the run's last answer reports nothing.

    A lost report is worse than a needless line, so only what merely leads up to the call is dropped. That is a short
    sentence after which the model gave the marker, or a line that announces the call.
    """
    text = text.strip()
    if reports_nothing(text):
        return False
    if not _ONE_SHORT_SENTENCE.fullmatch(text):
        return True
    return not last_answer.strip() and not _ANNOUNCEMENT.search(text)


def without_marker(segments: Sequence[Segment]) -> list[Segment]:
    """The marker is meant for the gateway, and no person should read it."""
    kept = []
    for segment in segments:
        if segment.card or not _MARKER.search(segment.text):
            kept.append(segment)
        elif not reports_nothing(segment.text):
            kept.append(segment._replace(text=_MARKER.sub("", segment.text).strip()))
    return kept
