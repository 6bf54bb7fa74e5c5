"""Keeps a broken plug-in from failing anything but its own channels.

Its platform is replaced by a stand-in whose settings accept any key and carry the cause. The rest of the configuration
then loads as usual, and each channel of that platform stays down and says why.
"""

import traceback
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, ValidationError, create_model

from config.platform import Platform, Platforms
from config.schema.channels import ChannelSettings
from config.schema.root import channel_type


class _AnyKeys(ChannelSettings):
    model_config = ConfigDict(extra="ignore")
    connection_keys = ("fault",)


def fault_of(name: str, package: str, cause: str) -> str:
    return f"the plug-in for `{name}` ({package}) is broken: {cause}; update or remove it, and restart"


def raised(error: BaseException) -> str:
    """Says what was raised and where, without its message, which could quote a secret from the settings."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"


def stand_in(name: str, package: str, cause: str) -> Platform:
    only_name: Any = Literal[name]
    settings = create_model("BrokenPlugIn", __base__=_AnyKeys, type=(only_name, name))
    settings.fault = fault_of(name, package, cause)
    return Platform(settings, lambda: object, package=package)


def with_settings_tried(platforms: Platforms, channels: object) -> Platforms:
    """Runs each plug-in's own rules on the channels that use it, and replaces a plug-in whose code fails."""
    tried = dict(platforms)
    for name, keys in channels.items() if isinstance(channels, dict) else ():
        if not isinstance(keys, dict | None):
            continue
        kind = channel_type(name, keys)
        if kind not in tried or not tried[kind].package:
            continue
        try:
            _use(tried[kind].settings.model_validate({**(keys or {}), "type": kind}))
        except ValidationError:
            # This is a mistake in the file, which the loader goes on to report.
            continue
        except (Exception, SystemExit) as error:
            tried[kind] = stand_in(kind, tried[kind].package, f"its settings raised {raised(error)}")
    return tried


def _use(settings: ChannelSettings) -> None:
    """Asks for all that the loader and the daemon will ask for outside the channel's own tasks."""
    list(settings.mistakes({}))
    for key in ("mode", "message_delay_s", "admitted_groups", *settings.connection_keys, *settings.group_keys):
        getattr(settings, key)
    for entry in settings.allow_from:
        settings.is_wildcard(entry)
    if settings.user_id_format:
        settings.user_id_format.matches("")
