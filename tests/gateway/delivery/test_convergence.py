"""For any Markdown, any deltas and any run of failures: every frame is valid, and the chat ends as the reply."""

import asyncio
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from channels.errors import NativeRefused, OutcomeUnknown, Refused, RetryAfter, Unavailable
from channels.markup.page import Segment
from channels.markup.pager import Pager
from tests.channels.markup.strategies import assert_every_word, markdown, ordinary_markdown
from tests.fakes.telegram import tdlib, utf16_length
from tests.gateway.delivery.stage import LOST, Live, Stage, stored
from tests.virtual_time import on_virtual_clock

FAULTS = [None, None, "502", "down", "429", "ban", "deleted", "no native", "unknown", LOST, LOST]
STAGES = {
    "telegram": lambda: Stage("telegram"),
    "telegram drafts": lambda: Stage("telegram", native="draft"),
    "discord": lambda: Stage("discord", idempotent=True),
    "slack streams": lambda: Stage("slack", native="stream"),
}


def visible(platform, text):
    """Fails on a frame that the platform would refuse."""
    if platform == "telegram":
        parsed = tdlib({"@type": "parseTextEntities", "text": text, "parse_mode": {"@type": "textParseModeHTML"}})
        assert parsed["@type"] != "error", (parsed, text)
        text = parsed["text"]
        assert utf16_length(text) <= 4096
    elif platform == "discord":
        assert utf16_length(text) <= 2000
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
        if fault == LOST and call.op in ("send", "start_stream", "send_file") and not stage.idempotent_sends:
            self.orphans.add(len(stage.calls) - 1)
        if fault == "deleted" and call.op == "edit" and self.deletions < 3 and call.message_id in stage.chats["1"]:
            self.deletions += 1
            stage.remove(call.message_id)
        if fault == "no native":
            return NativeRefused() if call.op in ("draft", "start_stream") else None
        if fault == "unknown":
            # A refused send or edit may cost the markup, and a refused file is not sent. Other tests cover those.
            return Refused() if call.op in ("draft", "start_stream", "append_stream", "stop_stream") else None
        scope = next((limit.scope for limit in stage.limits(call.op, call.route)), "none")
        errors = {
            "502": OutcomeUnknown(),
            "down": Unavailable(),
            "429": RetryAfter(1, scope),
            "ban": RetryAfter(90, scope),
        }
        return errors.get(fault, fault)


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    text=markdown,
    cuts=st.lists(st.floats(0, 1), max_size=25),
    gap_s=st.sampled_from([0, 0.05, 0.7, 3]),
    faults=st.lists(st.sampled_from(FAULTS), max_size=25),
    platform=st.sampled_from(sorted(STAGES)),
    mode=st.sampled_from(["partial", "partial", "partial", "multi_message", "off"]),
    false_start=st.none() | ordinary_markdown,
    files=st.lists(st.sampled_from(["a.txt", "b.png", "c.csv"]), unique=True),
    page_limit=st.sampled_from([None, None, None, 1, 2, 4]),
)
@on_virtual_clock
async def test_the_chat_ends_as_exactly_the_reply(
    text, cuts, gap_s, faults, platform, mode, false_start, files, page_limit
):
    stage, text = STAGES[platform](), text + "\n\nend"
    stage.check = lambda content: visible(stage.platform, content.text)
    stage.fault = mishaps = Mishaps(stage, faults)
    live = Live(stage, mode=mode, message_delay_s=0.8)
    if false_start:
        await live.say([false_start], 2)
        live.end(stop_reason="error", discarded=True)
    ends = sorted({0, len(text), *(int(cut * len(text)) for cut in cuts)})
    await live.say([text[start:end] for start, end in pairwise(ends)], gap_s)
    for name in files:
        live.reply.attach(stored(name))
    if page_limit:
        live.reply.cut(page_limit)
    assert await asyncio.wait_for(live.finish(), 50_000)

    assert not stage.drafts
    for orphan in {stage.calls[index].message_id for index in mishaps.orphans} & set(stage.chats["1"]):
        stage.remove(orphan)
    assert not stage.streams
    pager = Pager(stage.dialect, by_paragraph=mode == "multi_message")
    pages = [page.text for page in pager.pages([Segment("answer", text)], final=True)]
    if page_limit and (len(pages) > page_limit or files):
        assert (stage.texts()[:-1], stage.outline()[-1], stage.files()) == (pages[:page_limit], "Stopped.", [])
    else:
        assert stage.texts() == pages
        assert_every_word("\n".join(visible(stage.platform, page) for page in stage.texts()), text)
        assert stage.outline()[len(pages) :] == [f"[{name}]" for name in files]
    assert not any(getattr(shown, "buttons", ()) for shown in stage.chats["1"].values())
