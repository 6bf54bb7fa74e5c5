"""Delivers what a client or a schedule posts, and adds it to the conversation so that people can ask about it."""

import time
from dataclasses import replace

from gateway.delivery.reply import Display, Reply
from gateway.job import Post, Question
from gateway.store.counters import DAY_S
from gateway.store.keys import conversation_key
from gateway.store.records import Exchange, Item, TurnRecord
from gateway.tools.untrusted import stored_addresses
from gateway.turn.bot import Bot
from gateway.turn.posts.posting import deliver
from gateway.turn.question import wording
from gateway.turn.stop import StopScope
from providers.messages import TextContent, UserMessage

POSTS_IN_VIEW = 5


async def deliver_posted(bot: Bot, post: Post, scope: StopScope) -> None:
    await record_posted(bot, post)
    await deliver(bot, post, scope)


async def record_posted(bot: Bot, post: Post) -> None:
    """Does nothing for a job that has been recorded, as a prompt's answer has."""
    segments = tuple(Reply(Display()).ended(*post.segments))
    text = wording.posted(post, segments, bot.services.settings.timezone_of(bot.settings, post.route.chat))
    exchange = Exchange(answer=segments, files=post.files, unasked_id=post.route.reply_to)
    exchange.draws_on = (post.author.id,) if post.source == "member" else ()
    items = {0: Item(UserMessage([TextContent(text)]))}
    record = TurnRecord(post.id, post.id, "", post.received_at, items=items, exchange=exchange)
    record.untrusted = post.untrusted
    # A member's reminder was worded by the model.
    if post.source == "operator":
        record.addresses = stored_addresses(segment.text for segment in segments)
    await bot.store.transcript.add_post(post, record)


async def posts_in_view(bot: Bot, job: Question) -> dict[str, TurnRecord]:
    """The chat's latest posts that the asker has seen but the question's own conversation lacks, by an id for each.

    It lacks them where the question begins a thread of its own, and where each person has a history of their own.
    """
    route = job.route
    place = replace(route, thread="") if route.thread == route.reply_to else route
    shared = conversation_key(bot.store.bot, place)
    if shared == job.conversation:
        return {}
    posts = await bot.store.transcript.latest_posts(shared, time.time() - DAY_S, POSTS_IN_VIEW)
    return {f"post/{post.id}": post for post in posts}
