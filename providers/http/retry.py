"""The one retry policy for model calls."""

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

log = structlog.get_logger()


def retrying(max_retries: int, before_retry: Callable[[], Awaitable[None]] | None = None) -> AsyncRetrying:
    """Retries a transient `ProviderError`. Retries that it says were spent further in count against the allowance."""
    spent_further_in = 0

    def exhausted(state: RetryCallState) -> bool:
        nonlocal spent_further_in
        spent_further_in += _error(state).retries_spent
        return state.attempt_number + spent_further_in > max_retries

    async def announce(state: RetryCallState) -> None:
        log.warning("model call failed, retrying", kind=_error(state).kind, wait_s=round(state.upcoming_sleep, 2))
        if before_retry:
            await before_retry()

    return AsyncRetrying(
        retry=retry_if_exception(_may_pass), stop=exhausted, wait=_wait, before_sleep=announce, reraise=True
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


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, ProviderError) and error.transient and (error.retry_after_s or 0) <= LONGEST_WAIT_S


def _wait(state: RetryCallState) -> float:
    requested = _error(state).retry_after_s
    return BACKOFF(state) if requested is None else requested


def _error(state: RetryCallState) -> ProviderError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ProviderError)
    return error
