"""Prints what people and models wrote so that it stays text: on a terminal, in a spreadsheet and in JSON."""

import csv
import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_JOINERS = "\u200c\u200d"
"""Emoji and several scripts need these, and they cannot disguise anything."""


def _is_harmless(character: str) -> bool:
    return unicodedata.category(character) not in ("Cc", "Cf", "Cs", "Zl", "Zp") or character in _JOINERS


def escaped(text: str, keep: str = "") -> str:
    """Control and formatting characters are written as JSON writes them, such as `\\u001b`."""
    if text.isprintable():
        return text
    return "".join(each if _is_harmless(each) or each in keep else _as_escape(each) for each in text)


def _as_escape(character: str) -> str:
    # JSON leaves this one control character as it is.
    return "\\u007f" if character == "\x7f" else json.dumps(character)[1:-1]


def print_json(value: object, indent: int | None = None) -> None:
    print(escaped(json.dumps(value, ensure_ascii=False, indent=indent), keep="\n"))


def print_csv_row(cells: Iterable[object]) -> None:
    csv.writer(sys.stdout).writerow(map(_cell, cells))


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = "\n".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in value)
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        return value
    text = escaped(value, keep="\n\t")
    # A spreadsheet would run such a cell as a formula. A negative number, as some chats' ids are, is safe.
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) and not text.removeprefix("-").isdecimal()
    return f"'{text}" if is_formula else text


def print_table(rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """The columns after the first `text_columns` hold numbers."""
    rows = [[escaped(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            c.ljust(w) if n < text_columns else c.rjust(w) for n, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells))
