"""Clears what deleted rows have left in a SQLite file, in steps that are too short to hold up a reply.

With `secure_delete`, SQLite overwrites a row that it deletes. But when it moves rows between pages, it leaves copies in
the unallocated space of the old page, and only VACUUM removes those, while nothing can be stored. So zeros are written
to that space here, as https://www.sqlite.org/fileformat.html#b_tree_pages lays it out. SQLite never reads those bytes,
so a crash at any moment does no harm.

A page is changed only under the write lock, with all of the log copied into the file. Nobody else can then write to it.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing

from sqlalchemy import Connection

from gateway.store import schema
from gateway.store.upkeep import MAX_REST_S, REST

STEP_PAGES = 1000
PASSES = 3
"""A write can move a page to a number that a pass has left behind, so a pass is repeated if there was any."""
LOG_COPIED_WITHIN_S = 30.0
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By the first byte of a page that belongs to a table or an index."""
_MOST_PAGES = 2**25
"""Any other page begins with a page number, whose first byte is 0 or 1 below this."""


def can_be_cleared(db: Connection) -> bool:
    """Otherwise only rewriting the whole file removes all remains."""
    # With auto_vacuum there are further pages, which cannot be told from a table's.
    pages, auto_vacuum = (db.exec_driver_sql(f"PRAGMA {name}").scalar_one() for name in ("page_count", "auto_vacuum"))
    return schema.zeroes_deleted_rows(db) and not auto_vacuum and pages < _MOST_PAGES // 2


def clear_remains(path: str, file: int, cancelled: threading.Event, on_progress: Callable[[float], None]) -> bool:
    """`file` is a descriptor of `path`. False if it was cancelled, or if a reader kept the log from being copied."""
    with (
        closing(sqlite3.connect(path, timeout=LOG_COPIED_WITHIN_S, isolation_level=None)) as locker,
        closing(sqlite3.connect(path, isolation_level=None)) as copier,
    ):
        clearing = _Clearing(file, locker, copier, cancelled)
        return clearing.run(on_progress)


class _Clearing:
    def __init__(
        self, file: int, locker: sqlite3.Connection, copier: sqlite3.Connection, cancelled: threading.Event
    ) -> None:
        """The connection that holds the lock cannot also copy the log."""
        self._file = file
        self._locker = locker
        self._copier = copier
        self._cancelled = cancelled
        self._page_bytes = self._setting("page_size")

    def run(self, on_progress: Callable[[float], None]) -> bool:
        for done in range(PASSES):
            # It changes when another connection commits.
            version = self._setting("data_version")
            if not self._clear([]):
                return False
            pages = os.fstat(self._file).st_size // self._page_bytes
            # The first page holds only the schema.
            for first in range(1, pages, STEP_PAGES):
                found = [page for page in range(first, min(pages, first + STEP_PAGES)) if self._remains_in(page)]
                if self._cancelled.is_set() or (found and not self._clear(found)):
                    return False
                on_progress((done + first / pages) / PASSES)
            if version == self._setting("data_version"):
                break
        return True

    def _clear(self, pages: list[int]) -> bool:
        deadline = time.monotonic() + LOG_COPIED_WITHIN_S
        while time.monotonic() < deadline and not self._cancelled.is_set():
            # Most of the copying is done before the lock is taken.
            self._copy_log()
            self._locker.execute("BEGIN IMMEDIATE")
            began_at = time.monotonic()
            if is_copied := self._copy_log():
                for start, size in filter(None, map(self._remains_in, pages)):
                    os.pwrite(self._file, bytes(size), start)
                # After any write the other connections drop their cached pages, and so cannot write the remains back.
                self._locker.execute(f"PRAGMA user_version = {schema.ZEROES_DELETED_ROWS}")
            self._locker.execute("COMMIT")
            held_s = time.monotonic() - began_at
            os.fsync(self._file)
            self._cancelled.wait(min(MAX_REST_S, REST * held_s) if is_copied else 0.1)
            if is_copied:
                return True
        return False

    def _copy_log(self) -> bool:
        """Whether the file now has every change."""
        is_blocked, frames, copied = self._copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return not is_blocked and frames == copied

    def _remains_in(self, page: int) -> tuple[int, int] | None:
        """The offset and the size of the page's unallocated space, unless that is blank. Pages count from 0."""
        offset = page * self._page_bytes
        content = os.pread(self._file, self._page_bytes, offset)
        if len(content) < self._page_bytes or content[0] not in _HEADER_BYTES:
            return None
        # After the header comes a pointer of two bytes to each cell. The cells themselves fill the page from its end.
        start = _HEADER_BYTES[content[0]] + 2 * int.from_bytes(content[3:5])
        unallocated = content[start : int.from_bytes(content[5:7]) or 2**16]
        return (offset + start, len(unallocated)) if unallocated != bytes(len(unallocated)) else None

    def _setting(self, name: str) -> int:
        return int(self._locker.execute(f"PRAGMA {name}").fetchone()[0])
