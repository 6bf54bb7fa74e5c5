"""Describes Telegram to the gateway, without importing the adapter."""

from channels.imports import import_without
from channels.telegram.settings import TelegramSettings
from config.platform import Platform


def _load_adapter() -> type:
    # Telegram Passport's cryptography and httpx's command line take 12 MB, and a bot never uses them.
    import_without("telegram", "cryptography", "click", "pygments")
    from channels.telegram.adapter import TelegramChannel

    return TelegramChannel


PLATFORM = Platform(TelegramSettings, _load_adapter, variables={"token": "TELEGRAM_BOT_TOKEN"})
