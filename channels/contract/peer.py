"""The other side of an adapter under test: a fake platform, or people on a real server."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import SkipTest


@dataclass(frozen=True)
class Place:
    """A chat by number. Each peer turns the numbers into its platform's ids."""

    chat: int = 1
    group: bool = False
    thread: int | None = None


PRIVATE = Place()
GROUP = Place(2, group=True)
THREAD = Place(2, group=True, thread=7)


@dataclass
class Shown:
    """One of the bot's messages."""

    id: str
    place: Place
    text: str
    """What a person reads: no markup."""
    raw: str = ""
    buttons: dict[str, str] = field(default_factory=dict)
    """Data by label."""
    open: bool = False
    """A native draft, or a stream that was not stopped."""
    file: tuple[str, str, bytes] | None = None
    """Its name, media type and bytes."""


class Peer(ABC):
    """The abstract methods are required. A test that needs one of the others is skipped until that is implemented."""

    has_threads = False
    takes_files_in_groups = True
    calls_webhook = False
    """It delivers messages by calling the adapter's `webhook`, at the address that `webhook_at` is given."""
    connected: asyncio.Event | None = None
    """Set when the bot begins to listen. Without it, the tests wait for the adapter's first sign of life."""
    pings: Sequence[str] | None = None
    """Whom the bot's messages have notified, where the peer can tell."""

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """The channel's YAML settings: `type`, tokens and addresses."""

    @abstractmethod
    def user_id(self, user: int) -> str: ...

    @abstractmethod
    def chat_id(self, place: Place) -> str: ...

    @abstractmethod
    async def say(self, text: str, place: Place = PRIVATE, *, user: int = 1, mention: bool = True) -> str:
        """A person writes, and in a group mentions the bot. Gives the message's id, if it has one."""

    @abstractmethod
    def messages(self, place: Place = PRIVATE) -> Sequence[Shown]:
        """The bot's messages there, oldest first."""

    def webhook_at(self, url: str) -> None:
        raise SkipTest("the peer calls no webhook")

    async def unreachable_config(self) -> dict[str, Any]:
        """Like `config`, with a loopback address at which nothing listens."""
        raise SkipTest("the peer has no unreachable_config")

    async def send_file(self, name: str, media_type: str, content: bytes) -> None:
        """The first person sends a file in private."""
        raise SkipTest("the peer cannot send a file")

    async def repeat(self, message_id: str) -> None:
        """Delivers a person's message a second time."""
        raise SkipTest("the peer cannot repeat a message")

    async def click(self, shown: Shown, label: str) -> None:
        raise SkipTest("the peer cannot click")

    def fail(self, op: str, fault: str) -> None:
        """Makes the next call of `op` fail. A peer that can do so also implements `count`.

        The faults are `blocked`, `markup`, `502`, `reset`, `429:<seconds>`, and `lost`, which takes effect and is then
        reset. Raise `unittest.SkipTest` for one that the platform does not have.
        """
        raise SkipTest("the peer cannot make a call fail")

    def count(self, *, op: str) -> int:
        """How many calls of `op` have arrived."""
        raise SkipTest("the peer cannot count calls")
