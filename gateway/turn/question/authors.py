"""Judges the authors of the earlier messages that a question brings with it."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

import structlog

from channels.errors import ChannelError, within
from channels.inbound import Earlier, Route, Sender
from gateway.access import Rights
from gateway.turn.backend import TurnContext

LOOKUP_TIMEOUT_S = 2.0
log = structlog.get_logger()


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
