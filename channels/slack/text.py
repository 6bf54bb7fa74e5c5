"""What a Slack message shows, as text: its words, its Block Kit blocks and its attachments.

Slack's "attachments" are cards below the message, not files. Everything is first put into Slack's own message syntax,
so that `readable` can spell out the mentions, links and escapes of the whole in one pass.
"""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any

from config.payloads import Json

MENTION = re.compile(r"<@(\w+)(?:\|[^<>]*)?>")
REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
STYLE_MARKS = {"code": "`", "bold": "*", "italic": "_", "strike": "~"}
SHOWN_KEYS = ("title", "label", "subtitle", "text", "body", "description", "fields", "elements", "options", "accessory")
"""Where the blocks without a rule of their own keep what they show."""


def readable(text: str, names: Mapping[str, str]) -> str:
    """Spells out Slack's links, mentions and escapes as the writer saw them. `names` are by id."""

    def spelled(match: re.Match[str]) -> str:
        target, label = match[1], match[2]
        if target[0] in "@#":
            return target[0] + (names.get(target[1:]) or label or target[1:])
        if target in ("!here", "!channel", "!everyone"):
            return f"@{target[1:]}"
        if target.startswith("!subteam^"):
            group = target.partition("^")[2]
            return label or f"@{names.get(group) or group}"
        if target[0] == "!":
            return label or f"@{target[1:]}"
        if label and label not in (target, target.partition(":")[2].removeprefix("//")):
            return f"[{label}]({target})"
        return label or target

    return REFERENCE.sub(spelled, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def body_of(message: Json) -> str:
    """The message without its cards."""
    text, blocks = message.get("text") or "", message.get("blocks") or []
    if text and not message.get("bot_id"):
        # A person's `text` says the same as their rich text, but leaves out a table.
        return _lines([text, *(_shown(block) for block in blocks if block.get("type") != "rich_text")])
    shown = _shown(blocks)
    if shown and (text in shown or any(block.get("type") == "rich_text" for block in blocks)):
        return shown
    # An app's `text` is what notifications show, and often the only headline that its blocks have.
    return _lines([text, shown])


def card_text(card: Json) -> str:
    title = card.get("title")
    if title and card.get("title_link"):
        title = f"<{card['title_link']}|{title}>"
    fields = [": ".join(filter(None, (one.get("title"), one.get("value")))) for one in card.get("fields") or ()]
    shown = _lines([card.get("pretext"), card.get("author_name"), title, card.get("text"), *fields])
    return _lines([shown, _shown(card.get("blocks")), card.get("footer")]) or card.get("fallback") or ""


def is_forward(card: Json) -> bool:
    """Whether the card shows another message, which was forwarded or linked to."""
    return bool(card.get("is_msg_unfurl") or card.get("is_share"))


def shows_others_words(card: Json) -> bool:
    """Whether the card is a forward, or the preview of a linked page. An app's preview has no `from_url`."""
    return is_forward(card) or bool(card.get("from_url") or card.get("is_app_unfurl"))


def forwarded_message(card: Json) -> Json:
    """The message that such a card shows, in the shape that it has in a channel's history."""
    blocks = [block for one in card.get("message_blocks") or () for block in one["message"].get("blocks") or ()]
    return {
        "ts": str(card.get("ts", "")),
        "user": card.get("author_id", ""),
        "username": card.get("author_name") or card.get("author_subname", ""),
        "text": card.get("text", ""),
        "blocks": [*blocks, *(card.get("blocks") or ())],
        "attachments": card.get("attachments") or [],
        "files": card.get("files") or [],
    }


def whole_text(message: Json) -> str:
    """The message with its cards, for one that is quoted or read from history."""
    return _lines([body_of(message), *map(labelled_card, message.get("attachments") or ())])


def labelled_card(card: Json) -> str:
    """The label tells the model that these are not the sender's own words, and keeps them from being a command."""
    if is_forward(card):
        message = forwarded_message(card)
        return f'[Forwarded from "{message["username"]}"]\n{whole_text(message)}'
    text = card_text(card)
    return f"[Attached]\n{text}" if text else ""


def _shown(node: Any) -> str:
    """A block, an element, a text object, or a list of them."""
    match node:
        case list():
            return _lines(map(_shown, node))
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "plain_text" | "markdown", "text": str(text)}:
            return text.replace("<", "&lt;").replace(">", "&gt;")  # It may have been escaped already.
        case {"type": "raw_text" | "raw_number"}:
            return _escaped(str(node.get("text", node.get("value", ""))))
        case {"rows": list(rows)}:
            return _table(rows)
        case {"type": "rich_text_section"}:
            return _inline(node).rstrip("\n")
        case {"type": "rich_text_preformatted"}:
            return f"```\n{_inline(node)}\n```"
        case {"type": "rich_text_quote"}:
            return "\n".join(f"&gt; {line}" for line in _inline(node).splitlines())
        case {"type": "rich_text_list"}:
            return _list(node)
        case {"type": "button"}:
            label = _shown(node.get("text"))
            return f"[Button: {label}, <{node['url']}>]" if node.get("url") else f"[Button: {label}]"
        case {"type": "image"}:
            return f"[Image: {_shown(node.get('title')) or _escaped(node.get('alt_text', ''))}]"
        case {"type": "divider"}:
            return ""
        case dict():
            return _lines(_shown(node.get(key)) for key in SHOWN_KEYS) or f"[{node.get('type', 'block')}: not shown]"
        case str():
            return _escaped(node)
    return ""


def _table(rows: list[list[Any]]) -> str:
    cells = [[" ".join(_shown(cell).split()) for cell in row] for row in rows]
    if cells:
        cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(map(_escape_pipes, row))} |" for row in cells)


def _escape_pipes(cell: str) -> str:
    """A pipe inside a link or a mention is Slack's syntax, and stays."""
    return re.sub(r"(<[^<>]*>)|\|", lambda found: found[1] or "\\|", cell)


def _list(node: Json) -> str:
    indent = "  " * node.get("indent", 0)
    lines = []
    for number, item in enumerate(node.get("elements", ()), start=node.get("offset", 0) + 1):
        bullet = f"{number}." if node.get("style") == "ordered" else "-"
        lines.append(f"{indent}{bullet} {_shown(item)}")
    return "\n".join(lines)


def _inline(node: Json) -> str:
    return "".join(map(_span, node.get("elements", ())))


def _span(span: Json) -> str:
    match span.get("type"):
        case "user":
            return f"<@{span['user_id']}>"
        case "channel":
            return f"<#{span['channel_id']}>"
        case "usergroup":
            return f"<!subteam^{span['usergroup_id']}>"
        case "broadcast":
            return f"@{span['range']}"
        case "emoji":
            return f":{span['name']}:"
    text = _escaped(str(span.get("text") or span.get("fallback") or span.get("value") or ""))
    if span.get("url"):
        return f"<{_escaped(span['url']).replace('|', '%7C')}|{text}>"
    for style, mark in STYLE_MARKS.items():
        if (span.get("style") or {}).get(style) and text.strip():
            text = f"{mark}{text}{mark}"
    return text


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))
