"""Stands for a message's text or file in a way that is the same when it is sent and when Telegram shows it back."""

import hashlib
import html
import re
from typing import Any

from channels.base import Content
from channels.files import File
from channels.telegram.outbound import file_kind
from config.payloads import Json

_TAG = re.compile(r"<[^>]*>")
_WITH_WORDS = ("summary", "text", "expression", "blocks", "items", "cells")
"""The fields of a rich message's nodes that hold its words, in the order in which they are read."""


def of_content(content: Content) -> str:
    markup = content.rich or content.text
    return of_text(content.plain if markup is None else html.unescape(_TAG.sub("", markup)))


def of_file(file: File) -> str:
    """Empty for a photo, which Telegram compresses anew."""
    return "" if file_kind(file) == "photo" else f"{len(file.content)} bytes"


def of_message(message: Json) -> str:
    if file := message.get("document") or message.get("audio") or message.get("voice"):
        return f"{file.get('file_size')} bytes"
    if (sizes := message.get("photo")) and sizes[-1].get("file_size"):
        return of_text(str([(size["width"], size["height"], size.get("file_size")) for size in sizes]))
    words = _words_in(message.get("rich_message") or message.get("text"))
    return of_text(words) if words else ""


def _words_in(node: Any) -> str:
    if isinstance(node, dict):
        return _words_in([node.get(field) for field in _WITH_WORDS])
    return "".join(map(_words_in, node)) if isinstance(node, list) else node or ""


def of_text(text: str) -> str:
    # Telegram trims and tidies white space. The digest is short, so that it gives away next to nothing of the text.
    return hashlib.blake2b("".join(text.split()).encode(errors="replace"), digest_size=4).hexdigest()
