"""Ideal pacing: when a gateway that takes no time at all would show each word.

It shows a reply's first word at once, updates the draft after each interval, and writes the whole text as soon as the
last word has come. It waits only for the network and the rate limits. Like any gateway it cannot know how long a reply
will be, so it spreads drafts evenly over a limit and gives the next one to the reply that has waited longest. First and
final writes go ahead of drafts. It shows no typing, and a message of its holds any length of text.

This is a reference and not a bound. Lag also depends on where the last word falls between two writes, and on which
replies of a crowd get the writes, so a real gateway can come out a little below it.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

FIRST, DRAFT, FINAL = "first", "draft", "final"


@dataclass(frozen=True)
class Limit:
    """At most `calls` of these `writes` in any span of `seconds`."""

    calls: int
    seconds: float
    writes: tuple[str, ...] = (FIRST, DRAFT, FINAL)
    per_chat: bool = False
    spread: bool = True
    """False for an allowance that is meant to be spent in a burst."""
    resets: bool = False
    """The span begins with its first call, and all its calls are forgotten at its end."""


@dataclass
class _Window:
    spent_at: list[float] = field(default_factory=list)
    next_draft_at: float = -math.inf

    def free_at(self, limit, write):
        room_at = self.spent_at[-limit.calls] + limit.seconds if len(self.spent_at) >= limit.calls else -math.inf
        return max(room_at, self.next_draft_at) if write == DRAFT and limit.spread else room_at

    def spend(self, limit, now):
        if limit.resets and self.spent_at and now >= self.spent_at[0] + limit.seconds:
            self.spent_at.clear()
        self.spent_at.append(now)
        self.next_draft_at = max(self.next_draft_at, now) + limit.seconds / limit.calls


def heard_at(asked_at, delay_s, *, polled):
    """When each question, in order, reaches the gateway. What just misses a poll's answer waits for the next poll."""
    times, answered_at = [], -math.inf
    for at in asked_at:
        if not polled:
            answered_at = at
        elif at > answered_at:
            answered_at = max(at, answered_at + 2 * delay_s)
        times.append(answered_at + delay_s)
    return times


def shown_at(replies, delay_s, interval_s, limits=()):
    """Takes the time at which each word of each reply leaves the model, and gives the time at which it is on screen."""
    shown, written_at, windows = [[] for _ in replies], [-math.inf] * len(replies), defaultdict(_Window)

    def windows_of(chat, write):
        return [(limit, windows[limit, limit.per_chat and chat]) for limit in limits if write in limit.writes]

    def next_write(chat, now):
        def earliest(write, due_at):
            # The writes of one reply do not overlap: each waits for the answer to the one before.
            answered_at = written_at[chat] + 2 * delay_s
            at = max(now, due_at, answered_at, *(w.free_at(limit, write) for limit, w in windows_of(chat, write)))
            return at, write == DRAFT, written_at[chat], chat, write

        words = replies[chat]
        if not shown[chat]:
            return earliest(FIRST, words[0])
        draft = earliest(DRAFT, max(written_at[chat] + interval_s, words[len(shown[chat])]))
        return draft if draft[0] < words[-1] else earliest(FINAL, words[-1])

    now = -math.inf
    while unfinished := [chat for chat, words in enumerate(replies) if len(shown[chat]) < len(words)]:
        now, _, _, chat, write = min(next_write(chat, now) for chat in unfinished)
        for limit, window in windows_of(chat, write):
            window.spend(limit, now)
        written_at[chat] = now
        shown[chat] += [now + delay_s] * (bisect_right(replies[chat], now) - len(shown[chat]))
    return shown
