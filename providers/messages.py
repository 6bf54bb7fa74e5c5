"""A conversation's messages, in no provider's format."""

from dataclasses import dataclass, field
from typing import Literal

from config.payloads import Json

StopReason = Literal["stop", "length", "tool_use", "error", "aborted"]
ErrorKind = Literal[
    "auth", "unknown_model", "quota", "context_overflow", "bad_request", "refusal", "too_large", "rate_limit",
    "unavailable", "truncated",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class TextContent:
    text: str
    native: Json | None = None
    """Opaque data that is replayed only to the message's `origin`."""
    type: Literal["text"] = "text"


@dataclass(frozen=True, slots=True)
class ImageContent:
    data: str
    """The image in base64."""
    media_type: str
    type: Literal["image"] = "image"

    @property
    def native(self) -> None:
        """An image is the same to every provider, so it has no opaque data."""


@dataclass(frozen=True, slots=True)
class ThinkingContent:
    thinking: str
    native: Json | None = None
    type: Literal["thinking"] = "thinking"


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json
    malformed_arguments: str | None = None
    """What the model sent, when that was not a JSON object."""
    native: Json | None = None
    type: Literal["tool_call"] = "tool_call"


@dataclass(frozen=True, slots=True)
class ServerToolCall:
    """A call that the provider runs itself."""

    id: str
    name: str
    native: Json | None = None
    type: Literal["server_tool_call"] = "server_tool_call"


@dataclass(frozen=True, slots=True)
class ServerToolResult:
    call_id: str
    native: Json | None = None
    type: Literal["server_tool_result"] = "server_tool_result"


Block = TextContent | ImageContent | ThinkingContent | ToolCall | ServerToolCall | ServerToolResult


@dataclass(frozen=True, slots=True)
class Citation:
    """A web page on which an answer draws."""

    url: str
    title: str = ""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    output_tokens: int

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


@dataclass(frozen=True, slots=True)
class UserMessage:
    content: list[TextContent | ImageContent]
    role: Literal["user"] = "user"

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.content if isinstance(block, TextContent))


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    content: list[Block] = field(default_factory=list)
    stop_reason: StopReason = "stop"
    usage: Usage | None = None
    error_message: str | None = None
    """The cause and the remedy in full, for the log."""
    error_kind: ErrorKind | None = None
    origin: str = ""
    """The provider and model that made it."""
    retries_spent: int = 0
    """On a failure, how much of its retry allowance the provider has used up itself."""
    extra_usage: Usage | None = None
    """Billed, but left out of the vendor's own counts: Anthropic's cached input, and Gemini's and xAI's reasoning."""
    role: Literal["assistant"] = "assistant"
    citations: tuple[Citation, ...] = ()
    is_unparsed_call: bool = False
    """The whole answer is JSON that calls one of the offered tools, which the server passed on as text."""
    cache_read_tokens: int = 0
    """Of all the input, the part that came from the provider's cache. It and the next have prices of their own."""
    cache_write_tokens: int = 0

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, TextContent))

    @property
    def reasoning(self) -> str:
        return "".join(block.thinking for block in self.content if isinstance(block, ThinkingContent))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]

    @property
    def server_tool_calls(self) -> list[ServerToolCall]:
        return [block for block in self.content if isinstance(block, ServerToolCall)]


@dataclass(frozen=True, slots=True)
class ToolResultMessage:
    tool_call_id: str
    tool_name: str
    content: list[TextContent | ImageContent]
    is_error: bool = False
    role: Literal["tool_result"] = "tool_result"

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.content if isinstance(block, TextContent))


Message = UserMessage | AssistantMessage | ToolResultMessage


def images_in(message: Message) -> list[ImageContent]:
    return [block for block in message.content if isinstance(block, ImageContent)]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """What the model is told about a tool."""

    name: str
    description: str
    parameters: Json
