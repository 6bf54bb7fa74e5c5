"""Hypothesis strategies for Markdown. Each word is numbered, so `words(shown) == words(source)` means none was lost."""

import os
import re
from itertools import count

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

WORD = "\ue000"
_INLINE = [
    *["{}", "{} {}", "{},", "{} {} {}.", "**{} {}**", "*{}*", "_{} {}_", "__{} {}__", "~~{}~~", "`{} {}`", "***{}***"],
    *["**{} *{}* {}**", "[{} {}](https://example.com/a_(b))", "[**{}**](https://example.com)", "**`{}`**"],
    *["{} & {}", "{} < {}", "{} * {}", "snake_case {}", "{} 漢字 😀", "<https://example.com/a_b?c=d&e> {}", "\\*{}"],
]
_PINGS = ["@everyone", "@here", "@room", "@someone", "<@123>", "<@&45>", "<@U12>", "<!channel>", "<#C1>", "@**here**"]
SCRAPS = [
    *["*", "**", "***", "_", "__", "~", "~~", "`", "``", "```", "~~~", "[", "]", "](", ")", "![", "<", ">", "\\", "|"],
    *[
        "||",
        "#",
        "# ",
        "-# ",
        "- ",
        "* ",
        "1. ",
        "7) ",
        "> ",
        ">>> ",
        "---",
        "===",
        "|-|-|",
        "| ",
        "&",
        "&amp;",
        "&#0;",
    ],
    *["&#10;", "&lt;!here&gt;", "<b>", "</pre>", "<script>", "(javascript:x)", "(tg://user?id=1)", "(https://a.b/c)"],
    *["<https://a.b>", "[1]: https://a.b", "@", "!", ":", '"', " ", "  ", "    ", "\t", "\r\n", "\r", "\0", "\x1b"],
    *[
        "\ud83d",
        "\u200b",
        "\xa0",
        "\u2028",
        "😀",
        "👩‍👩‍👧",
        "🇳🇴",
        "e\u0301",
        "漢",
        "x",
        "\n```py\n",
        "\n```\n",
        *_PINGS,
    ],
    *["$", "$$", "\\(", "\\)", "\\[", "\\]", "^", "{", "\\frac", "<br>", "<details>", "<summary>", "</summary>"],
    *["</details>", "- [ ] ", "+ ", "https://a.b/", "a.py", "\n```md\n"],
    *["\n"] * 12,
    *["\n\n"] * 4,
    *[f" {WORD} "] * 25,
]


def for_all(*strategies, examples=30):
    """The same examples on every run, unless MARKUP_SEED asks for others or MARKUP_EXAMPLES for more."""
    chosen = settings(
        max_examples=int(os.environ.get("MARKUP_EXAMPLES", examples)),
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # Shrinking texts of this size takes minutes.
    )
    return lambda test: seed(int(os.environ.get("MARKUP_SEED", 0)))(chosen(given(*strategies)(test)))


def words(text):
    return re.findall(r"w\d+z", text)


def assert_every_word(shown, source):
    """Each word of the source is shown once and in order, but labelled rows repeat the words of a table's header."""
    # A word may be cut where a page has no space to end at, and a fence's first word is its language.
    languages = set(re.findall(r"(?:```|~~~)[ \t\0\x1b]*(w\d+z)", source))
    expected = [word for word in words(source) if word not in languages]
    found = [word for word in words(re.sub(r"[^wz\d]", "", shown)) if word not in languages]
    if re.search(r"-\||\|-", source):
        assert set(found) == set(expected)
    else:
        assert found == expected


def numbered(text):
    numbers = count()
    return re.sub(WORD, lambda _: f"w{next(numbers)}z", text)


def _nested(marker, indent, text):
    return marker + text.replace("\n", "\n" + indent)


def _joined(separator, parts, most):
    return st.lists(parts, min_size=1, max_size=most).map(separator.join)


def _list(items, ordered, separator):
    marker = "1. " if ordered else "- "
    return separator.join(_nested(marker, " " * len(marker), item) for item in items)


def _containers(blocks):
    body = _joined("\n\n", blocks, 2)
    lists = st.builds(_list, st.lists(body, min_size=1, max_size=3), st.booleans(), st.sampled_from(["\n", "\n\n"]))
    return lists | body.map(lambda text: _nested("> ", "> ", text))


_phrase = _joined(" ", st.sampled_from(_INLINE).map(lambda form: form.replace("{}", WORD)), 6)
_code = _joined("\n", st.sampled_from([WORD, f"    {WORD} *= <{WORD}>", f"# {WORD}\n\n{WORD}"]), 6)
_row = st.builds("| {} | {} |".format, _phrase, _phrase)
_leaf = st.one_of(
    _joined("\n", _phrase, 3),
    st.builds("{} {}".format, st.sampled_from(["#", "##", "####"]), _phrase),
    st.builds("```{}\n{}\n```".format, st.sampled_from(["", "python"]), _code),
    st.builds("{}\n|---|--:|\n{}".format, _row, _joined("\n", _row, 3)),
    st.just("___"),
)
_ordinary = _joined("\n\n", st.recursive(_leaf, _containers, max_leaves=5), 5)
_scraps = st.lists(st.sampled_from(SCRAPS), max_size=60).map("".join)
_repeated = st.builds(lambda text, times: (text * times)[:7000], _scraps | _phrase, st.integers(1, 300))

ordinary_markdown = _ordinary.map(numbered)
"""Well-formed, as a model usually writes it."""
awkward_markdown = _joined("", _scraps, 3).map(numbered)
"""Markers, mentions and odd characters in any order."""
markdown = _joined("\n", st.one_of(_ordinary, _scraps, _repeated), 3).map(numbered)
"""Either kind, often long enough for several messages."""


@st.composite
def prefixes(draw, text, most=8):
    """The text as it stands at each frame, ending with all of it."""
    ends = draw(st.lists(st.integers(0, len(text)), max_size=most))
    return [text[:end] for end in sorted({*ends, len(text)})]
