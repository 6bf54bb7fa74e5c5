"""What a platform tells the gateway about itself. The loader is handed these, so `config` imports no platform."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from config.schema.channels import ChannelSettings


class AppDetails(NamedTuple):
    """What people see of a bot whose app is installed from a file."""

    name: str
    website: str
    commands: Mapping[str, str]
    """Each name with its description."""


@dataclass(frozen=True, eq=False)
class Platform:
    settings: type[ChannelSettings]
    """Its keys, and the rules for them. The default of the `type` key is the platform's name."""
    load_adapter: Callable[[], type]
    """Imports the adapter and gives its class. It is called only when a channel of this platform is configured."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variable for each required key. With no file, setting all of them gives a channel."""
    default_as: str = ""
    """Set for a platform that needs no keys and always runs when there is no file. It says what the channel is."""
    package: str = ""
    """The installed package that a plug-in comes from. The gateway sets it, and leaves it empty for its own."""
    app_package: Callable[[Any, AppDetails], bytes] | None = None
    """Makes the zip file of `draftwire <name> package` from a channel's settings. A `ValueError` is printed."""

    @property
    def name(self) -> str:
        return str(self.settings.model_fields["type"].default)


Platforms = Mapping[str, Platform]
"""Platforms by name."""
