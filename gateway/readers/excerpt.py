"""Fits a document into the characters that the history has room for."""

from collections.abc import Iterable

from config.language import joined, tr, tr_count
from gateway.readers.reading import Reading, ReadRequest

Part = tuple[str, str]
"""A stretch of text, and the words that say where a cut in it falls, such as "up to page 3 of 9"."""


def excerpt(request: ReadRequest, parts: Iterable[Part]) -> Reading:
    """Joins the parts as lines. It takes no more of them than it needs, so the rest of a document is never parsed."""
    texts, size = [], -1
    for text, place in parts:
        texts.append(text)
        size += len(text) + 1
        if size > request.max_chars:
            kept = _cut("\n".join(texts), request.max_chars)
            note = tr(
                "{name} is too long: only its first {count:,} characters were read ({place}).",
                name=request.file.name,
                count=len(kept),
                place=place,
            )
            return Reading(kept, notes=(note,))
    return Reading("\n".join(texts))


def left_out(request: ReadRequest, **counts: int) -> tuple[str, ...]:
    """A note on the things in a document that its text cannot hold, if there are any. Each is named in the singular."""
    counted = [_counted(thing, count) for thing, count in counts.items() if count]
    if not counted:
        return ()
    return (tr("Left out of {name}: {things}.", name=request.file.name, things=joined(", ", counted)),)


def _counted(thing: str, count: int) -> str:
    return {
        "picture": tr_count("{count} picture", "{count} pictures", count),
        "chart": tr_count("{count} chart", "{count} charts", count),
        "drawing": tr_count("{count} drawing", "{count} drawings", count),
        "comment": tr_count("{count} comment", "{count} comments", count),
        "slide": tr_count("{count} slide", "{count} slides", count),
        "hidden sheet": tr_count("{count} hidden sheet", "{count} hidden sheets", count),
        "hidden row": tr_count("{count} hidden row", "{count} hidden rows", count),
        "hidden column": tr_count("{count} hidden column", "{count} hidden columns", count),
        "covered passage": tr_count("{count} covered passage", "{count} covered passages", count),
        "text box": tr_count("{count} text box", "{count} text boxes", count),
        "file": tr_count("{count} enclosed file", "{count} enclosed files", count),
    }[thing]


def _cut(text: str, max_chars: int) -> str:
    """Ends with a whole line where that costs little, because half of a row or a number misleads."""
    line_end = text.rfind("\n", 0, max_chars + 1)
    return text[: line_end if line_end > 0.9 * max_chars else max_chars]
