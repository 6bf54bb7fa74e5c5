"""Shows a question to the owner's `screen` function before any model reads it."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import NamedTuple

import structlog

from config.language import sentence, tr
from gateway.job import Outcome
from gateway.store.records import TurnRecord
from gateway.tasks import in_thread
from gateway.tools.context import ToolContext
from gateway.tools.functions import import_function
from gateway.turn.backend import TurnContext
from gateway.turn.question.wording import documents_in

TIMEOUT_S = 10.0
NOT_CHECKED = sentence("Your message could not be checked, so I have not answered it. Try again later.")
log = structlog.get_logger()


class Stopped(NamedTuple):
    """A question that does not reach the model."""

    words: str
    """What its sender is told, if anything."""
    outcome: Outcome
    cause: str


async def screen(context: TurnContext, record: TurnRecord) -> Stopped | None:
    """None if the question may be answered. What an API client or a configured schedule asks is the owner's own."""
    target = context.settings.channel.screen
    if not target or context.job.source == "operator":
        return None
    try:
        async with asyncio.timeout(TIMEOUT_S):
            verdict = await in_thread(_call, target, _words(context, record), _public(context))
            if inspect.isawaitable(verdict):
                verdict = await verdict
        if not (verdict is None or isinstance(verdict, bool | str)):
            raise TypeError(f"it returned a {type(verdict).__name__}, and must return True, False, None or a string")
    except (Exception, SystemExit):  # It is somebody else's code.
        log.exception("the screen failed", channel=context.channel)
        was_asked = any(message.addressed for message in record.exchange.asked)
        return Stopped(tr(NOT_CHECKED) if was_asked else "", "failed", "the screen failed")
    if verdict is None or verdict is True:
        return None
    if verdict is False or not verdict.strip():
        return Stopped("", "silent", "the screen ignored it")
    return Stopped(verdict, "refused", "the screen refused it")


@cache
def _imported(target: str) -> Callable[..., object]:
    return import_function("screen", target)


def _call(target: str, text: str, context: ToolContext) -> object:
    return _imported(target)(text, context)


def _words(context: TurnContext, record: TurnRecord) -> str:
    """With the messages that it replies to, or replying to one's own refused message would get that past the screen."""
    exchange = record.exchange
    documents = documents_in(record.items[0].message.text)
    quotes = [message.quoted for message in exchange.asked if message.quoted]
    quoted = [each.text for each in quotes if not context.store.bot.endswith(f":{each.author_id}")]
    return "\n\n".join(filter(None, [context.message, *exchange.heard, *documents, *quoted]))


def _public(context: TurnContext) -> ToolContext:
    """Without `attach`, because there is no answer yet to add a file to."""
    return ToolContext(
        **{each.name: getattr(context, each.name) for each in fields(ToolContext) if each.name != "attach"}
    )
