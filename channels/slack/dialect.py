"""The Markdown of Slack's `markdown` block and of its streams."""

import re

from channels.markup.as_markdown import MarkdownRenderer, special_characters
from channels.markup.dialect import Dialect
from channels.markup.pieces import BOLD, ITALIC, STRIKE, Path, Piece, Span, Spans, merged

_MENTION = re.compile(r"(?P<ping><(?=[!@#])|@(?=(?:channel|here|everyone)\b))")


class SlackRenderer(MarkdownRenderer):
    table_columns = 20
    heading_levels = 6
    indents_code = True
    rule = "___"
    special = special_characters(r"[-=](?=[-=|:]*(?!\S))|[|:](?=[-|:]*(?!\S))", r"(?<=\]):|<(?=[A-Za-z/?])|&(?=#?\w+;)")
    inner_fence = re.compile(r"^[ \t]*(?=```)", re.M)

    def restyle(self, spans: Spans) -> Spans:
        return super().restyle(_punctuation_outside_styles(spans) if len(spans) > 1 else spans)

    def row(self, piece: Piece, *, first: bool) -> str:
        cells = (self.inline(cell).replace("|", "\\|").replace("\n", "; ") for cell in piece.cells)
        row = f"| {' | '.join(cells)} |"
        if not first:
            return row
        rule = "|" + "".join(
            {"l": ":--|", "c": ":-:|", "r": "--:|", "-": "---|"}[side] for side in piece.path[-1].label
        )
        return f"{row}\n{rule}" if piece.header else f"{'| ' * len(piece.cells)}|\n{rule}\n{row}"


def _punctuation_outside_styles(spans: Spans) -> Spans:
    """CommonMark sees no emphasis in `**温度。**二十`, where a marker stands between punctuation and a letter."""
    result = []
    for index, (text, marks) in enumerate(spans):
        before = spans[index - 1] if index else Span("")
        after = spans[index + 1] if index + 1 < len(spans) else Span("")
        styles = [mark for mark in marks if mark in (BOLD, ITALIC, STRIKE)]
        opens = before.text[-1:].isalnum() and any(style not in before.marks for style in styles)
        closes = after.text[:1].isalnum() and any(style not in after.marks for style in styles)
        if not opens and not closes:
            result.append(Span(text, marks))
        elif len(styles) < len(marks):  # Code and links begin and end with punctuation of their own.
            result.append(Span(text, tuple(mark for mark in marks if mark not in styles)))
        else:
            letters = [at for at, character in enumerate(text) if character.isalnum()] or [len(text)]
            start, end = letters[0] if opens else 0, letters[-1] + 1 if closes else len(text)
            result += [Span(text[:start], _shared(marks, before)), Span(text[start:end], marks)]
            result.append(Span(text[end:], _shared(marks, after)))
    return merged(result)


def _shared(marks: tuple[str, ...], neighbour: Span) -> tuple[str, ...]:
    return tuple(mark for mark in marks if mark in neighbour.marks)


def _elements(before: Path, piece: Piece) -> tuple[int, ...]:
    """Blocks, tables and table rows. Slack makes a block of each heading, rule and table, and of the text between."""
    leaf, previous = piece.path[-1], before[-1] if before else None
    if leaf is previous:
        return 0, 0, int(leaf.kind == "table")
    if leaf.kind == "table":
        return 1, 1, 1 if piece.header else 2  # A table that is continued gets an empty header.
    # The text after a heading or a rule is counted with it, so that the two stay on one page.
    if leaf.kind in ("heading", "rule"):
        return 2, 0, 0
    return int(previous is None or previous.kind == "table"), 0, 0


def _size(text: str, plain: str) -> tuple[int, ...]:
    return len(text.encode()), len(plain.encode())


# A message has at most 50 blocks, and a few are left for its buttons and tool cards.
DIALECT = Dialect(
    SlackRenderer(),
    (9000, 9000),
    _size,
    _MENTION,
    append_only=True,
    element_limits=(45, 1, 100),
    count_elements=_elements,
)
