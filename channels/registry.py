"""Finds the installed platforms. Each is named by an entry point in the group `draftwire.channels`."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any, get_args

from config.mistakes import ConfigError
from config.platform import Platform, Platforms
from config.plugins import fault_of, raised, stand_in
from config.schema.channels import ChannelSettings

if TYPE_CHECKING:  # The protocol imports aiohttp, which `draftwire check` does not need.
    from channels.base import Channel


@cache
def installed_platforms() -> Platforms:
    """A broken plug-in is among them as a stand-in. No plug-in can take the name of a built-in platform."""
    built_in: dict[str, Platform] = {}
    plug_ins = defaultdict(list)
    for entry in entry_points(group="draftwire.channels"):
        if entry.dist and entry.dist.name == "draftwire":
            built_in[entry.name] = entry.load()
        else:
            plug_ins[entry.name.lower()].append(entry)
    if not built_in:
        raise ConfigError(["no platform is installed; install Draftwire again, with `uv sync` in a checkout"])
    added = {name: _load_plug_in(name, entries) for name, entries in plug_ins.items() if name not in built_in}
    return dict(sorted((built_in | added).items()))


def create_channel(name: str, settings: ChannelSettings) -> "Channel[Any]":
    """If a plug-in cannot make the channel, this gives one that fails to open and says why."""
    from channels.broken import BrokenChannel, flaw_in

    if settings.fault:
        return BrokenChannel(name, settings, settings.fault)
    platform = installed_platforms()[settings.type]
    try:
        channel: Channel[Any] = platform.load_adapter()(name, settings)
        cause = flaw_in(channel)
    except (Exception, SystemExit) as error:
        if not platform.package:
            raise
        # These two kinds name a missing library or method. The message of any other could quote the settings.
        cause = f"its adapter raised {raised(error)}"
        if isinstance(error, ImportError) or "abstract" in str(error):
            cause += f" ({error})"
    return BrokenChannel(name, settings, fault_of(settings.type, platform.package, cause)) if cause else channel


def _load_plug_in(name: str, entries: list[EntryPoint]) -> Platform:
    package = " and ".join(sorted(f"{entry.dist.name} {entry.dist.version}" for entry in entries if entry.dist))
    if len(entries) > 1:
        return stand_in(name, package, "more than one package gives a platform this name")
    try:
        platform: Platform = entries[0].load()
        if flaw := _flaw_in_descriptor(name, platform):
            return stand_in(name, package, flaw)
        # All platforms share one model and one JSON Schema, which a single unusable key would otherwise fail.
        platform.settings.model_json_schema()
        return replace(platform, package=package, variables=dict(platform.variables))
    except (Exception, SystemExit) as error:
        first_line = str(error).partition("\n")[0]
        return stand_in(name, package, f"loading {entries[0].value} raised {type(error).__name__}: {first_line}")


def _flaw_in_descriptor(name: str, platform: object) -> str:
    if not isinstance(platform, Platform):
        return "its entry point does not name a Platform"
    if not (isinstance(platform.settings, type) and issubclass(platform.settings, ChannelSettings)):
        return "its settings are not a subclass of ChannelSettings"
    if platform.name != name or get_args(platform.settings.model_fields["type"].annotation) != (name,):
        return f'its settings need the line `type: Literal["{name}"] = "{name}"`'
    return ""
