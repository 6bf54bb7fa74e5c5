"""What `/metrics` reports, and the recent hours for the status page's charts. No label names a person or a chat."""

import time
from collections import Counter as Tally
from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

from providers.messages import Usage

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)

FIRST_WORDS = Histogram(
    "draftwire_first_words_seconds",
    "From a message's arrival to the answer's first words",
    ["channel"],
    buckets=_SECONDS,
)
DRAFT_LAG = Histogram(
    "draftwire_draft_lag_seconds", "From a change of a reply to its acknowledgement", ["channel"], buckets=_SECONDS
)
BUDGET_WAIT = Histogram("draftwire_budget_wait_seconds", "Waits for a slot", ["channel"], buckets=_SECONDS)
PLATFORM_CALLS = Counter("draftwire_platform_calls", "Calls to a platform", ["channel", "op", "outcome"])
POSSIBLE_DUPLICATES = Counter(
    "draftwire_possible_duplicates", "Sends repeated after an unknown outcome, with no idempotency", ["channel"]
)
REPLIES = Counter("draftwire_replies", "Replies by how they ended", ["channel", "outcome"])
TOKENS = Counter("draftwire_tokens", "Tokens, estimated where unreported", ["channel", "direction"])
COST = Counter("draftwire_cost_usd", "Estimated cost of the calls whose price is known", ["channel", "agent"])
TOOL_CALLS = Counter("draftwire_tool_calls", "Tool calls", ["channel", "tool", "outcome"])
QUEUE_DEPTH = Gauge("draftwire_queue_depth", "Messages that wait for their turn", ["channel"])
IN_FLIGHT = Gauge("draftwire_replies_in_flight", "Replies being made or delivered", ["channel"])


PERIOD_S = 600
PERIODS = 36
RESULTS = ("delivered", "failed", "undelivered")
_periods: dict[int, Tally[str]] = {}
"""All channels together, by the period's number since the epoch."""


def result_of(outcome: str) -> str:
    """A reply has failed when the person got an error or a notice in place of an answer."""
    return {"undeliverable": "undelivered", "error": "failed", "notice": "failed"}.get(outcome, "delivered")


def count_reply(channel: str, outcome: str) -> None:
    REPLIES.labels(channel, outcome).inc()
    _this_period()[result_of(outcome)] += 1


def time_first_words(channel: str, seconds: float) -> None:
    FIRST_WORDS.labels(channel).observe(seconds)
    _this_period().update(timed=1, waited_ms=round(seconds * 1000))


def recent_periods() -> list[dict[str, float | None]]:
    """Oldest first. The last one is still running."""
    periods: list[dict[str, float | None]] = []
    for number in _recent_numbers():
        tally = _periods.get(number, Tally())
        mean_s = tally["waited_ms"] / tally["timed"] / 1000 if tally["timed"] else None
        periods.append({"from": number * PERIOD_S, "first_words_s": mean_s, **{name: tally[name] for name in RESULTS}})
    return periods


def _recent_numbers() -> range:
    now = int(time.time() // PERIOD_S)
    return range(now - PERIODS + 1, now + 1)


def _this_period() -> Tally[str]:
    recent = _recent_numbers()
    if recent[-1] not in _periods:
        for old in _periods.keys() - recent:
            del _periods[old]
        _periods[recent[-1]] = Tally()
    return _periods[recent[-1]]


def count_tokens(channel: str, usage: Usage) -> None:
    TOKENS.labels(channel, "input").inc(usage.input_tokens)
    TOKENS.labels(channel, "output").inc(usage.output_tokens)


def watch_channel(channel: str, load: Callable[[], tuple[int, int]]) -> None:
    """`load` gives how many jobs run and how many wait."""
    IN_FLIGHT.labels(channel).set_function(lambda: load()[0])
    QUEUE_DEPTH.labels(channel).set_function(lambda: load()[1])


def forget_channel(channel: str) -> None:
    """Counters stay, because what they counted did happen."""
    IN_FLIGHT.remove(channel)
    QUEUE_DEPTH.remove(channel)
