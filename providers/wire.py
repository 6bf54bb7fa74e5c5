"""What a wire format consists of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from config.payloads import Json
from config.schema.providers import ProviderSettings
from providers.builder import MessageBuilder
from providers.http.framing import JsonLines, ServerSentEvents
from providers.messages import ImageContent, Message, ToolSpec


@dataclass(frozen=True, slots=True)
class Request:
    settings: ProviderSettings
    model: str
    messages: Sequence[Message]
    system_prompt: str
    tools: Sequence[ToolSpec]
    stream: bool
    origin: str

    def server_tools(self, by_name: Mapping[str, Json]) -> list[Json]:
        return [by_name[tool] if isinstance(tool, str) else tool for tool in self.settings.server_tools]

    def is_for(self, *names: str) -> bool:
        """Whether the address or the model's name contains one of these names, of a vendor whose rules differ."""
        return any(name in self.origin.lower() for name in names)


class Decoder(ABC):
    """Writes one response to a builder. It raises `ProviderError` for a failure that the server reports."""

    ended = False
    """The terminal marker has come."""
    may_end = False
    """A clean end of the body would count as the marker."""
    paused = False
    """The server wants to be asked again, to go on with the same message."""

    def __init__(self, builder: MessageBuilder) -> None:
        self.builder = builder

    @abstractmethod
    def feed(self, payload: Json) -> None:
        """Takes one payload of a stream."""

    def feed_whole(self, body: Json) -> None:
        """Takes the body of a non-streaming response."""
        self.feed(body)

    def feed_done(self) -> None:  # noqa: B027
        """Takes `data: [DONE]`, which is a marker in one format only."""

    def close(self) -> None:  # noqa: B027
        """Called once the response is known to be complete."""


@dataclass(frozen=True, slots=True)
class Format:
    path: Callable[[str, Request], str]
    """From the path of `base_url` to the endpoint's."""
    body: Callable[[Request], Json]
    decoder: type[Decoder]
    framing: type[JsonLines] = ServerSentEvents
    key_header: str | None = None
    """None is `Authorization: Bearer`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    stream_query: Mapping[str, str] = field(default_factory=dict)
    idle_timeout_s: float = 300
    takes_images_in_results: bool = False
    """Where a tool's result can hold only text, its images follow in a user message."""


def present(**fields: object) -> Json:
    """The fields that have a value. Servers reject nulls and empty lists where they accept an absent key."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def data_url(image: ImageContent) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def function_spec(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
