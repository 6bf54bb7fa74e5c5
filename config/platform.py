"""What a platform tells the gateway about itself. The loader is handed these, so `config` imports no platform."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from config.schema.channels import ChannelSettings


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

    @property
    def name(self) -> str:
        return str(self.settings.model_fields["type"].default)


Platforms = Mapping[str, Platform]
"""Platforms by name."""
