"""Lists and reads the files under a folder, and nothing else. No link is followed, and what is hidden is skipped."""

import os
import stat
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from gateway.readers.reading import Unreadable

MAX_FILE_BYTES = 50_000_000
_HIDDEN_NAMES = ("thumbs.db", "desktop.ini", "__macosx")


class Stamp(NamedTuple):
    """It differs once a file has changed, even if a copy has kept the file's old date."""

    changed_ns: int
    modified_ns: int
    size: int


class Listing(NamedTuple):
    files: dict[str, Stamp]
    """By their paths within the folder."""
    problems: list[str]


def list_files(folder: Path, without: Collection[Path] = ()) -> Listing:
    """`without` are folders inside it that are left out."""
    listing = Listing({}, [])
    root = root_of(folder)
    left_out = {os.path.realpath(each) for each in without}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        try:
            with os.scandir(root / prefix) as entries:
                for entry in entries:
                    path = prefix + entry.name
                    if _is_hidden(entry.name) or entry.path in left_out:
                        continue
                    if not _can_be_shown(entry.name):
                        listing.problems.append(f"{path!a} has a name that is not one line of UTF-8. Rename it.")
                    elif entry.is_symlink():
                        listing.problems.append(f"{path} is a link, and links are not followed.")
                    elif entry.is_dir():
                        waiting.append(f"{path}/")
                    elif entry.is_file() and (stamp := _stamp(entry)):
                        listing.files[path] = stamp
        except OSError as error:
            listing.problems.append(f"{prefix or folder} cannot be opened: {error.strerror}.")
    return listing


def read_file(folder: Path, path: str) -> bytes:
    """Raises `Unreadable`. Each step is opened from the one before, so a link that has just appeared leads nowhere."""
    steps = path.split("/")
    if not all(step and _can_be_shown(step) and not _is_hidden(step) for step in steps):
        raise Unreadable(f"There is no file {path}.")
    try:
        with ExitStack() as stack:
            opened = os.open(root_of(folder), os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, opened)
            for step in steps:
                opened = os.open(step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=opened)
                stack.callback(os.close, opened)
            status = os.fstat(opened)
            if not stat.S_ISREG(status.st_mode):
                raise Unreadable(f"{path} is not a file.")
            if status.st_size > MAX_FILE_BYTES:
                raise Unreadable(f"{path} is larger than {MAX_FILE_BYTES // 1_000_000} MB.")
            return stack.enter_context(os.fdopen(opened, "rb", closefd=False)).read(status.st_size)
    except OSError as error:
        raise Unreadable(f"{path} cannot be opened: {error.strerror}.") from None


def root_of(folder: Path) -> Path:
    """Where its files really are. The folder itself may be a link, since the operator has named it."""
    # Kubernetes mounts a ConfigMap's files as links into `..data`, which is a link to their present version.
    root = Path(os.path.realpath(folder))
    mounted = Path(os.path.realpath(root / "..data"))
    return mounted if mounted.parent == root and mounted.name.startswith("..") and mounted.name != "..data" else root


def _stamp(file: os.DirEntry[str]) -> Stamp | None:
    try:
        status = file.stat(follow_symlinks=False)
    except FileNotFoundError:
        return None
    return Stamp(status.st_ctime_ns, status.st_mtime_ns, status.st_size)


def _is_hidden(name: str) -> bool:
    """Also what editors and desktops leave behind, such as Word's lock files and backups that hold an old text."""
    return name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _HIDDEN_NAMES


def _can_be_shown(name: str) -> bool:
    return name.isprintable() or not any(each < " " or "\ud800" <= each <= "\udfff" for each in name)
