"""The steps of a reply that the platform streams in its own way. A page that is sealed goes back to `plan.py`."""

from channels.abilities import ToolStatus
from channels.base import Content
from channels.markup.page import Page
from gateway.delivery.screen import Screen, Stream
from gateway.delivery.step import TextStep


def begin_native(
    screen: Screen, index: int, page: Page, content: Content, tools: tuple[ToolStatus, ...]
) -> TextStep | None:
    if screen.native == "draft":
        draft = Content(content.text, content.plain)
        return TextStep("draft", index, draft) if draft != screen.draft else None
    text = page.text[: page.settled]
    return TextStep("start_stream", index, text=text, tools=tools) if text.strip() or tools else None


def extend_stream(
    screen: Screen, index: int, stream: Stream, page: Page, tools: tuple[ToolStatus, ...], now: float
) -> TextStep | None:
    if stream.text is None or not screen.native or now >= stream.expires_at or not page.text.startswith(stream.text):
        return TextStep("stop_stream", index)
    if page.sealed:
        return TextStep("stop_stream", index, Content(page.text, page.plain), page.text[len(stream.text) :], tools)
    text = page.text[len(stream.text) : page.settled]
    text = text if text.strip() else ""
    return TextStep("append_stream", index, text=text, tools=tools) if text or tools else None
