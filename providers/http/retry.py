"""The retry policy for model calls.

It is applied in two places. A provider retries a request that fails before its response begins, so that it is reliable
without an agent too. Only the agent can retry a stream that breaks, because it must take back the text that was shown.
The two share one allowance, `max_retries`: the agent tells the provider what is used up through `RETRIES_SPENT`, and
the provider reports what it used in the failed message's `retries_spent`.
"""

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential, wait_random

from providers.errors import ProviderError

LONGEST_WAIT_S = 60
BACKOFF = wait_exponential(multiplier=0.5, max=8) + wait_random(0, 0.25)
RETRIES_SPENT = ContextVar("retries_spent", default=0)
"""What earlier attempts at this turn have used up. A provider's own retries get only the rest."""
ON_RETRY: ContextVar[Callable[[], None]] = ContextVar("on_retry", default=lambda: None)
"""Is told of each request that fails and is sent again within one call, which the caller would otherwise not see."""

log = structlog.get_logger()


def retrying(max_retries: int, before_retry: Callable[[], Awaitable[None]] | None = None) -> AsyncRetrying:
    """Retries a transient `ProviderError`. Its `retries_spent` count toward `max_retries`."""
    spent_by_provider = 0

    def exhausted(state: RetryCallState) -> bool:
        nonlocal spent_by_provider
        spent_by_provider += _error(state).retries_spent
        return state.attempt_number + spent_by_provider > max_retries

    async def announce(state: RetryCallState) -> None:
        log.warning("model call failed, retrying", kind=_error(state).kind, wait_s=round(state.upcoming_sleep, 2))
        if before_retry:
            await before_retry()
        else:
            ON_RETRY.get()()

    return AsyncRetrying(
        retry=retry_if_exception(_is_worth_retrying), stop=exhausted, wait=_wait, before_sleep=announce, reraise=True
    )


def requested_wait_s(headers: Mapping[str, str], body: str) -> float | None:
    """How long the server asks to be left alone. Gemini says so in the body."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit_s
    if (date := parsedate_tz(headers.get("retry-after", ""))) and date[0] <= 9999:
        return max(0, mktime_tz(date) - time.time())
    delay = re.search(r'"retryDelay":\s*"(\d+(\.\d+)?)s"', body)
    return float(delay[1]) if delay else None


def _is_worth_retrying(error: BaseException) -> bool:
    return isinstance(error, ProviderError) and error.transient and (error.retry_after_s or 0) <= LONGEST_WAIT_S


def _wait(state: RetryCallState) -> float:
    requested = _error(state).retry_after_s
    return BACKOFF(state) if requested is None else requested


def _error(state: RetryCallState) -> ProviderError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ProviderError)
    return error
