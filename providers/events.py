"""What a provider's stream yields."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from providers.messages import AssistantMessage, Block, TextContent, ThinkingContent, Usage

EventType = Literal[
    "start", "text_start", "text_delta", "text_end", "thinking_start", "thinking_delta", "thinking_end",
    "toolcall_start", "toolcall_delta", "toolcall_end", "server_tool_call", "server_tool_result", "usage",
    "done", "error",
]  # fmt: skip


class Checkpoint(NamedTuple):
    """A message between two changes of its shape. All the deltas in between share one, which keeps them O(1)."""

    origin: str
    blocks: tuple[Block, ...] = ()
    usage: Usage | None = None
    pieces: list[str] | None = None
    """The text of the last block while that is open. It is only ever appended to."""

    def message(self, piece_count: int) -> AssistantMessage:
        blocks = list(self.blocks)
        if self.pieces:
            blocks[-1] = with_text(blocks[-1], "".join(self.pieces[:piece_count]))
        return AssistantMessage(blocks, usage=self.usage, origin=self.origin)


def with_text(block: Block, text: str) -> Block:
    return replace(block, thinking=text) if isinstance(block, ThinkingContent) else TextContent(text, block.native)


@dataclass(slots=True, repr=False, eq=False)
class StreamEvent:
    type: EventType
    content_index: int | None = None
    delta: str = ""
    _state: Checkpoint | AssistantMessage = Checkpoint("")  # noqa: RUF009
    _piece_count: int = 0
    block: Block | None = None
    """The call or result, on `toolcall_start`, `toolcall_end`, `server_tool_call` and `server_tool_result`."""
    error_message: str | None = None

    @property
    def partial(self) -> AssistantMessage:
        """The message as of this event, built when first read."""
        if isinstance(self._state, Checkpoint):
            self._state = self._state.message(self._piece_count)
        return self._state

    def __repr__(self) -> str:
        return f"StreamEvent({self.type!r}, content_index={self.content_index}, delta={self.delta!r})"
