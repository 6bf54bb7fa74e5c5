"""Fits a document into the characters that the history has room for."""

from collections.abc import Iterable

from gateway.turn.readers.reading import Reading, Request

Part = tuple[str, str]
"""A stretch of text, and the words that say where a cut in it falls, such as "up to page 3 of 9"."""


def excerpt(request: Request, parts: Iterable[Part]) -> Reading:
    """Joins the parts as lines. It takes no more of them than it needs, so the rest of a document is never parsed."""
    texts, size = [], -1
    for text, place in parts:
        texts.append(text)
        size += len(text) + 1
        if size > request.max_chars:
            kept = _cut("\n".join(texts), request.max_chars)
            note = f"{request.file.name} is too long: only its first {len(kept):,} characters were read ({place})."
            return Reading(kept, notes=(note,))
    return Reading("\n".join(texts))


def left_out(request: Request, **counts: int) -> tuple[str, ...]:
    """A note on the things in a document that its text cannot hold, if there are any. Each is named in the singular."""
    things = [f"{count} {thing}{'s' if count > 1 else ''}" for thing, count in counts.items() if count]
    return (f"Left out of {request.file.name}: {', '.join(things)}.",) if things else ()


def _cut(text: str, max_chars: int) -> str:
    """Ends with a whole line where that costs little, because half of a row or a number misleads."""
    line_end = text.rfind("\n", 0, max_chars + 1)
    return text[: line_end if line_end > 0.9 * max_chars else max_chars]
