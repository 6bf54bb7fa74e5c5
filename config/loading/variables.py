"""What a configuration draws from outside itself: variables, `.env` and files."""

import io
import os
import re
from pathlib import Path

from config.loading import dotenv
from config.loading.dotenv import MAX_LINES, NAME
from config.loading.secrets import secrets_in_dotenv
from config.mistakes import Mistake, Position
from config.redaction import add_secrets

MAX_FILE_BYTES = 2**20
REFERENCE = re.compile(r"\$\$\{|\$\{(?:([^{}\n]*)\})?")
Stamp = tuple[int, ...] | None


class UnreadableSource(Exception):
    """A file or a variable cannot be had. The message says why."""


def stamp(path: Path) -> Stamp:
    """Changes whenever the file is written or replaced, or a link on the way to it is."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Variables:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stamps: dict[Path, Stamp] = {}
        """Every file that was looked for, as it was just before."""
        self._values = {name: value for name, value in os.environ.items() if value.strip()}

    def path(self, name: str | Path) -> Path:
        return self.folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)

    def exists(self, path: Path) -> bool:
        self.stamps[path] = stamp(path)
        return self.stamps[path] is not None and not path.is_dir()

    def read(self, path: Path, label: str) -> str:
        self.stamps[path] = stamp(path)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise UnreadableSource(f"{label} is larger than the limit of 1 MiB")
            return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
        except OSError as error:
            raise UnreadableSource(f"cannot read {label}: {error.strerror}") from None
        except ValueError:
            raise UnreadableSource(f"{label} is not UTF-8 text; save it as UTF-8") from None

    def read_dotenv(self) -> list[Mistake]:
        """Adds what `.env` sets and the environment does not."""
        path = self.folder / ".env"
        try:
            text = self.read(path, "the file") if self.exists(path) else ""
        except UnreadableSource as error:
            return [Mistake((), str(error), Position(str(path)))]
        if not text.strip():
            return []
        if text.count("\n") >= MAX_LINES:
            return [Mistake((), f"the file is past the limit of {MAX_LINES:,} lines", Position(str(path)))]
        lines = dotenv.parse(text)
        # An outside agent can read the whole file, so this goes beyond the values that the settings use.
        add_secrets(secrets_in_dotenv(lines))
        values, mistakes = dotenv.values_of(path, lines, self._values)
        self._values = values | self._values
        return mistakes

    def get(self, name: str) -> str:
        """The variable, or else the file that `<name>_FILE` names. Unset and empty are alike."""
        if value := self._values.get(name, "").strip():
            return value
        if file := self._values.get(f"{name}_FILE", "").strip():
            return self.read(self.path(file), f"the file that {name}_FILE names").strip()
        return ""

    def expand(self, text: str) -> str:
        return REFERENCE.sub(self._resolve, text)

    def _resolve(self, reference: re.Match[str]) -> str:
        if reference[0] == "$${":
            return "${"
        name, has_default, default = (reference[1] or "").strip().partition(":-")
        if name.startswith("file:") and not has_default:
            path = self.path(name.removeprefix("file:").strip())
            return self.read(path, str(path)).strip()
        if not NAME.fullmatch(name):
            raise UnreadableSource("write ${NAME}, ${NAME:-default} or ${file:path}; for a literal ${ write $${")
        if (value := self.get(name)) or has_default:
            return value or default
        raise UnreadableSource(
            f"{name} is unset or empty; set it in the environment or .env, or write ${{{name}:-default}}"
        )
