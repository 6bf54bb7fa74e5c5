"""All the knowledge and skills folders of one process, each kept up to date by a task of its own.

The rest of this package is imported only if the configuration names a folder.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import structlog

from config.schema.root import Settings, StorageSettings
from gateway import faults
from gateway.readers.readers import Readers
from gateway.tasks import Tasks, keep_running, wait_at_most
from gateway.tools.tool import Tool

if TYPE_CHECKING:
    from gateway.knowledge.folder import Folder
    from gateway.knowledge.skills import Skills

POLL_S = 2.0
FIRST_STEP_S = 5.0
"""How long a turn waits, just after a start, for the first look at its folders."""
ABANDONED_AFTER_S = 3600.0
_NAME_CHARS = 24
log = structlog.get_logger()


class _Watch(NamedTuple):
    made_from: tuple[object, ...]
    task: asyncio.Task[None]
    has_looked: asyncio.Event


class Library:
    def __init__(self, readers: Readers) -> None:
        self.folders: dict[str, Folder] = {}
        self.skills: dict[str, Skills] = {}
        """By the name of their agent."""
        self._readers = readers
        self._watches: dict[tuple[faults.Kind, str], _Watch] = {}
        self._tasks = Tasks()

    def configure(self, settings: Settings) -> None:
        """Starts to watch the folders that are new or have moved, and stops watching those that are gone."""
        old, self._watches = self._watches, {}
        folders = {}
        for name in settings.knowledge:
            made_from = _place_of(name, settings)
            if self._keep(old, ("knowledge", name), made_from):
                folders[name] = self.folders[name]
            else:
                folders[name] = open_folder(name, settings, self._readers)
                self._watch("knowledge", folders[name], made_from)
        skills = {}
        for name, agent in settings.agents.items():
            if agent.skills and self._keep(old, ("skills", name), (agent.skills,)):
                skills[name] = self.skills[name]
            elif agent.skills:
                from gateway.knowledge.skills import Skills

                skills[name] = Skills(name, agent.skills, self._readers)
                self._watch("skills", skills[name], (agent.skills,))
        for watch in old.values():
            watch.task.cancel()
        self.folders = folders
        self.skills = skills

    async def tools(self, agent: str, folders: Iterable[str], max_chars: int) -> list[Tool]:
        """`folders` are those that the asker may use."""
        tools = []
        chosen = [self.folders[name] for name in folders if name in self.folders]
        skills = self.skills.get(agent)
        if skills:
            await wait_at_most(self._watches["skills", agent].has_looked, FIRST_STEP_S)
            tools += skills.tools()
        if chosen:
            from gateway.knowledge.tools import knowledge_tools

            looks = [watch.has_looked for each in chosen if (watch := self._watches.get(("knowledge", each.name)))]
            tools += knowledge_tools(chosen, max_chars, partial(_wait_for_all, looks))
        return tools

    async def close(self) -> None:
        await self._tasks.close()

    def _keep(self, old: dict[tuple[faults.Kind, str], _Watch], key: tuple[faults.Kind, str], wanted: object) -> bool:
        if key in old and old[key].made_from == wanted:
            self._watches[key] = old.pop(key)
        return key in self._watches

    def _watch(self, kind: faults.Kind, folder: "Folder | Skills", made_from: tuple[object, ...]) -> None:
        has_looked = asyncio.Event()
        task = self._tasks.spawn(keep_running(kind, partial(_follow, kind, folder, has_looked)))
        self._watches[kind, folder.name] = _Watch(made_from, task, has_looked)


def open_folder(name: str, settings: Settings, readers: Readers) -> "Folder":
    from gateway.knowledge.folder import Folder

    return Folder(name, *_place_of(name, settings), readers)


def _place_of(name: str, settings: Settings) -> tuple[Path, tuple[Path, ...], Path]:
    """Its path, the restricted folders inside it, which it must not give away, and where its index goes."""
    path = settings.knowledge[name].path
    restricted = [other.path for other in settings.knowledge.values() if other.is_restricted]
    inside = tuple(other for other in restricted if path.resolve() in other.resolve().parents)
    return path, inside, _cache_of(settings.storage) / _index_name(path)


def _cache_of(storage: StorageSettings) -> Path:
    if folder := storage.cache_dir or storage.sqlite_folder:
        return folder / ".knowledge"
    return Path(tempfile.gettempdir()) / f".draftwire-knowledge-{os.getuid()}"


def sweep_indexes(settings: Settings) -> None:
    """Deletes the indexes that no configuration has named for a while, since they hold documents' text. It blocks.

    Other configurations may share the cache. So each gateway calls this often, and renews the time on its own indexes.
    """
    cache = _cache_of(settings.storage)
    own = {_index_name(each.path) for each in settings.knowledge.values()}
    for lock_file in cache.glob(f"{'[0-9a-f]' * _NAME_CHARS}.lock"):
        # An index that is being written, or that is another user's, is left alone.
        with suppress(OSError), lock_file.open() as lock:
            if lock_file.stem in own:
                os.utime(lock_file)
            elif time.time() - lock_file.stat().st_mtime > ABANDONED_AFTER_S:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(lock_file.with_suffix(""))


def _index_name(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:_NAME_CHARS]


async def _follow(kind: faults.Kind, folder: "Folder | Skills", has_looked: asyncio.Event) -> None:
    reported: tuple[str, list[str]] = ("", [])
    while True:
        try:
            has_more = await folder.step()
        except Exception as error:
            faults.failed(kind, folder.name, f"It cannot be indexed: {error}")
            raise
        finally:
            has_looked.set()
        progress, problems = state = folder.progress, folder.problems
        if state != reported:
            reported = state
            log.info("folder read", kind=kind, folder=folder.name, progress=progress, unreadable=len(problems))
            if problems:
                faults.failed(kind, folder.name, "\n".join(problems))
            else:
                faults.worked(kind, folder.name)
        if not has_more:
            await asyncio.sleep(POLL_S)


async def _wait_for_all(events: list[asyncio.Event]) -> None:
    await asyncio.gather(*(wait_at_most(event, FIRST_STEP_S) for event in events))
