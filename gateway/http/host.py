"""What the HTTP server is shown of the process that it runs in."""

from collections.abc import Mapping
from typing import Protocol

from gateway.bots.runner import Runner
from gateway.turn.services import Services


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
    def config_error(self) -> str | None:
        """Why the last edit of the file was not applied."""
