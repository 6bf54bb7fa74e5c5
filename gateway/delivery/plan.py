"""Compares what a chat should show with what it has acknowledged, and names the next call. It changes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from channels.abilities import ToolStatus
from channels.base import Button, Content
from channels.files import StoredFile
from channels.markup.page import Page
from gateway.delivery.screen import Screen
from gateway.delivery.step import FileStep, Step, TextStep, file_key
from gateway.delivery.streaming import begin_native, extend_stream

EMPTY_PAGE = Page("", "", sealed=False)
"""Stands in for the text of a native stream that so far shows only tool calls."""
PLACEHOLDER = Content(None, "…")
"""What a send is repeated with when the reply has turned out to have no text."""


@dataclass(frozen=True, slots=True)
class Desired:
    """What the chat should show now."""

    pages: list[Page]
    text_final: bool = False
    buttons: tuple[Button, ...] = ()
    tools: tuple[ToolStatus, ...] = ()
    files: tuple[StoredFile, ...] = ()
    files_final: bool = False
    """No more files will be attached."""
    keeps_spares: bool = True
    """Spare messages stay until the text is final, because a new attempt may yet grow into them."""
    card_buttons: Mapping[str, tuple[Button, ...]] = field(default_factory=dict)
    """By the card's id."""
    keeps_changing: bool = False
    """Any part of the text may change again at any time, so a correction that cannot be undone waits for the end."""


def next_step(screen: Screen, desired: Desired, now: float) -> Step | None:
    step = _write_pages(screen, desired, now)
    if step or (desired.keeps_spares and not desired.text_final):
        return step
    return _remove_spare_messages(screen, desired) or _write_files(screen, desired)


def _write_pages(screen: Screen, desired: Desired, now: float) -> TextStep | None:
    final = desired.text_final
    pages = desired.pages or ([EMPTY_PAGE] if screen.native == "stream" and desired.tools and not final else [])
    tools = tuple(tool for tool in desired.tools if screen.tools.get(tool.id) != tool)
    start = _pages_done(screen, pages)
    for index, page in enumerate(pages[start:], start):
        last = index == len(pages) - 1
        markup = page.text if screen.takes_markup(index, final=final) else None
        content = Content(markup, page.plain, buttons_for(desired, pages, index), page.rich if markup else "")
        if index >= len(screen.posted):
            # There is only one native draft, so it is kept for the page that is growing.
            if page.sealed or not screen.native or (screen.native == "draft" and not last):
                return TextStep("send", index, content, final=final)
            return begin_native(screen, index, page, content, tools)
        posted = screen.posted[index]
        if posted.stream:
            if step := extend_stream(screen, index, posted.stream, page, tools, now):
                return step
        elif posted.content != content and page is not EMPTY_PAGE:
            return TextStep("edit", index, content, final=final) if screen.editable else TextStep("delete", index)
    return None


def _pages_done(screen: Screen, pages: list[Page]) -> int:
    """How many of the first pages plainly need no call. It is quick, since every draft of a long reply asks."""
    done = 0
    for posted, page in zip(screen.posted, pages[:-1], strict=False):
        shown = posted.content
        if not shown or posted.stream or page.card or shown.buttons:
            break
        if shown.text != page.text or shown.plain != page.plain or shown.rich != page.rich:
            break
        done += 1
    return done


def buttons_for(desired: Desired, pages: list[Page], index: int) -> tuple[Button, ...]:
    """A card's buttons go under its last page, and the reply's under the last page of all."""
    card, last = pages[index].card, index == len(pages) - 1
    if card:
        return desired.card_buttons.get(card, ()) if last or pages[index + 1].card != card else ()
    return desired.buttons if last else ()


def _remove_spare_messages(screen: Screen, desired: Desired) -> TextStep | None:
    posted = screen.posted
    if len(posted) > len(desired.pages):
        return TextStep("stop_stream" if posted[-1].stream else "delete", len(posted) - 1)
    if screen.send_in_doubt and screen.idempotent_sends:
        # Repeating the nonce finds the message that may have been made, which is then spare.
        return TextStep("send", len(posted), posted[-1].content if posted else PLACEHOLDER, final=True)
    return None


def _write_files(screen: Screen, desired: Desired) -> FileStep | None:
    wanted = {file_key(file) for file in desired.files}
    for key, upload in screen.uploads.items():
        if desired.files_final and upload.message and key not in wanted:
            return FileStep("delete", key)
    return next_upload(screen, desired)


def next_upload(screen: Screen, desired: Desired) -> FileStep | None:
    for file in desired.files:
        key = file_key(file)
        if key not in screen.uploads or screen.uploads[key].state == "sending":
            return FileStep("send_file", key, file)
    return None
