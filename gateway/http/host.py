"""What the HTTP server is shown of the process that it runs in."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from gateway.bots.runner import Runner
from gateway.bots.services import Services


class Host(Protocol):
    @property
    def services(self) -> Services: ...

    @property
    def runners(self) -> Mapping[str, Runner]:
        """By channel name."""

    @property
    def serving(self) -> bool:
        """It has started, and has not begun to stop."""

    @property
    def stopping(self) -> bool: ...

    @property
    def warnings(self) -> Sequence[str]:
        """About the settings that are in force."""

    @property
    def awaiting_restart(self) -> Sequence[str]:
        """The keys that were changed, and take effect only at the next start."""
