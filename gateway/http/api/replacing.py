"""Stores the texts that replace an open message's.

A request is answered only once its text, or a later one, is committed, so a kill loses nothing that was acknowledged.
To bound the cost of that, each message has one row and one write at a time, at a limited rate. The requests that
arrive meanwhile share the next write, which stores only the newest text.
"""

import asyncio
import time
from functools import partial
from weakref import WeakValueDictionary

from gateway.batching import Batcher
from gateway.http.api.bodies import Replacement
from gateway.store.open_texts import OpenTexts

MIN_INTERVAL_S = 0.005
CHARS_PER_S = 2_000_000
"""Together these bound the writes for one message, however fast its client is."""


MAX_BATCH = 1000

_Request = tuple[Replacement, asyncio.Future[bool]]


class Replacer:
    def __init__(self) -> None:
        self._writes: WeakValueDictionary[int, Batcher[_Request]] = WeakValueDictionary()
        """By job. Each lives as long as a request or its task refers to it."""

    async def replace(self, texts: OpenTexts, job_id: int, change: Replacement) -> bool:
        """False if the message is closed."""
        writes = self._writes.setdefault(job_id, Batcher(partial(_store, texts, job_id), MAX_BATCH))
        writes.add((change, accepted := asyncio.get_running_loop().create_future()))
        return bool(await asyncio.shield(accepted))


async def _store(texts: OpenTexts, job_id: int, requests: list[_Request]) -> None:
    while requests:
        # Whatever follows a final text is judged by itself.
        count = next((n for n, (change, _) in enumerate(requests, 1) if change.final), len(requests))
        shared, requests = requests[:count], requests[count:]
        text = next((change.text for change, _ in reversed(shared) if change.text is not None), None)
        next_write_at = time.monotonic() + max(MIN_INTERVAL_S, len(text or "") / CHARS_PER_S)
        try:
            accepted = await texts.replace(job_id, text, final=shared[-1][0].final)
        except Exception as error:
            for _, answer in shared:
                answer.set_exception(error)
        else:
            for _, answer in shared:
                answer.set_result(accepted)
        await asyncio.sleep(next_write_at - time.monotonic())
