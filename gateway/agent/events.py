"""What an agent tells its listeners: one class for each kind of event, which its `type` also names.

Here a "turn" is one call to the model with its tools, as the Python API has it. Elsewhere it is a whole question.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from providers.base import Provider
from providers.events import StreamEvent
from providers.messages import Message, ToolCall, ToolResultMessage

_UNSET = {"message": None, "stream_event": None, "discarded": False, "tool_call": None, "update": "", "result": None}


class _Event:
    __slots__ = ()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """The Python API lets a listener read any field of any event. Typed code must match on the class."""
            if name not in _UNSET:
                raise AttributeError(name)
            return _UNSET[name]


@dataclass(slots=True)
class Boundary(_Event):
    type: Literal["agent_start", "turn_start", "turn_end", "agent_end"]


@dataclass(slots=True)
class MessageStart(_Event):
    message: Message
    provider: Provider | None = None
    """Set where it begins an attempt to call a model."""
    type: Literal["message_start"] = "message_start"


@dataclass(slots=True)
class MessageUpdate(_Event):
    stream_event: StreamEvent
    type: Literal["message_update"] = "message_update"


@dataclass(slots=True)
class MessageEnd(_Event):
    message: Message
    discarded: bool = False
    """It is a failed attempt, which another will replace."""
    type: Literal["message_end"] = "message_end"


@dataclass(slots=True)
class ToolStart(_Event):
    tool_call: ToolCall
    type: Literal["tool_execution_start"] = "tool_execution_start"


@dataclass(slots=True)
class ToolUpdate(_Event):
    tool_call: ToolCall
    update: str
    type: Literal["tool_execution_update"] = "tool_execution_update"


@dataclass(slots=True)
class ToolEnd(_Event):
    tool_call: ToolCall
    result: ToolResultMessage
    type: Literal["tool_execution_end"] = "tool_execution_end"


AgentEvent = Boundary | MessageStart | MessageUpdate | MessageEnd | ToolStart | ToolUpdate | ToolEnd
