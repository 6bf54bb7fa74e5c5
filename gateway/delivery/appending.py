"""The screen and the plan for a platform that cannot edit or delete, where a reply can only be added to.

The record holds a digest of each page that the chat has. A page is sent once it is sealed. If a page that was sent
no longer belongs to the reply, as after a retry or a crash that made the model write something else, a correction says
so and the reply goes on from the first page that differs. The parts of a card are never taken back: each is said once,
so an approval's outcome simply follows its request.

A send whose outcome is unknown is made again. So a crash repeats at most the one message that was under way.
"""

import hashlib
from dataclasses import replace
from typing import Any

from channels.base import Channel, Content
from channels.errors import ChannelError, OutcomeUnknown
from channels.markup.page import Page, Segment
from channels.markup.pager import Pager
from config.language import sentence, tr
from gateway.delivery.plan import Desired, buttons_for, next_upload
from gateway.delivery.screen import Screen
from gateway.delivery.step import Step, TextStep
from gateway.store.progress import Appended, Progress

STARTING_AGAIN = sentence("Please disregard my answer so far. What follows replaces it.")
CORRECTION = sentence("Correction: what follows replaces the last part of my answer so far.")
WITHDRAWN = sentence("Please disregard the last part of my answer.")
_CORRECTION_OWED = "?"
"""Stands in the record for a page that matches none, until the correction is known to have arrived."""


class AppendOnlyScreen(Screen):
    def __init__(self, channel: Channel[Any], progress: Progress) -> None:
        super().__init__(channel, replace(progress, messages=(), streams=()), native=None)
        self.appended = progress.appended
        self.dialect = channel.dialect

    @property
    def progress(self) -> Progress:
        return replace(super().progress, appended=self.appended)

    @property
    def text_count(self) -> int:
        return len(self.appended.pages) + len(self.appended.card_parts)

    def progress_during(self, step: TextStep) -> Progress:
        return replace(super().progress_during(step), appended=self._if_unanswered(step))

    def created(self, step: TextStep, message_id: str, now: float) -> None:
        before = self.appended
        if step.keeps is not None:
            self.appended = replace(before, pages=before.pages[: step.keeps], in_doubt="")
        elif step.of_card:
            self.appended = replace(before, card_parts=(*before.card_parts, step.digest))
        else:
            self.appended = replace(before, pages=(*before.pages, step.digest), in_doubt="")
        self.forget_unanswered()
        self.sends += 1

    def failed(self, step: TextStep, error: ChannelError) -> None:
        if isinstance(error, OutcomeUnknown):
            self.appended = self._if_unanswered(step)
        super().failed(step, error)

    def _if_unanswered(self, step: TextStep) -> Appended:
        if step.keeps is not None:
            return replace(self.appended, pages=self.appended.pages[: step.keeps], in_doubt=_CORRECTION_OWED)
        return self.appended if step.of_card else replace(self.appended, in_doubt=step.digest)


def next_append(screen: AppendOnlyScreen, desired: Desired) -> Step | None:
    record = screen.appended
    maybe_shown = (*record.pages, record.in_doubt) if record.in_doubt else record.pages
    matching = 0
    for index, page in enumerate(desired.pages):
        digest = _digest(page)
        if page.card:
            if digest not in record.card_parts:
                return _send(screen, desired, index, page)
            continue
        if matching < len(maybe_shown) and maybe_shown[matching] != digest:
            if desired.keeps_changing:
                return None
            return _correction(screen, desired, index, CORRECTION if matching else STARTING_AGAIN, matching)
        if matching == len(record.pages):
            return _send(screen, desired, index, page)
        matching += 1
    if not desired.text_final:
        return None
    if matching < len(maybe_shown):
        return _correction(screen, desired, len(desired.pages), WITHDRAWN, matching)
    return next_upload(screen, desired)


def _send(screen: Screen, desired: Desired, index: int, page: Page) -> TextStep:
    final = desired.text_final
    markup = page.text if screen.takes_markup(index, final=final) else None
    content = Content(markup, page.plain, buttons_for(desired, desired.pages, index) if page.card else ())
    return TextStep("send", index, content, final=final, digest=_digest(page), of_card=bool(page.card))


def _correction(screen: AppendOnlyScreen, desired: Desired, index: int, words: str, keeps: int) -> TextStep:
    page = Pager(screen.dialect).pages([Segment("note", tr(words))], final=True)[0]
    return replace(_send(screen, desired, index, page), keeps=keeps)


def _digest(page: Page) -> str:
    return hashlib.blake2b(f"{page.card}\n{page.plain}".encode(errors="replace"), digest_size=6).hexdigest()
