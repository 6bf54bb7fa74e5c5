"""Demand above a bot's budget for minutes, with the platforms' limits enforced and every setting at its default.

People keep arriving whether or not earlier ones have been answered. The loads run side by side, a daemon each.
"""

import asyncio
from dataclasses import dataclass
from statistics import mean

from tests.bench.figures import Figure
from tests.bench.rig import Slack, Telegram, running
from tests.fakes.model import prose

DELTA_S = 0.2


@dataclass(frozen=True)
class Load:
    name: str
    platform: type
    replies_a_minute: int
    draft_interval_s: float
    max_final_wait_s: float
    group: bool = False
    max_unfairness: float | None = 3


LOADS = (
    # 30 writes a second, and one a second in a chat, for which a final write may have to wait.
    Load("Telegram", Telegram, 300, 1.0, 1.5),
    # 50 edits a minute.
    Load("Slack, direct", Slack, 24, 1.2, 5),
    # 20 streams and 100 appends a minute, and then edits.
    Load("Slack, threads", Slack, 36, 1.2, 5, group=True),
    # One last edit for each reply would already be too many, so there are hardly any drafts to share fairly.
    Load("Slack, flooded", Slack, 90, 1.2, 5, max_unfairness=None),
)


def _longest_pause(replies):
    """As a multiple of the mean pause, and in seconds. Streams and edits have a budget each, so are judged apart."""
    by_kind = ([gap for r in replies if r.streamed == kind for gap in r.gaps_s[1:]] for kind in (True, False))
    return max((max(gaps) / mean(gaps), max(gaps)) for gaps in by_kind if gaps)


async def _bear(load, duration_s, reply_s):
    deltas, every_s = prose(int(reply_s / DELTA_S)), 60 / load.replies_a_minute
    async with running(load.platform(metered=True)) as rig:
        asked, depths = [], []
        async with asyncio.TaskGroup() as group:
            for _ in range(int(duration_s / every_s)):
                asked.append(group.create_task(rig.ask(deltas, DELTA_S, group=load.group)))
                depth, _ = await asyncio.gather(rig.unfinished(), asyncio.sleep(every_s))
                depths.append(depth)
        replies = [task.result() for task in asked]
        # Those in the middle of the run shared the budget with as many others as any did.
        ramp = min(int(reply_s / every_s), (len(replies) - 1) // 2)
        unfairness, pause_s = _longest_pause(replies[ramp : len(replies) - ramp])
        writes = mean(len(reply.written_at) for reply in replies)
        name, final_s = load.name, load.max_final_wait_s
        return [
            Figure(
                f"{name}: writes for each reply",
                writes,
                note=f"{reply_s / load.draft_interval_s + 1:.0f} wanted, {len(replies)} replies",
            ),
            Figure(f"{name}: 429s", rig.count("429"), at_most=0),
            # At the worst, a reply is first seen when it is whole.
            Figure(
                f"{name}: worst wait for first words", max(r.first_words_s for r in replies), "s", reply_s + final_s
            ),
            Figure(
                f"{name}: longest pause of a draft, to the mean",
                unfairness,
                "x",
                load.max_unfairness,
                f"{pause_s:.1f} s",
            ),
            Figure(f"{name}: worst wait of a final write", max(r.final_wait_s for r in replies), "s", final_s),
            # More than arrive during one reply's life would be a queue that grows.
            Figure(f"{name}: most replies unfinished", max(depths), at_most=int((reply_s + final_s) / every_s) + 2),
            rig.faults(f"{name}: inexact replies, stray or refused writes"),
        ]


async def measure(quick):
    duration_s, reply_s = (8, 8) if quick else (130, 15)
    async with asyncio.TaskGroup() as group:
        runs = [group.create_task(_bear(load, duration_s, reply_s)) for load in LOADS]
    for run in runs:
        for figure in run.result():
            yield figure
