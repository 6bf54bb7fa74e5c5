"""Judges the authors of the earlier messages that a question brings with it."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

import structlog

from channels.errors import ChannelError, within
from channels.inbound import Earlier, Route, Sender
from gateway import access
from gateway.job import Question
from gateway.turn.bot import Bot

LOOKUP_TIMEOUT_S = 2.0
ANSWERS_SEARCHED = 20
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Authors:
    own: frozenset[str]
    """The ids of the messages that the bot wrote itself."""
    untrusted: frozenset[str]
    """The ids of the messages that are untrusted."""


async def judge_authors(bot: Bot, job: Question, messages: Collection[Earlier]) -> Authors:
    """Whoever cannot be shown to be admitted is not trusted."""
    own = {each.id for each in messages if each.author_id and bot.store.bot.endswith(f":{each.author_id}")}
    typed = [each for each in messages if each.id not in own and each.author_id and not each.foreign]
    people = {each.author_id: Sender(each.author_id, each.author, each.groups, each.standing) for each in typed}
    people.pop(job.author.id, None)
    verdicts = await asyncio.gather(*(_is_admitted(bot, job.route, person) for person in people.values()))
    strangers = {person for person, admitted in zip(people, verdicts, strict=True) if not admitted}
    trusted = {each.id for each in typed if each.author_id not in strangers}
    trusted |= own & await _own_answers(bot, job) if own and _has_hook(bot, job) else own
    return Authors(frozenset(own), frozenset(each.id for each in messages) - trusted)


async def _is_admitted(bot: Bot, route: Route, person: Sender) -> bool:
    if await bot.admits(route, person):
        return True
    # Only access that comes from a role or a server is worth a call to the platform.
    if person.groups or not (bot.settings.admitted_groups or access.chat_settings(bot.settings, route).allow_roles):
        return False
    try:
        return await bot.admits(route, await within(LOOKUP_TIMEOUT_S, bot.channel.with_present_groups(route, person)))
    except ChannelError as error:
        log.info("member not looked up", channel=bot.channel.name, cause=str(error))
        return False


def _has_hook(bot: Bot, job: Question) -> bool:
    """Where a hook posts, a message in the bot's name may be a hook's body."""
    route = job.route
    names = (route.chat, route.thread, job.author.id if route.private else "")
    hooks = [client.hook for client in bot.services.settings.api.clients.values() if client.hook]
    return any(hook.channel == bot.channel.name and hook.chat in names for hook in hooks)


async def _own_answers(bot: Bot, job: Question) -> set[str]:
    """The ids of the messages that show this conversation's latest trusted turns."""
    shown = await bot.store.transcript.exchanges(job.conversation, ANSWERS_SEARCHED)
    return {message for turn in shown if not turn.record.untrusted for message in turn.progress.messages}
