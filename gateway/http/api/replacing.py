"""Stores the texts that replace an open message's.

A request is answered only once its text, or a later one, is committed, so a kill loses nothing that was acknowledged.
To bound the cost of that, each message has one row and one write at a time, at a limited rate. The requests that
arrive meanwhile share the next write, which stores only the newest text.
"""

import asyncio
from dataclasses import dataclass
from weakref import WeakValueDictionary

from gateway.http.api.bodies import Replacement
from gateway.store.open_texts import OpenTexts

MIN_INTERVAL_S = 0.005
CHARS_PER_S = 2_000_000
"""Together these bound the writes for one message, however fast its client is."""


@dataclass(slots=True)
class _Write:
    text: str | None = None
    final: bool = False
    accepted: bool | None = None
    """None until it has been made."""


class _Queue:
    """It lives as long as a request or its timer refers to it."""

    def __init__(self) -> None:
        self.lock, self.rested = asyncio.Lock(), asyncio.Event()
        self.next: _Write | None = None
        self.rested.set()

    def rest(self, seconds: float) -> None:
        self.rested.clear()
        asyncio.get_running_loop().call_later(seconds, self._wake)

    def _wake(self) -> None:
        self.rested.set()


class Replacer:
    def __init__(self) -> None:
        self._queues: WeakValueDictionary[int, _Queue] = WeakValueDictionary()

    async def replace(self, texts: OpenTexts, job_id: int, change: Replacement) -> bool:
        """False if the message is closed."""
        queue = self._queues.setdefault(job_id, _Queue())
        if not queue.next or queue.next.final:
            queue.next = _Write()
        write = queue.next
        write.final = change.final
        if change.text is not None:
            write.text = change.text
        async with queue.lock:
            if write.accepted is None:
                await queue.rested.wait()
                if queue.next is write:
                    queue.next = None
                queue.rest(max(MIN_INTERVAL_S, len(write.text or "") / CHARS_PER_S))
                write.accepted = await texts.replace(job_id, write.text, final=write.final)
        return write.accepted
