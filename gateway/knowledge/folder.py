"""One `knowledge` folder, whose index is kept in step with its files.

It compares the files' stamps every few seconds. Unlike inotify, that also sees a network share and a swapped link.
"""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from channels.files import File
from config.language import english
from gateway.knowledge.files import Stamp, list_files, read_file, root_of
from gateway.knowledge.index import Contents, Entry, Index
from gateway.readers.kinds import kind_of
from gateway.readers.readers import Readers
from gateway.readers.reading import Unreadable
from gateway.tasks import in_thread

BATCH_S = 2.0
SLOW_S = 2.0
"""While a file takes longer than this to read, the other changes are indexed beside it."""
BATCH_CHARS = 2_000_000
MAX_DOCUMENT_CHARS = 4_000_000
RETRY_S = 600.0
"""A file may have failed only because the machine was busy."""
_QUICK_SHARE = "knowledge"
"""Brief work has a share of the workers apart from that of slow files, so that it does not wait behind one."""
_PAGE_SOURCE = "\n\n[The HTML source of the page above]\n"


class _Failure(NamedTuple):
    stamp: Stamp
    why: str
    retry_at: float


class Folder:
    def __init__(self, name: str, path: Path, without: tuple[Path, ...], index: Path, readers: Readers) -> None:
        """`without` are folders inside it that have rules of their own. `index` is where its index goes."""
        self.name = name
        self.index = Index(name, index)
        self.entries: Mapping[str, Entry] = {}
        self.total = 0
        self.waiting: int | None = None
        """How many files are still to be read. None until they have been counted."""
        self._path = path
        self._without = without
        self._readers = readers
        self._failures: dict[str, _Failure] = {}
        self._skipped: list[str] = []
        self._slow: set[tuple[str, Stamp]] = set()

    @property
    def problems(self) -> list[str]:
        """A line for each file that cannot be searched."""
        return sorted([*self._skipped, *(failure.why for failure in self._failures.values())])

    @property
    def progress(self) -> str:
        if self.waiting is None:
            return "counting its files"
        if self.waiting:
            return f"indexing: {self.total - self.waiting:,} of {self.total:,} files are done"
        return f"{self.total - len(self._failures):,} of {self.total:,} files are indexed"

    async def step(self) -> bool:
        """Indexes one batch of what has changed. Gives whether more is waiting."""
        return await self._index_batch(beside_slow=False)

    async def _index_batch(self, *, beside_slow: bool) -> bool:
        """`beside_slow` says that a slow file is being read meanwhile. Other slow ones then wait their turn."""
        gone, changed = await in_thread(self._changes)
        self.waiting = len(changed)
        batch: dict[str, Contents | None] = dict.fromkeys(gone)
        ends_at = time.monotonic() + BATCH_S
        chars = done = 0
        for path, stamp in changed:
            if chars > BATCH_CHARS or (done and time.monotonic() > ends_at):
                break
            if beside_slow and (path, stamp) in self._slow:
                continue
            reading = asyncio.create_task(self._contents(path, stamp, _QUICK_SHARE if beside_slow else ""))
            try:
                if not (await asyncio.wait([reading], timeout=SLOW_S))[0]:
                    if beside_slow:
                        self._slow.add((path, stamp))
                        break
                    await self._write(batch)
                while not reading.done():
                    await self._index_batch(beside_slow=True)
                    await asyncio.wait([reading], timeout=SLOW_S / 2)
                batch[path] = contents = reading.result()
                chars += len(contents.text)
                self._failures.pop(path, None)
            except Unreadable as error:
                self._failures[path] = _Failure(stamp, _naming(path, english(str(error))), time.monotonic() + RETRY_S)
                if path in self.entries:
                    batch[path] = None
            finally:
                reading.cancel()
            done += 1
        await self._write(batch)
        self.waiting = len(changed) - done
        return self.waiting > 0

    async def _write(self, batch: dict[str, Contents | None]) -> None:
        """Leaves the batch empty."""
        if batch:
            async with self._readers.lend_place(_QUICK_SHARE):
                await in_thread(self.index.update, batch)
            self.entries = await in_thread(self.index.entries)
            batch.clear()

    async def _contents(self, path: str, stamp: Stamp, share: str) -> Contents:
        """`share` is whose share of the memory and of the workers it takes."""
        async with self._readers.memory.files.hold(stamp.size, share):
            return await self._read(path, stamp, share)

    def still_has(self, path: str) -> bool:
        """Whether an indexed file is still part of it, which a busy indexer may not know yet. It blocks."""
        file = root_of(self._path) / path
        return os.path.lexists(file) and not any(file.is_relative_to(root_of(each)) for each in self._without)

    def _changes(self) -> tuple[list[str], list[tuple[str, Stamp]]]:
        """The files that are gone, and those to read. The latest edit comes first, so it waits for no backlog."""
        files, self._skipped = list_files(self._path, self._without)
        self.entries = self.index.entries()
        self.total = len(files)
        self._failures = {path: each for path, each in self._failures.items() if files.get(path) == each.stamp}
        settled = {path: entry.stamp for path, entry in self.entries.items()}
        settled |= {path: each.stamp for path, each in self._failures.items() if each.retry_at > time.monotonic()}
        changed = [(path, stamp) for path, stamp in files.items() if settled.get(path) != stamp]
        self._slow.intersection_update(changed)
        changed.sort(key=lambda each: each[1], reverse=True)
        return [path for path in self.entries if path not in files], changed

    async def _read(self, path: str, stamp: Stamp, share: str) -> Contents:
        content = await in_thread(read_file, self._path, path)
        # A picture has no text to search, and nobody has agreed to pay for transcribing a folder of recordings.
        if not content or kind_of(content).startswith(("image/", "audio/", "video/")):
            return Contents(stamp)
        file = File(path.rpartition("/")[2], content)
        reading = await self._readers.read(file, max_chars=MAX_DOCUMENT_CHARS, takes_images=False, person=share)
        notes = " ".join(english(note) for note in reading.notes)
        return Contents(stamp, reading.text.partition(_PAGE_SOURCE)[0], notes)


def _naming(path: str, message: str) -> str:
    return message if path in message else f"{path}: {message}"
