"""Writes the formatting of a message that a person sent as Markdown, which is how a model reads it best."""

import re

from channels.telegram.vocabulary import Identity
from config.payloads import Json

MARKS = {
    "bold": ("**", "**"),
    "italic": ("*", "*"),
    "underline": ("<u>", "</u>"),
    "strikethrough": ("~~", "~~"),
    "spoiler": ("||", "||"),
    "marked": ("<mark>", "</mark>"),
    "subscript": ("<sub>", "</sub>"),
    "superscript": ("<sup>", "</sup>"),
}
QUOTATIONS = ("blockquote", "expandable_blockquote")
_COMMAND = re.compile(r"[/!]\w+(@\w+)?( \S+)?")


def marks_around(node: Json, text: str) -> tuple[str, str]:
    """What goes before and after the text of an entity, or of a node in a rich message."""
    kind = node["type"]
    if kind == "code":
        ticks = _backticks(text, at_least=1)
        return (ticks, ticks) if len(ticks) == 1 else (f"{ticks} ", f" {ticks}")
    if kind == "pre":
        fence = _backticks(text, at_least=3)
        return f"{fence}{node.get('language', '')}\n", fence if text.endswith("\n") else f"\n{fence}"
    address = node.get("url") or node.get("email_address") or node.get("phone_number")
    if address and address != text:
        return "", f" ({address})"
    return MARKS.get(kind, ("", ""))


def as_quotation(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def is_mention_of(bot: Identity, node: Json, text: str) -> bool:
    if node["type"] == "text_mention":
        return bool(node["user"]["id"] == bot.id)
    return node["type"] == "mention" and bot.is_named(node.get("username", text))


def with_entities(text: str, entities: list[Json], bot: Identity | None) -> tuple[str, bool]:
    """Gives the Markdown without the mentions of `bot`, and whether there was such a mention."""
    cells = _utf16_cells(text)
    mentioned = False
    for entity in entities:
        start, end = _span(entity, cells)
        if bot and is_mention_of(bot, entity, "".join(cells[start:end])):
            mentioned = True
            if cells[end : end + 1] == [" "]:
                end += 1
            cells[start:end] = [""] * (end - start)
    # A command that was copied from a formatted message is still that command, but a quoted one is not.
    is_command = _COMMAND.fullmatch("".join(cells).strip())
    if not is_command or any(entity["type"] in QUOTATIONS for entity in entities):
        outer_first = sorted(entities, key=lambda entity: (entity["offset"], -entity["length"]))
        for entity in reversed(outer_first):
            _mark(cells, entity)
    return "".join(cells).strip(), mentioned


def _utf16_cells(text: str) -> list[str]:
    """One string for each UTF-16 unit, which is what offsets count. Marks are added inside cells, so none moves."""
    cells = []
    # Half of a surrogate pair could not be stored, so it is replaced.
    for character in text.encode(errors="replace").decode():
        cells.append(character)
        if ord(character) > 0xFFFF:
            cells.append("")
    return cells


def _span(entity: Json, cells: list[str]) -> tuple[int, int]:
    return entity["offset"], min(entity["offset"] + entity["length"], len(cells))


def _mark(cells: list[str], entity: Json) -> None:
    start, end = _span(entity, cells)
    text = "".join(cells[start:end])
    if not text.strip():
        return
    before, after = marks_around(entity, text)
    is_quotation = entity["type"] in QUOTATIONS
    if is_quotation:
        before = "> "
        cells[start : end - 1] = [cell.replace("\n", "\n> ") for cell in cells[start : end - 1]]
    if is_quotation or entity["type"] == "pre":
        # Clients show these as blocks, even where they begin or end in the middle of a line.
        if start > 0 and not cells[start - 1].endswith("\n"):
            before = f"\n{before}"
        if end < len(cells) and not cells[end].startswith("\n"):
            after = f"{after}\n"
    cells[start] = before + cells[start]
    cells[end - 1] += after


def _backticks(text: str, *, at_least: int) -> str:
    """A run that is longer than any in the text."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
