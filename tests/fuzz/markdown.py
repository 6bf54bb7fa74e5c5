"""Any text becomes pages that the platform takes, that lose no word, and that are the same however the text arrived."""

from random import Random

from channels.markup.page import Segment
from channels.markup.pager import Pager
from channels.telegram.rich_dialect import RICH_DIALECT
from tests.channels.markup.judges import DIALECTS, shown
from tests.channels.markup.strategies import SCRAPS, WORD, assert_every_word, numbered
from tests.fakes.telegram_rich import RichHtml
from tests.fuzz.mutation import joined, split, text_mutator

_TEXTS = [
    "# _\n\n_ **_ *_* _** ~~_~~ `_` [_](https://example.com/a_(b) 'c') ![_](https://example.com/i.png) <https://a.b>",
    "1. _\n   - [x] _\n\n     > _\n     > ```py\n     > _\n     > ```\n2. _\n\n---\n_\n===",
    "| _ | _ |\n|:-:|--:|\n| `a\\|b` _ | **_**<br>_ |\n| $x^2$ | @everyone |\n\n_",
    "_ $\\frac{a_1}{\\sqrt[3]{b}}$ _ \\(\\alpha^{2}\\) $5\n\n$$\n\\begin{pmatrix}1&2\\\\3&4\\end{pmatrix}\n$$\n_",
    "<details>\n<summary>_</summary>\n\n_ &amp; &#x1F600; <b>_</b>\n\n</details>\n\n    _\n\n[1]: https://a.b\n_ [1]",
    "````md\n_\n```sh\n_\n```\n````\n" + "_ 漢字 😀 <@123> a@b.co. " * 30,
]
_MATHS = [
    "\\sqrt",
    "\\text{",
    "\\left(",
    "\\right)",
    "\\begin{cases}",
    "\\end{cases}",
    "\\mathbb",
    "\\hat",
    "}",
    "\\\\",
]
_DIALECTS = [*DIALECTS.items(), ("telegram", RICH_DIALECT)]
SEEDS = [
    joined(index * len(_DIALECTS) + dialect, text.replace("_", WORD).replace(f"a{WORD}", "a_"))
    for index, text in enumerate(_TEXTS)
    for dialect in range(len(_DIALECTS))
]
mutate = text_mutator([*SCRAPS, *_MATHS], max_chars=2500)


async def check(data):
    choices, text = split(data)
    random = Random(choices)
    name, dialect = _DIALECTS[choices % len(_DIALECTS)]
    options = {"by_paragraph": random.random() < 0.2, "scale": random.choice([1, 0.1, 0.1])}
    kind = random.choice(["answer"] * 6 + ["reasoning", "note", "code"])
    text = numbered(text.replace("z", "y"))  # Only a numbered word ends in a z.
    pager, sealed = Pager(dialect, **options), []
    for end in [*sorted(random.randint(0, len(text)) for _ in range(3)), None]:
        segments, final = [Segment(kind, text[:end], growing=end is not None)], end is None
        pages = pager.pages(segments, final=final)
        assert pages == Pager(dialect, **options).pages(segments, final=final)
        assert pages[: len(sealed)] == sealed
        for page in pages[len(sealed) :]:
            shown(name, page)
            assert not (page.rich and RichHtml(page.rich).faults)
        sealed = [page for page in pages if page.sealed]
    assert sealed == pages
    # The plain form leaves out an address, a title or a command's name, and a formula is written in other letters.
    if not any(sign in text for sign in ("](", "]:", "$", "\\(", "\\[", "math", "tex")):
        assert_every_word("".join(page.plain for page in pages), text)
