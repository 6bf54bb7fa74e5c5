"""The Markdown of Slack's `markdown` block and of its streams."""

import re

from channels.markup.as_markdown import MarkdownRenderer, special_characters
from channels.markup.dialect import Dialect
from channels.markup.pieces import Piece

_MENTION = re.compile(r"(?P<ping><(?=[!@#])|@(?=(?:channel|here|everyone)\b))")


class SlackRenderer(MarkdownRenderer):
    has_tables = True
    heading_levels = 6
    indents_code = True
    rule = "___"
    special = special_characters(r"[-=](?=[-=|:]*(?!\S))|[|:](?=[-|:]*(?!\S))", r"(?<=\]):|<(?=[A-Za-z/?])|&(?=#?\w+;)")
    inner_fence = re.compile(r"^[ \t]*(?=```)", re.M)

    def row(self, piece: Piece, *, first: bool) -> str:
        cells = (self.inline(cell).replace("|", "\\|").replace("\n", " ") for cell in piece.cells)
        row = f"| {' | '.join(cells)} |"
        if not first:
            return row
        rule = "|" + "".join(
            {"l": ":--|", "c": ":-:|", "r": "--:|", "-": "---|"}[side] for side in piece.path[-1].label
        )
        return f"{row}\n{rule}" if piece.header else f"{'| ' * len(piece.cells)}|\n{rule}\n{row}"


def _size(text: str, plain: str) -> tuple[int, ...]:
    return len(text.encode()), len(plain.encode())


DIALECT = Dialect(SlackRenderer(), (9000, 9000), _size, _MENTION, append_only=True)
