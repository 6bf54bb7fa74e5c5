"""The latency benchmark's own instruments. How fast the daemon is, is for the benchmark to say."""

from dataclasses import replace

import pytest

from tests.bench.latency import LOADS, bear
from tests.bench.stopwatch import DELAY_S, TimedExchange
from tests.fakes.model import prose
from tests.fakes.platform import PRIVATE, Shown


def test_a_word_is_timed_by_the_write_that_first_shows_it():
    exchange = TimedExchange(prose(4), 0)
    exchange.see(Shown(f"draft:{PRIVATE}", PRIVATE, "r1w0", open=True))
    exchange.see(Shown("1", PRIVATE, "r1w0 r1w1 r1w2"))
    exchange.see(Shown("2", PRIVATE, "r1w3"))
    exchange.written_at = [10, 20, 30]
    assert exchange.shown_at == [10, 20, 20, 30]
    assert exchange.exact


@pytest.mark.parametrize("text", ["r1w0 r1w2", "r1w0 r1w1 r1w1 r1w2", "r1w1 r1w0 r1w2"])
def test_a_lost_repeated_or_misplaced_word_is_inexact(text):
    exchange = TimedExchange(prose(3), 0)
    exchange.see(Shown("1", PRIVATE, text))
    assert exchange.over.is_set() and not exchange.exact


async def test_a_small_load_is_measured_across_the_delay():
    load = replace(LOADS[0], words=10, replies=2, within_s=0.1)
    figures = {figure.name: figure.value for figure in await bear(load)}
    assert figures["inexact replies or bad writes"] == figures["429s"] == 0
    # A slow machine only adds to these. The loop's timers may be a millisecond early.
    one_way_ms = 1000 * DELAY_S - 2
    assert figures["first words"] >= 2 * one_way_ms
    assert figures["lag"] >= one_way_ms
    assert figures["/stop closes the model's connection"] >= one_way_ms
