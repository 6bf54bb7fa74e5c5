"""First words and lag beside ideal pacing, with 25 ms of network each way and the platforms' limits enforced.

First words is the time from a person's message to the first word on screen. Lag is the time from a word leaving the
model to its being on screen: the mean of each reply, then the median of the replies. Each load has a daemon of its own,
which has answered one short question before. Everyone who asks is new to it.

First words may come one round trip after the ideal's, which is twice the 50 ms that they need at the least. The lag may
be a tenth above the ideal's, and 1.1 s in Discord's crowd.
"""

import asyncio
import gc
import random
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import median, quantiles

from tests.bench import ideal
from tests.bench.figures import Figure
from tests.bench.ideal import DRAFT, FINAL, FIRST, Limit
from tests.bench.rig import running
from tests.bench.stopwatch import DELAY_S, Discord, Matrix, PunctualModel, Slack, Telegram, TimedExchange, mean_lag_s
from tests.daemon import until
from tests.fakes.model import prose
from tests.fakes.platform import Place

WORD_S = 0.025
ROUND_TRIP_S = 2 * DELAY_S
PAUSE_S = 0.5
"""Between two parts of a run, so that the daemon has finished with the one before."""

# The limits of the fakes that these loads can reach.
TELEGRAM = (Limit(30, 1), Limit(5, 5, per_chat=True))
TELEGRAM_GROUP = (*TELEGRAM, Limit(20, 60, per_chat=True))
TELEGRAM_DRAFTS = (
    Limit(30, 1),
    Limit(20, 5, (FIRST, DRAFT), per_chat=True),
    Limit(40, 30, (FIRST, DRAFT), per_chat=True, spread=False),
)
DISCORD = (Limit(50, 1), Limit(5, 5, (DRAFT, FINAL), per_chat=True, resets=True))
SLACK = (Limit(50, 60, (DRAFT, FINAL)),)
MATRIX = (Limit(10, 50, spread=False),)


@dataclass(frozen=True)
class Load:
    name: str
    platform: type
    limits: tuple[Limit, ...]
    """With none, they are lifted in the fake and in the daemon."""
    interval_s: float = 1.0
    """The channel's default draft interval, which only the ideal is told."""
    replies: int = 1
    within_s: float | None = None
    """The questions come at random within this time. With None, each comes after the reply before it."""
    words: int = 300
    word_s: float = WORD_S
    group: bool = False
    channel: dict = field(default_factory=dict)
    starts_and_stops: bool = False
    looks_up: bool = False
    """A newcomer's question needs one round trip more, for their name. The ideal makes it too."""
    max_lag_s: Callable[[float], float | None] = lambda ideal_s: 1.1 * ideal_s
    max_mb: float | None = None

    def small(self):
        if self.within_s:
            return replace(self, words=40, replies=max(2, self.replies // 10), within_s=self.within_s / 10)
        return replace(self, words=40, replies=1)


LOADS = (
    Load("Telegram, one reply", Telegram, TELEGRAM, replies=3, starts_and_stops=True, max_mb=105),
    Load("Telegram, native drafts", Telegram, TELEGRAM_DRAFTS, 0.3, channel={"native_drafts": True}),
    Load("Telegram, a group", Telegram, TELEGRAM_GROUP, word_s=0.1, group=True),
    Load("Telegram, a crowd", Telegram, TELEGRAM, replies=100, within_s=5),
    Load("Telegram, a burst", Telegram, (), replies=300, within_s=5, max_mb=135),
    # The ideal never pays for a second message, so these replies take the same 7.5 s and fit in 2,000 characters.
    Load("Discord, one reply", Discord, DISCORD, words=200, word_s=0.0375, starts_and_stops=True),
    Load(
        "Discord, a crowd", Discord, DISCORD, words=200, word_s=0.0375, replies=100, within_s=5, max_lag_s=lambda _: 1.1
    ),
    Load("Slack, one reply", Slack, SLACK, 1.2, starts_and_stops=True, looks_up=True),
    # The daemon keeps edits back for the final writes and the ideal does not, so their lags need not agree.
    Load("Slack, a crowd", Slack, SLACK, 1.2, replies=15, within_s=5, max_lag_s=lambda _: None, looks_up=True),
    Load("Matrix, one reply", Matrix, MATRIX, 1.5, starts_and_stops=True),
)


async def _ask_all(rig, load, exchanges):
    if load.within_s is None:
        for exchange in exchanges:
            await rig.put(exchange, group=load.group)
            await asyncio.sleep(PAUSE_S)
        return
    # Evenly spaced questions could each meet a poll just as it arrives, which only the ideal would keep up.
    chance, began_at = random.Random(1), time.monotonic()
    moments = sorted(chance.uniform(0, load.within_s) for _ in exchanges)
    async with asyncio.TaskGroup() as group:
        for moment, exchange in zip(moments, exchanges, strict=True):
            await asyncio.sleep(began_at + moment - time.monotonic())
            group.create_task(rig.put(exchange, group=load.group))


async def _peak_mb(rig, work):
    peak = 0
    while not work.done():
        await asyncio.wait([work], timeout=0.1)
        peak = max(peak, rig.rss_mb)
    await work
    return peak


@contextmanager
def _no_garbage_collection():
    """A collection would stop the model and the platform for tens of milliseconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _beside_ideal(load, exchanges):
    asked_at = [exchange.asked_at for exchange in exchanges]
    left_at = [exchange.answer.left_at for exchange in exchanges]
    shown_at = [exchange.shown_at for exchange in exchanges]
    # The ideal calls the model the moment that it hears the question, and gets the same words at the same pace.
    heard_at = ideal.heard_at(asked_at, DELAY_S, polled=load.platform.polled)
    heard_at = [at + load.looks_up * ROUND_TRIP_S for at in heard_at]
    ideal_left_at = [[heard + (at - left[0]) for at in left] for heard, left in zip(heard_at, left_at, strict=True)]
    ideal_shown_at = ideal.shown_at(ideal_left_at, DELAY_S, load.interval_s, load.limits)

    def first_words(shown_at):
        return [shown[0] - asked for asked, shown in zip(asked_at, shown_at, strict=True)]

    def figure(name, real_s, ideal_s, at_most_s=None):
        return Figure(name, 1000 * real_s, "ms", at_most_s and round(1000 * at_most_s), f"ideal {1000 * ideal_s:,.0f}")

    first, ideal_first = first_words(shown_at), first_words(ideal_shown_at)
    yield figure("first words", median(first), median(ideal_first), median(ideal_first) + ROUND_TRIP_S)
    if len(exchanges) > 1:
        yield figure("first words, worst", max(first), max(ideal_first))
    lag, ideal_lag = median(map(mean_lag_s, left_at, shown_at)), median(map(mean_lag_s, ideal_left_at, ideal_shown_at))
    yield figure("lag", lag, ideal_lag, load.max_lag_s(ideal_lag))


async def _stop_s(rig, chat):
    """From a person's /stop to the model seeing its connection closed."""
    [platform] = rig.platforms
    exchange = platform.exchanges[chat] = TimedExchange(prose(1000), WORD_S)
    await platform.say(f"question{chat}", Place(chat), user=chat)
    connection = await until(lambda: exchange.answer.connection)
    await asyncio.sleep(PAUSE_S)
    stopped_at = time.monotonic()
    await platform.say("/stop", Place(chat), user=chat)
    async with asyncio.timeout(10):
        while not connection.is_closing():
            await asyncio.sleep(0.001)
    return time.monotonic() - stopped_at


async def bear(load):
    """Gives the figures of one load."""
    platform, channel = load.platform(metered=bool(load.limits)), load.channel | {"rate_limit": bool(load.limits)}
    exchanges = [TimedExchange(prose(load.words, job), load.word_s) for job in range(load.replies)]
    async with running(platform, channel=channel, model=PunctualModel()) as rig:
        await rig.put(TimedExchange(prose(1), WORD_S), group=load.group)
        await asyncio.sleep(PAUSE_S)
        began_at, cpu_s, own_cpu_s = time.monotonic(), rig.cpu_s, time.process_time()
        with _no_garbage_collection():
            peak_mb = await _peak_mb(rig, asyncio.create_task(_ask_all(rig, load, exchanges)))
        cpu_s, own_share = rig.cpu_s - cpu_s, (time.process_time() - own_cpu_s) / (time.monotonic() - began_at)
        await asyncio.sleep(PAUSE_S)
        figures = [rig.faults("inexact replies or bad writes"), Figure("429s", rig.count("429"), at_most=0)]
        if load.starts_and_stops:
            stop_ms, at_most = 1000 * await _stop_s(rig, chat=5000), 1000 * (DELAY_S + ROUND_TRIP_S)
            figures.append(Figure("/stop closes the model's connection", stop_ms, "ms", at_most, "ideal 25"))
            figures.append(Figure("start, until connected", rig.start_s, "s"))
    if load.within_s or load.starts_and_stops:
        figures.append(Figure("peak memory", peak_mb, "MB", load.max_mb))
    if load.within_s:
        figures.append(Figure("CPU for each reply", 1000 * cpu_s / load.replies, "ms"))
        # A harness that falls behind its own timetable makes the other figures worthless.
        late_ms = 1000 * quantiles((late for e in exchanges for late in e.answer.late_s), n=100)[-1]
        note = f"it used {own_share:.0%} of a core"
        figures.append(Figure("the harness is late, 99th percentile", late_ms, "ms", 1000 * WORD_S, note))
    return [*_beside_ideal(load, exchanges), *figures]


async def measure(quick):
    for load in LOADS:
        for figure in await bear(load.small() if quick else load):
            yield replace(figure, name=f"{load.name}: {figure.name}")
