"""What `/metrics` reports. No label names a person or a chat."""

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
