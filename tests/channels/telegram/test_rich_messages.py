import pytest
from hypothesis import strategies as st

from channels.markup.page import Segment
from channels.markup.pager import Pager
from channels.telegram.rich_dialect import RICH_DIALECT
from tests.channels.markup.judges import finished, shown
from tests.channels.markup.strategies import assert_every_word, for_all, ordinary_markdown, prefixes
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.telegram_rich import RichHtml

REPLY = "For @name, $x_b<1$ costs $5 or $10: <tg-button>\n\n| a | b |\n|--:|---|\n| 1 | 2 |\n\n$$e^{i\\pi}$$"
RICH = (
    "<p>For @name, <tg-math>x_b&lt;1</tg-math> costs $5 or $10: &lt;tg-button&gt;</p>"
    '<table bordered><tr><th align="right">a</th><th>b</th></tr><tr><td align="right">1</td><td>2</td></tr></table>'
    "<tg-math-block>e^{i\\pi}</tg-math-block>"
)
through_the_daemon = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


def pages(*segments):
    return Pager(RICH_DIALECT).pages(segments, final=True)


def test_only_a_page_with_a_table_or_a_formula_is_rich():
    prose = "**word** " * 150
    assert pages(Segment("answer", prose)) == finished("telegram", prose)
    first, last = pages(Segment("answer", f"{prose}\n\n{REPLY}"))
    assert not first.rich
    assert last.rich.endswith(RICH)


def test_a_formula_that_is_folded_away_is_not_typeset():
    reasoning = Segment("reasoning", "$x^2$\n$$y^2$$")
    assert not pages(reasoning)[0].rich
    assert pages(reasoning, Segment("answer", "$z$"))[0].rich == (
        "<details><summary>Reasoning</summary><p>x²</p><pre>y²</pre></details><p><tg-math>z</tg-math></p>"
    )


@for_all(ordinary_markdown, st.data())
def test_every_frame_is_valid_in_both_forms(text, data):
    pager, text = Pager(RICH_DIALECT), f"$x$\n\n{text}"
    for prefix in data.draw(prefixes(text)):
        frame = pager.pages([Segment("answer", prefix, growing=prefix != text)], final=prefix == text)
        assert not any(RichHtml(page.rich).faults for page in frame if page.rich)
        ordinary = [shown("telegram", page) for page in frame]
    assert_every_word("".join(ordinary), text)
    assert_every_word("".join(RichHtml(page.rich or page.text).text for page in frame), text)


async def final_markup(platform, model, deltas):
    model.script = [Answer(deltas)]
    await platform.say("hello")
    await until(lambda: any(r"e^{i\pi}" in m.text and not m.buttons for m in platform.messages()))
    return [message.raw for message in platform.messages()]


@through_the_daemon
async def test_a_reply_that_grows_a_table_ends_as_a_rich_message(platform, model, launch):
    await launch(platform, {"rich_messages": True})
    assert await final_markup(platform, model, list(REPLY)) == [RICH]
    assert not platform.pings


@through_the_daemon
@pytest.mark.parametrize("mode", ["partial", "off"])
async def test_a_refused_rich_message_is_sent_in_the_ordinary_form(platform, model, launch, mode):
    platform.offers_rich_messages = False
    await launch(platform, {"rich_messages": True, "stream_mode": mode})
    assert await final_markup(platform, model, list(REPLY)) == [finished("telegram", REPLY)[0].text]
