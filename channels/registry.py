"""Finds a channel's adapter. An SDK is imported only when a channel needs it."""

from importlib import import_module
from typing import Any

from channels.base import Channel
from config.schema.channels import ChannelSettings


def create_channel(name: str, settings: ChannelSettings) -> Channel[Any]:
    module = import_module(f"channels.{settings.type}.adapter")
    channel: Channel[Any] = getattr(module, f"{settings.type.title()}Channel")(name, settings)
    return channel
