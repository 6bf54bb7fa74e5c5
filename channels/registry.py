"""Finds the installed platforms. Each is named by an entry point in the group `draftwire.channels`."""

from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from config.mistakes import ConfigError
from config.platform import Platform, Platforms
from config.schema.channels import ChannelSettings

if TYPE_CHECKING:  # The protocol imports aiohttp, which `draftwire check` does not need.
    from channels.base import Channel


@cache
def installed_platforms() -> Platforms:
    found: list[Platform] = [entry.load() for entry in entry_points(group="draftwire.channels")]
    if not found:
        raise ConfigError(["no platform is installed; install Draftwire again, with `uv sync` in a checkout"])
    return {platform.name: platform for platform in sorted(found, key=lambda platform: platform.name)}


def create_channel(name: str, settings: ChannelSettings) -> "Channel[Any]":
    adapter: type[Channel[Any]] = installed_platforms()[settings.type].load_adapter()
    return adapter(name, settings)
