"""The messages that came before a question in its chat, and how far their authors are trusted."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import structlog

from channels.abilities import ReadsRecent
from channels.base import Channel
from channels.errors import ChannelError, Misconfigured, within
from channels.inbound import Earlier, Inbound, Route, Sender
from config.language import sentence
from config.schema.channels import ChannelSettings
from gateway import access
from gateway.access import Rights
from gateway.store.bot_store import BotStore
from gateway.turn.backend import TurnContext

TIMEOUT_S = 10.0
CLOCK_ERROR_S = 3.0
"""A platform tells its time only to the second, and the answer takes a while to come."""
NOT_KEPT = sentence("this platform gives a bot no history, and the bot's owner has not turned on keep_messages")
log = structlog.get_logger()
LOOKUP_TIMEOUT_S = 2.0
log = structlog.get_logger()


@dataclass(slots=True)
class Surroundings:
    messages: list[Earlier] = field(default_factory=list)
    """Oldest first."""
    in_thread: bool = True
    """They are the question's own thread or reply chain. Otherwise they are just the chat's latest."""
    fault: str = ""
    """Why they cannot be read."""


async def read_surroundings(
    channel: Channel[Any], store: BotStore, settings: ChannelSettings, message: Inbound, *, is_first: bool
) -> Surroundings:
    """Where the bot answers every message it has seen them all, apart from those before a thread's first question."""
    route, limit = message.route, settings.context_messages
    mentioned = message.addressed and not route.private
    found = Surroundings()
    if not limit or not (mentioned or (is_first and route.thread)):
        return found
    try:
        async with asyncio.timeout(TIMEOUT_S):
            found.messages = await channel.earlier(message, limit)
            # A new chain starts afresh, so that it costs the same however busy the chat has been.
            if mentioned and not found.messages and settings.session_scope != "reply_chain":
                found.in_thread = False
                found.messages = await _recent(channel, store, settings, message, limit)
    except (ChannelError, TimeoutError) as error:
        # Most owners never grant the rights to read a whole chat, so their absence is not worth a warning.
        if found.in_thread or not isinstance(error, Misconfigured):
            log.warning("earlier messages not read", cause=str(error))
        found.fault = (
            str(error) if isinstance(error, Misconfigured) else sentence("the platform did not give them just now")
        )
    if found.messages and channel.changing_audiences:
        # The platform also gives what was said here while the chat was somebody's private one.
        since = await store.chats.private_until(route) - channel.clock_ahead_s + CLOCK_ERROR_S
        found.messages = [each for each in found.messages if each.sent_at > since]
    found.messages = [
        each for each in found.messages if not access.is_denied(settings, route, each.author_id, each.groups)
    ]
    return found


async def _recent(
    channel: Channel[Any], store: BotStore, settings: ChannelSettings, message: Inbound, limit: int
) -> list[Earlier]:
    route = message.route
    if isinstance(channel, ReadsRecent):
        begins_thread = not route.reply_to or route.thread == route.reply_to
        return await channel.recent(message, limit) if not route.thread or begins_thread else []
    if not settings.keeps_messages:
        raise Misconfigured(NOT_KEPT)
    kept = await store.recent.latest(route, limit + 1)
    return [each for each in kept if each.id != route.reply_to][-limit:]


@dataclass(frozen=True, slots=True)
class Authors:
    own: frozenset[str]
    """The ids of the messages that the bot wrote itself."""
    untrusted: frozenset[str]
    """The ids of the messages that are untrusted."""


async def judge_authors(context: TurnContext, rights: Rights, messages: Collection[Earlier]) -> Authors:
    """Whoever cannot be shown to be admitted is not trusted."""
    job = context.job
    own = {each.id for each in messages if each.author_id and context.store.bot.endswith(f":{each.author_id}")}
    typed = [each for each in messages if each.id not in own and each.author_id and not each.foreign]
    people = {each.author_id: Sender(each.author_id, each.author, each.groups, each.standing) for each in typed}
    people.pop(job.author.id, None)
    verdicts = await asyncio.gather(*(_is_admitted(rights, job.route, person) for person in people.values()))
    strangers = {person for person, admitted in zip(people, verdicts, strict=True) if not admitted}
    trusted = {each.id for each in typed if each.author_id not in strangers}
    known = await context.store.outcomes.trust_in(job.route, own) if own else {}
    trusted |= {id for id in own if known.get(id, not context.settings.has_hook)}
    return Authors(frozenset(own), frozenset(each.id for each in messages) - trusted)


async def _is_admitted(rights: Rights, route: Route, person: Sender) -> bool:
    try:
        return await within(LOOKUP_TIMEOUT_S, rights.admitted_now(route, person)) is not None
    except ChannelError as error:
        log.info("member not looked up", cause=str(error))
        return False
