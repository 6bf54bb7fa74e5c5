"""Turns anydoc's document into lines.

Its own Markdown would escape signs that a person typed, renumber lists and drop the spans of merged cells.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from anydoc import Block, CellSlot, Document, Inline, List, Table

from gateway.readers.office.numbering import spelled
from gateway.readers.office.package import PLAIN, STRUCK, Marks, Prepared, merged, nested
from gateway.tools.readable import table_row


class Blocks:
    def __init__(self, document: Document, prepared: Prepared, *, is_slides: bool) -> None:
        self._document = document
        self._prepared = prepared
        self._is_slides = is_slides
        self._notes = {note.id: number for number, note in enumerate(document.notes, 1)}
        self._files = {asset.id for asset in document.assets if not asset.media_type.startswith("image/")}

    def all_lines(self) -> Iterator[str]:
        tables = [block.table for block in self._document.blocks if block.table]
        # No numbers are better than wrong ones, so they are given only where they fit every table.
        is_numbered = bool(tables) and [len(each.grid) for each in tables] == list(map(len, self._prepared.row_numbers))
        numbers = iter(self._prepared.row_numbers)
        for block in self._document.blocks:
            if block.table and is_numbered:
                yield "Each line is a row's number, then its cells."
                lines = (table_row(map(self.cell, row)) for row in block.table.grid)
                yield from (f"{row}: {line}" for row, line in zip(next(numbers), lines, strict=True) if line)
            else:
                yield from self._lines([block])
        for note in self._document.notes:
            if text := " ".join(self._lines(note.blocks)).strip():
                yield f"[^{self._notes[note.id]}]: {text}"

    def cell(self, slot: CellSlot) -> str:
        cell = slot.cell
        text = "\n".join(self._lines(cell.blocks)) if cell else ""
        return text + merged(cell.col_span, cell.row_span) if cell and text else text

    def _lines(self, blocks: Iterable[Block]) -> Iterator[str]:
        for block in blocks:
            text = self._text(block.content or ()).rstrip()
            if block.kind == "heading" and text:
                yield f"{'#' * min(block.level or 1, 6)} {' '.join(text.split())}"
            elif block.list:
                yield from self._list(block.list)
            elif block.table:
                yield from self._table(block.table)
            elif block.blocks and self._is_slides:
                yield f"[Speaker notes: {' '.join(self._lines(block.blocks))}]"
            elif block.blocks:
                yield from (f"> {line}" for line in self._lines(block.blocks))
            elif block.text:
                yield f"$${block.text}$$" if block.kind == "math" else f"```\n{block.text}\n```"
            elif text:
                yield text

    def _list(self, items: List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            label = item.marker_label or ("-" if items.marker == "bullet" else f"{spelled(number, items.marker)}.")
            lines = self._lines(item.blocks)
            # A list may begin at a deeper level, under an item that has no text and shows no label.
            if not (item.blocks and item.blocks[0].list):
                yield f"{label} {next(lines, '')}".rstrip()
            yield from (f"  {line}" for line in lines)

    def _table(self, table: Table) -> Iterator[str]:
        for row in table.grid:
            cells = [slot.cell for slot in row if slot.cell]
            if len(row) == 1 or any(block.table for cell in cells for block in cell.blocks):
                # Such a row only lays out the page, and would be unreadable on one line.
                yield from self._lines(block for cell in cells for block in cell.blocks)
            elif line := table_row(map(self.cell, row)):
                yield line

    def _text(self, inlines: Iterable[Inline]) -> str:
        pieces = []
        for (before, after), group in groupby(inlines, self._marks):
            text = "".join(map(self._inline, group))
            pieces.append(before + text + after if text.strip() else text)
        return "".join(pieces)

    def _marks(self, inline: Inline) -> Marks:
        if not (style := inline.style):
            return PLAIN
        return nested(
            self._prepared.bold if style.bold else PLAIN,
            STRUCK if style.strike else PLAIN,
            self._prepared.italic if style.italic else PLAIN,
        )

    def _inline(self, inline: Inline) -> str:
        match inline.kind:
            case "link":
                text = self._text(inline.content or ())
                target = inline.target.value if inline.target and inline.target.kind == "external" else ""
                return text if target.removeprefix("mailto:") in text else f"{text} ({target})"
            case "image":
                is_file = inline.source and inline.source.asset_id in self._files
                self._prepared.unread["file" if is_file else "picture"] += 1
                return f"[Picture: {' '.join(inline.alt.split())}]" if inline.alt else ""
            case "note_ref":
                return f"[^{self._notes[inline.note_id]}]" if inline.note_id in self._notes else ""
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
        return inline.text or ""
