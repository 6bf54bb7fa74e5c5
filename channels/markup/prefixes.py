"""What a line starts with to open or continue a quote or a list item."""

import re

from channels.markup.pieces import Box, Path

RULE = re.compile(r"([-*_])[ \t]*(?:\1[ \t]*){2,}$")
_QUOTE = re.compile(r" {0,3}>(?![=0-9]|>> )")  # Neither a comparison nor Python's prompt.
_ITEM = re.compile(r" {0,3}(?:([-+*])|([0-9]{1,9})([.)]))(?=[ \t]|$)")
_TASK = re.compile(r"\[([ xX])\][ \t]+")


def continued(line: str, path: Path) -> tuple[str, int]:
    """The line without the prefixes of the open boxes that it continues, and their number."""
    for depth, box in enumerate(path):
        if box.kind == "quote" and (rest := after_quote(line)) is not None:
            line = rest
        elif box.kind == "item" and (indent(line) >= box.indent or not line.strip(" \t")):
            line = dedent(line, box.indent)
        elif box.kind != "details":
            return line, depth
    return line, len(path)


def after_quote(line: str) -> str | None:
    quote = _QUOTE.match(line)
    return dedent(line[quote.end() :], 1) if quote else None


def item_start(line: str, previous: Box | None) -> tuple[Box, str] | None:
    """The item that the line opens and the rest of the line. `previous` is the box that the item would follow."""
    if not (item := _ITEM.match(line)) or RULE.match(line.lstrip(" ")):
        return None
    content, sign = line[item.end() :].lstrip(" \t"), item[1] or item[3]
    written = number = int(item[2]) if item[2] else None
    jumps = 0
    if previous and previous.label == sign and previous.number is not None:
        number = previous.number + 1 if written == previous.written else written
        jumps = previous.jumps + (number != previous.number + 1)
    spaces = indent(" " * item.end() + line[item.end() :]) - item.end()
    padding = 1 if not content or spaces > 4 else spaces
    if task := _TASK.match(content):
        content = ("☐ " if task[1] == " " else "☑ ") + content[task.end() :]
    box = Box("item", sign, number, item.end() + padding, bool(task), written, jumps)
    return box, " " * (spaces - padding) + content


def indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def dedent(line: str, columns: int) -> str:
    """Tabs beyond `columns` stay tabs."""
    used = 0
    for index, char in enumerate(line[: columns + 1]):
        if used >= columns or char not in " \t":
            return " " * (used - columns) + line[index:]
        used += 4 - used % 4 if char == "\t" else 1
    return ""
