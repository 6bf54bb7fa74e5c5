"""Tries a turn again when its stream breaks, and then on the next provider."""

import time
from collections.abc import Awaitable, Callable, Sequence

import structlog

from providers.base import Provider
from providers.errors import ProviderError
from providers.http.retry import RETRIES_SPENT, retrying
from providers.messages import AssistantMessage

COOLDOWN_S = 30
_FAULTS_OF_THE_REQUEST = ("bad_request", "context_overflow", "refusal", "too_large")

Attempt = Callable[[Provider], Awaitable[AssistantMessage]]
Discard = Callable[[AssistantMessage], Awaitable[None]]

log = structlog.get_logger()


async def with_failover(providers: Sequence[Provider], attempt: Attempt, discard: Discard) -> AssistantMessage:
    """Gives the last attempt's message. Each earlier one goes to `discard` before the next begins."""
    now = time.monotonic()
    *preferred, last_resort = sorted(providers, key=lambda provider: provider.cooldown_until > now)
    for provider in preferred:
        message = await _with_retries(provider, attempt, discard)
        if message.stop_reason != "error" or message.error_kind in ("refusal", "context_overflow"):
            return message
        log.warning("provider failed, trying the next", origin=message.origin, cause=message.error_message)
        await discard(message)
    return await _with_retries(last_resort, attempt, discard)


async def _with_retries(provider: Provider, attempt: Attempt, discard: Discard) -> AssistantMessage:
    message, spent = AssistantMessage(), 0

    async def once() -> None:
        nonlocal message, spent
        token = RETRIES_SPENT.set(spent)
        try:
            message = await attempt(provider)
        finally:
            RETRIES_SPENT.reset(token)
        spent += 1 + message.retries_spent
        if message.stop_reason == "error":
            error = ProviderError(message.error_kind or "unavailable", message.error_message or "")
            error.retries_spent = message.retries_spent
            raise error

    try:
        await retrying(provider.max_retries, lambda: discard(message))(once)
    except ProviderError as error:
        if error.kind not in _FAULTS_OF_THE_REQUEST:
            provider.cooldown_until = max(provider.cooldown_until, time.monotonic() + COOLDOWN_S)
    if message.stop_reason not in ("error", "aborted"):
        provider.cooldown_until = 0
    return message
