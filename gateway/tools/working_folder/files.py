"""Reads and writes files in an agent's folder. All of it blocks, and so belongs in a thread.

The agent may have fewer rights than the gateway, and can change the folder at any moment. So each part of a path is
opened from the one before it, and no link is followed at that point.
"""

import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from channels.files import File, hash_of
from config.language import sentence, tr
from config.loading.dotenv import parse
from config.loading.secrets import secrets_in_dotenv
from gateway.tools.errors import ToolError
from gateway.tools.files import MAX_FILE_BYTES, safe_name
from gateway.tools.working_folder.secrets import DOTENV, holds_secrets, without_secrets

UPLOADS = ".draftwire-uploads"
UPLOADS_LAST_S = 7 * 86_400
MAX_UPLOADS_BYTES = 500_000_000
MAX_DOTENV_FILES = 10
MAX_DOTENV_BYTES = 32_000
NO_SUCH_FILE = sentence("The agent's folder has no such file that I may send.")
_WITHHELD = {".git", UPLOADS}
"""The first may hold a remote's password, and the second holds what was sent in other chats."""
_UPLOAD_ID = re.compile(r"[0-9a-f]{12}(?=-)")


def read_named(folder: Path, typed: str) -> File:
    """Raises `ToolError`, which does not tell whether something exists outside the folder."""
    try:
        path = (folder / typed).resolve().relative_to(folder.resolve())
        if holds_secrets(Path(Path(typed).name)):
            raise PermissionError(typed)
        content = read_inside(folder, path, MAX_FILE_BYTES + 1)
        # One that was cut off must stay too large to be sent.
        if len(content) <= MAX_FILE_BYTES:
            content = without_secrets(content, secrets_in(folder))
    except (OSError, ValueError, RuntimeError):
        raise ToolError(tr(NO_SUCH_FILE)) from None
    return File(path.name, content)


def secrets_in(folder: Path) -> set[str]:
    """Those in its `.env` files, which a log or a program may repeat."""
    found: set[str] = set()
    for name in sorted(each.name for each in folder.iterdir() if DOTENV.fullmatch(each.name))[:MAX_DOTENV_FILES]:
        with suppress(OSError):
            found |= secrets_in_dotenv(
                parse(_read(folder, Path(name), MAX_DOTENV_BYTES).decode("utf-8-sig", "replace"))
            )
    return found


def read_inside(folder: Path, path: Path, max_bytes: int) -> bytes:
    """Raises `OSError` for a file that may not be sent."""
    if path.is_absolute() or {"..", *_WITHHELD} & {part.lower() for part in path.parts} or holds_secrets(path):
        raise PermissionError(path)
    return _read(folder, path, max_bytes)


def _read(folder: Path, path: Path, max_bytes: int) -> bytes:
    """Raises `OSError` for all but an ordinary file that has no other name, since that one may be anywhere."""
    with _opened(folder, path.parent.parts) as parent:
        handle = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            raise PermissionError(path)
        with os.fdopen(handle, "rb", closefd=False) as file:
            return file.read(max_bytes)
    finally:
        os.close(handle)


def save_upload(folder: Path, file: File) -> str:
    """Gives its path from the folder. Raises `OSError`."""
    # Under its own name, a file such as AGENTS.md would be taken for the owner's instructions.
    name = f"{upload_id(file)}-{safe_name(file.name)}"
    (folder / UPLOADS).mkdir(exist_ok=True)
    with _opened(folder, [UPLOADS]) as uploads:
        _make_room(uploads, len(file.content))
        _write(uploads, ".gitignore", b"*\n")
        _write(uploads, name, file.content)
    return f"{UPLOADS}/{name}"


def upload_id(file: File) -> str:
    """What its name in the folder begins with."""
    return hash_of(file.content)[:12]


def upload_ids(folder: Path) -> set[str]:
    with suppress(FileNotFoundError, NotADirectoryError), _opened(folder, [UPLOADS]) as uploads:
        return {found[0] for found in _saved_in(uploads)}
    return set()


def delete_uploads(folder: Path, ids: Collection[str]) -> None:
    """Deletes these and the old ones, with what the agent has made beside them under the same id. Raises `OSError`."""
    with _opened(folder, [UPLOADS]) as uploads:
        for name in (found.string for found in _saved_in(uploads) if found[0] in ids):
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.stat(name, dir_fd=uploads, follow_symlinks=False).st_mode):
                    shutil.rmtree(name, dir_fd=uploads)
                else:
                    os.unlink(name, dir_fd=uploads)
        _make_room(uploads, 0)


def _saved_in(uploads: int) -> list[re.Match[str]]:
    return [found for name in os.listdir(uploads) if (found := _UPLOAD_ID.match(name))]


def _make_room(uploads: int, size: int) -> None:
    """Deletes the old files, and the oldest past the limit."""
    found = {}
    for name in set(os.listdir(uploads)) - {".gitignore"}:
        with suppress(OSError):
            found[name] = os.stat(name, dir_fd=uploads, follow_symlinks=False)
    for name, status in sorted(found.items(), key=lambda each: -each[1].st_mtime):
        size += status.st_size
        if size > MAX_UPLOADS_BYTES or status.st_mtime < time.time() - UPLOADS_LAST_S:
            with suppress(OSError):
                os.unlink(name, dir_fd=uploads)


def _write(parent: int, name: str, content: bytes) -> None:
    """Renaming replaces a link of that name, where writing would follow it."""
    unfinished = f".{uuid4()}"
    with os.fdopen(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb") as file:
        file.write(content)
    os.replace(unfinished, name, src_dir_fd=parent, dst_dir_fd=parent)


@contextmanager
def _opened(folder: Path, parts: Sequence[str]) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            parent = handle
            handle = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
        yield handle
    finally:
        os.close(handle)
