"""Puts a reply right after calls from a former owner, which may have landed on top of ours.

To a writer that is only another difference. A reply that is still being written has its own writer doubt what the
messages show. A finished one is delivered again from the transcript into the same messages, as after a crash.
"""

import asyncio
import time
from dataclasses import replace
from functools import partial

import structlog

from gateway.delivery.courier import Courier, Delivery
from gateway.delivery.reply import Display, Reply
from gateway.delivery.writer import Style, Writer
from gateway.job import Repair, delivery_id
from gateway.store.errors import LeaseLost
from gateway.store.progress import Progress
from gateway.store.repairs import ShownReply
from gateway.tasks import BotTasks

POLL_S = 1.0
log = structlog.get_logger()


class Repairer:
    def __init__(self, courier: Courier, tasks: BotTasks) -> None:
        self._courier = courier
        self._store = courier.store
        self._tasks = tasks

    async def run(self, repair: Repair) -> None:
        """A fault here is not told to the chat, where nobody is waiting for anything."""
        with self._tasks.idle():
            try:
                await asyncio.sleep(repair.not_before - max(time.time(), repair.received_at))
                await self._converge(repair)
                await self._store.inbox.close(repair)
            except LeaseLost:
                return
            except Exception:
                log.exception("internal error")
                await self._store.inbox.close(repair, delivered=False)

    async def _converge(self, repair: Repair) -> None:
        """It looks again after writing, because an edited question's answer may have taken the messages meanwhile."""
        repaired = None
        while shown := await self._store.repairs.shown(repair.of):
            has_stray = bool(repair.created) and repair.created not in shown.known
            if shown.job != repaired:
                if await self._write_again(repair, shown):
                    repaired = shown.job
                    continue
            # Until the reply is done, its writer may yet find the stray and use it.
            elif not (has_stray and shown.is_pending):
                # If the reply has no message at all, the stray is better than nothing.
                if has_stray and shown.known:
                    await self._delete_stray(repair)
                return
            await asyncio.sleep(POLL_S)

    async def _write_again(self, repair: Repair, shown: ShownReply) -> bool:
        """False if it cannot be done just now, because the reply's own writer has yet to begin or is just ending."""
        if writer := self._courier.writers.get(shown.job):
            return writer.doubt()
        if shown.is_pending:
            return False
        if shown.exchange and shown.progress.messages:
            post = repair.as_post(*shown.exchange.answer, files=shown.exchange.files)
            post = replace(post, id=shown.job, progress=shown.progress, max_pages=shown.progress.max_pages)
            # What a moderator has deleted since must not come back.
            style = replace(self._courier.style(post, streaming=True), resends=repair.has_deleted)
            save = partial(self._store.repairs.save_progress, shown)
            async with Delivery(self._courier, post, self._courier.finished_reply(post), style, save=save) as delivery:
                await delivery.written()
        return True

    async def _delete_stray(self, repair: Repair) -> None:
        """To the writer of an empty reply it is a spare message."""
        ids, nothing = (repair.created,), Reply(Display())
        nothing.finish()
        # Another reply in the thread may have taken it for the stream that it was looking for.
        async with self._courier.outlet.claiming(repair.route):
            if not await self._courier.outlet.unclaimed(repair.route, ids):
                return
        progress = Progress(ids, streams=ids if repair.created_stream else ())
        await Writer(
            self._courier.outlet,
            repair.route,
            nothing,
            Style(),
            delivery_id(self._store.bot, repair),
            progress,
            _save_nothing,
        ).run()


async def _save_nothing(progress: Progress) -> None:
    pass
