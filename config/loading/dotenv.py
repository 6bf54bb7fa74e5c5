"""Reads `.env` as Docker Compose does, so that one file serves both."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from config.mistakes import Mistake, Position

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
MAX_LINES = 5_000
MAX_VALUE_CHARACTERS = 2**20
_REFERENCE = re.compile(r"\$\{([^{}:]*)(?::-([^{}]*))?\}")
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'")


def parse(text: str) -> list[Binding]:
    return list(parse_stream(io.StringIO(text)))


def values_of(path: Path, lines: list[Binding], environment: Mapping[str, str]) -> tuple[dict[str, str], list[Mistake]]:
    """What the file sets, and the lines that set nothing although they seem to.

    A `${NAME}` is looked up in the environment before the file. Between single quotes it stays, as in a password.
    """
    values: dict[str, str] = {}
    mistakes = []

    def look_up(reference: re.Match[str]) -> str:
        return environment.get(reference[1]) or values.get(reference[1]) or reference[2] or ""

    for line in lines:
        written, value = line.original.string, line.value or ""
        if line.error or (line.key and not NAME.fullmatch(line.key)):
            # The parser counts the blank lines before a statement as its start.
            number = line.original.line + written[: len(written) - len(written.lstrip())].count("\n")
            mistakes.append(Mistake((), "write this line as NAME=value, quotes closed", Position(str(path), number)))
        elif sum(len(look_up(reference)) for reference in _REFERENCE.finditer(value)) > MAX_VALUE_CHARACTERS:
            return {}, [Mistake((), f"{line.key} is larger than the limit of 1 MiB", Position(str(path)))]
        elif line.key:
            values[line.key] = value if _SINGLE_QUOTED.match(written) else _REFERENCE.sub(look_up, value)
    return values, mistakes
