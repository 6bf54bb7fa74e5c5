"""Describes the web chat to the gateway, without importing the adapter."""

from channels.web.settings import WebSettings
from config.platform import Platform


def _load_adapter() -> type:
    from channels.web.adapter import WebChannel

    return WebChannel


PLATFORM = Platform(WebSettings, _load_adapter, default_as="the chat in the browser")
