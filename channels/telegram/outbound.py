"""`Content` as the Bot API's arguments."""

import re
from typing import Any

from channels.base import Content

MAX_ENTITIES = 100
MENTION = re.compile(r"(?<!\w)@\w+", re.ASCII)


def text_args(content: Content) -> dict[str, Any]:
    if content.text is not None:
        return {"text": content.text, "parse_mode": "HTML"}
    return {"text": content.plain, "entities": _muted_mentions(content.plain) or None}


def message_args(content: Content) -> dict[str, Any]:
    """An edit that leaves out the keyboard takes it away."""
    row = [{"text": button.label, "callback_data": button.command} for button in content.buttons]
    keyboard = {"inline_keyboard": [row]} if row else None
    return text_args(content) | {"link_preview_options": {"is_disabled": True}, "reply_markup": keyboard}


def _muted_mentions(text: str) -> list[dict[str, Any]]:
    """Telegram finds @names by itself, also in plain text, but not inside code."""
    spans = [match.span() for match in MENTION.finditer(text)]
    if len(spans) > MAX_ENTITIES:
        return [{"type": "pre", "offset": 0, "length": _utf16_length(text)}]
    return [{"type": "code", "offset": _utf16_length(text[:start]), "length": end - start} for start, end in spans]


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2
