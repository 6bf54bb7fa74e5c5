"""Stores the texts that replace an open message's.

A request is answered only once its text, or a later one, is committed, so a kill loses nothing that was acknowledged.
To bound the cost of that, each message has one row and one write at a time, with a pause after it. The requests that
arrive meanwhile share the next write, which stores only the newest text.
"""

import asyncio
import time
from dataclasses import dataclass, field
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


@dataclass
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    next: _Write | None = None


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
                if queue.next is write:
                    queue.next = None
                pause_until = time.monotonic() + max(MIN_INTERVAL_S, len(write.text or "") / CHARS_PER_S)
                write.accepted = await texts.replace(job_id, write.text, final=write.final)
                await asyncio.sleep(pause_until - time.monotonic())
        return write.accepted
