"""Stands for a message's text or file in a way that is the same when it is sent and when Telegram shows it back."""

import hashlib
import html
import re

from channels.base import Content
from channels.files import File
from channels.telegram.outbound import file_kind
from config.payloads import Json

_TAG = re.compile(r"<[^>]*>")


def of_content(content: Content) -> str:
    """Empty for a rich message, which comes back as blocks and not as text."""
    if content.rich:
        return ""
    return of_text(content.plain if content.text is None else html.unescape(_TAG.sub("", content.text)))


def of_file(file: File) -> str:
    """Empty for a photo, which Telegram compresses anew."""
    return "" if file_kind(file) == "photo" else f"{len(file.content)} bytes"


def of_message(message: Json) -> str:
    if file := message.get("document") or message.get("audio") or message.get("voice"):
        return f"{file.get('file_size')} bytes"
    return of_text(message["text"]) if "text" in message else ""


def of_text(text: str) -> str:
    # Telegram trims and tidies white space. The digest is short, so that it gives away next to nothing of the text.
    return hashlib.blake2b("".join(text.split()).encode(errors="replace"), digest_size=4).hexdigest()
