"""Reads the variables of the environment and of `.env`, through pydantic-settings."""

import io
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from config.mistakes import Mistake, Place

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
MAX_LINES = 5_000
MAX_VALUE_CHARACTERS = 2**20
_REFERENCE = re.compile(r"\$\{([^{}:]*)(?::-([^{}]*))?\}")
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(?P<name>[^=#\s]*)\s*(?:=\s*(?P<single_quote>')?)?")


class _WholeEnvironment(EnvSettingsSource):
    """Gives every variable that is not blank, because the YAML file may refer to any of them."""

    def __call__(self) -> dict[str, Any]:
        # On Windows names have no case, and the library gives them in lower case.
        found = {name if self.case_sensitive else name.upper(): value for name, value in self.env_vars.items()}
        return {name: value for name, value in found.items() if NAME.fullmatch(name) and value and value.strip()}


def read_variables(dotenv: Path | None = None) -> dict[str, str]:
    """The environment's variables, and those of `dotenv` that the environment does not set."""

    class AllVariables(BaseSettings):
        model_config = SettingsConfigDict(
            env_file=dotenv, env_file_encoding="utf-8-sig", case_sensitive=True, extra="allow"
        )

        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return _WholeEnvironment(settings_cls), dotenv_settings

    return AllVariables().model_extra or {}


def read_with_dotenv(path: Path, text: str, environment: Mapping[str, str]) -> tuple[dict[str, str], list[Mistake]]:
    """Like `read_variables`, but also reports the lines that the library would skip. `text` is the file's text."""
    lines = text.split("\n")
    if len(lines) > MAX_LINES:
        return dict(environment), [Mistake((), f"the file is past the limit of {MAX_LINES:,} lines", Place(str(path)))]
    assignments = {found["name"]: (n, found) for n, line in enumerate(lines, 1) if (found := _ASSIGNMENT.match(line))}
    with _skipped_lines(lines) as bad_lines:
        written = dotenv_values(stream=io.StringIO(text), interpolate=False)
        bad_lines |= {assignments.get(name, (0,))[0] for name in written if not NAME.fullmatch(name)}
        literal = {name for name, (_, found) in assignments.items() if found["single_quote"]}
        try:
            filled = _fill_references(written, literal, environment)
        except OverflowError as error:
            return dict(environment), [Mistake((), str(error), Place(str(path)))]
        values = read_variables(path) | filled
    return values, [Mistake((), "write this line as NAME=value, quotes closed", Place(str(path), n)) for n in bad_lines]


def _fill_references(
    written: Mapping[str, str | None], literal: set[str], environment: Mapping[str, str]
) -> dict[str, str]:
    """Gives the values of `.env` that hold a `${NAME}`, filled in as Docker Compose does it.

    The library differs in two ways. It fills in references between single quotes, which would change a password, and it
    looks a name up in the file before the environment. It also sets no limit, so this runs first.
    """
    known, filled = dict[str, str](), dict[str, str]()

    def look_up(reference: re.Match[str]) -> str:
        return environment.get(reference[1]) or known.get(reference[1]) or reference[2] or ""

    for name, value in written.items():
        if not value:
            continue
        if sum(len(look_up(reference)) for reference in _REFERENCE.finditer(value)) > MAX_VALUE_CHARACTERS:
            raise OverflowError(f"{name} is larger than the limit of 1 MiB")
        known[name] = _REFERENCE.sub(look_up, value)
        if name in literal:
            known[name] = value
        # A value that extends an earlier line of the same name is left to the library, which still has that line.
        extends_itself = "${" + name + "}" in value and name not in literal
        if "${" in value and name not in environment and not extends_itself:
            filled[name] = known[name]
    return filled


@contextmanager
def _skipped_lines(lines: list[str]) -> Iterator[set[int]]:
    """Collects the numbers of the lines that dotenv cannot parse. It tells of them only in its log."""
    skipped = set[int]()

    def collect(record: logging.LogRecord) -> bool:
        if found := re.search(r"line (\d+)", record.getMessage()):
            # dotenv counts the blank lines before a statement as its start.
            start = int(found[1])
            skipped.add(next((n for n, line in enumerate(lines[start - 1 :], start) if line.strip()), start))
        return False

    log = logging.getLogger("dotenv.main")
    log.addFilter(collect)
    try:
        yield skipped
    finally:
        log.removeFilter(collect)
