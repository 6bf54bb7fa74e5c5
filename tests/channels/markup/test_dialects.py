import pytest

from channels.markup.grid import display_width
from tests.channels.markup.judges import DIALECTS, finished, shown

Z = "\u200b"
TABLE = "| n | name |\n|--:|---|\n| 100 | **a** |"
EXAMPLES = {
    "telegram": [
        (
            "# A *b*\n\n**c** ~~d~~ `<e>`\nf & g",
            "<b>A <i>b</i></b>\n\n<b>c</b> <s>d</s> <code>&lt;e&gt;</code>\nf &amp; g",
        ),
        ("**a** **b**", "<b>a</b> <b>b</b>"),
        ("3. a\n   - b\n3. c", "3. a\n   • b\n4. c"),
        ("> a\n> > b", "<blockquote>a\n&gt; b</blockquote>"),
        ("```py\n\tif a<b:\n```", '<pre><code class="language-py">\tif a&lt;b:</code></pre>'),
        (TABLE, "<pre>  n | name\n----+-----\n100 | a</pre>"),
        ("[a](https://e.com/?a&b)", '<a href="https://e.com/?a&amp;b">a</a>'),
        ("[a](tg://user?id=1) [b](http://localhost)", "a (tg://user?id=1) b (http://localhost)"),
        ("**hi @name** a@b.com https://e.com/@name", "<b>hi</b> <code>@name</code> a@b.com https://e.com/@name"),
    ],
    "discord": [
        ("__a z__ _b_\n#### c", "**a z** *b*\n**c**"),
        ("2 * 3 = 6, snake_case, ~5, a | b, [1], C:\\dir, #1, a < b", None),
        ("https://e.com/__init__.py?a_=~~b `__x__ ||y||`", None),
        ("||a|| \\_\\_b\\_\\_ \\*c\\* \\`d", "\\|\\|a\\|\\| \\_\\_b\\_\\_ \\*c\\* \\`d"),
        ("-# a\n\\# b\n\\>>> c\n1\\. d", "\\-# a\n\\# b\n\\>>> c\n1\\. d"),
        ("@everyone <@&1> <#2> <t:3>", f"@{Z}everyone <{Z}@&1> \\<#2> \\<t:3>"),
        ("````\n```\n````", f"```\n``{Z}`\n```"),
        ("<https://e.com> [[1]](https://e.com)", "https://e.com [\\[1\\]](https://e.com)"),
        (TABLE, "```\n  n | name\n----+-----\n100 | a\n```"),
    ],
    "slack": [
        ("## a\n\n1. **b**\n\n   ```sh\n   c\n   ```\n\n> d", None),
        (TABLE, None),
        ("<!here> `<@U1>`\n```\n<#C1>\n```", f"<{Z}!here> `<{Z}@U1>`\n```\n<{Z}#C1>\n```"),
        ("&lt;!channel&gt; <b> &amp;lt;", f"<{Z}!channel> \\<b> \\&lt;"),
        ("![a](https://e.com/a.png) \\![b](https://e.com)", "[a](https://e.com/a.png) \\![b](https://e.com)"),
    ],
    "matrix": [
        ("a\nb @room", f"<p>a<br>b @{Z}room</p>"),
        ("2. a\n3. b", '<ol start="2"><li>a</li><li>b</li></ol>'),
        ("|a|\n|:-:|\n|b|", "<table><thead><tr><th>a</th></tr></thead><tr><td>b</td></tr></table>"),
    ],
    "web": [
        ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>"),
        ("[a](javascript:b) <c@d.org>", '<p>a (javascript:b) <a href="mailto:c@d.org">c@d.org</a></p>'),
        ('```a"b\nc\n```', '<p>a"b</p><pre><code>c</code></pre>'),
        ("|a|\n|-:|", '<table><thead><tr><th align="right">a</th></tr></thead></table>'),
        ("a\r\n===\r\n- \tb\r\n\r\n\tc", "<h1>a</h1><ul><li>b<p>c</p></li></ul>"),
    ],
}


@pytest.mark.parametrize(("dialect", "source", "text"), [(name, *case) for name in EXAMPLES for case in EXAMPLES[name]])
def test_rendering(dialect, source, text):
    (page,) = finished(dialect, source)
    assert page.text == (text or source)
    shown(dialect, page)


@pytest.mark.parametrize(
    ("dialect", "kind", "text"),
    [
        ("telegram", "reasoning", "<blockquote expandable><i>a</i></blockquote>"),
        ("matrix", "reasoning", "<details><summary>Reasoning</summary><p><em>a</em></p></details>"),
        ("discord", "reasoning", "> *a*"),
        ("telegram", "note", "<i>*a*</i>"),
        ("slack", "note", "*\\*a\\**"),
        ("discord", "code", "```\n*a*\n```"),
    ],
)
def test_kinds_of_segment(dialect, kind, text):
    assert [page.text for page in finished(dialect, "*a*", kind)] == [text]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "source",
    [
        "|a|\n|-|\n|b|kept|",
        "[a][1]\n\n[1]: https://e.com/kept",
        "> " * 300 + "kept",
        "- " * 300 + "kept",
        "<!-- kept -->",
        "![kept](data:x)",
        '[a](https://e.com "kept")',
        "```py kept\na\n```",
        "[![a](https://e.com/a.png)](https://e.com/kept)",
        "[kept](https://e.com/" + "a" * 3000 + ")",
        "\0\x1b\ud83d kept",
    ],
    ids=lambda source: ascii(source[:20]),
)
def test_no_text_is_lost(dialect, source):
    pages = finished(dialect, source)
    assert "kept" in "".join(shown(dialect, page) for page in pages)
    assert "kept" in "".join(page.plain for page in pages)


def test_plain_has_the_content_without_markup():
    (page,) = finished("matrix", "# A\n\n- **b** [c](https://e.com)\n\n```\nd\n```")
    assert page.plain == "A\n\n• b c (https://e.com)\n\nd"


@pytest.mark.parametrize(
    ("text", "width"), [("abc", 3), ("漢字", 4), ("e\u0301", 1), ("👩‍👩‍👧", 2), ("⚠️", 2), ("🇳🇴", 2)]
)
def test_columns_line_up_with_wide_characters(text, width):
    assert display_width(text) == width
    (page,) = finished("discord", f"|abcde|x|\n|-|-|\n|{text}|y|")
    assert f"\n{text}{' ' * (5 - width)} | y\n" in page.text
