"""The only code that writes a reply. It decides when the next call is due, until the chat shows the reply.

The writer keeps no queue of things to send. On each round it asks the layout what the chat should show now, has the
plan compare that with the screen (what the platform has acknowledged), and gets the one call that brings the two
closer. It waits until that call is due and the bot's budget grants a slot, plans again so that the newest text goes
out, and hands the call to the caller. If the call fails, the screen is corrected and the next round plans from there.
So a long reply, a retry, a stop and a restart need no code of their own: each is only a difference to close.

Between rounds the writer sleeps. A granted slot wakes it, and so does an urgent change to the reply, such as its first
words or its end. Any other change wakes it only if it had nothing left to write.
"""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import structlog

from channels.abilities import SendsFiles, native_way
from channels.base import Channel, Op
from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    NoLongerPrivate,
    RetryAfter,
    StoppedInChat,
    TooLong,
)
from channels.files import StoredFile
from channels.inbound import Route
from channels.markup.dialect import defuse
from channels.markup.page import Page
from config.schema.channels import StreamMode
from gateway import metrics
from gateway.delivery.appending import AppendOnlyScreen, next_append
from gateway.delivery.budget import Priority, for_opening, portion
from gateway.delivery.caller import Caller, Load, Save
from gateway.delivery.cpu import Rest
from gateway.delivery.finder import Finder
from gateway.delivery.layout import NOT_SENT, Layout
from gateway.delivery.outlet import Outlet
from gateway.delivery.plan import Desired, next_step
from gateway.delivery.reply import Reply
from gateway.delivery.retrying import pause_s
from gateway.delivery.screen import REFUSALS, Screen
from gateway.delivery.step import FileStep, Step, TextStep
from gateway.delivery.strays import Strays
from gateway.delivery.typing import Typing
from gateway.job import BACKGROUND_SHARE
from gateway.store.progress import Progress

MAX_BACKOFF_S = 15.0
MAX_REFUSALS = 8
MAX_EMPTY_ROUNDS = 3
MIN_PAUSE_S = 0.1
"""The least wait after a 429, and between rounds once more than `MAX_EMPTY_ROUNDS` found nothing to write."""
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Style:
    mode: StreamMode = "off"
    draft_interval_s: float = 1.0
    message_delay_s: float = 0.0
    answering: bool = False
    """A model is at work, so typing is shown and the platform's own streaming may be used."""
    quiet: bool = False
    """The reply may turn out not to be needed, so nothing is shown before its text is final or it has a card."""
    give_up_s: float = 3600.0
    """How long a platform may fail without a break."""
    resumed: bool = False
    """An earlier process may have begun this reply."""
    max_chars: int | None = None
    """Of a longer reply the chat shows this much, and the whole text comes as a file."""
    resends: bool = True
    """A message that has been deleted is sent again. Otherwise the reply is given up."""
    party: str = ""
    """Whose share of the budget it spends. Without one, the reply is a party of its own."""
    background: bool = False
    """It comes from a schedule or an API client, so nobody is waiting for it in the chat."""
    aside: bool = False
    """It is a notice that nobody asked for."""


async def _no_files(file: StoredFile) -> bytes:
    raise LookupError(file.blob)


async def _load(layout: Layout, load_stored: Load, file: StoredFile) -> bytes:
    return layout.made_content(file) or await load_stored(file)


def _mentions(channel: Channel[Any], route: Route) -> Page | None:
    text = " ".join(map(channel.mention, route.mentions)).strip()
    names = ", ".join(person.name or person.id for person in route.mentions)
    return Page(text, defuse(channel.dialect.pings, names)) if text else None


class Writer:
    def __init__(
        self,
        outlet: Outlet,
        route: Route,
        reply: Reply,
        style: Style,
        delivery_id: str,
        progress: Progress,
        save: Save,
        load: Load = _no_files,
        strays: Strays | None = None,
    ) -> None:
        self.first_words_at: float | None = None
        self.failure = ""
        """Why the chat can never show the reply, once that is known."""
        self.timed_out = False
        """The failure is a long outage, and not the chat's refusal."""
        self.held_back = False
        """The failure is that the chat is no longer private."""
        self.stopped_in_chat = False
        """Somebody pressed the platform's own Stop button, so the chat keeps what it showed then."""
        self._loop = asyncio.get_running_loop()
        self._outlet = outlet
        self._channel = outlet.channel
        self._route = route
        self._reply = reply
        self._style = style
        self._party = style.party or delivery_id
        self._drafts = style.mode == "partial"
        native = native_way(self._channel, route) if self._drafts and style.answering and not route.mentions else None
        appends = not self._channel.supports_draft_updates
        self._screen = AppendOnlyScreen(self._channel, progress) if appends else Screen(self._channel, progress, native)
        if not style.resends:
            self._screen.give_up_resending()
        # Pages that cannot be edited must end at the same places after a restart, whether or not the text streams then.
        by_paragraph = (self._channel.settings.mode if appends else style.mode) == "multi_message"
        uploads, heading = self._screen.uploads, _mentions(self._channel, route)
        dialect = self._channel.rich_dialect or self._channel.dialect
        self._layout = Layout(
            reply,
            uploads,
            dialect,
            style.max_chars,
            by_paragraph,
            heading,
            appends=appends,
            takes_files=isinstance(self._channel, SendsFiles),
        )
        self._caller = Caller(
            outlet, route, self._screen, delivery_id, save, partial(_load, self._layout, load), strays
        )
        self.trail = self._caller.trail
        self._finder = Finder(outlet, route, self._screen, self._caller)
        self._typing = Typing(outlet, route, reply, drafts=self._drafts)
        self._rest = Rest(outlet.cpu)

        # What ends a wait.
        self._wake = asyncio.Event()
        self._wake_on_any_change = False
        self._urgent_change = self._in_doubt = False
        # When the oldest change came that no round has seen, and the oldest that was seen and not yet written.
        self._unseen_since: float | None = None
        self._unwritten_since: float | None = None
        # What the latest round found.
        self._has_answer = self._converged = False
        self._pages: list[Page] = []
        # Pacing.
        self._written_at = self._loop.time()
        self._next_draft_at = self._next_send_at = 0.0
        # The failures since the last call that succeeded.
        self._failures = self._refusals = 0
        self._failing_since = 0.0
        reply.watcher = self._on_change

    @property
    def message_count(self) -> int:
        """How many messages, with text or a file, the chat has of this reply."""
        return self._screen.message_count

    @property
    def lost_a_file(self) -> bool:
        return any(upload.state in NOT_SENT for upload in self._screen.uploads.values())

    def doubt(self) -> bool:
        """Has every message written again. False if it is too late for that, because the last write has been made."""
        self._in_doubt = True
        self._on_change(urgent=True)
        return not self._converged

    def begin_rest(self, on_end: Callable[[], None]) -> bool:
        """Whether the model's stream may rest now. It never does while the chat is waiting for first words."""
        return (self._has_answer or self._style.mode == "off") and self._rest.begin(on_end)

    async def run(self) -> bool:
        """Gives True once the chat shows the final reply, and False when it never can."""
        await self._keep_quiet()
        delivered = True
        typing = asyncio.create_task(self._typing.run()) if self._style.answering else None
        try:
            with ExitStack() as stack:
                if self._drafts:
                    final_op: Op = "stop_stream" if self._screen.native == "stream" else "edit"
                    stack.enter_context(self._outlet.budget.reserve(self._channel.limits(final_op, self._route)))
                await self._converge()
        except StoppedInChat:
            self.stopped_in_chat = self._converged = True
        except Forbidden as error:
            log.error("reply not delivered", cause=str(error))
            delivered, self.failure = False, str(error)
            self.held_back = isinstance(error, NoLongerPrivate)
        finally:
            if typing:
                typing.cancel()
        await self._caller.search_for_strays()
        await self._typing.clear(left_behind=self._screen.stream_lost or self._style.resumed)
        return delivered

    async def _keep_quiet(self) -> None:
        while self._style.quiet and not (self._reply.text_final or self._reply.cards or self._reply.will_speak):
            self._urgent_change = False
            await self._wait(None)
            # The time spent here is no lag.
            self._unseen_since = self._loop.time()

    async def _converge(self) -> None:
        # The progress to start from may be that of another delivery, whose answer this one replaces.
        await self._caller.store_screen()
        empty_rounds = 0
        while True:
            await self._finder.find_unanswered()
            await self._give_way()
            if step := await self._plan():
                empty_rounds = 0
                await self._attempt(step)
            elif self._reply.final:
                self._converged = True
                return
            else:
                empty_rounds += 1
                if empty_rounds > MAX_EMPTY_ROUNDS:
                    await self._wait(self._loop.time() + MIN_PAUSE_S)
                if self._unseen_since is None:
                    await self._wait(self._screen.deadline(), any_change=True)

    async def _give_way(self) -> None:
        """A draft waits for its turn at the CPU, unless the reply becomes urgent meanwhile."""
        if self._priority() is Priority.DRAFT:
            await self._rest.interrupt()
            self._outlet.cpu.defer(self._wake.set)
            await self._wait(None)

    async def _plan(self) -> Step | None:
        await self._page_ahead()
        screen, now = self._screen, self._loop.time()
        self._unwritten_since = self._unwritten_since or self._unseen_since
        self._unseen_since = None
        self._urgent_change = False
        if self._in_doubt:
            # Not sooner, because the answer to a call that was under way would make its message seem known again.
            self._in_doubt = False
            screen.doubt()
        if screen.native == "draft" and (self._reply.running_tools or screen.draft_expired(now)):
            screen.give_up_native()
        if self._reply.needs_edits:
            # A stream has no status line, and would be stopped above a card with its tools still shown as running.
            screen.give_up_native()
        desired = self._desired()
        step = next_append(screen, desired) if isinstance(screen, AppendOnlyScreen) else next_step(screen, desired, now)
        if step and step.op == "start_stream" and not self._has_room(step):
            screen.give_up_native()
            step = next_step(screen, self._desired(), now)
        if isinstance(step, TextStep) and step.op == "stop_stream" and step.text and not self._has_room(step):
            # Stopping has the tighter limit, and the text need not wait for it.
            return replace(step, op="append_stream", content=None)
        if not step:
            self._unwritten_since = None
        return step

    async def _page_ahead(self) -> None:
        """Pages a flood of text in slices, and after each slice leaves as much time to other chats as it took."""
        while self._style.mode != "off" or self._reply.text_final or self._reply.cards:
            began_at = self._loop.time()
            if not self._layout.page_slice():
                return
            await asyncio.sleep(self._loop.time() - began_at)

    def _desired(self) -> Desired:
        reply = self._reply
        holds_text = not reply.text_final and (
            self._style.mode == "off" or (self._drafts and self._outlet.is_crowded(self._route))
        )
        if holds_text and not reply.cards:
            return Desired([])
        drafts, streams = self._drafts and self._screen.editable, self._screen.native == "stream"
        pages, self._has_answer = self._layout.pages(with_status=drafts and not streams)
        if not drafts:
            pages = [page for page in pages if page.sealed]
        while holds_text and pages and not pages[-1].card:
            # A card cannot wait for the end, and the text above it has to go first.
            pages.pop()
        self._pages = pages
        buttons = reply.buttons if drafts and self._channel.supports_buttons and not reply.text_final else ()
        tools = tuple(reply.tools.values()) if streams else ()
        keeps_spares = not (drafts and reply.replaced)
        cards = reply.cards.values() if self._channel.supports_buttons else ()
        card_buttons = {card.id: card.buttons + (buttons if card.status else ()) for card in cards}
        files = self._layout.files()
        keeps_changing = reply.replaced and not reply.text_final
        return Desired(
            pages, reply.text_final, buttons, tools, files, reply.final, keeps_spares, card_buttons, keeps_changing
        )

    def _priority(self) -> Priority:
        if self._style.aside:
            return Priority.NOTICE
        nothing_shown = not self._screen.text_count and not self._screen.draft
        first_words = self._has_answer and self.first_words_at is None
        new_card = not self._reply.shown_cards.issuperset(self._reply.cards)
        urgent = self._reply.text_final or not self._drafts or nothing_shown or first_words or new_card
        return Priority.URGENT if urgent else Priority.DRAFT

    def _due_at(self, step: Step) -> float:
        if step.op in ("send", "start_stream"):
            return self._next_send_at
        paced = step.op in ("edit", "draft", "append_stream") and self._priority() is Priority.DRAFT
        return self._next_draft_at if paced else 0.0

    async def _attempt(self, step: Step) -> None:
        if self._loop.time() < (due_at := self._due_at(step)):
            return await self._wait(due_at)
        size = step.file.size if isinstance(step, FileStep) and step.file else 0
        uploading = self._outlet.uploading(size, self._route.chat, background=self._style.background)
        try:
            async with uploading if step.op == "send_file" else nullcontext():
                written = await self._write_in_slot(step)
        except ChannelError as error:
            return await self._back_off(step, error)
        caught_up = isinstance(written, TextStep) and written.index == len(self._pages) - 1
        if caught_up and self._priority() is Priority.DRAFT:
            # There is no point in rendering anything until the next draft is due.
            await self._wait(self._next_draft_at)
        return None

    async def _write_in_slot(self, step: Step) -> Step | None:
        priority, queued_at = self._priority(), self._loop.time()
        limits = self._channel.limits(step.op, self._route)
        if step.op == "send" and self._drafts and not self._reply.text_final:
            limits = for_opening(limits, self._channel.limits("edit", self._route))
        if self._style.background:
            limits = [*limits, *portion(limits, "background", BACKGROUND_SHARE)]
        with self._outlet.budget.slot(limits, priority, self._written_at, self._wake.set, self._party) as slot:
            if not slot.granted or self._urgent_change:
                if not slot.granted:
                    await self._wait(None)
                    await self._rest.interrupt()
                # The reply has changed meanwhile: write the newest text, if it still takes this kind of call.
                newest = await self._plan() if slot.granted else None
                if not newest or newest.op != step.op:
                    return None
                step = newest
                metrics.BUDGET_WAIT.labels(self._channel.name).observe(self._loop.time() - queued_at)
            slot.spent = True
            self._written_at = self._loop.time()
            interval_s = self._style.draft_interval_s * self._outlet.draft_slowdown(self._route.chat)
            self._next_draft_at = self._outlet.cpu.on_beat(self._written_at + interval_s)
            await self._caller.perform(step)
        self._written(step)
        return step

    def _written(self, step: Step) -> None:
        now = self._loop.time()
        self._failures = self._refusals = 0
        if step.op == "send":
            self._typing.interrupted()
            self._next_send_at = now + self._style.message_delay_s if self._style.mode == "multi_message" else 0.0
        if isinstance(step, TextStep) and step.op in ("send", "edit"):
            written, rest = self._pages[: step.index + 1], self._pages[step.index + 1 :]
            self._reply.shown_cards |= {page.card for page in written} - {page.card for page in rest} - {""}
        if self._has_answer and self.first_words_at is None:
            self.first_words_at = now
        if self._unwritten_since is not None and self._drafts:
            self._outlet.lag_s = now - self._unwritten_since
            metrics.DRAFT_LAG.labels(self._channel.name).observe(self._outlet.lag_s)
        self._unwritten_since = None

    async def _back_off(self, step: Step, error: ChannelError) -> None:
        if isinstance(error, RetryAfter):
            if step.op == "edit":
                self._outlet.slow_drafts(self._route.chat, error.seconds)
            return await asyncio.sleep(pause_s(error, 0, MIN_PAUSE_S))
        if isinstance(error, Forbidden | StoppedInChat):
            raise error
        log.warning("write failed", op=step.op, kind=type(error).__name__, cause=str(error))
        if isinstance(error, Gone) or (step.op == "delete" and isinstance(error, REFUSALS)):
            # The screen has dropped that message, so the next step is another one.
            return None
        if not self._failures:
            self._failing_since = self._loop.time()
        self._failures += 1
        # A misconfiguration is waited out like an outage, because the operator may yet mend it.
        if not error.transient and not isinstance(error, Misconfigured):
            self._refusals += 1
        self.timed_out = self._loop.time() - self._failing_since > self._style.give_up_s
        if self._refusals > MAX_REFUSALS or self.timed_out:
            raise Forbidden(f"gave up after {self._failures} failures: {error}")
        if isinstance(error, TooLong) and step.op in ("send", "edit"):
            self._layout.shrink_pages()
        if isinstance(error, BadMarkup) and isinstance(step, TextStep) and step.content and step.content.rich:
            self._layout.change_dialect(self._channel.dialect)
        if self._failures > 1:
            await asyncio.sleep(pause_s(error, self._failures, MIN_PAUSE_S, MAX_BACKOFF_S))
        return None

    def _has_room(self, step: Step) -> bool:
        return self._outlet.budget.has_room(self._channel.limits(step.op, self._route))

    def _on_change(self, urgent: bool) -> None:
        if self._unseen_since is None:
            self._unseen_since = self._loop.time()
        self._urgent_change |= urgent
        if urgent or self._wake_on_any_change:
            self._wake.set()

    async def _wait(self, until: float | None, *, any_change: bool = False) -> None:
        """Ends early on an urgent change or a granted slot."""
        if self._urgent_change:
            return
        self._wake.clear()
        self._wake_on_any_change = any_change and self._style.mode != "off"
        timer = None if until is None else self._loop.call_at(until + 0.001, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            self._wake_on_any_change = False
            if timer:
                timer.cancel()
