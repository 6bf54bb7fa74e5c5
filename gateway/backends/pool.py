"""Clients that are made from settings and shared by all turns, such as providers and outside agents."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from gateway.tasks import Tasks

CLOSING_S = 1.0


class _Closable(Protocol):
    async def close(self) -> None: ...


S = TypeVar("S")
C = TypeVar("C", bound=_Closable)


@dataclass(slots=True, eq=False)
class _Entry(Generic[S, C]):
    name: str
    settings: S
    client: C
    users: int = 0


class Pool(Generic[S, C]):
    """A client whose settings a reload has changed is retired: it is closed once the last turn has let go of it."""

    def __init__(self, create: Callable[[str, S], C], configured: Mapping[str, S]) -> None:
        self._create = create
        self._configured = configured
        self._entries: list[_Entry[S, C]] = []
        self._closing = Tasks()

    @contextmanager
    def use(self, name: str, settings: S) -> Iterator[C]:
        """`settings` are the turn's own, which may be older than those that are configured."""
        named = (each for each in self._entries if each.name == name)
        if not (
            entry := next((each for each in named if each.settings is settings or each.settings == settings), None)
        ):
            self._entries.append(entry := _Entry(name, settings, self._create(name, settings)))
        entry.users += 1
        try:
            yield entry.client
        finally:
            entry.users -= 1
            self._close_if_retired(entry)

    def reconfigure(self, configured: Mapping[str, S]) -> None:
        self._configured = configured
        for entry in list(self._entries):
            self._close_if_retired(entry)

    async def close(self) -> None:
        await self._closing.close(grace_s=CLOSING_S)
        entries, self._entries = self._entries, []
        for entry in entries:
            await entry.client.close()

    def _close_if_retired(self, entry: _Entry[S, C]) -> None:
        configured = self._configured.get(entry.name)
        if entry.users or configured is entry.settings or entry not in self._entries:
            return
        if configured == entry.settings:
            # From now on they are told apart by identity, which is quicker.
            entry.settings = self._configured[entry.name]
        else:
            self._entries.remove(entry)
            self._closing.spawn(entry.client.close())
