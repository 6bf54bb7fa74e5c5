"""The labels that Word shows before list items, clauses and headings.

anydoc counts each list on its own, where Word goes on counting through all lists that share a definition. It also
misses a level that a style sets. Either gives a clause the wrong number.
"""

import re

from gateway.readers.office.package import Element, attribute, is_on

_LEVELS = 9
_ROMAN = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"),
    (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip
_MAX_SPELLED_NUMBER = 4000
_ALPHABETS = {"letter": "abcdefghijklmnopqrstuvwxyz", "russian": "абвгдежзиклмнопрстуфхцчшщыэюя"}


def spelled(number: int, style: str) -> str:
    """In a style of Word's or anydoc's, such as `upperRoman` or `lower_alpha`. Any other gives digits."""
    style = style.lower().replace("alpha", "letter")
    alphabet = next((letters for name, letters in _ALPHABETS.items() if name in style), "")
    if style == "decimalzero":
        return f"{number:02}"
    if not (0 < number < _MAX_SPELLED_NUMBER and (alphabet or "roman" in style)):
        return "" if style in ("none", "bullet") else str(number)
    if alphabet:
        repeats, index = divmod(number - 1, len(alphabet))
        text = alphabet[index] * (repeats + 1)
    else:
        text = ""
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            text += letters * count
    return text.upper() if "upper" in style else text


def _value(element: Element, name: str, default: str = "") -> str:
    return attribute(None if element is None else element.find(f"{{*}}{name}"), "val", default)


class Numbering:
    def __init__(self, root: Element) -> None:
        self._lists = {attribute(each, "numId"): each for each in root.iterfind("{*}num")}
        self._definitions = {attribute(each, "abstractNumId"): each for each in root.iterfind("{*}abstractNum")}
        self._by_style = {_value(each, "styleLink"): each for each in self._definitions.values()}
        self._counts: dict[str, dict[int, int]] = {}
        """For each definition, the number that each level has reached."""
        self._begun: set[tuple[str, int]] = set()

    def label(self, list_id: str, depth: str, style_id: str) -> str:
        """Counts one paragraph. The label is indented by its depth, and is empty where Word shows none."""
        listing = self._lists.get(list_id)
        definition = self._definitions.get(_value(listing, "abstractNumId"))
        if listing is None or definition is None:
            return ""
        if link := _value(definition, "numStyleLink"):
            definition = self._by_style.get(link, definition)
        levels = {int(attribute(each, "ilvl", "0")): each for each in definition.findall("{*}lvl")}
        restarts = {}
        for override in listing.iterfind("{*}lvlOverride"):
            index = int(attribute(override, "ilvl", "0"))
            if (replacement := override.find("{*}lvl")) is not None:
                levels[index] = replacement
            if start := _value(override, "startOverride"):
                restarts[index] = int(start)
        bound = (index for index, each in levels.items() if style_id and _value(each, "pStyle") == style_id)
        level = int(depth) if depth else next(bound, 0)
        if level not in levels or not 0 <= level < _LEVELS:
            return ""
        counts = self._counts.setdefault(attribute(definition, "abstractNumId"), {})
        self._count(counts, levels, restarts, list_id, level)
        text = _text(levels, level, counts)
        return f"{'  ' * level}{text} " if text else ""

    def _count(
        self, counts: dict[int, int], levels: dict[int, Element], restarts: dict[int, int], list_id: str, level: int
    ) -> None:
        for index in range(level + 1):
            is_restarted = index in restarts and (list_id, index) not in self._begun
            self._begun.add((list_id, index))
            if is_restarted or index not in counts:
                counts[index] = restarts.get(index, int(_value(levels.get(index), "start", "0")))
            elif index == level:
                counts[index] += 1
        for deeper in range(level + 1, _LEVELS):
            if level < int(_value(levels.get(deeper), "lvlRestart", str(deeper))):
                counts.pop(deeper, None)


def _style(level: Element) -> str:
    # A newer style stands in a choice, with one for older programs after it.
    return attribute(None if level is None else level.find(".//{*}numFmt"), "val", "decimal")


def _text(levels: dict[int, Element], level: int, counts: dict[int, int]) -> str:
    pattern = _value(levels[level], "lvlText")
    if _style(levels[level]) == "bullet":
        return pattern if pattern in ("☐", "☑", "☒") else "-"
    is_legal = any(is_on(attribute(each, "val", "1")) for each in levels[level].iterfind("{*}isLgl"))

    def number(place: re.Match[str]) -> str:
        index = int(place[1]) - 1
        return spelled(counts.get(index, 0), "decimal" if is_legal else _style(levels.get(index)))

    return re.sub(r"%([1-9])", number, pattern).strip()
