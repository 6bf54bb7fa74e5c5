import pytest
from hypothesis import strategies as st

from channels.markup.page import Segment
from channels.markup.pager import Pager
from tests.channels.markup.judges import COMMONMARK, DIALECTS, Html, finished, shown
from tests.channels.markup.strategies import assert_every_word, for_all, markdown, ordinary_markdown, prefixes

options = st.fixed_dictionaries({"by_paragraph": st.booleans(), "scale": st.sampled_from([1, 0.5, 0.1])})


@pytest.mark.parametrize("dialect", DIALECTS)
@for_all(markdown, options, st.sampled_from(["answer", "answer", "reasoning", "note", "code"]), st.data())
def test_every_frame_is_valid_and_the_last_has_every_word(dialect, text, options, kind, data):
    pager, sealed = Pager(DIALECTS[dialect], **options), []
    frames = [([Segment(kind, prefix, growing=True)], False) for prefix in data.draw(prefixes(text))]
    for segments, final in [*frames, ([Segment(kind, text)], True)]:
        pages = pager.pages(segments, final=final)
        assert pages == Pager(DIALECTS[dialect], **options).pages(segments, final=final)
        assert pages[: len(sealed)] == sealed
        for page in pages[len(sealed) :]:
            shown(dialect, page)
        sealed = [page for page in pages if page.sealed]
        assert pages[: len(sealed)] == sealed
    assert sealed == pages
    assert_every_word("".join(shown(dialect, page) for page in pages), text)
    assert_every_word("".join(page.plain for page in pages), text)


@for_all(st.sampled_from(list(DIALECTS)), options, st.lists(markdown, min_size=2, max_size=3), st.data())
def test_segments_may_be_replaced_shortened_and_removed(dialect, options, texts, data):
    some_text = st.builds(lambda text, share: text[: len(text) * share // 3], st.sampled_from(texts), st.integers(0, 3))
    segment = st.builds(Segment, st.sampled_from(["answer", "note"]), some_text, st.booleans())
    pager, segments = Pager(DIALECTS[dialect], **options), []
    for _ in range(6):
        index = data.draw(st.integers(0, len(segments)))
        segments[index : index + 1] = data.draw(st.lists(segment, max_size=2))
        final = data.draw(st.booleans())
        assert pager.pages(segments, final=final) == Pager(DIALECTS[dialect], **options).pages(segments, final=final)


@for_all(ordinary_markdown)
def test_the_result_is_what_commonmark_says(text):
    expected = Html(COMMONMARK.render(text), strict=False).outline
    assert Html(finished("web", text)[0].text).outline == expected
    if len(pages := finished("slack", text, scale=10)) == 1:  # Only a second table makes a second page.
        assert Html(COMMONMARK.render(pages[0].text), strict=False).outline == expected


@for_all(ordinary_markdown, st.sampled_from([1, 0.05]))
def test_what_is_settled_on_slack_stays(text, scale):
    pager, settled = Pager(DIALECTS["slack"], scale=scale), {}
    for end in range(min(len(text), 400) + 1):
        pages = pager.pages([Segment("answer", text[:end], growing=True)], final=False)
        assert all(pages[index].text.startswith(prefix) for index, prefix in settled.items() if prefix)
        settled = {index: page.text if page.sealed else page.text[: page.settled] for index, page in enumerate(pages)}
