"""A page with buttons as an Adaptive Card, because Teams splits a text with an attachment into two messages.

A card's own Markdown has no code and no escapes. So the page is read again, and written as runs of literal text.
"""

import re
from collections.abc import Iterator

import orjson
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from channels.base import Content
from config.payloads import Json

ADAPTIVE_CARD = "application/vnd.microsoft.card.adaptive"
MAX_BODY_BYTES = 36_000
"""Past this the card shows the page without its styles, to stay within Teams' limit on a message."""
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_STYLES: dict[str, Json] = {
    "strong": {"weight": "bolder"},
    "heading": {"weight": "bolder"},
    "th": {"weight": "bolder"},
    "em": {"italic": True},
    "s": {"strikethrough": True},
    "blockquote": {"isSubtle": True},
    "code_inline": {"fontType": "monospace"},
    "fence": {"fontType": "monospace"},
}
_DATE_FUNCTION = re.compile(r"\{(?=\{(?:DATE|TIME)\()")


def card(content: Content, heading: str, mentions: list[Json]) -> Json:
    """`heading` is the markup of the `mentions`, with which the content's text begins."""
    body = list(_blocks(SyntaxTreeNode(_MARKDOWN.parse((content.text or "").removeprefix(heading))), {}))
    if not body or len(orjson.dumps(body)) > MAX_BODY_BYTES:
        body = [_block([_run(content.plain, {})])]
    if heading:
        body.insert(0, {"type": "TextBlock", "text": heading, "wrap": True})
    actions = [
        {"type": "Action.Execute", "title": label, "verb": "command", "data": {"command": command}}
        for label, command in content.buttons
    ]
    return {
        "contentType": ADAPTIVE_CARD,
        "content": {
            "type": "AdaptiveCard",
            "version": "1.5",
            "body": body,
            "actions": actions,
            "msteams": {"width": "Full", "entities": mentions},
        },
    }


def _blocks(parent: SyntaxTreeNode, style: Json, depth: int = 0) -> Iterator[Json]:
    for number, node in enumerate(parent.children, int(parent.attrs.get("start", 1)) if parent.parent else 1):
        own = style | _STYLES.get(node.type, {})
        if node.type == "list_item":
            marker = f"{number}. " if parent.type == "ordered_list" else "• "
            first, *rest = list(_blocks(node, own, depth + 1)) or [_block([])]
            yield _block([_run("\u2003" * depth + marker, style), *first["inlines"]]) | {"spacing": "small"}
            yield from rest
        elif node.type == "tr":
            cells = ([_run(" | ", style), *_runs(cell, own)] for cell in node.children)
            yield _block([run for cell in cells for run in cell][1:]) | {"spacing": "small"}
        elif node.type in ("paragraph", "heading", "fence", "code_block"):
            if runs := list(_runs(node, style)):
                yield _block(runs)
        else:
            yield from _blocks(node, own, depth)


def _runs(node: SyntaxTreeNode, style: Json) -> Iterator[Json]:
    style = style | _STYLES.get(node.type, {})
    if node.type == "link":
        style |= {"selectAction": {"type": "Action.OpenUrl", "url": node.attrs["href"]}}
    if node.type in ("softbreak", "hardbreak"):
        yield _run("\n", style)
    elif not node.children and node.token and (text := node.content.removesuffix("\n")):
        yield _run(text, style)
    for child in node.children:
        yield from _runs(child, style)


def _block(runs: list[Json]) -> Json:
    return {"type": "RichTextBlock", "inlines": runs}


def _run(text: str, style: Json) -> Json:
    return {"type": "TextRun", "text": _DATE_FUNCTION.sub("{\u200b", text), **style}
