"""For any Markdown, any deltas and any run of failures: every frame is valid, and the chat ends as the reply."""

import asyncio
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from channels.errors import NativeRefused, OutcomeUnknown, RetryAfter, Unavailable
from channels.markup.page import Segment
from channels.markup.pager import Pager
from tests.channels.markup.strategies import markdown, ordinary_markdown, words
from tests.fakes.telegram import tdlib, utf16_length
from tests.gateway.delivery.stage import LOST, Live, Stage, slack_limits
from tests.virtual_time import on_virtual_clock

FAULTS = [None, None, "502", "down", "429", "ban", "deleted", "no native", LOST, LOST]
STAGES = {
    "telegram": lambda: Stage("telegram"),
    "telegram drafts": lambda: Stage("telegram", native="draft"),
    "discord": lambda: Stage("discord", idempotent=True),
    "slack streams": lambda: Stage("slack", limits=slack_limits, native="stream"),
}


def visible(platform, text):
    """Fails on a frame that the platform would refuse."""
    if platform == "telegram":
        parsed = tdlib({"@type": "parseTextEntities", "text": text, "parse_mode": {"@type": "textParseModeHTML"}})
        assert parsed["@type"] != "error", (parsed, text)
        text = parsed["text"]
        assert utf16_length(text) <= 4096
    elif platform == "discord":
        assert len(text) <= 2000
    else:
        assert len(text.encode()) <= 11_000
    assert text.strip()
    return text


class Mishaps:
    def __init__(self, stage, faults):
        self.stage, self.faults = stage, iter(faults)
        self.orphans = set()
        """Messages whose id the writer never learned: the one stated window for a duplicate."""
        self.deletions = 0

    def __call__(self, call):
        stage, fault = self.stage, next(self.faults, None)
        if fault == LOST and call.op in ("send", "start_stream") and not stage.idempotent_sends:
            self.orphans.add(len(stage.calls) - 1)
        if fault == "deleted" and call.op == "edit" and self.deletions < 3 and call.message_id in stage.chats["1"]:
            self.deletions += 1
            stage.remove(call.message_id)
        if fault == "no native":
            return NativeRefused() if call.op in ("draft", "start_stream") else None
        scope = stage.limits(call.op, call.route)[0].scope
        errors = {
            "502": OutcomeUnknown(),
            "down": Unavailable(),
            "429": RetryAfter(1, scope),
            "ban": RetryAfter(90, scope),
        }
        return errors.get(fault, fault)


@settings(max_examples=250, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    text=markdown,
    cuts=st.lists(st.floats(0, 1), max_size=25),
    gap_s=st.sampled_from([0, 0.05, 0.7, 3]),
    faults=st.lists(st.sampled_from(FAULTS), max_size=25),
    platform=st.sampled_from(sorted(STAGES)),
    mode=st.sampled_from(["partial", "partial", "partial", "multi_message", "off"]),
    false_start=st.none() | ordinary_markdown,
)
@on_virtual_clock
async def test_the_chat_ends_as_exactly_the_reply(text, cuts, gap_s, faults, platform, mode, false_start):
    stage, text = STAGES[platform](), text + "\n\nend"
    stage.check = lambda content: visible(stage.platform, content.text)
    stage.fault = mishaps = Mishaps(stage, faults)
    live = Live(stage, mode=mode, message_delay_s=0.8)
    if false_start:
        await live.say([false_start], 2)
        live.end(stop_reason="error", discarded=True)
    ends = sorted({0, len(text), *(int(cut * len(text)) for cut in cuts)})
    await live.say([text[start:end] for start, end in pairwise(ends)], gap_s)
    assert await asyncio.wait_for(live.finish(), 50_000)

    orphans = {stage.calls[index].message_id for index in mishaps.orphans}
    shown = {id: content for id, content in stage.chats["1"].items() if id not in orphans}
    pager = Pager(stage.dialect, by_paragraph=mode == "multi_message")
    assert [c.text for c in shown.values()] == [
        page.text for page in pager.pages([Segment("answer", text)], final=True)
    ]
    assert words("\n".join(visible(stage.platform, content.text) for content in shown.values())) == words(text)
    assert not any(content.buttons for content in shown.values())
    assert not stage.drafts
    assert orphans.issuperset(stage.streams)
