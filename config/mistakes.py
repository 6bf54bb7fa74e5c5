"""What is wrong with a configuration, and where. No message quotes a value that could be a secret."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

Key = tuple[str | int, ...]
MOST_SHOWN = 100


class Position(NamedTuple):
    source: str
    """A file, or a variable's name."""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class Mistake(NamedTuple):
    key: Key
    message: str
    place: Position | None = None
    """None is the place of `key`."""


class ConfigError(Exception):
    def __init__(self, lines: list[str], watched: tuple[Path, ...] = ()) -> None:
        more = [f"and {len(lines) - MOST_SHOWN} more"] if len(lines) > MOST_SHOWN else []
        super().__init__("\n".join(lines[:MOST_SHOWN] + more))
        self.watched = watched
        """The files whose change could mend it."""


def describe(mistakes: Iterable[Mistake], places: Mapping[Key, Position]) -> list[str]:
    """One line for each, in the order of the file."""
    lines = set()
    for key, message, place in mistakes:
        nearest = place or next(places[key[:n]] for n in range(len(key), -1, -1) if key[:n] in places)
        dotted = ".".join(part for part in key if isinstance(part, str))
        lines.add((nearest, f"{dotted}: {message}" if dotted else message))
    return [f"{place}: {text}" for place, text in sorted(lines)]


def closest(word: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word.lower()[:100], list(choices), n=1, cutoff=0.7)), None)


def suggestion(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    if match := closest(word, known):
        return f"did you mean `{match}`?"
    return f"choose from {', '.join(known)}" if known else "none is defined"
