"""The changes in an agent's folder since its last commit. All of it blocks, and so belongs in a thread.

The agent can write the repository's settings, and a plain `git diff` would run the programs that they name. So git
only lists the files and gives their old content. The two versions are compared elsewhere, with secrets removed from
each, because a diff would break up a secret that has several lines.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from config.language import sentence, tr
from gateway.tools.errors import ToolError
from gateway.tools.working_folder.files import read_inside, secrets_in
from gateway.tools.working_folder.secrets import without_secrets

MAX_FILES = 200
MAX_FILE_BYTES = 1_000_000
MAX_TOTAL_BYTES = 20_000_000
GIT_TIMEOUT_S = 20.0
NO_REPOSITORY = sentence("The agent's folder is not in a git repository that I can read.")


class Changes(NamedTuple):
    diff: bytes
    left_out: int
    """How many files are links, are there for secrets, or are past a limit."""


def changes_in(folder: Path) -> Changes:
    """Raises `ToolError`."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _changes(_Repository(folder.resolve()), Path(scratch))
    except (OSError, ValueError, subprocess.SubprocessError):
        raise ToolError(tr(NO_REPOSITORY)) from None


def _changes(repository: "_Repository", scratch: Path) -> Changes:
    names = repository.changed_names()
    left_out = len(names[MAX_FILES:])
    total = 0
    for side in "ab":
        (scratch / side).mkdir()
    for name in names[:MAX_FILES]:
        versions = repository.versions(name)
        if not versions or total + sum(map(len, versions.values())) > MAX_TOTAL_BYTES:
            left_out += 1
            continue
        for side, content in versions.items():
            total += len(content)
            (copy := scratch / side / name).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    # It ends with 1 when there are differences.
    diff = _git(scratch, {}, "diff", "--no-index", "--no-prefix", "--ignore-cr-at-eol", "a", "b", check=False)
    return Changes(diff, left_out)


class _Repository:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._settings = {"core.fsmonitor": "false", "safe.directory": "*"}
        for key in self._names("config", "-z", "--name-only", "--list"):
            if key.startswith("filter."):
                self._settings[key] = ""
        self._check_place()
        self._secrets = secrets_in(folder)

    def changed_names(self) -> list[str]:
        new = self._names("ls-files", "-z", "--others", "--exclude-standard")
        if not self._git("rev-parse", "--quiet", "--verify", "HEAD", check=False):
            return sorted({*new, *self._names("ls-files", "-z")})
        changed = self._names("diff-index", "-z", "--name-only", "--relative", "--ignore-submodules", "HEAD", "--")
        return sorted({*new, *changed})

    def versions(self, name: str) -> dict[str, bytes]:
        """The old one under `a` and the new one under `b`, as far as they exist. Neither, if it is left out."""
        found = {}
        try:
            found["b"] = read_inside(self._folder, Path(name), MAX_FILE_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            return {}
        if entry := self._git("ls-tree", "-z", "--long", "HEAD", "--", name, check=False).split():
            _, kind, blob, size, *_ = entry
            if kind != b"blob" or int(size) > MAX_FILE_BYTES:
                return {}
            found["a"] = self._git("cat-file", "blob", blob.decode())
        if len(found.get("b", b"")) > MAX_FILE_BYTES:
            return {}
        try:
            return {side: without_secrets(content, self._secrets) for side, content in found.items()}
        except PermissionError:
            return {}

    def _check_place(self) -> None:
        """A `.git` that leads to another repository would show that one's files as deleted."""
        found = os.fsdecode(self._git("rev-parse", "--show-toplevel", "--absolute-git-dir"))
        top, data = map(Path, found.splitlines())
        # The data of a linked working tree is elsewhere, and names the tree.
        is_own = data == top / ".git" or (data / (data / "gitdir").read_text().strip()).resolve() == top / ".git"
        if not (is_own and self._folder.is_relative_to(top)):
            raise PermissionError(data)

    def _names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in self._git(*arguments).split(b"\0") if name]

    def _git(self, *arguments: str, check: bool = True) -> bytes:
        return _git(self._folder, self._settings, *arguments, check=check)


def _git(folder: Path, settings: dict[str, str], *arguments: str, check: bool = True) -> bytes:
    """It gets none of the gateway's environment, and may reach no remote."""
    settings = settings | {"core.quotePath": "false"}
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
    env["GIT_CONFIG_COUNT"] = str(len(settings))
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=GIT_TIMEOUT_S,
        check=check,
    ).stdout
