"""What an agent tells its listeners."""

from dataclasses import dataclass
from typing import Literal

from providers.base import Provider
from providers.events import StreamEvent
from providers.messages import Message, ToolCall, ToolResultMessage

AgentEventType = Literal[
    "agent_start", "turn_start", "message_start", "message_update", "message_end", "tool_execution_start",
    "tool_execution_update", "tool_execution_end", "turn_end", "agent_end",
]  # fmt: skip


@dataclass(slots=True)
class AgentEvent:
    type: AgentEventType
    message: Message | None = None
    """On `message_start` and `message_end`."""
    stream_event: StreamEvent | None = None
    """On `message_update`."""
    discarded: bool = False
    """On `message_end`: a failed attempt, which another will replace."""
    tool_call: ToolCall | None = None
    """On every `tool_execution_*`."""
    update: str = ""
    """On `tool_execution_update`."""
    result: ToolResultMessage | None = None
    """On `tool_execution_end`."""
    provider: Provider | None = None
    """On the `message_start` of each attempt to call a model."""
