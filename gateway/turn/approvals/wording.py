"""How a request for approval reads. No I/O."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from channels.markup.page import Segment
from config.language import sentence, tr, tr_count
from config.redaction import redact
from gateway.quoting import MAX_NAME_CHARS, one_line, shortened, visible
from providers.messages import ToolCall

MAX_VALUE_CHARS = 300
MAX_LISTING_CHARS = 1200
"""It leaves a request room in the smallest message of any platform."""
MAX_DIFF_CHARS = 3000
"""Of all the diffs in one request. They share it, and each keeps its file's name."""

WAITING = sentence("Waiting for approval…")
MAY_SEND = sentence("An approver must decide this. May I send it to them, with your name and all its arguments?")
SENT_PRIVATELY = sentence("I have sent this request to the approvers.")
NOT_SENT_PRIVATELY = sentence("I could not reach any approver in private.")
TIMED_OUT = sentence("Denied: nobody approved it in time.")
NO_APPROVER = sentence("Denied: no approver could be reached.")
CANCELLED = sentence("Cancelled. Nothing was run.")
NOT_STORED = sentence("Denied: something went wrong in the bot.")
RESTARTED_WAITING = sentence("Denied: the bot was restarted. Nothing was run.")
RESTARTED_RUNNING = sentence("The bot was restarted before the result came, so this may or may not have taken effect.")
COPY_LAPSED = sentence("This request is no longer waiting, because the bot was restarted.")


class Diff(str):
    """An argument that is the change to one file, under that file's path. Its first line is a heading after "@@"."""

    __slots__ = ()


class Description(NamedTuple):
    short: tuple[Segment, ...]
    whole: str
    """All the arguments, if `short` leaves any part of them out. Otherwise it is empty."""


def describe(calls: Sequence[ToolCall]) -> Description:
    whole = _listing(calls, None)
    listing = shortened(_listing(calls, MAX_VALUE_CHARS), MAX_LISTING_CHARS)
    whole = "\n\n".join(filter(None, [whole, *_diffs(calls, None)]))
    listing = "\n\n".join(filter(None, [listing, *_diffs(calls, MAX_DIFF_CHARS)]))
    counts = Counter(one_line(redact(call.name)) for call in calls)
    names = ", ".join(name if count == 1 else _with_count(name, count) for name, count in counts.items())
    short = [Segment("note", tr("May I run {tools}?", tools=names))]
    if listing:
        short.append(Segment("code", listing))
    if listing != whole:
        short.append(Segment("note", tr("This is shortened. What would run is longer than what you see here.")))
    return Description(tuple(short), whole if listing != whole else "")


def _with_count(name: str, count: int) -> str:
    return tr_count("{tool} ({count} call)", "{tool} ({count} calls)", count, tool=name)


def _listing(calls: Sequence[ToolCall], max_value_chars: int | None) -> str:
    lines = []
    for number, call in enumerate(calls, 1):
        has_heading = len(calls) > 1 or len(call.name) > MAX_NAME_CHARS
        if has_heading:
            lines.append(f"{number}. {visible(redact(call.name))}")
        indent = "   " if has_heading else ""
        for key, value in call.arguments.items():
            if isinstance(value, Diff):
                continue
            # Secrets are filtered first, because shortening could leave a part of one that no longer matches.
            text = redact(_as_text(value))
            first, *others = shortened("\n".join(map(visible, text.split("\n"))), max_value_chars).split("\n")
            lines.append(f"{indent}{visible(redact(key))}: {first}")
            # The bar keeps a value's further lines from passing for other arguments or calls.
            lines += [f"{indent}  | {line}" for line in others]
    return "\n".join(lines)


def _diffs(calls: Sequence[ToolCall], max_chars: int | None) -> list[str]:
    """Each line of a diff begins with its sign, so none can pass for the name of another file."""
    files = []
    for path, diff in (each for call in calls for each in call.arguments.items() if isinstance(each[1], Diff)):
        about, *lines = ("\t".join(map(visible, line.split("\t"))) for line in redact(diff).split("\n"))
        signs = Counter(line[:1] for line in lines)
        heading = f"=== {visible(redact(path))} (+{signs['+']} -{signs['-']}){about.removeprefix('@@')}"
        files.append((heading, "\n".join(lines)))
    # What the short diffs leave of the room goes to the longer ones.
    share, room = None, max_chars or 0
    for left, size in zip(range(len(files), 0, -1), sorted(len(body) for _, body in files), strict=True):
        if max_chars and size > room // left:
            share = room // left
            break
        room -= size
    return [f"{heading}\n{shortened(body, share)}".removesuffix("\n") for heading, body in files]


def _as_text(value: object) -> str:
    """A string needs its quotes only where it is empty, or has white space at an end."""
    if isinstance(value, str) and value and value == value.strip(" "):
        return value
    return json.dumps(value, ensure_ascii=False)
