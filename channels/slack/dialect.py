"""The Markdown of Slack's `markdown` block and of its streams."""

import re

from channels.markup.as_commonmark import CommonMarkRenderer
from channels.markup.dialect import Dialect
from channels.markup.pieces import Path, Piece

_MENTION = re.compile(r"(?P<ping><(?=[!@#])|@(?=(?:channel|here|everyone)\b))")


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
    CommonMarkRenderer(),
    (9000, 9000),
    _size,
    _MENTION,
    append_only=True,
    element_limits=(45, 1, 100),
    count_elements=_elements,
)
