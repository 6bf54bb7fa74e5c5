import re

import pytest

from channels.markup.page import Segment
from channels.markup.pager import Pager
from tests.channels.markup.judges import DIALECTS, finished, growing, shown
from tests.channels.markup.strategies import words

SAMPLE = """# w0z

**w1z *w2z* w3z** ~~w4z~~ `w5z w6z` [w7z **w8z**](https://e.com/a_(b)) ***w9z*** **w10z** ![w11z](https://e.com)

1. **w12z `w13z`**
   ```py
   w14z
   ```

> *w15z*

| w16z | w17z |
|---|---|
| `w18z` | **w19z** |
"""


def prose(count, separator=" ", form="{}"):
    return separator.join(form.format(f"w{number}z") for number in range(count))


def texts(pages):
    return [page.text for page in pages]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_frame_cut_anywhere_shows_every_word_and_no_marker(dialect):
    pager = Pager(DIALECTS[dialect])
    for end in range(len(SAMPLE) + 1):
        pages = pager.pages([Segment("answer", SAMPLE[:end], growing=True)], final=False)
        assert pages == growing(dialect, SAMPLE[:end])
        seen = "".join(shown(dialect, page) for page in pages)
        assert words(seen) == words(SAMPLE[:end])
        assert not re.search(r"[*_`~#\[\]]", seen), SAMPLE[:end]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("**bo", "<b>bo</b>"),
        ("**bo ", "<b>bo</b>"),
        ("**bo*", "<b>bo</b>"),
        ("a **", "a"),
        ("**a *b", "<b>a <i>b</i></b>"),
        ("a `b *c", "a <code>b *c</code>"),
        ("see [the docs](https://exa", "see the docs"),
        ("2*3 and a[0", "2*3 and a[0"),
        ("a\n-", "a"),
        ("```\na\n``", "<pre>a</pre>"),
        ("| a | b", "<pre>a | b\n--+--</pre>"),
    ],
)
def test_open_markup_is_closed_while_growing(source, text):
    assert texts(growing("telegram", source)) == [text]


def test_markup_left_open_stays_literal_in_the_end_and_in_its_segment():
    segments = [Segment("answer", "**a"), Segment("answer", "```\nb"), Segment("answer", "c**")]
    assert texts(Pager(DIALECTS["telegram"]).pages(segments, final=True)) == ["**a\n\n<pre>b</pre>\n\nc**"]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("source", ["", " \n\n", "\u200b\0", "```\n\n\n```", ">", "#", "&nbsp;"])
def test_nothing_visible_gives_no_page(dialect, source):
    assert finished(dialect, source) == growing(dialect, source) == []


def test_only_the_last_page_of_a_finished_segment_is_unsealed():
    pages = Pager(DIALECTS["discord"]).pages([Segment("answer", prose(900))], final=False)
    assert [page.sealed for page in pages] == [True, True, False]


def test_pages_end_at_a_block_else_a_line_else_a_word():
    block = prose(100, "\n")
    assert texts(finished("discord", "\n\n".join([block] * 5))) == ["\n\n".join([block] * 4), block]
    lines = prose(300, "\n", "{} and so on")
    assert "\n".join(texts(finished("discord", lines))) == lines
    pages = texts(finished("discord", prose(3000)))
    assert " ".join(pages) == prose(3000)
    assert min(map(len, pages[:-1])) > 1990


def test_a_heading_is_not_left_at_the_foot_of_a_page():
    assert finished("discord", f"{prose(300)}\n\n# Next\n\n{prose(100)}")[1].text.startswith("# Next")


def test_a_fence_is_reopened_with_its_language_and_indentation():
    code = prose(700, "\n", "    {}")
    parts = [re.fullmatch(r"```py\n(.*)\n```", text, re.S)[1] for text in texts(finished("discord", f"```py\n{code}"))]
    assert len(parts) == 4
    assert "\n".join(parts) == code


@pytest.mark.parametrize(("start", "end"), [("**", "**"), ("> *", "*")])
def test_emphasis_and_quotes_survive_a_cut(start, end):
    pages = texts(finished("discord", start + prose(2000) + end))
    assert all(text.startswith(start) and text.endswith(end) for text in pages)
    assert words(" ".join(pages)) == words(prose(2000))
    assert "*" not in "".join(page.plain for page in finished("discord", start + prose(2000) + end))


def test_a_list_keeps_counting_and_a_table_stays_a_table():
    first, second, *_ = finished("matrix", prose(400, "\n", "1. {}"), scale=0.1)
    assert second.text.startswith(f'<ol start="{first.text.count("<li>") + 1}">')
    table = "| a | b |\n|---|---|\n" + prose(900, "\n", "| {} | x |")
    assert finished("slack", table)[1].text.startswith("| | |\n|---|---|\n| w")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("grapheme", ["😀", "👩‍👩‍👧", "🇳🇴", "e\u0301\u0302", "👍🏽"])
def test_no_grapheme_is_cut(dialect, grapheme):
    parts = [shown(dialect, page).strip() for page in finished(dialect, grapheme * 5000)]
    assert "".join(parts) == grapheme * 5000
    assert not any(part.replace(grapheme, "") for part in parts)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("kind", ["answer", "code"])
def test_mentions_are_defused_wherever_a_long_word_is_cut(dialect, kind):
    for page in finished(dialect, "-@everyone<!here><@U1>@room" * 300, kind):
        shown(dialect, page)


def test_telegram_pages_keep_to_100_entities():
    assert [page.text.count("<b>") for page in finished("telegram", prose(250, " ", "**{}**"))] == [100, 100, 50]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_smallest_scale_still_shows_everything(dialect):
    assert words("".join(page.plain for page in finished(dialect, SAMPLE, scale=1e-6))) == words(SAMPLE)


@pytest.mark.parametrize(
    ("source", "sealed"),
    [
        ("a\n", []),
        ("a\n\n", ["a"]),
        ("# h\n\na\n\nb", ["# h\n\na"]),
        ("```\na\n\nb\n", []),
        ("```\na\n\nb\n```\n", ["```\na\n\nb\n```"]),
        ("1. a\n\n2. b\n\n3", []),
        ("- a\n\n  b\n\n- c\n\nd", ["- a\n\n  b\n\n- c"]),
    ],
)
def test_a_paragraph_is_sealed_once_it_is_surely_finished(source, sealed):
    assert texts(page for page in growing("discord", source, by_paragraph=True) if page.sealed) == sealed


def test_by_paragraph_a_segment_that_stopped_growing_is_finished():
    segments = [Segment("answer", "a"), Segment("answer", "b", growing=True), Segment("note", "c")]
    pages = Pager(DIALECTS["discord"], by_paragraph=True).pages(segments, final=False)
    assert [(page.text, page.sealed) for page in pages] == [("a", True), ("b\n\n*c*", False)]


def test_by_paragraph_code_that_fits_a_message_is_not_cut_for_its_heading():
    code = f"```\n{prose(220, chr(10), '    {}')[:1990]}\n```"
    assert texts(finished("discord", f"# A heading\n\n{code}", by_paragraph=True)) == ["# A heading", code]


@pytest.mark.parametrize(
    ("source", "settled"),
    [
        ("Hello", ""),
        ("Hello ", "Hello"),
        ("a b **c d ", "a b"),
        ("a **c d** e", "a **c d**"),
        ("a `b c ", "a"),
        ("a [b c](https://e", "a"),
        ("a <", "a"),
        ("1. ***", ""),
        ("Steps:\n1. ", "Steps:"),
        ("- a\n- b c", "- a\n- b"),
        ("```py\na b\nc d", "```py\na b"),
        ("a\n\n| b | c |\n", "a"),
    ],
)
def test_settled(source, settled):
    (page,) = growing("slack", source)
    assert page.text[: page.settled] == settled


def test_a_note_is_not_settled_while_it_may_pass():
    (page,) = Pager(DIALECTS["slack"]).pages([Segment("answer", "a b"), Segment("note", "Running…")], final=False)
    assert page.text[: page.settled] == "a b"


@pytest.mark.parametrize(
    "text",
    [prose(3500), "```\n" + prose(2000, "\n", "  {} = 1"), prose(1500, "\n", "- **{}** a"), SAMPLE * 80],
    ids=len,
)
def test_what_is_settled_stays_across_full_pages(text):
    pager, settled = Pager(DIALECTS["slack"]), []
    for end in range(1, len(text), 23):
        pages = pager.pages([Segment("answer", text[:end], growing=True)], final=False)
        assert all(pages[index].text.startswith(prefix) for index, prefix in enumerate(settled) if prefix)
        settled = [page.text if page.sealed else page.text[: page.settled] for page in pages]
    assert len(settled) > 1
    assert len(words(" ".join(settled))) >= len(words(text)) - 10
