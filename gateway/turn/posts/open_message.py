"""Shows a text that a client keeps replacing, until the client calls it final or falls silent.

The newest text is in the store. Whenever it changes it becomes what the chat should show, and the writer closes the
difference at the platform's pace. The texts in between are never shown, and a restart needs no code of its own.
"""

import asyncio
import time
from dataclasses import replace

from channels.markup.page import Segment
from config.language import sentence, tr
from gateway.delivery.reply import Display, Reply
from gateway.job import Post
from gateway.tasks import wait_at_most
from gateway.turn.bot import Bot
from gateway.turn.posts.posting import Posting, style_for
from gateway.turn.posts.unasked import record_posted
from gateway.turn.stop import StopScope

READ_INTERVAL_S = 0.2
"""The least time between two readings of the text, and the longest wait for one that another replica has stored."""
ABANDONED = sentence("Closed: its sender stopped updating it.")


async def deliver_open(bot: Bot, post: Post) -> None:
    texts, scope, reply = bot.store.open_texts, StopScope(), Reply(Display())
    async with Posting(bot, post, reply, style_for(bot, post, streaming=True), scope) as posting:
        # The writer stops the scope if the chat can never show the text.
        async with scope.until_stopped():
            await _follow(bot, post, reply)
        await texts.abandon(post.id)
        last = await texts.read(post.id)
        assert last
        closed = replace(post, segments=_segments(post, last.text), is_open=False)
        if last.state == "abandoned":
            closed = replace(closed, segments=(*closed.segments, Segment("note", tr(ABANDONED))), failure=ABANDONED)
        await record_posted(bot, closed)
        await texts.forget_text(post.id)
        for file in closed.files:
            reply.attach(file)
        reply.replace(*closed.segments)
        reply.finish()
        await posting.close(closed)


async def _follow(bot: Bot, post: Post, reply: Reply) -> None:
    """Returns once the text is closed. Silence counts from this owner's start, since no client reaches a dead one."""
    texts, revision, heard_at = bot.store.open_texts, 0, time.monotonic()
    changed = bot.open_messages[post.id] = asyncio.Event()
    try:
        while True:
            changed.clear()
            if newest := await texts.read(post.id, after=revision):
                if newest.state != "open":
                    return
                revision, heard_at = newest.revision, time.monotonic()
                reply.replace(*_segments(post, newest.text))
            silence_left_s = heard_at + bot.services.settings.api.max_silence_s - time.monotonic()
            if silence_left_s <= 0:
                await texts.abandon(post.id, revision=revision)
                continue
            await asyncio.sleep(READ_INTERVAL_S)
            if not bot.services.database.shared:
                await wait_at_most(changed, silence_left_s)
    finally:
        del bot.open_messages[post.id]


def _segments(post: Post, text: str) -> tuple[Segment, ...]:
    return (Segment(post.segments[0].kind, text),) if text.strip() else ()
