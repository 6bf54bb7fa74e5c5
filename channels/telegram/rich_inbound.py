"""Reads a rich message, which is a tree of blocks and has no `text`, as Markdown."""

import textwrap
from typing import Any

from channels.inbound import Attachment
from channels.telegram.formatting import as_quotation, is_mention_of, marks_around
from channels.telegram.media import attachments_of, description_of
from channels.telegram.vocabulary import Identity
from config.payloads import Json

MAX_COLUMNS = 20
"""Telegram's own limit for a table."""


class RichReader:
    """Reads one message. It leaves out the mentions of `bot`, and collects the files that it passes."""

    def __init__(self, bot: Identity | None) -> None:
        self._bot = bot
        self.mentioned = False
        self.attachments: list[Attachment] = []

    def blocks(self, blocks: list[Json], separator: str = "\n\n") -> str:
        return separator.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Json) -> str:
        caption, credit = block.get("caption"), block.get("credit")
        if isinstance(caption, dict) and "type" not in caption:
            # The caption of a file holds its own credit. That of a table is only text.
            credit = caption.get("credit")
            caption = caption.get("text")
        return "\n".join(filter(None, (self._body(block), self._text(caption), self._text(credit))))

    def _body(self, block: Json) -> str:
        match block["type"]:
            case "heading":
                return f"{'#' * min(block['size'], 6)} {self._text(block['text'])}"
            case "pre":
                return self._text(block)
            case "mathematical_expression":
                return f"$${block['expression']}$$"
            case "divider":
                return "---"
            case "anchor":
                return ""
            case "list":
                return "\n".join(map(self._item, block["items"]))
            case "table":
                return self._table(block["cells"])
            case "blockquote" | "pullquote":
                return as_quotation(self._contents(block))
            case "paragraph" | "footer":
                return self._contents(block)
        if files := attachments_of(block):
            self.attachments += files
            return f"[File: {files[0].name}]"
        return self._contents(block) or description_of(block) or f"[Left out: {block['type']}]"

    def _contents(self, block: Json) -> str:
        """Any block keeps its words in these fields, so a kind that Telegram adds later is read too."""
        parts = self._text(block.get("summary")), self._text(block.get("text")), self.blocks(block.get("blocks", []))
        return "\n\n".join(filter(None, parts))

    def _item(self, item: Json) -> str:
        marker = f"{item['label']} " if "value" in item else "- "
        box = ""
        if item.get("has_checkbox"):
            box = "[x] " if item.get("is_checked") else "[ ] "
        body = textwrap.indent(self.blocks(item["blocks"], "\n"), " " * len(marker))
        return marker + box + body.lstrip()

    def _table(self, rows: list[list[Json]]) -> str:
        """A merged cell's text is repeated in each place that it covers, so that every value stays in its column."""
        grid: list[dict[int, str]] = [{} for _ in rows]
        for number, row in enumerate(rows):
            column = 0
            for cell in row:
                while column in grid[number]:
                    column += 1
                text = self._text(cell.get("text")).replace("|", "\\|").replace("\n", "<br>")
                columns = range(column, column + min(cell.get("colspan", 1), MAX_COLUMNS))
                for covered in grid[number : number + cell.get("rowspan", 1)]:
                    covered.update(dict.fromkeys(columns, text))
        width = max((column + 1 for cells in grid for column in cells), default=0)
        lines = [[cells.get(column, "") for column in range(width)] for cells in grid]
        lines.insert(1, ["---"] * width)
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _text(self, node: Any) -> str:
        """Rich text is a string, a list of rich text, or an object that wraps rich text."""
        if node is None or isinstance(node, str):
            return node or ""
        if isinstance(node, list):
            return "".join(map(self._text, node))
        if node["type"] == "mathematical_expression":
            return f"${node['expression']}$"
        text = self._text(node.get("text", node.get("alternative_text")))
        if self._bot and is_mention_of(self._bot, node, text):
            self.mentioned = True
            return ""
        before, after = marks_around(node, text)
        return before + text + after if text.strip() else text
