"""The line that tells the model where a passage is from. The stored result of a tool is read back by the same line."""

import re
from collections.abc import Iterator

from gateway.knowledge.passages import Hit
from providers.messages import Message, ToolResultMessage

_LABEL = re.compile(r"^\[Source: ([^/\n]+)/(.+?)#(\d{1,9})(?: \| (.*))?\]\n", re.MULTILINE)


def labelled(hit: Hit) -> str:
    place = f" | {hit.place}" if hit.place else ""
    # A document must not be able to pass a part of itself off as another one.
    text = re.sub(r"(?m)^\[Source: ", "[ Source: ", hit.text)
    return f"[Source: {hit.folder}/{hit.path}#{hit.number}{place}]\n{text}"


def hits_in(message: Message) -> Iterator[Hit]:
    """The passages that it gave the model, if it is a result of the knowledge tools."""
    if isinstance(message, ToolResultMessage) and message.tool_name in ("knowledge_search", "knowledge_read"):
        parts = _LABEL.split(message.text)[1:]
        for folder, path, number, place, text in zip(*(parts[start::5] for start in range(5)), strict=True):
            yield Hit(folder, path, int(number), place or "", text)
