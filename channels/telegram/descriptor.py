"""Describes Telegram to the gateway, without importing the adapter."""

from channels.telegram.settings import TelegramSettings
from config.platform import Platform


def _load_adapter() -> type:
    from channels.telegram.adapter import TelegramChannel

    return TelegramChannel


PLATFORM = Platform(TelegramSettings, _load_adapter, variables={"token": "TELEGRAM_BOT_TOKEN"})
