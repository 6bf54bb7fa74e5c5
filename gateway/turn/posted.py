"""Delivers what a client or a schedule posts, and adds it to the conversation so that people can ask about it."""

from gateway.delivery.reply import Display, Reply
from gateway.job import Post
from gateway.store.records import Exchange, Item, TurnRecord
from gateway.turn import wording
from gateway.turn.bot import Bot
from gateway.turn.posting import deliver
from gateway.turn.stop import StopScope
from providers.messages import TextContent, UserMessage


async def deliver_posted(bot: Bot, post: Post, scope: StopScope) -> None:
    await record_posted(bot, post)
    await deliver(bot, post, scope)


async def record_posted(bot: Bot, post: Post) -> None:
    """Does nothing for a job that has been recorded, as a prompt's answer has."""
    segments = tuple(Reply(Display(bot.services.secrets)).ended(*post.segments))
    text = wording.posted(post, segments, bot.services.settings.timezone_of(bot.settings, post.route.chat))
    exchange = Exchange(answer=segments, files=post.files, unasked_id=post.route.reply_to)
    items = {0: Item(UserMessage([TextContent(text)]))}
    await bot.store.transcript.add_post(
        post, TurnRecord(post.id, post.id, "", post.received_at, items=items, exchange=exchange)
    )
