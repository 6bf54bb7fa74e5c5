"""Stands for a message's text in a way that is the same when it is sent and when Telegram shows it back."""

import hashlib
import html
import re

from channels.base import Content

_TAG = re.compile(r"<[^>]*>")


def of_content(content: Content) -> str:
    """Empty for a rich message, which comes back as blocks and not as text."""
    if content.rich:
        return ""
    return of_text(content.plain if content.text is None else html.unescape(_TAG.sub("", content.text)))


def of_text(text: str) -> str:
    # Telegram trims and tidies white space. The digest is short, so that it gives away next to nothing of the text.
    return hashlib.blake2b("".join(text.split()).encode(errors="replace"), digest_size=4).hexdigest()
