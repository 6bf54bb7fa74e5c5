"""What an adapter keeps in the gateway's store, such as how far it has read."""

from collections.abc import Mapping
from typing import Protocol

from channels.errors import Unavailable


class State(Protocol):
    """One bot's values. They outlast a restart, and every replica reads the same ones. They are stored as given.

    A key that begins with `chat/`, a private chat's id and a slash is deleted when that chat's person is forgotten.
    """

    async def read(self, key: str) -> str | None:
        """None where there is no value."""

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        """Returns once all are committed together. None deletes a value, and so does the passing of `keep_s`.

        Raises `Unavailable`, and stores nothing, unless this process owns the bot.
        """


class NoState:
    """The state of a channel that has no store."""

    async def read(self, key: str) -> str | None:
        return None

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        raise Unavailable("the channel has no store")
