"""Puts a reply right after calls from a former owner, which may have landed on top of ours.

To a writer that is only another difference. A reply that is still being written has its own writer doubt what the
messages show. A finished one is delivered again from the transcript into the same messages, as after a crash.
"""

import asyncio
import time
from dataclasses import replace
from functools import partial

import structlog

from gateway.delivery.reply import Display, Reply
from gateway.delivery.writer import Style, Writer
from gateway.job import Repair
from gateway.store.errors import LeaseLost
from gateway.store.progress import Progress
from gateway.store.repairs import Shown
from gateway.turn.bot import Bot
from gateway.turn.posts.posting import Posting, delivery_id, finished_reply, style_for

POLL_S = 1.0
log = structlog.get_logger()


async def run_repair(bot: Bot, repair: Repair) -> None:
    """A fault here is not told to the chat, where nobody is waiting for anything."""
    bot.repairs += 1
    try:
        await asyncio.sleep(repair.not_before - time.time())
        with bot.speaking_to(repair):
            await _converge(bot, repair)
        await bot.store.inbox.close(repair)
    except LeaseLost:
        return
    except Exception:
        log.exception("internal error")
        await bot.store.inbox.close(repair, delivered=False)
    finally:
        bot.repairs -= 1


async def _converge(bot: Bot, repair: Repair) -> None:
    """It looks again after writing, because the answer to an edited question may have taken the messages meanwhile."""
    repaired = None
    while shown := await bot.store.repairs.shown(repair.of):
        has_stray = bool(repair.created) and repair.created not in shown.known
        if shown.job != repaired:
            if await _write_again(bot, repair, shown):
                repaired = shown.job
                continue
        # Until the reply is done, its writer may yet find the stray and use it.
        elif not (has_stray and shown.is_pending):
            # If the reply has no message at all, the stray is better than nothing.
            if has_stray and shown.known:
                await _delete_stray(bot, repair)
            return
        await asyncio.sleep(POLL_S)


async def _write_again(bot: Bot, repair: Repair, shown: Shown) -> bool:
    """False if it cannot be done just now, because the reply's own writer has yet to begin or is just ending."""
    if writer := bot.writers.get(shown.job):
        return writer.doubt()
    if shown.is_pending:
        return False
    if shown.exchange and shown.progress.messages:
        post = repair.as_post(*shown.exchange.answer, files=shown.exchange.files)
        post = replace(post, id=shown.job, progress=shown.progress, max_pages=shown.progress.max_pages)
        # What a moderator has deleted since must not come back.
        style = replace(style_for(bot, post, streaming=True), resends=repair.has_deleted)
        save = partial(bot.store.repairs.save_progress, shown)
        async with Posting(bot, post, finished_reply(bot, post), style, save=save) as posting:
            await posting.written()
    return True


async def _delete_stray(bot: Bot, repair: Repair) -> None:
    """To the writer of an empty reply it is a spare message."""
    ids, nothing = (repair.created,), Reply(Display())
    nothing.finish()
    # Another reply in the thread may have taken it for the stream that it was looking for.
    async with bot.outlet.claiming(repair.route):
        if not await bot.outlet.unclaimed(repair.route, ids):
            return
    progress = Progress(ids, streams=ids if repair.created_stream else ())
    await Writer(bot.outlet, repair.route, nothing, Style(), delivery_id(bot, repair), progress, _save_nothing).run()


async def _save_nothing(progress: Progress) -> None:
    pass
