"""Pieces as Markdown for a platform that reads it as CommonMark, with tables."""

import re

from channels.markup.as_markdown import MarkdownRenderer, special_characters
from channels.markup.pieces import BOLD, ITALIC, STRIKE, Piece, Spans, TextSpan, merged


class CommonMarkRenderer(MarkdownRenderer):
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
        before = spans[index - 1] if index else TextSpan("")
        after = spans[index + 1] if index + 1 < len(spans) else TextSpan("")
        styles = [mark for mark in marks if mark in (BOLD, ITALIC, STRIKE)]
        opens = before.text[-1:].isalnum() and any(style not in before.marks for style in styles)
        closes = after.text[:1].isalnum() and any(style not in after.marks for style in styles)
        if not opens and not closes:
            result.append(TextSpan(text, marks))
        elif len(styles) < len(marks):  # Code and links begin and end with punctuation of their own.
            result.append(TextSpan(text, tuple(mark for mark in marks if mark not in styles)))
        else:
            letters = [at for at, character in enumerate(text) if character.isalnum()] or [len(text)]
            start, end = letters[0] if opens else 0, letters[-1] + 1 if closes else len(text)
            result += [TextSpan(text[:start], _shared(marks, before)), TextSpan(text[start:end], marks)]
            result.append(TextSpan(text[end:], _shared(marks, after)))
    return merged(result)


def _shared(marks: tuple[str, ...], neighbour: TextSpan) -> tuple[str, ...]:
    return tuple(mark for mark in marks if mark in neighbour.marks)
