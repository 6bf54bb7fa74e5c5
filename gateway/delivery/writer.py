"""The only code that writes a reply: it decides when the next call is due, until the chat shows the reply."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass, replace

import structlog

from channels.base import Op
from channels.errors import ChannelError, Forbidden, Misconfigured, RetryAfter, TooLong
from channels.inbound import Route
from channels.markup.page import Segment
from channels.markup.pager import Pager
from config.schema.channels import StreamMode
from gateway import metrics
from gateway.delivery.budget import Priority, for_opening
from gateway.delivery.calls import Calls, Save
from gateway.delivery.outlet import Outlet
from gateway.delivery.plan import Desired, Step
from gateway.delivery.reply import Reply
from gateway.delivery.typing import Typing
from gateway.store.progress import Progress

MAX_BACKOFF_S = 15.0
MAX_REFUSALS = 8
GLANCE_S = 0.1
"""While changes bring nothing to write, the reply is rendered at most this often."""
SLICE_CHARS = 2000
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Style:
    mode: StreamMode = "off"
    draft_interval_s: float = 1.0
    message_delay_s: float = 0.0
    answering: bool = False
    """A model is at work, so typing is shown and the platform's own streaming may be used."""
    give_up_s: float = 3600.0
    """How long a platform may fail without a break."""
    resumed: bool = False
    """An earlier process may have begun this reply."""


class Writer:
    def __init__(
        self, outlet: Outlet, route: Route, reply: Reply, style: Style, delivery_id: str, progress: Progress, save: Save
    ) -> None:
        self.first_words_at: float | None = None
        self._loop = asyncio.get_running_loop()
        self._outlet, self._channel, self._route = outlet, outlet.channel, route
        self._reply, self._style, self._drafts = reply, style, style.mode == "partial"
        self._calls = Calls(outlet, route, delivery_id, progress, save)
        self._screen = self._calls.screen
        self._screen.native = self._channel.native(route) if self._drafts and style.answering else None
        self._typing = Typing(outlet, route, reply, drafts=self._drafts)
        self._scale = 1.0
        self._pager, self._paged = self._new_pager(), 0
        self._wake = asyncio.Event()
        self._idle = False
        self._urgent_change = False
        self._changed_at: float | None = None
        self._planned_change_at: float | None = None
        self._has_words = False
        self._page_count = 0
        self._written_at = self._loop.time()
        self._next_draft_at = self._next_send_at = 0.0
        self._failures = self._refusals = 0
        self._failing_since = 0.0
        reply.watcher = self._on_change

    @property
    def has_posted(self) -> bool:
        return bool(self._screen.posted)

    async def run(self) -> bool:
        """Gives True once the chat shows the final reply, and False when it never can."""
        delivered = True
        typing = asyncio.create_task(self._typing.run()) if self._style.answering else None
        try:
            with ExitStack() as stack:
                if self._drafts:
                    final_op: Op = "stop_stream" if self._screen.native == "stream" else "edit"
                    stack.enter_context(self._outlet.budget.reserve(self._channel.limits(final_op, self._route)))
                await self._converge()
        except Forbidden as error:
            log.error("reply not delivered", cause=str(error))
            delivered = False
        finally:
            if typing:
                typing.cancel()
        await self._typing.clear(left_behind=self._calls.stream_lost or self._style.resumed)
        return delivered

    async def _converge(self) -> None:
        looks_in_vain = 0
        while True:
            await self._page_ahead()
            if step := self._plan():
                looks_in_vain = 0
                await self._attempt(step)
            elif self._reply.final:
                return
            else:
                looks_in_vain += 1
                if looks_in_vain > 3:
                    await self._wait(self._loop.time() + GLANCE_S)
                if self._changed_at is None:
                    await self._wait(self._screen.deadline(), any_change=True)

    async def _page_ahead(self) -> None:
        """Hands a flood of text to the pager in slices, and after each leaves as much time to other chats."""
        while self._style.mode != "off" or self._reply.final:
            segments = self._reply.segments()
            size = sum(len(segment.text) for segment in segments)
            self._paged = min(size, self._paged + SLICE_CHARS)
            if self._paged == size:
                return
            began_at = self._loop.time()
            self._pager.pages(_beginning(segments, self._paged), final=False)
            await asyncio.sleep(self._loop.time() - began_at)

    def _plan(self) -> Step | None:
        screen, now = self._screen, self._loop.time()
        self._planned_change_at = self._planned_change_at or self._changed_at
        self._changed_at, self._urgent_change = None, False
        if screen.native == "draft" and (
            self._reply.running_tools or (screen.draft and now >= screen.draft_expires_at)
        ):
            screen.native = None
        desired = self._desired()
        step = screen.next_step(desired, now)
        if step and step.op == "start_stream" and not self._has_room(step):
            screen.native = None
            return self._plan()
        if step and step.op == "stop_stream" and step.text and not self._has_room(step):
            # The text need not wait for the scarcer slot.
            return replace(step, op="append_stream", content=None)
        if not step and desired.final and self._calls.send_in_doubt and self._channel.idempotent_sends:
            # Repeating the nonce finds the message that may have been made, which is then spare.
            return Step("send", len(screen.posted), screen.posted[-1].content) if screen.posted else None
        if not step:
            self._planned_change_at = None
        return step

    def _desired(self) -> Desired:
        reply = self._reply
        if self._style.mode == "off" and not reply.final:
            return Desired([], final=False)
        streams = self._screen.native == "stream"
        segments = reply.segments(with_status=self._drafts and not streams)
        pages = self._pager.pages(segments, final=reply.final)
        if not self._drafts:
            pages = [page for page in pages if page.sealed]
        self._has_words = any(segment.kind == "answer" for segment in segments)
        self._page_count = len(pages)
        buttons = reply.buttons if self._drafts and self._channel.supports_buttons else ()
        return Desired(pages, reply.final, buttons, tuple(reply.tools.values()) if streams else ())

    def _priority(self) -> Priority:
        nothing_shown = not self._screen.posted and not self._screen.draft
        first_words = self._has_words and self.first_words_at is None
        urgent = self._reply.final or not self._drafts or nothing_shown or first_words
        return Priority.URGENT if urgent else Priority.DRAFT

    def _due_at(self, step: Step) -> float:
        if step.op in ("send", "start_stream"):
            return self._next_send_at
        paced = step.op in ("edit", "draft", "append_stream") and self._priority() is Priority.DRAFT
        return self._next_draft_at if paced else 0.0

    async def _attempt(self, step: Step) -> None:
        if self._loop.time() < (due_at := self._due_at(step)):
            return await self._wait(due_at)
        try:
            written = await self._write_in_slot(step)
        except ChannelError as error:
            return await self._back_off(step, error)
        if written and written.index == self._page_count - 1 and self._priority() is Priority.DRAFT:
            # Caught up, so nothing is rendered until the next draft is due.
            await self._wait(self._next_draft_at)
        return None

    async def _write_in_slot(self, step: Step) -> Step | None:
        priority, queued_at = self._priority(), self._loop.time()
        limits = self._channel.limits(step.op, self._route)
        if step.op == "send" and self._drafts and not self._reply.final:
            limits = for_opening(limits, self._channel.limits("edit", self._route))
        with self._outlet.budget.slot(limits, priority, self._written_at, self._wake.set) as slot:
            if not slot.granted:
                await self._wait(None)
                if slot.granted:
                    await self._page_ahead()
                # The reply has grown meanwhile: write the newest text, if it still takes this kind of call.
                newest = self._plan() if slot.granted else None
                if not newest or newest.op != step.op:
                    return None
                step = newest
                metrics.BUDGET_WAIT.labels(self._channel.name).observe(self._loop.time() - queued_at)
            slot.spent = True
            self._written_at = self._loop.time()
            self._next_draft_at = self._written_at + self._style.draft_interval_s
            await self._calls.make(step)
        self._written(step)
        return step

    def _written(self, step: Step) -> None:
        now = self._loop.time()
        self._failures = self._refusals = 0
        if step.op == "send":
            self._typing.interrupted()
            self._next_send_at = now + self._style.message_delay_s if self._style.mode == "multi_message" else 0.0
        if self._has_words and self.first_words_at is None:
            self.first_words_at = now
        if self._planned_change_at is not None and self._drafts:
            self._outlet.lag_s = now - self._planned_change_at
            metrics.DRAFT_LAG.labels(self._channel.name).observe(self._outlet.lag_s)
        self._planned_change_at = None

    async def _back_off(self, step: Step, error: ChannelError) -> None:
        if isinstance(error, RetryAfter):
            return await asyncio.sleep(max(error.seconds, GLANCE_S))
        if isinstance(error, Forbidden) and step.op != "delete":
            raise error
        log.warning("write failed", op=step.op, kind=type(error).__name__, cause=str(error))
        if not self._failures:
            self._failing_since = self._loop.time()
        self._failures += 1
        self._refusals += not error.transient and not isinstance(error, Misconfigured)
        if self._refusals > MAX_REFUSALS or self._loop.time() - self._failing_since > self._style.give_up_s:
            raise Forbidden(f"gave up after {self._failures} failures: {error}")
        if isinstance(error, TooLong) and step.op in ("send", "edit"):
            self._scale *= 0.7
            self._pager, self._paged = self._new_pager(), 0
        if self._failures > 1:
            await asyncio.sleep(min(MAX_BACKOFF_S, 0.1 * 2 ** min(self._failures, 10)))
        return None

    def _has_room(self, step: Step) -> bool:
        return self._outlet.budget.has_room(self._channel.limits(step.op, self._route))

    def _new_pager(self) -> Pager:
        return Pager(self._channel.dialect, by_paragraph=self._style.mode == "multi_message", scale=self._scale)

    def _on_change(self, urgent: bool) -> None:
        if self._changed_at is None:
            self._changed_at = self._loop.time()
        if self._reply.final:
            # Markup that was refused half-written gets one more try when it is whole.
            self._screen.plain.clear()
        self._urgent_change |= urgent
        if urgent or self._idle:
            self._wake.set()

    async def _wait(self, until: float | None, *, any_change: bool = False) -> None:
        """Ends early on an urgent change or a granted slot."""
        if self._urgent_change:
            return
        self._wake.clear()
        self._idle = any_change and self._style.mode != "off"
        timer = None if until is None else self._loop.call_at(until + 0.001, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            self._idle = False
            if timer:
                timer.cancel()


def _beginning(segments: list[Segment], chars: int) -> list[Segment]:
    for index, segment in enumerate(segments):
        if chars < len(segment.text):
            return [*segments[:index], Segment(segment.kind, segment.text[:chars], growing=True)]
        chars -= len(segment.text)
    return segments
