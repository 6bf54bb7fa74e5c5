"""What the chat should say, as it grows from agent events."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from channels.abilities import ToolStatus
from channels.base import Button
from channels.files import StoredFile
from channels.markup.page import Segment
from config.language import tr
from config.redaction import redact
from gateway.agent.events import (
    AgentEvent,
    MessageEnd,
    MessageUpdate,
    ToolEnd,
    ToolStart,
    ToolUpdate,
)
from gateway.delivery.checklist import PlanStep, checklist
from gateway.delivery.data_urls import with_short_data
from gateway.delivery.filters import Filtered, ReasoningHabits, filter_reasoning, filter_text, source_list
from providers.builder import append_piece
from providers.events import StreamEvent
from providers.messages import AssistantMessage, ServerToolCall, ServerToolResult

MAX_TOOL_NAME = 64
MAX_TOOL_UPDATE = 80


@dataclass(frozen=True, slots=True)
class Display:
    show_reasoning: Literal["off", "status", "full"] = "off"
    inline_thinking: bool = True
    keep_text_before_tools: bool = True
    habits: ReasoningHabits = field(default_factory=ReasoningHabits)


@dataclass(frozen=True, slots=True)
class Card:
    """A part of a reply that stands apart from the text around it and has buttons of its own, such as a request."""

    id: str
    segments: tuple[Segment, ...]
    buttons: tuple[Button, ...] = ()
    status: str = ""
    """What the reply is waiting for. It is the card's last line, in place of the reply's status line."""


@dataclass(slots=True)
class _Passage:
    """Deltas that belong together: those of one model call, up to a tool that the provider runs."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    ending: AssistantMessage | None = None
    """The finished message, on the last passage of a model call."""
    awaits_closing: bool = False
    """The model is known to begin inside its reasoning, so its text is no answer until a tag closes that."""
    filtered: tuple[str, Filtered] | None = None
    """The growing text when it was last filtered, and the result. One draft asks for it several times."""


def _joined(deltas: list[str]) -> str:
    deltas[:] = ["".join(deltas)] if deltas else []
    return deltas[0] if deltas else ""


class Reply:
    """Adding to it is cheap. All filtering and rendering waits until a writer asks for `segments`."""

    def __init__(self, display: Display, buttons: tuple[Button, ...] = ()) -> None:
        self.buttons = buttons
        """Shown until the text is final."""
        self.text_final = False
        self.final = False
        """Neither text nor files will be added."""
        self.will_speak = False
        """It is sure to say something, so a writer that keeps quiet may begin."""
        self.replaced = False
        """Its text is given whole each time, so a shorter one needs fewer messages at once."""
        self.files: list[StoredFile] = []
        self.page_limit: int | None = None
        self.writing = False
        """The model's text is flowing."""
        self.tools: dict[str, ToolStatus] = {}
        self.cards: dict[str, Card] = {}
        self.shown_cards: set[str] = set()
        """The ids of the cards that have reached the chat."""
        self.watcher: Callable[[bool], None] = lambda urgent: None
        """Told of each change, and whether it is one that must not wait for the next draft."""
        self._display = display
        self._finished: list[Segment] = []
        self._attempt: list[_Passage] = []
        self._discarded: list[_Passage] = []
        self._tool_updates: dict[str, str] = {}
        self._checklist = ""
        self._silence = ""
        self._thinking = False
        self._has_text = False
        self._is_split = False
        """A card came in the middle of the model's message, whose first part is therefore finished."""

    def add(self, *segments: Segment) -> None:
        self._finished += [self._filtered(segment) for segment in segments]
        self.watcher(True)

    def speak_up(self) -> None:
        self.will_speak = True
        self.watcher(True)

    def replace(self, *segments: Segment) -> None:
        """Puts these in the place of all that it has said."""
        self._finished = [self._filtered(segment) for segment in segments]
        self.replaced = True
        self._attempt = []
        self._discarded = []
        self.watcher(False)

    def show_card(self, card: Card) -> None:
        """Adds a card below all that has been said, or changes the one with the same id where it stands."""
        parts = (*card.segments, Segment("note", card.status)) if card.status else card.segments
        segments = [self._filtered(segment._replace(card=card.id)) for segment in parts]
        if places := [index for index, segment in enumerate(self._finished) if segment.card == card.id]:
            self._finished[places[0] : places[-1] + 1] = segments
        else:
            self._is_split |= any(passage.text or passage.reasoning for passage in self._attempt)
            self._close(self._current())
            self._finished += segments
        self.cards[card.id] = card
        self.watcher(True)

    def show_plan(self, steps: Sequence[PlanStep]) -> None:
        """It stands above the status line, and goes when that does."""
        self._checklist = checklist(steps)
        self.watcher(False)

    def show_silence(self, text: str) -> None:
        if text != self._silence:
            self._silence = text
            self.watcher(False)

    def replay(self, message: AssistantMessage) -> None:
        """Adds a whole message that was not streamed."""
        self._attempt = [_Passage([message.text], [message.reasoning], message)]
        self._close(self._attempt)

    def ended(self, *segments: Segment) -> list[Segment]:
        """What it would say if it were finished now with these segments."""
        return [*self._after_finished(self._render(self._current(), growing=False)), *map(self._filtered, segments)]

    def attach(self, file: StoredFile) -> None:
        """Adds a file, which is sent once the text is final. The same file under the same name is sent once."""
        file = replace(file, name=redact(file.name))
        if file not in self.files:
            self.files.append(file)
            self.watcher(self.text_final)

    def cut(self, pages: int) -> None:
        """Shows at most this many pages and begins no more files. If that leaves anything out, a last note says so."""
        self.page_limit = pages if self.page_limit is None else min(pages, self.page_limit)
        self.watcher(True)

    def finish(self, *segments: Segment) -> None:
        self.final = True
        self.complete_text(*segments)

    def complete_text(self, *segments: Segment) -> None:
        """Makes the text final, so that its last write need not wait for files that are still being made."""
        self._close(self._current())
        self.text_final = True
        for tool in self.running_tools:
            self._tool(tool.id, tool.name, "failed")
        self.add(*segments)

    def on_event(self, event: AgentEvent) -> None:
        match event:
            case MessageUpdate():
                self._on_stream(event.stream_event)
            case MessageEnd(AssistantMessage() as message, discarded):
                self._on_end(message, discarded)
            case ToolStart(call):
                self._tool(call.id, call.name, "running")
            case ToolUpdate(call, update):
                self._on_tool_update(call.id, update)
            case ToolEnd(call, result):
                self._tool(call.id, call.name, "failed" if result.is_error else "done")

    @property
    def running_tools(self) -> list[ToolStatus]:
        return [tool for tool in self.tools.values() if tool.state == "running"]

    @property
    def is_waiting(self) -> bool:
        """For a tool or for a person."""
        return bool(self.running_tools or self._waiting_for)

    @property
    def needs_edits(self) -> bool:
        """It has something to show that a native stream cannot change later."""
        return bool(self.cards or self._checklist or self._silence)

    @property
    def status(self) -> str:
        if waiting := self._waiting_for or self._silence:
            return waiting
        if names := dict.fromkeys(tool.name for tool in self.running_tools):
            running = tr("Running {tools}…", tools=", ".join(names))
            latest_update = next(reversed(self._tool_updates.values()), "")
            return f"{running} {latest_update}".rstrip()
        return tr("Thinking…") if self._thinking and self._display.show_reasoning == "status" else ""

    def segments(self, *, with_status: bool = False) -> list[Segment]:
        segments = self._after_finished(self._render(self._current(), growing=True))
        if not with_status or self._waiting_for or self.text_final:
            return segments
        return segments + [Segment("note", text) for text in (self._checklist, self.status) if text]

    @property
    def _waiting_for(self) -> str:
        return next((card.status for card in self.cards.values() if card.status), "")

    def _on_stream(self, event: StreamEvent) -> None:
        if not self._attempt:
            awaits_closing = self._display.habits.begins_in_reasoning(event.partial.origin)
            self._attempt.append(_Passage(awaits_closing=awaits_closing))
        if event.type == "text_delta":
            append_piece(self._attempt[-1].text, event.delta)
            first_words = not self._has_text
            self._has_text = self.writing = True
            self._thinking = False
            self.watcher(first_words)
        elif event.type in ("thinking_start", "thinking_delta"):
            append_piece(self._attempt[-1].reasoning, event.delta or "")
            changed = self._display.show_reasoning == "full" or not self._thinking
            self.writing = False
            self._thinking = True
            if changed:
                self.watcher(False)
        elif event.type == "toolcall_start":
            self.writing = False
        elif event.type == "server_tool_call" and isinstance(event.block, ServerToolCall):
            self._attempt.append(_Passage())
            self._tool(event.block.id, event.block.name, "running")
        elif event.type == "server_tool_result" and isinstance(event.block, ServerToolResult):
            self._end_server_tools()
        if event.type == "text_start":
            self._end_server_tools()

    def _on_end(self, message: AssistantMessage, discarded: bool) -> None:
        self._end_server_tools()
        if self._attempt and not discarded:
            self._attempt[-1].ending = message
            self._display.habits.learn(message)
        if discarded:
            self._discarded = self._current()
            self._attempt = []
            self.writing = self._thinking = False
        elif message.stop_reason in ("error", "aborted") and (self._discarded or self._attempt):
            self._close(self._current())
        elif any(passage.text or passage.reasoning for passage in self._attempt):
            self._close(self._attempt)
        elif not self._is_split:
            self.replay(message)
        self._is_split = False
        # The last message is followed at once by `finish`, and one write should carry both.
        if discarded or message.tool_calls:
            self.watcher(False)

    def _on_tool_update(self, call_id: str, update: str) -> None:
        if call_id not in self.tools or self.tools[call_id].state != "running":
            return
        # Secrets are filtered first, because shortening could leave a part of one that no longer matches.
        line = " ".join(redact(update).split(maxsplit=MAX_TOOL_UPDATE))
        if len(line) > MAX_TOOL_UPDATE:
            line = line[: MAX_TOOL_UPDATE - 1] + "…"
        self._tool_updates.pop(call_id, None)
        self._tool_updates[call_id] = line
        self.watcher(False)

    def _end_server_tools(self) -> None:
        # While a stream is open no local tool runs, so whatever is running is the provider's.
        for tool in self.running_tools:
            self._tool(tool.id, tool.name, "done")

    def _tool(self, call_id: str, name: str, state: Literal["running", "done", "failed"]) -> None:
        self.tools[call_id] = ToolStatus(call_id, redact(name)[:MAX_TOOL_NAME], state)
        self._tool_updates.pop(call_id, None)
        self.writing = self._thinking = False
        self.watcher(False)

    def _current(self) -> list[_Passage]:
        """A failed attempt's text stays until the next attempt says something else."""
        if self._discarded:
            old, new = ("".join(_joined(p.text) for p in passages) for passages in (self._discarded, self._attempt))
            if old and old.startswith(new):
                return self._discarded
            self._discarded = []
        return self._attempt

    def _close(self, passages: list[_Passage]) -> None:
        self._finished = self._after_finished(self._render(passages, growing=False))
        self._attempt = []
        self._discarded = []
        self.writing = self._thinking = False

    def _after_finished(self, new: list[Segment]) -> list[Segment]:
        replaces = not self._display.keep_text_before_tools and any(segment.kind == "answer" for segment in new)
        # What stands above a card stays, or the card would have to move into another message.
        fixed = max((index + 1 for index, segment in enumerate(self._finished) if segment.card), default=0)
        later = [segment for segment in self._finished[fixed:] if segment.kind == "note" or not replaces]
        return self._finished[:fixed] + later + new

    def _render(self, passages: list[_Passage], *, growing: bool) -> list[Segment]:
        segments: list[Segment] = []
        for passage in passages:
            segments += self._passage(passage, growing and passage is passages[-1])
        return segments

    def _passage(self, passage: _Passage, growing: bool) -> Iterable[Segment]:
        inline, answer, files = self._sorted(passage, growing)
        if files:  # The chat shows only a note, and every later draft would search all their data again.
            passage.text = [with_short_data(_joined(passage.text), files)]
        if growing and inline:
            self._thinking = not answer
        if self._display.show_reasoning == "full":
            still_thinking = growing and not answer
            reasoning = filter_reasoning(_joined(passage.reasoning) + inline, growing=still_thinking)
            if reasoning.strip():
                yield self._filtered(Segment("reasoning", reasoning, still_thinking))
        if answer.strip():
            yield self._filtered(Segment("answer", answer, growing))
        if passage.ending and (sources := source_list(passage.ending)):
            yield self._filtered(Segment("answer", sources))

    def _sorted(self, passage: _Passage, growing: bool) -> Filtered:
        text, inline_thinking = _joined(passage.text), self._display.inline_thinking
        if not growing or passage.ending:
            return filter_text(text, inline_thinking=inline_thinking, growing=growing, ending=passage.ending)
        if not passage.filtered or passage.filtered[0] is not text:
            filtered = filter_text(
                text, inline_thinking=inline_thinking, growing=True, awaits_closing=passage.awaits_closing
            )
            passage.filtered = text, filtered
        return passage.filtered[1]

    def _filtered(self, segment: Segment) -> Segment:
        return segment._replace(text=redact(segment.text, growing=segment.growing))
