"""Turns a reply into the pages and files that the chat should show, within its length limit and its cut. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from channels.files import StoredFile, hash_of
from channels.markup.dialect import Dialect
from channels.markup.page import Page, Segment
from channels.markup.pager import Pager
from config.language import sentence, tr
from gateway.delivery.reply import Reply
from gateway.delivery.step import file_key
from gateway.store.progress import SentFile

SLICE_CHARS = 2000
REASONING_SHARE = 0.1
"""Shown reasoning may take this share of the length limit, on top of the answer."""
HEADING_SHARE = 0.1
"""Pages leave this share of their room for a heading."""
UNSETTLED_PAGES = 2
"""More text can still change this many pages at the end of a reply."""
WHOLE_TEXT_NAME = "reply.md"
TOO_LONG = sentence("This reply is too long for the chat.")
NOT_SENT = {
    "too_large": sentence("{name} was not sent: it is too large for this chat."),
    "forbidden": sentence("{name} was not sent: the bot has no permission to send files here."),
    "unsupported": sentence("{name} was not sent: this chat takes no files."),
    "missing": sentence("{name} was not sent: it is no longer stored."),
    "failed": sentence("{name} was not sent: the upload failed."),
}
FILE_NOTES = "files"
"""The card that holds the notes about files, where they cannot be edited into the last page."""
_LAST_WORD = re.compile(r"\s\S{0,80}\Z")


class Layout:
    def __init__(
        self,
        reply: Reply,
        uploads: Mapping[str, SentFile],
        dialect: Dialect,
        max_chars: int | None,
        by_paragraph: bool,
        heading: Page | None = None,
        *,
        appends: bool = False,
        takes_files: bool = True,
    ) -> None:
        """`heading` is ready markup that goes above the first page. `appends` says that no page can be edited."""
        self._appends = appends
        self._takes_files = takes_files
        self._reply = reply
        self._uploads = uploads
        self._heading = heading
        self._dialect = dialect
        self._max_chars = max_chars
        self._by_paragraph = by_paragraph
        self._scale = 1.0 - HEADING_SHARE if heading else 1.0
        self._pagers: list[tuple[str, Pager]] = []
        """One for each card and each stretch of text between cards, with the card's id."""
        self._paged_chars = 0
        self._past_cut = False
        """The text that has been paged reaches past the cut, so the rest is never looked at."""
        self._whole_text_file: StoredFile | None = None

    def shrink_pages(self) -> None:
        """For when the platform refuses a page that is within the limit that we know."""
        self._scale *= 0.7
        self._pagers = []
        self._paged_chars = 0

    def change_dialect(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._pagers = []
        self._paged_chars = 0

    def page_slice(self) -> bool:
        """Pages one more slice of a flood of text. Gives False when `pages` has little left to do."""
        segments, limit = self._segments(with_status=False), self._reply.page_limit
        size = sum(len(segment.text) for segment in segments)
        self._paged_chars = min(size, self._paged_chars + SLICE_CHARS)
        self._past_cut = False
        if self._paged_chars == size:
            return False
        pages = self._paged(_beginning(segments, self._paged_chars), final=False)
        self._past_cut = limit is not None and len(pages) > limit + UNSETTLED_PAGES
        return not self._past_cut

    def pages(self, *, with_status: bool) -> tuple[list[Page], bool]:
        """Gives the pages, and whether they hold any of the answer and not only notes and reasoning."""
        final, limit = self._reply.text_final, self._reply.page_limit
        segments = self._segments(with_status=with_status)
        has_answer = any(segment.kind == "answer" for segment in segments)
        if self._past_cut:
            segments = _beginning(segments, self._paged_chars)
        pages = self._paged(segments, final=final)
        if pages and (heading := self._heading):
            text, plain = f"{heading.text}\n\n{pages[0].text}", f"{heading.plain}\n\n{pages[0].plain}"
            rich = f"<p>{heading.text}</p>{pages[0].rich}" if pages[0].rich else ""
            pages = [replace(pages[0], text=text, plain=plain, rich=rich), *pages[1:]]
        if limit is None or not final:
            return pages[:limit], has_answer
        files_left_out = len(self.files()) < len(self._all_files())
        stopped = Segment("note", tr("Stopped."))
        if len(pages) > limit or (files_left_out and stopped not in segments):
            pages = pages[:limit] + self._new_pager().pages([stopped], final=True)
        return pages, has_answer

    def files(self) -> tuple[StoredFile, ...]:
        """There are none until the text is final. After a cut, there are only those that were dealt with before."""
        files = self._all_files()
        if self._reply.page_limit is not None:
            files = [file for file in files if self._state(file) != "sending"]
        return tuple(files)

    def made_content(self, file: StoredFile) -> bytes | None:
        """The bytes of the file that holds the whole text, or None for any other file."""
        return _whole_text(self._reply.segments()) if file == self._whole_text_file else None

    def _all_files(self) -> list[StoredFile]:
        if not self._reply.text_final:
            return []
        segments = self._reply.segments()
        fits = self._max_chars is None or sum(len(s.text) for s in segments if _is_text(s)) <= self._max_chars
        if fits or not self._takes_files:
            return self._reply.files
        if not self._whole_text_file:
            content = _whole_text(segments)
            self._whole_text_file = StoredFile(hash_of(content), WHOLE_TEXT_NAME, "text/markdown", len(content))
        return [self._whole_text_file, *self._reply.files]

    def _state(self, file: StoredFile) -> str:
        upload = self._uploads.get(file_key(file))
        return upload.state if upload else "sending"

    def _segments(self, *, with_status: bool) -> list[Segment]:
        segments = self._reply.segments(with_status=with_status)
        if self._max_chars is not None:
            segments = _shortened(segments, self._max_chars)
        if self._appends and self._reply.replaced and segments and not self._reply.text_final:
            # The next text will probably go on where this one ends.
            segments = [*segments[:-1], segments[-1]._replace(growing=True)]
        files, whole = self.files(), self._whole_text_file
        whole_is_lost = whole and (whole not in files or self._state(whole) in NOT_SENT)
        if not self._takes_files or (whole_is_lost and not self._appends):
            segments = [Segment("note", tr(TOO_LONG)) if segment == _see_file() else segment for segment in segments]
        card = FILE_NOTES if self._appends else ""
        refused = [(NOT_SENT[state], file) for file in files if (state := self._state(file)) in NOT_SENT]
        return segments + [Segment("note", tr(words, name=file.name), card=card) for words, file in refused]

    def _paged(self, segments: list[Segment], *, final: bool) -> list[Page]:
        """A card begins a new page, and so does the text after it. Only the last stretch of text can still grow."""
        parts = [(card, list(part)) for card, part in groupby(segments, key=lambda segment: segment.card)]
        if self._appends:
            parts = _with_cards_apart(parts)
        pages: list[Page] = []
        for index, (card, part) in enumerate(parts):
            if index == len(self._pagers) or self._pagers[index][0] != card:
                self._pagers[index:] = [(card, self._new_pager(for_card=bool(card)))]
            own = self._pagers[index][1].pages(part, final=final or bool(card) or index < len(parts) - 1)
            pages += [replace(page, card=card) for page in own] if card else own
        return pages

    def _new_pager(self, *, for_card: bool = False) -> Pager:
        return Pager(self._dialect, by_paragraph=self._by_paragraph and not for_card, scale=self._scale)


def _with_cards_apart(parts: list[tuple[str, list[Segment]]]) -> list[tuple[str, list[Segment]]]:
    """Gives each segment of a card its own pages, so that a card that changes adds only what is new."""
    apart: list[tuple[str, list[Segment]]] = []
    for card, segments in parts:
        apart += [(card, [segment]) for segment in segments] if card else [(card, segments)]
    return apart


def _see_file() -> Segment:
    where = tr("The whole text comes as the file {name}.", name=WHOLE_TEXT_NAME)
    return Segment("note", f"{tr(TOO_LONG)} {where}")


def _is_text(segment: Segment) -> bool:
    return segment.kind in ("answer", "code") and not segment.card


def _whole_text(segments: list[Segment]) -> bytes:
    return "\n\n".join(segment.text for segment in segments if _is_text(segment)).encode(errors="replace")


def _shortened(segments: list[Segment], max_chars: int) -> list[Segment]:
    """Keeps the beginning of the answer, a shorter beginning of the reasoning, and every note and card."""
    room = {"answer": max_chars, "reasoning": int(max_chars * REASONING_SHARE)}
    kept = []
    for segment in segments:
        if segment.kind == "note" or segment.card:
            kept.append(segment)
            continue
        kind = "answer" if _is_text(segment) else "reasoning"
        if len(segment.text) <= room[kind]:
            kept.append(segment)
        elif room[kind] >= 0:
            beginning = _LAST_WORD.sub("", segment.text[: room[kind]])
            if kind == "answer":
                kept += [Segment(segment.kind, beginning), _see_file()]
            else:
                kept.append(Segment(segment.kind, f"{beginning} …"))
        room[kind] -= len(segment.text)
    return kept


def _beginning(segments: list[Segment], chars: int) -> list[Segment]:
    for index, segment in enumerate(segments):
        if chars < len(segment.text):
            return [*segments[:index], segment._replace(text=segment.text[:chars], growing=True)]
        chars -= len(segment.text)
    return segments
