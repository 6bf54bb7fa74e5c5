"""What a person's schedule cannot post in its chat goes to them in private."""

import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from channels.errors import ChannelError, within
from channels.inbound import Route
from channels.markup.page import Segment
from config.language import tr
from gateway import access
from gateway.job import Post
from gateway.store.keys import conversation_key
from gateway.turn.bot import Bot

ATTEMPTS = 4
log = structlog.get_logger()


async def store_for_owner(bot: Bot, run: Post, *, paused: bool) -> Post | None:
    """Stores a copy of a run's post for its owner's private chat, which the caller delivers.

    None where there is no owner or no other way to reach them, and if it was stored before.
    """
    if run.source != "member" or access.is_denied(bot.settings, run.route, run.author.id):
        return None
    route = await _private_chat(bot, run.author.id)
    if not route or (route.chat, route.thread) == (run.route.chat, run.route.thread):
        return None
    notes = [tr("I could not post one of your schedules in the chat where you made it.")]
    if paused:
        notes.append(tr("It is paused until I next answer you there."))
    copy = Post(
        key=f"undelivered/{run.key}",
        conversation=conversation_key(bot.store.bot, route),
        route=route,
        author=run.author,
        source="member",
        segments=(*(Segment("note", note) for note in notes), *run.segments),
        files=run.files,
    )
    return await bot.store.inbox.add(copy)


async def _private_chat(bot: Bot, user: str) -> Route | None:
    async def attempt() -> Route:
        return await within(bot.channel.call_timeout_s, bot.channel.private_chat(user))

    may_pass = retry_if_exception(lambda error: isinstance(error, ChannelError) and error.transient)
    retrying = AsyncRetrying(retry=may_pass, stop=stop_after_attempt(ATTEMPTS), wait=wait_exponential(), reraise=True)
    try:
        return await retrying(attempt)
    except ChannelError as error:
        log.warning("private chat not opened", channel=bot.channel.name, user=user, cause=str(error))
        return None
