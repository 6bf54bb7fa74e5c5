"""Rendering may change how text looks, and never what it says."""

import re
import unicodedata

import pytest
from hypothesis import strategies as st

from channels.markup.page import Segment
from channels.markup.pager import Pager
from tests.channels.markup.judges import COMMONMARK, DIALECTS, finished, growing, seen, shown, tdlib
from tests.channels.markup.shapes import ALONE, EMPHASIS, HARD_FORMULAS, LITERAL, SIMPLE_FORMULAS
from tests.channels.markup.strategies import for_all, prefixes

WITHOUT_MATHS = ("telegram", "discord", "slack")


def untagged(html):
    return re.sub(r"</?[bis]>", "", html)


def markup(dialect, text):
    (page,) = finished(dialect, text)
    shown(dialect, page)
    return page.text


@pytest.mark.parametrize("text", LITERAL + ALONE)
def test_what_only_looks_like_markup_keeps_every_character(text):
    sentence = f"Use {text} now."
    for dialect in DIALECTS:
        assert seen(dialect, sentence) == sentence
        assert seen(dialect, text) == text
        assert finished(dialect, sentence)[0].plain == sentence
        assert shown(dialect, growing(dialect, sentence)[0]).strip() == sentence


@pytest.mark.parametrize(("source", "html"), EMPHASIS)
def test_real_emphasis_works(source, html):
    assert markup("telegram", source) == html
    for dialect in DIALECTS:
        assert seen(dialect, source) == untagged(html)
    assert ("<strong>" in COMMONMARK.render(markup("slack", source))) == ("<b>" in html)


@pytest.mark.parametrize("text", ["12*5*3", "2**8", "__init__.py", r"C:\a\.b", "src/**/*.py", "$5 and $10", "_id"])
def test_no_frame_of_a_growing_text_hides_a_character(text):
    for end in range(1, len(text) + 1):
        typed = f"See {text[:end]}"
        assert shown("telegram", growing("telegram", typed)[0]) == typed.rstrip("\\ ")


@pytest.mark.parametrize(
    "text",
    [
        "y\n=\nmx",
        "12\n+ 30\n42",
        "+ fast\n- costly",
        ">= 3 items",
        ">5 kg",
        ">>> print(1)",
        "1990. a\n1995. b",
        "a \\\nb",
    ],
)
def test_a_sign_at_the_start_of_a_line_stays(text):
    assert seen("telegram", text) == text


def test_the_numbers_of_a_list_are_those_that_were_written():
    assert seen("telegram", "3. a\n2. b\n1. c") == "3. a\n2. b\n1. c"
    for html in (markup("web", "1. a\n5. b\n6. c\n9. d"), COMMONMARK.render(markup("slack", "1. a\n5. b\n6. c\n9. d"))):
        assert re.findall(r"<ol[^>]*>", html) == ["<ol>", '<ol start="5">', '<ol start="9">']


@pytest.mark.parametrize(
    ("language", "file"),
    [
        ("markdown", "# Tool\n\n```sh\nmake\n```\n\n## Licence"),
        ("md", "Run:\n```\nmake\n```\n\n```\nmake test\n```"),
        ("markdown", "```markdown\n```js\nx\n```\n```\n- *item*"),
        ("", "1. Step\n   ```py\n   x = 1\n   ```"),
        ("python", 'PROMPT = """\n```json\n{}\n```\n"""'),
    ],
)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_file_in_a_fence_keeps_its_inner_fences(dialect, language, file):
    text = seen(dialect, f"```{language}\n{file}\n```\n\nTell me **what** to change.").replace("\u200b", "")
    assert re.fullmatch(re.escape(file) + r"\s*Tell me what to change\.", text)


@pytest.mark.parametrize("after", ["", "\n", "\n\n**b**"])
def test_a_blank_line_before_the_closing_fence_opens_no_inner_block(after):
    assert seen("telegram", f"```md\n# a\n\n```{after}").split() == ["#", "a", *"b" * ("b" in after)]


@pytest.mark.parametrize(
    "text",
    [
        "Edit setup.py.",
        "**NOTES.md**, ./run.sh",
        "main.rs:12 (lib.so)",
        "Main.java",
        "见 说明.md",
        "Call asyncio.run()",
    ],
)
def test_telegram_makes_no_link_of_a_file_name(text):
    def links(html):
        outside_code = re.sub(r"<[^>]*>", "", re.sub(r"<code>.*?</code>", " ", html))
        return tdlib({"@type": "getTextEntities", "text": outside_code})["entities"]

    assert links(text.replace("**", ""))
    assert not links(markup("telegram", text))
    assert seen("telegram", text) == text.replace("**", "")


def test_telegram_still_links_addresses():
    text = "example.com, https://docs.rs/a/b.py, www.onet.pl, github.com/a/b.py, docs.rs/log, jan@wp.pl and Node.js"
    assert markup("telegram", text) == text


@pytest.mark.parametrize(("source", "text"), SIMPLE_FORMULAS)
def test_a_simple_formula_becomes_unicode(source, text):
    for dialect in (*WITHOUT_MATHS, "matrix"):
        assert seen(dialect, f"So {source} holds.") == f"So {text} holds."
    assert "<math" in markup("web", source)
    assert finished("web", source)[0].plain == text


@pytest.mark.parametrize("tex", HARD_FORMULAS)
@pytest.mark.parametrize("form", ["${}$", "$${}$$", r"\({}\)", r"\[{}\]"])
def test_any_other_formula_is_shown_intact(tex, form):
    if tex.endswith("{") and form == "${}$":
        assert seen("discord", form.format(tex)) == form.format(tex)
        return
    assert markup("discord", f"So {form.format(tex)}.") == f"So `{tex}`."
    for dialect in (*WITHOUT_MATHS, "matrix"):
        assert seen(dialect, form.format(tex)) == tex


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("\\[\nd = b^2\n- 4ac\n\\]", "d = b² − 4ac"),
        ("So:\n$$\ny\n=\nmx + b\n$$\n- done", "So:\ny = mx + b\n- done"),
        ("We get \\[\nx_b\n+ 1\n\\] at last.", "We get\n```\nx_b\n+ 1\n```\nat last."),
        ("1. Step\n   $$\n   a\n\n   - b\n   $$\n2. Next", "1. Step\n   a − b\n2. Next"),
        ("\\begin{align}\na\n- b\n\\end{align}", "```\n\\begin{align}\na\n- b\n\\end{align}\n```"),
        ("> $$x_b$$", "> ```\n> x_b\n> ```"),
        ("- Price: $$\n- Food: good\n- Price: $$", "- Price: $$\n- Food: good\n- Price: $$"),
        ("$$\nx\n\n## Next", "$$\nx\n\n## Next"),
    ],
)
def test_a_displayed_formula_may_have_lines_that_look_like_markdown(source, text):
    assert markup("discord", source) == text


def test_matrix_gets_the_formula_for_typesetting_and_a_fallback():
    assert markup("matrix", '$x^2$\n$$\\text{"}a_b<1$$') == (
        '<p><span data-mx-maths="x^2">x²</span></p>'
        '<div data-mx-maths="\\text{&quot;}a_b&lt;1"><pre><code>\\text{"}a_b&lt;1</code></pre></div>'
    )


def test_the_web_chat_gets_mathml_without_styles_or_foreign_markup():
    assert markup("web", r"$$\frac{a}{b}$$") == '<math display="block"><mfrac><mi>a</mi><mi>b</mi></mfrac></math>'
    assert 'class="text-align-right"' in markup("web", r"$$\begin{aligned} a &= 1 \end{aligned}$$")
    assert seen("web", r"$$\begin{align} a &= 2 \end{align}$$") == "a=2"
    assert seen("web", r"$$a \tag{3}$$") == "a(3)"
    assert seen("web", r"$\color{red} \textbf{<script>x</script>}$") == "<script>x</script>"
    assert markup("web", r"$\ce{H2O}$") == r"<p><code>\ce{H2O}</code></p>"


def test_a_price_does_not_hold_up_an_append_only_stream():
    (page,) = growing("slack", "It costs $5 per month and $x + y")
    assert page.text[: page.settled] == "It costs $5 per month and"


# Each phrase is what the model writes and what it says. The judge knows nothing else of Markdown.
_phrases = st.one_of(
    st.sampled_from(LITERAL).map(lambda text: (text, text)),
    st.sampled_from(EMPHASIS).map(lambda pair: (pair[0], untagged(pair[1]))),
    st.sampled_from(SIMPLE_FORMULAS).map(lambda pair: (pair[0], re.sub(r"[^\w=+%→≥×÷±∈]", "", pair[1]))),
    st.sampled_from([("`a | *b*`", "a | *b*"), ("https://e.com/a_b_(c)", "https://e.com/a_b_(c)"), ("x<br>y", "xy")]),
)
_PLACES = [
    "{}",
    "## {}",
    "- {}",
    "- [x] {}",
    "1. a\n   - {}",
    "> {}",
    "| Head |\n|---|\n| {} |",
    "<details>\n<summary>More</summary>\n\n{}\n\n</details>",
]


@st.composite
def _replies(draw):
    blocks, content = [], []
    for _ in range(draw(st.integers(1, 12))):
        phrases = draw(st.lists(_phrases, min_size=1, max_size=5))
        blocks.append(
            draw(st.sampled_from(_PLACES)).format(" and then ".join(["Begin", *(text for text, _ in phrases)]))
        )
        content += [said for _, said in phrases]
    return "\n\n".join(blocks), content


def _characters(text):
    """Without spacing, and with a raised or lowered character as its ordinary self, which is how MathML holds it."""
    return re.sub(r"[\s\u200b\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


@pytest.mark.parametrize("dialect", DIALECTS)
@for_all(_replies(), st.sampled_from([1, 0.1]), st.data())
def test_no_character_of_content_is_lost_however_the_text_arrives(dialect, reply, scale, data):
    (text, content), pager = reply, Pager(DIALECTS[dialect], scale=scale)
    for prefix in data.draw(prefixes(text, most=12)):
        for page in pager.pages([Segment("answer", prefix, growing=True)], final=False):
            shown(dialect, page)
    pages = pager.pages([Segment("answer", text)], final=True)
    for form in ("".join(shown(dialect, page) for page in pages), "".join(page.plain for page in pages)):
        unread = iter(_characters(form))
        for phrase in content:
            assert all(character in unread for character in _characters(phrase)), phrase


def test_a_page_does_not_end_inside_a_formula():
    assert seen("discord", r"$t \ge 5$ or " * 600).split() == ["t", "≥", "5", "or"] * 600
