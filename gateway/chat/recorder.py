"""Writes a turn's history as it happens, so that recovery never runs a tool twice."""

from collections.abc import Awaitable, Callable, Sequence

from gateway.agent.events import AgentEvent
from gateway.chat.history import usage_of, without_inline_thinking
from gateway.store.journal import Journal
from gateway.store.records import Entry, Remembered
from providers.messages import AssistantMessage, Message, ToolResultMessage, Usage


class Recorder:
    def __init__(self, journal: Journal, entry: Entry, history: list[Remembered], *, inline_thinking: bool) -> None:
        self.history = history
        self.usage = Usage(0, 0)
        self._journal, self._entry, self._inline_thinking = journal, entry, inline_thinking
        self._next_position = 0
        self._result_positions: dict[str, int] = {}
        for message in self.this_turn:
            if isinstance(message, ToolResultMessage):
                self._result_positions.pop(message.tool_call_id, None)
            else:
                self._place(message)

    @property
    def this_turn(self) -> list[Message]:
        return [item.message for item in self.history if item.turn == self._entry.id]

    @property
    def messages(self) -> list[Message]:
        return [item.message for item in self.history]

    async def question(self, message: Message, sources: Sequence[str], merged: Sequence[Entry]) -> None:
        self.history.append(item := Remembered(self._entry.id, message, tuple(sources)))
        await self._journal.remember(self._entry, self._place(message), item, merged)

    def on_event(self, event: AgentEvent) -> Callable[[], Awaitable[None]] | None:
        """Gives the write that must be done before the run goes on, if there is one."""
        message = event.result or (event.message if event.type == "message_end" else None)
        if isinstance(message, AssistantMessage):
            self.usage += usage_of(message, (item.message for item in self.history))
            if message.tool_calls and not event.discarded:
                position, item = self.add(message)
                return lambda: self._journal.remember(self._entry, position, item)
        elif isinstance(message, ToolResultMessage) and message.tool_call_id in self._result_positions:
            position, item = self._result_positions.pop(message.tool_call_id), Remembered(self._entry.id, message)
            self.history.append(item)
            return lambda: self._journal.remember(self._entry, position, item)
        return None

    def add(self, message: AssistantMessage) -> tuple[int, Remembered]:
        kept = without_inline_thinking(message) if self._inline_thinking else message
        self.history.append(item := Remembered(self._entry.id, kept))
        return self._place(message), item

    def _place(self, message: Message) -> int:
        """Results are stored as they finish, into places kept for them in the model's order."""
        position, calls = self._next_position, message.tool_calls if isinstance(message, AssistantMessage) else []
        self._result_positions = {call.id: position + 1 + index for index, call in enumerate(calls)}
        self._next_position += 1 + len(calls)
        return position
