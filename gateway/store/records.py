"""What the store hands out."""

import hashlib
from dataclasses import dataclass, field
from urllib.parse import quote

from channels.inbound import Inbound, Route
from channels.markup.page import Segment
from gateway.store.progress import Progress
from providers.messages import Message


def conversation_key(bot: str, route: Route, sender: str = "") -> str:
    """`bot` is the platform and the bot's own id there, so renaming a channel keeps its history."""
    return "/".join([bot, *map(_key_part, (route.chat, route.thread, sender))])


def _key_part(platform_id: str) -> str:
    # On Matrix a sender chooses a thread's id, and PostgreSQL indexes no key over 2,700 bytes.
    part = quote(platform_id, safe="", errors="surrogatepass")
    return part if len(part) <= 600 else hashlib.sha256(part.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Entry:
    """A message in the inbox that has not been dealt with."""

    id: int
    conversation: str
    message: Inbound
    received_at: float
    nth_in_minute: int = 0
    attempts: int = 0


@dataclass(frozen=True, slots=True)
class Delivery:
    id: str
    conversation: str
    route: Route
    progress: Progress = field(default_factory=Progress)
    answer: list[Segment] | None = None


@dataclass(frozen=True, slots=True)
class Remembered:
    turn: int
    """The inbox id of the message that began the turn."""
    message: Message
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Conversation:
    provider: str = ""
    """What `/model` chose, if anything."""
    last_asker: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    forgotten: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Opening:
    """All that a turn needs from the store to begin."""

    delivery: Delivery
    history: list[Remembered]
    conversation: Conversation
    user_tokens: int
    channel_tokens: int
