"""Compares what a chat should show with what it has acknowledged, and names the next call. No I/O."""

from dataclasses import dataclass, field
from typing import Literal

from channels.base import Button, Content, Op, ToolStatus
from channels.markup.page import Page

STREAM_LIFE_S = 240.0
"""Slack ends a stream after about five minutes."""
DRAFT_LIFE_S = 20.0
"""Telegram drops a native draft 30 s after its last update."""
EMPTY_PAGE = Page("", "", sealed=False)


@dataclass(slots=True)
class Stream:
    text: str | None
    """What was acknowledged, or None when that is not known."""
    expires_at: float = 0.0


@dataclass(slots=True)
class Posted:
    id: str
    content: Content | None = None
    """What was acknowledged, or None when that is not known."""
    stream: Stream | None = None
    """Set while it is an open stream."""


@dataclass(frozen=True, slots=True)
class Step:
    op: Op
    index: int
    content: Content | None = None
    """What the message shows afterwards, where that is a whole page."""
    text: str = ""
    """What a stream gains."""
    tools: tuple[ToolStatus, ...] = ()


@dataclass(frozen=True, slots=True)
class Desired:
    pages: list[Page]
    final: bool
    buttons: tuple[Button, ...] = ()
    tools: tuple[ToolStatus, ...] = ()


@dataclass(slots=True)
class Screen:
    """One reply's messages, as far as the platform has acknowledged them."""

    posted: list[Posted] = field(default_factory=list)
    native: Literal["draft", "stream"] | None = None
    draft: Content | None = None
    draft_expires_at: float = 0.0
    tools: dict[str, ToolStatus] = field(default_factory=dict)
    plain: set[int] = field(default_factory=set)
    """Pages whose markup was refused."""

    def next_step(self, desired: Desired, now: float) -> Step | None:
        pages = desired.pages or ([EMPTY_PAGE] if self.native == "stream" and desired.tools else [])
        for index, page in enumerate(pages):
            last = index == len(pages) - 1
            buttons = desired.buttons if last and not desired.final else ()
            content = Content(None if index in self.plain else page.text, page.plain, buttons)
            tools = tuple(tool for tool in desired.tools if self.tools.get(tool.id) != tool)
            if index >= len(self.posted):
                # There is only one native draft, so it is kept for the page that is growing.
                whole = page.sealed or not self.native or (self.native == "draft" and not last)
                return Step("send", index, content) if whole else self._begin_native(index, page, content, tools)
            posted = self.posted[index]
            if posted.stream:
                if step := self._extend(index, posted.stream, page, tools, now):
                    return step
            elif posted.content != content and page is not EMPTY_PAGE:
                return Step("edit", index, content)
        # Spare messages stay until the end, because a new attempt may yet grow into them.
        if desired.final and len(self.posted) > len(pages):
            return Step("stop_stream" if self.posted[-1].stream else "delete", len(self.posted) - 1)
        return None

    def deadline(self) -> float | None:
        """When a native draft or stream must be given up, if nothing happens before."""
        expiries = [posted.stream.expires_at for posted in self.posted if posted.stream]
        if self.draft and self.native:
            expiries.append(self.draft_expires_at)
        return min(expiries, default=None)

    def _begin_native(self, index: int, page: Page, content: Content, tools: tuple[ToolStatus, ...]) -> Step | None:
        if self.native == "draft":
            draft = Content(content.text, content.plain)
            return Step("draft", index, draft) if draft != self.draft else None
        text = page.text[: page.settled]
        return Step("start_stream", index, text=text, tools=tools) if text.strip() or tools else None

    def _extend(self, index: int, stream: Stream, page: Page, tools: tuple[ToolStatus, ...], now: float) -> Step | None:
        if stream.text is None or not self.native or now >= stream.expires_at or not page.text.startswith(stream.text):
            return Step("stop_stream", index)
        if page.sealed:
            return Step("stop_stream", index, Content(page.text, page.plain), page.text[len(stream.text) :], tools)
        text = page.text[len(stream.text) : page.settled]
        text = text if text.strip() else ""
        return Step("append_stream", index, text=text, tools=tools) if text or tools else None
