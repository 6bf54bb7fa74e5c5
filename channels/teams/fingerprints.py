"""Tells whether a message that Graph gives is the one that an activity made. No I/O.

Teams takes Markdown and Graph gives HTML, and a card comes back as rewritten JSON. So only the letters and digits that
a person sees are compared.
"""

import hashlib
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from channels.teams.cards import ADAPTIVE_CARD
from channels.teams.inbound import text_of_html
from config.payloads import Json, parse

_MARKDOWN = MarkdownIt("commonmark")


def of_activity(activity: Json) -> str:
    """Empty if it shows no words."""
    cards = [each["content"] for each in activity.get("attachments", ())]
    text = activity.get("text", "")
    return _digest(text if activity.get("textFormat") == "plain" else text_of_html(_MARKDOWN.render(text)), cards)


def of_message(message: Json) -> str:
    body, attached = message.get("body") or {}, message.get("attachments") or ()
    text = body.get("content") or ""
    cards = [parse(each.get("content") or "{}") for each in attached if each.get("contentType") == ADAPTIVE_CARD]
    return _digest(text_of_html(text) if body.get("contentType") == "html" else text, cards)


def _digest(text: str, cards: list[Json]) -> str:
    letters = re.sub(r"[\W_]+", "", "".join([text, *(words for card in cards for words in _words(card))]))
    return letters and hashlib.sha256(letters.encode()).hexdigest()[:24]


def _words(element: Json) -> Iterator[str]:
    yield element.get("text") or element.get("title") or ""
    for key in ("body", "inlines", "actions"):
        for child in element.get(key) or ():
            # A run of text with no style may be written as a bare string.
            yield from [child] if isinstance(child, str) else _words(child)
