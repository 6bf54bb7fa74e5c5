"""Tables, the HTML that models use, bare addresses and task lists."""

import re

import pytest

from channels.markup.grid import display_width
from channels.markup.tables import split_row
from tests.channels.markup.judges import DIALECTS, finished, growing, seen, shown
from tests.channels.markup.strategies import words

WIDE = "| Way | Good | Bad |\n|---|---|---|\n| Train | You can work on the way, or sleep | Dear when booked late |"
DETAILS = [
    "<details>\n<summary>Mail</summary>\n\n- Calendar\n\n</details>\n\nAfter",
    "<details open><summary><b>Mail</b></summary>\n- Calendar\n</details>\nAfter",
    "<details>\n    <summary>\n    Mail\n    </summary>\n\n- Calendar</details>After",
]


def texts(pages):
    return [page.text for page in pages]


@pytest.mark.parametrize(
    ("row", "columns", "cells"),
    [
        ("| `ls | wc` | b |", 2, ["`ls | wc`", "b"]),
        (r"| `a \| b` | c \| d |", 2, ["`a | b`", r"c \| d"]),
        ("| $|x|$ | $P(A|B)$ |", 2, ["$|x|$", "$P(A|B)$"]),
        ("| ` | tick | ` |", 3, ["`", "tick", "`"]),
        ("| $5 | $10 | `a|b` |", 3, ["$5", "$10", "`a|b`"]),
        ("| a | b | c |", 2, ["a", "b | c"]),
    ],
)
def test_a_pipe_in_code_or_a_formula_stays_in_its_cell(row, columns, cells):
    assert split_row(row, columns) == cells


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_pipe_in_code_reaches_the_reader(dialect):
    assert re.search(r"a \| b[\s|]*c.*int \| None[\s|]*d", seen(dialect, "|`a | b`|c|\n|-|-|\n|`int | None`|d|"), re.S)


def test_a_table_too_wide_for_a_phone_becomes_labelled_rows():
    assert texts(finished("discord", f"{WIDE}\n| [Bus](https://e.com) | | Slow<br>Full |")) == [
        "**Way: Train**\nGood: You can work on the way, or sleep\nBad: Dear when booked late\n\n"
        "**Way: [Bus](https://e.com)**\nBad: Slow\nFull"
    ]
    assert "<table>" in finished("matrix", WIDE)[0].text


def test_a_wide_header_is_shown_although_no_row_or_cell_follows():
    header = f"| {'a' * 30} | {'b' * 90} |\n|-|-|"
    assert seen("telegram", header) == f"{'a' * 30}:\n(2) {'b' * 90}:"
    assert seen("telegram", f"{header}\n|c||\n|d|e|").endswith(f"c\n(2) {'b' * 90}:\n\n{'a' * 30}: d\n(2): e")


def test_no_frame_of_a_long_table_that_widens_has_a_wide_line_or_loses_a_row():
    rows = [f"| w{n}z | {'漢' * (n // 10)} |" for n in range(300)]
    for count in range(1, 301, 37):
        pages = growing("telegram", "\n".join(["| a | b |", "|-|-|", *rows[:count], ""]))
        assert len(words(" ".join(shown("telegram", page) for page in pages))) == count
        lines = "\n".join(re.findall(r"<pre>(.*?)</pre>", "".join(texts(pages)), re.S)).splitlines()
        assert max(map(display_width, lines)) <= 48


@pytest.mark.parametrize(
    ("dialect", "text"),
    [("web", "<td>a<br>b<br>c</td>"), ("slack", "| a; b; c |"), ("telegram", "H: a\nb\nc")],
)
def test_a_break_in_a_cell(dialect, text):
    assert text in finished(dialect, "|H|\n|-|\n|a<br>b<BR />c|")[0].text


def test_a_break_in_prose():
    assert seen("telegram", "a<br>b<br/>\nc `<br>`") == "a\nb\nc <br>"


@pytest.mark.parametrize("source", DETAILS)
def test_details(source):
    html = "<details><summary>Mail</summary><ul><li>Calendar</li></ul></details><p>After</p>"
    assert texts(finished("web", source)) == texts(finished("matrix", source)) == [html]
    assert re.fullmatch(r"<b>Mail</b>\n+• Calendar\n\nAfter", finished("telegram", source)[0].text)


def test_no_frame_shows_half_a_tag():
    source = f"{DETAILS[0]}<br>x"
    for end in range(len(source) + 1):
        assert not any("<" in shown("web", page) for page in growing("web", source[:end]))


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("See https://e.com/a_b_c?d=1&e=2.", "https://e.com/a_b_c?d=1&amp;e=2"),
        ("(https://e.com/wiki/A_(b)), so", "https://e.com/wiki/A_(b)"),
        ("**https://e.com/__init__.py**", "https://e.com/__init__.py"),
        ("访问https://e.com获取，或", "https://e.com"),
        ("见https://e.com/中文。", "https://e.com/中文"),
        ("[https://e.com](https://e.com)", "https://e.com"),
    ],
)
def test_a_bare_address_is_a_link(text, address):
    for dialect in ("web", "matrix"):
        assert f'<a href="{address}">{address}</a>' in finished(dialect, text)[0].text
    assert "](https://e.com" in finished("slack", text)[0].text
    assert {seen(dialect, text) for dialect in ("slack", "telegram", "web")} == {finished("web", text)[0].plain}


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("telegram", "☐ a\n☑ b\n• [c] d"),
        ("discord", "- ☐ a\n- ☑ b\n- [c] d"),
        ("matrix", "<ul><li>☐ a</li><li>☑ b</li><li>[c] d</li></ul>"),
        ("web", '<ul><li class="task">☐ a</li><li class="task">☑ b</li><li>[c] d</li></ul>'),
    ],
)
def test_a_task_list_has_boxes(dialect, text):
    assert texts(finished(dialect, "- [ ] a\n- [x] b\n- [c] d")) == [text]


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("".join(f"## w{n}z\n\ntext\n\n" for n in range(60)), 3),
        ("".join(f"w{n}z\n\n---\n\n" for n in range(30)), 2),
        ("| a |\n|---|\n" + "".join(f"| w{n}z |\n" for n in range(250)), 3),
        ("| w0z |\n|---|\n\ntext\n\n| w1z |\n|---|", 2),
        ("|" + "".join(f"w{n}z|" for n in range(25)) + "\n" + "|-" * 25 + "|\n" + "|x" * 25 + "|", 1),
    ],
    ids=["headings", "rules", "rows", "tables", "columns"],
)
def test_a_slack_page_keeps_to_the_blocks_rows_and_cells_that_it_becomes(source, count):
    pages = finished("slack", source)
    assert words(" ".join(shown("slack", page) for page in pages)) == words(source)
    assert len(pages) == count
    assert not any(re.search(r"## \w+$", page.text) for page in pages)
