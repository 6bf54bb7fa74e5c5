"""A platform that cannot edit, delete, show buttons or take files."""

import asyncio
from contextlib import suppress
from itertools import groupby, pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from channels.errors import Forbidden, OutcomeUnknown, RetryAfter, Unavailable
from channels.markup.as_lines import plain_text
from channels.markup.page import Segment
from channels.markup.pager import Pager
from config.schema.channels import MultiMessageChannelSettings
from gateway.delivery.appending import CORRECTION, STARTING_AGAIN, WITHDRAWN
from gateway.delivery.reply import Card
from tests.channels.markup.strategies import assert_every_word, markdown, ordinary_markdown
from tests.gateway.delivery.stage import LOST, STOP, Live, Stage, stored
from tests.virtual_time import on_virtual_clock

QUESTION = Segment("note", "May I run order?"), Segment("code", "item: tea")


class Wire(Stage):
    supports_buttons = False
    send_file = None

    def __init__(self, mode="multi_message", **options):
        super().__init__(limits=lambda op, route: (), **options)
        self.settings = MultiMessageChannelSettings(type="wire", stream_mode=mode)
        self.dialect = plain_text(max_bytes=400, max_lines=4)

    def live(self, **options):
        return Live(self, **{"mode": self.settings.mode} | options)

    def said(self):
        assert {call.op for call in self.calls} <= {"send", "send_file", "typing"}
        return self.outline()


class WireWithFiles(Wire):
    send_file = Stage.send_file


async def crash(live):
    live.task.cancel()
    with suppress(asyncio.CancelledError):
        await live.task
    return live.progress


async def fail_after(live, text):
    await live.say([text], 5)
    live.end(stop_reason="error", discarded=True)


@on_virtual_clock
async def test_each_paragraph_is_sent_once_it_is_finished():
    live = (wire := Wire()).live()
    await live.say(["**One**.\n\nTwo is not ", "finished"], 2)
    assert wire.said() == ["One."]
    assert await live.finish()
    assert wire.said() == ["One.", "Two is not finished"]


@on_virtual_clock
async def test_a_retry_repeats_nothing_that_it_says_again():
    live = (wire := Wire()).live()
    await fail_after(live, "One.\n\nTwo.\n\nThree and")
    await live.say(["One.\n\n", "Two.\n\n", "Something else."], 2)
    await live.finish()
    assert wire.said() == ["One.", "Two.", "Something else."]


@on_virtual_clock
async def test_a_retry_that_says_something_else_takes_back_what_was_sent():
    for again, added in [
        ("First.\n\nSecond.", [STARTING_AGAIN, "First.", "Second."]),
        ("One.\n\nSecond.", [CORRECTION, "Second."]),
        ("One.", [WITHDRAWN]),
    ]:
        live = (wire := Wire()).live()
        await fail_after(live, "One.\n\nTwo.\n\nThree and")
        await live.say([again], 5)
        await live.finish()
        assert wire.said() == ["One.", "Two.", *added]


@on_virtual_clock
async def test_a_stream_that_breaks_for_good_keeps_its_text_and_adds_the_notice():
    live = (wire := Wire()).live()
    await live.say(["One.\n\nTwo and"], 5)
    live.end(stop_reason="error")
    live.reply.finish(Segment("note", "It broke off."))
    await live.task
    assert wire.said() == ["One.", "Two and", "It broke off."]


@on_virtual_clock
async def test_an_outcome_follows_its_request_also_after_a_crash():
    for mode in ("multi_message", "off"):
        live = (wire := Wire(mode)).live()
        await live.say(["Let me see."])
        live.reply.show_card(Card("a1", (*QUESTION, Segment("code", "!approve a1")), (STOP,), "Waiting…"))
        await asyncio.sleep(5)
        assert live.reply.shown_cards == {"a1"}
        live = wire.live(progress=await crash(live))
        live.reply.add(Segment("answer", "Let me see."))
        live.reply.show_card(Card("a1", (*QUESTION, Segment("note", "Denied."))))
        await live.say(["No tea."])
        await live.finish()
        request = ["May I run order?", "item: tea", "!approve a1", "Waiting…"]
        assert wire.said() == ["Let me see.", *request, "Denied.", "No tea."]
        assert not any(content.buttons for content in wire.chats["1"].values())


@on_virtual_clock
async def test_the_answer_to_an_edited_question_follows_the_old_one():
    old = (wire := WireWithFiles()).live()
    await old.say(["Hello.\n\nOld."])
    old.reply.attach(stored("old.txt"))
    await old.finish()
    new = wire.live(progress=old.progress.for_new_answer(), id="edited")
    await new.say(["Hello.\n\nNew."])
    await new.finish()
    assert wire.said() == ["Hello.", "Old.", "[old.txt]", "Hello.", "New."]


@on_virtual_clock
async def test_a_text_that_is_replaced_shows_finished_paragraphs_and_is_corrected_once():
    live = (wire := Wire()).live()
    for text in ("10%", "20%", "Built.\n\nTesting 1 of 3", "Rebuilt.\n\nTesting 2 of 3", "Cached.\n\nTesting 3 of 3"):
        live.reply.replace(Segment("answer", text))
        await asyncio.sleep(5)
    assert wire.said() == ["Built."]
    live.reply.replace(Segment("answer", "All done."))
    live.reply.finish()
    await live.task
    assert wire.said() == ["Built.", STARTING_AGAIN, "All done."]


@on_virtual_clock
async def test_a_stop_ends_the_backlog():
    live = (wire := Wire()).live(message_delay_s=2)
    await live.say(["".join(f"Part {n}.\n\n" for n in range(30))], 3)
    live.reply.cut(live.writer.message_count + 1)
    await live.finish()
    assert wire.said() == ["Part 0.", "Part 1.", "Part 2.", "Stopped."]


@on_virtual_clock
async def test_a_file_that_cannot_be_sent_is_named_and_never_loaded():
    live = (wire := Wire("off")).live(max_chars=20)
    await live.say(["Here it is, with far too many words."])
    live.reply.attach(stored("chart.png"))
    await live.finish()
    text = "Here it is, with\n\nThis reply is too long for the chat."
    assert wire.said() == [text, "chart.png was not sent: this chat takes no files."]
    assert live.loads == []


@on_virtual_clock
async def test_a_refused_file_adds_a_note_and_changes_no_text():
    live = (wire := WireWithFiles("off")).live(max_chars=20)
    wire.fail("send_file", Forbidden("no"))
    await live.say(["Here it is, with far too many words."])
    await live.finish()
    text, note = wire.said()
    assert text.endswith("comes as the file reply.md.")
    assert note.startswith("reply.md was not sent")


@on_virtual_clock
async def test_a_page_that_may_have_arrived_is_repeated_or_taken_back():
    for idempotent, again, added in [
        (False, "One.", ["One."]),
        (True, "One.", []),
        (True, "Other.", [STARTING_AGAIN, "Other."]),
    ]:
        live = (wire := Wire(idempotent=idempotent)).live()
        await live.say(["One.\n\nTwo and"], 0.04)
        live = wire.live(progress=await crash(live))
        await live.say([again])
        await live.finish()
        assert wire.said() == ["One.", *added]


@on_virtual_clock
async def test_an_adapter_that_raises_ends_the_reply_with_the_cause():
    live = (wire := Wire()).live()
    wire.fail("send", KeyError("a secret"))
    await live.say(["One."])
    assert not await live.finish()
    assert live.writer.failure == "the adapter's send raised KeyError; the log has the cause"
    assert len(wire.made("send")) == 1


def without_repeats(texts):
    return [text for text, _ in groupby(texts)]


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    text=markdown,
    cuts=st.lists(st.floats(0, 1), max_size=15),
    gap_s=st.sampled_from([0, 0.04, 0.7, 3]),
    faults=st.lists(
        st.sampled_from([None, None, LOST, OutcomeUnknown(), Unavailable(), RetryAfter(1, "")]), max_size=9
    ),
    mode=st.sampled_from(["multi_message", "multi_message", "off"]),
    false_start=st.none() | ordinary_markdown,
    crashes_after_s=st.lists(st.sampled_from([0.01, 0.04, 0.09, 0.9, 4]), max_size=3),
    idempotent=st.booleans(),
)
@on_virtual_clock
async def test_the_chat_ends_with_the_reply_and_repeats_only_what_was_under_way(
    text, cuts, gap_s, faults, mode, false_start, crashes_after_s, idempotent
):
    wire, text, coming = Wire(mode, idempotent=idempotent), text + "\n\nend", iter(faults)
    wire.fault = lambda call: next(coming, None) if call.op == "send" else None
    live = wire.live(message_delay_s=0.8)
    if false_start:
        await fail_after(live, f"A false start.\n\n{false_start}")
    ends = sorted({0, len(text), *(int(cut * len(text)) for cut in cuts)})
    await live.say([text[start:end] for start, end in pairwise(ends)], gap_s)
    live.end()
    live.reply.finish()
    for seconds in crashes_after_s:
        await asyncio.sleep(seconds)
        live = wire.live(progress=await crash(live), message_delay_s=0.8)
        live.reply.finish(Segment("answer", text))
    assert await live.task

    said = wire.said()
    assert all(len(message.encode()) <= 400 and message.count("\n") < 4 for message in said)
    if false_start and STARTING_AGAIN in said:
        said = said[len(said) - said[::-1].index(STARTING_AGAIN) :]
    pager = Pager(wire.dialect, by_paragraph=mode == "multi_message")
    pages = [page.plain for page in pager.pages([Segment("answer", text)], final=True)]
    assert_every_word("\n".join(pages), text)
    assert without_repeats(said) == without_repeats(pages)
    allowed_repeats = 0 if idempotent else faults.count(LOST) + len(crashes_after_s)
    assert 0 <= len(said) - len(pages) <= allowed_repeats
