"""A person and a place, as the rules of the configuration see them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

ROLE = "role:"
"""In a list of people it begins the name of one of the channel's `roles`. In a sender's `groups`, a platform's role."""
UNKNOWN_ROLES = "roles:unknown"
"""In a sender's `groups`, it says that the platform's roles could not be looked up."""
SERVER = "server:"
DIRECT = "direct"


@dataclass(frozen=True, slots=True)
class Person:
    """Somebody on one channel. `ChannelSettings.person` finds their roles."""

    id: str
    roles: tuple[str, ...] = ()
    """The names of the channel's `roles` that they hold."""
    wildcards: tuple[str, ...] = ("*",)
    """The wildcards that stand for them."""
    possible_roles: tuple[str, ...] = ()
    """Those that they may hold, for all that is known. Such a role gives no right, but `deny_from` counts it."""

    def is_in(self, people: Collection[str]) -> bool:
        """Whether a list of people includes them: by their id, by a role or by a wildcard."""
        return self.entry_in(people) is not None

    def may_be_in(self, people: Collection[str]) -> bool:
        return self.is_in(people) or any(ROLE + name in people for name in self.possible_roles)

    def is_named_in(self, people: Collection[str]) -> bool:
        """Like `is_in`, but no wildcard counts."""
        return self.entry_in(people) not in (None, *self.wildcards)

    def entry_in(self, people: Collection[str]) -> str | None:
        """The entry that includes them most directly."""
        entries = (self.id, *(ROLE + name for name in self.roles), *self.wildcards)
        return next((entry for entry in entries if entry in people), None)


class Place(NamedTuple):
    """What a key under `chats` can tell about where somebody writes."""

    chat: str
    thread: str = ""
    private: bool = False
    server: str = ""
    formerly: str = ""
    """A chat that has moved keeps the rules under its old id, until there are some under the new one."""


def roles_in(people: Collection[str]) -> list[str]:
    """The names of the roles that a list of people mentions."""
    return [entry.removeprefix(ROLE) for entry in people if entry.startswith(ROLE)]
