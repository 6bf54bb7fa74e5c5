"""Prices and stores calls in the background, so that no reply waits for its bookkeeping."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import structlog

from config.price_list import load_list
from config.schema.root import Settings
from gateway import metrics
from gateway.batching import Batcher
from gateway.delivery.cpu import Cpu
from gateway.store.database import Database
from gateway.store.usage import Call, save_calls
from gateway.tasks import in_thread
from gateway.usage import prices

MAX_BATCH = 100
CLOSING_S = 1.5
log = structlog.get_logger()


class Ledger:
    """No lease guards its writes, because a replica that has lost a bot has still spent the tokens.

    What waits here is bounded by the turns in progress: while the store is away, no further turn can begin.
    """

    def __init__(self, database: Database, settings: Callable[[], Settings], cpu: Cpu) -> None:
        self._database = database
        self._settings = settings
        # In a burst, the wait for the CPU lets the calls of many turns share one write.
        self._unsaved = Batcher(self._write_batch, MAX_BATCH, before=partial(cpu.sleep, 0))
        """A future among them stands for someone who waits until the calls before it are stored."""
        self._waiting_ids: set[str] = set()
        self._has_list = False

    def record(self, call: Call) -> None:
        """Stores the call as it is when its turn comes."""
        call.updated_at = time.time()
        if call.id not in self._waiting_ids:
            self._waiting_ids.add(call.id)
            self._unsaved.add(call)

    async def flush(self) -> None:
        """Waits until all that has been recorded so far is stored."""
        if self._unsaved.is_busy:
            reached = asyncio.get_running_loop().create_future()
            self._unsaved.add(reached)
            await reached

    async def close(self) -> None:
        await self._unsaved.finish(CLOSING_S)

    async def _write_batch(self, batch: list[Call | asyncio.Future[None]]) -> None:
        calls = [replace(entry) for entry in batch if isinstance(entry, Call)]
        self._waiting_ids.difference_update(call.id for call in calls)
        try:
            if calls:
                await self._write(calls)
        except Exception:
            log.exception("usage not stored")
        for entry in batch:
            if not isinstance(entry, Call) and not entry.done():
                entry.set_result(None)

    async def _write(self, calls: list[Call]) -> None:
        await self._save(calls)
        # Loading the list competes with the event loop, so it waits until a call has had its first words.
        begun = [call for call in calls if call.output_tokens or call.outcome != "unfinished"]
        if not self._has_list and any(prices.needs_list(call, self._settings().prices) for call in begun):
            await in_thread(load_list)
            self._has_list = True
            await self._save(calls)
        for call in calls:
            if call.has_ended and call.cost_usd:
                metrics.COST.labels(call.channel, call.agent).inc(call.cost_usd)

    async def _save(self, calls: list[Call]) -> None:
        for call in calls:
            call.cost_usd = prices.cost_of(call, self._settings().prices, use_list=self._has_list)
        await self._database.run(partial(save_calls, calls=calls))
