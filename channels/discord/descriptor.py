"""Describes Discord to the gateway, without importing the adapter."""

from channels.discord.settings import DiscordSettings
from config.platform import Platform


def _load_adapter() -> type:
    from channels.discord.adapter import DiscordChannel

    return DiscordChannel


PLATFORM = Platform(DiscordSettings, _load_adapter, variables={"token": "DISCORD_BOT_TOKEN"})
