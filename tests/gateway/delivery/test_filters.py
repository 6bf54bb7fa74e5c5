"""What is taken out of a model's text, in the chat and in the transcript."""

import base64
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from channels.markup.pager import Pager
from channels.telegram.dialect import DIALECT
from gateway.agent.events import (
    MessageEnd,
    MessageUpdate,
)
from gateway.delivery.filters import CALL_NOT_RUN, MAX_FILES, filter_text, tidy
from gateway.delivery.reply import Display, Reply
from gateway.store.codec import MESSAGE
from providers.events import StreamEvent
from providers.messages import AssistantMessage, Citation, ImageContent, TextContent, ThinkingContent, ToolCall

PICTURE = random.Random(1).randbytes(301)
DATA = base64.b64encode(PICTURE).decode()
URL = f"data:image/png;base64,{DATA}"
HARMONY_ANSWER = "<|end|><|start|>assistant<|channel|>final<|message|>"
REASONING = [
    ("<think>", "</think>"),
    ("\n<thinking>\n", "\n</thinking>\n\n"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", HARMONY_ANSWER),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<reasoning></reasoning><reasoning>", "</reasoning>"),
]
CALLS = [
    '<tool_call>\n{"name": "hidden", "arguments": {}}\n</tool_call>',
    "<tool_call>\n<function=hidden>\n<parameter=a>\n\nb</parameter>\n</function>\n</tool_call>",
    "<function=hidden>\n</function>\n</tool_call>",
    "<tool_call>hidden\n<arg_key>a</arg_key></tool_call>",
    '<function_calls>\n<invoke name="hidden"></invoke>\n</function_calls>',
    "<|tool_call>call:hidden{}<tool_call|>",
    '<|channel|>commentary to=functions.hidden<|message|>{"a":1}<|call|>',
]
MENTIONS = [
    "Close it with </think> and go on.",
    "The closing tag is </think>\n\nIt ends the block.",
    "It ends with:\n\n</think>\n\nThen comes the answer.",
    'Split on "</think>".',
    "Split on `</think>`.",
    "Like so\n```\nwhy\n</think>\nanswer\n```\nSee?",
    "A reply is\n<think>\nwhy\n</think>\nAnswer.",
    "<think> is the tag that opens it.",
    "<think> and </think> are the tags.",
    "</think> is the tag that closes it.",
    "Qwen uses <tool_call> tags, as in <tool_call>...</tool_call>.",
    'Like so\n~~~xml\n<tool_call>{"name": "f"}</tool_call>\n~~~\nSee?',
    '{"name": "Ada", "arguments": ["a", "b"]}',
    "It looks like data:image/png;base64,iVBORw0KGgo... in HTML. The data: 5, 6.",
    f"Like so\n```css\na {{ background: url({URL}) }}\n```\nSee?",
    "See ![a plan](https://example.org/a.png) and [a file](file:///etc/hosts).",
    "【重要】 \ue200 is a glyph, and a[T] < b",
]


def message(text, stop_reason="stop", *blocks):
    return AssistantMessage([TextContent(text), *blocks], stop_reason)


def streamed(deltas, ending=None, show="off"):
    """The answer after each delta, and the finished reply's segments."""
    reply, drafts = Reply(Display(show_reasoning=show)), []
    for delta in deltas:
        reply.on_event(MessageUpdate(StreamEvent("text_delta", 0, delta)))
        drafts.append("".join(segment.text for segment in reply.segments() if segment.kind == "answer"))
    reply.on_event(MessageEnd(ending or message("".join(deltas))))
    return drafts, [(segment.kind, segment.text) for segment in reply.ended()]


def replayed(finished):
    reply = Reply(Display(inline_thinking=False))
    reply.replay(MESSAGE.load(MESSAGE.dump(tidy(finished, inline_thinking=True)[0])))
    return reply.ended()


@pytest.mark.parametrize(
    ("opening", "closing"), [*REASONING, ("", "\n</think>\n\n"), ("", "</think>"), ("", HARMONY_ANSWER)]
)
def test_reasoning_is_told_from_the_answer(opening, closing):
    text = f"{opening}Why not?{closing}Lima."
    assert streamed(text, show="full")[1] == [("reasoning", "Why not?"), ("answer", "Lima.")]
    assert tidy(message(text), inline_thinking=True)[0].content == [ThinkingContent("Why not?"), TextContent("Lima.")]
    assert tidy(message(text), inline_thinking=False) == (message(text), [])


def test_reasoning_may_quote_its_own_closing_tag():
    assert streamed("<think>They ask about `</think>` here.</think>Yes.")[1] == [("answer", "Yes.")]


@pytest.mark.parametrize("text", MENTIONS)
def test_what_is_only_mentioned_stays(text):
    assert streamed(text)[1] == [("answer", text)]
    assert tidy(message(text), inline_thinking=True) == (message(text), [])


@pytest.mark.parametrize(
    "text", ["<think>It is Lima.", "<think>Hm.\n<final>It is Lima.</final>", "It is Lima.</think>\n"]
)
def test_what_looks_like_reasoning_is_the_answer_if_the_model_says_no_more(text):
    assert streamed(text)[1] == [("answer", "It is Lima.")]
    for ending in (message(text, "length"), message(text, "tool_use", ToolCall("1", "f", {}))):
        assert streamed(text, ending)[1] == []


@pytest.mark.parametrize("call", [*CALLS, '[TOOL_CALLS]hidden[ARGS]{"a": 1}', '<tool_call>{"name": "hidden"'])
def test_a_call_in_the_text_gives_way_to_a_note(call):
    assert streamed(call)[1] == [("answer", CALL_NOT_RUN)]
    assert streamed(f"Let me see. {call}")[1] == [("answer", f"Let me see.\n\n{CALL_NOT_RUN}")]
    assert streamed(call, message(call, "tool_use", ToolCall("1", "hidden", {})))[1] == []


@pytest.mark.parametrize("wrapped", ["{}", "```json\n{}\n```", "[{}]"])
def test_a_call_without_tags_is_in_no_draft(wrapped):
    text = wrapped.format('{\n  "name": "clock",\n  "arguments": {"zone": "UTC"}\n}')
    ending = replace(message(text), is_unparsed_call=True)
    drafts, final = streamed(text, ending)
    assert not any(drafts) and final == [("answer", CALL_NOT_RUN)]
    assert [segment.text for segment in replayed(ending)] == [CALL_NOT_RUN]


@pytest.mark.parametrize(
    ("written", "shown", "name", "content"),
    [
        (f"![a fox]({URL})", "(image: a fox)", "image-1.png", PICTURE),
        (f'[Get it]({URL.rstrip("=")} "title")', "(image: Get it)", "image-1.png", PICTURE),
        (f'<img alt="x" src="{URL}" width="9">', "(image)", "image-1.png", PICTURE),
        (f"![](data:image/webp;base64,{base64.encodebytes(PICTURE).decode()})", "(image)", "image-1.webp", PICTURE),
        (f"data:image/png;base64,{base64.encodebytes(PICTURE).decode().strip()}", "(image)", "image-1.png", PICTURE),
        (f"data:application/pdf;base64,{base64.urlsafe_b64encode(PICTURE).decode()}", "(file)", "file-1.pdf", PICTURE),
        ("[CSV](data:text/csv;charset=utf-8,a%2Cb (c)%0A)", "(file: CSV)", "file-1.csv", b"a,b (c)\n"),
        (f"`data:image/png;base64,{'QUJD' * 600}`", "`(image)`", "image-1.png", b"ABC" * 600),
        (f"![a]({URL}) [b]({URL})", "(image: a) (image: b)", "image-1.png", PICTURE),
    ],
    ids=["image", "link", "html", "wrapped link", "wrapped", "bare", "text", "code", "twice"],
)
def test_a_data_address_becomes_a_file(written, shown, name, content):
    text = f"Here: {written}\nEnjoy"
    drafts, final = streamed(text)
    assert not [draft for draft in drafts if "data:" in draft]
    kept, files = tidy(message(text), inline_thinking=True)
    assert final == [("answer", kept.text)] == [("answer", f"Here: {shown}\nEnjoy")]
    assert [(file.name, file.content) for file in files] == [(name, content)]


@pytest.mark.parametrize(
    ("text", "stop_reason"), [(f"![a]({URL[:200]}", "length"), ("![a](data:image/png;base64,Q)", "stop")]
)
def test_data_that_is_cut_off_or_invalid_is_not_attached(text, stop_reason):
    assert tidy(message(text, stop_reason), inline_thinking=True) == (message("(image: a)", stop_reason), [])


def test_generated_images_become_files_up_to_a_limit():
    images = [ImageContent(base64.b64encode(bytes([n])).decode(), "image/jpeg") for n in range(MAX_FILES + 1)]
    kept, files = tidy(AssistantMessage(images[:1]), inline_thinking=True)
    assert (kept.content, files[0].name, files[0].content) == ([TextContent("(image)")], "image-1.jpg", b"\0")
    kept, files = tidy(AssistantMessage(images), inline_thinking=True)
    assert len(files) == MAX_FILES and f"first {MAX_FILES} files" in kept.text


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "unit",
    ["QUJD", "data:", "data:a/b,", "![", "`", "\ue200a", "【1", "x </think>", "<tool_call> ", "<think></think>", " "],
)
def test_a_looping_model_costs_no_more_than_linear_time(unit):
    """A quadratic pass over this much text would not end before the timeout."""
    text = unit * (300_000 // len(unit))
    assert len(filter_text(text, inline_thinking=True, growing=True).answer) <= len(text)
    assert len(filter_text(f"![a](data:image/png;base64,{text}", inline_thinking=True).answer) <= len(text) + 20


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize(("around", "shown"), [("![]({})", "(image)"), ("{}", "(image)"), ("`{}`", "`(image)`")])
def test_a_streaming_pictures_data_is_not_searched_again_for_each_draft(encode, around, shown, monkeypatch):
    searched = []

    def counting(text, **options):
        searched.append(len(text))
        return filter_text(text, **options)

    monkeypatch.setattr("gateway.delivery.reply.filter_text", counting)
    data = encode(random.Random(2).randbytes(200_000)).decode().strip()
    text = f"Here: {around.format(f'data:image/png;base64,{data}')} Enjoy."
    drafts, final = streamed([text[start : start + 997] for start in range(0, len(text), 997)])
    assert final == [("answer", f"Here: {shown} Enjoy.")]
    assert max(map(len, drafts)) < 30 and max(searched) < 6000


def test_sources_are_links_live_and_from_the_store():
    citations = (Citation("https://a.example/x_(y)", "A ](https://b.example) *b* <i>"), Citation("https://c.example"))
    ending = replace(message("```\nSix[2]."), citations=citations)
    segments = replayed(ending)
    assert streamed(ending.text, ending)[1] == [(segment.kind, segment.text) for segment in segments]
    (page,) = Pager(DIALECT).pages(segments, final=True)
    assert '1. <a href="https://a.example/x_%28y%29">A ](https://b.example) *b* &lt;i&gt;</a>' in page.text
    assert '2. <a href="https://c.example">c.example</a>' in page.text


def test_sources_that_the_text_links_are_not_repeated():
    ending = replace(message("Six ([a](https://a.example?from=search))."), citations=(Citation("https://a.example"),))
    assert len(replayed(ending)) == 1


# What a model writes, and what is left of it. All that must be hidden contains "hidden" or the picture's data.
SHAPES = [
    *((text, text) for text in ("Plain words.", "a < b", "x[1]", "`code`", "Use <think> tags.", "data: 5", "é😀")),
    *((call, "") for call in CALLS),
    ("Said.\ue200cite\ue202hidden0\ue202hidden1\ue201", "Said."),
    ('\ue200entity\ue202["hidden", "Lima", 0]\ue201', "Lima"),
    ("Said.【4:0†hidden】", "Said."),
    (f"![a fox]({URL})", "(image: a fox)"),
    (URL, "(image)"),
]


def test_the_result_does_not_depend_on_where_the_deltas_are_cut():
    for seed in range(300):
        rng = random.Random(seed)
        shapes = [("Lima", "Lima"), *rng.choices(SHAPES, k=rng.randint(0, 6))]
        gap = rng.choice([" ", "\n\n"])
        text = rng.choice(["", "hidden".join(rng.choice(REASONING))]) + gap.join(written for written, _ in shapes)
        expected = gap.join(left for _, left in shapes)
        if any(written in CALLS for written, _ in shapes):
            expected = f"{expected.rstrip()}\n\n{CALL_NOT_RUN}"
        cuts = sorted(rng.sample(range(len(text)), rng.randint(0, min(len(text), 80))))
        deltas = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]

        drafts, final = streamed(deltas)
        assert final == [("answer", expected)], seed
        for draft in drafts:
            assert not any(hidden in draft for hidden in ("hidden", "data:i", DATA[:8], "\ue200", "<|", "</")), seed
        kept, files = tidy(AssistantMessage([TextContent(delta) for delta in deltas]), inline_thinking=True)
        assert kept.text == expected, seed
        assert [file.content for file in files] == [PICTURE] * (URL in text), seed


def test_what_follows_the_data_of_a_link_that_is_never_closed_stays_whole():
    text = f"![a](data:image/png;base64,{'QUJD' * 600}\n{'word' * 600}"
    assert streamed([text, " ends."])[1] == [("answer", f"(image: a)\n{'word' * 600} ends.")]
