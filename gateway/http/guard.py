"""Who may reach the pages."""

import hmac
import ipaddress
from collections.abc import Callable
from typing import Literal
from urllib.parse import urlsplit

from aiohttp import web

from config.schema.root import ServerSettings

NEEDS_TOKEN = (
    "Draftwire listens beyond loopback and has no token, so it serves only health, metrics and webhooks. "
    "Set server.token to use the web chat and the status page."
)
NEEDS_ADMIN_TOKEN = "This page shows what people wrote, so it is closed. Set server.admin_token to use it."
PROXY_NEEDS_TOKEN = "This request came through a proxy, and there is no token. Set server.token to use the pages."
PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip", "true-client-ip")
"""How the names begin of the headers that proxies and tunnels add."""
TokenKey = Literal["token", "admin_token"]


class Guard:
    def __init__(self, settings: Callable[[], ServerSettings], key: TokenKey) -> None:
        self._key = key
        self.on_loopback = False
        """Every address that was really bound is loopback's, whatever `server.host` says by now."""
        self._settings = settings

    @property
    def closed(self) -> bool:
        return not self.on_loopback and not self.token

    def refusal(self, request: web.Request) -> str | None:
        """Why this request is not served, signed in or not."""
        if self._key == "admin_token" and not self.token:
            return NEEDS_ADMIN_TOKEN
        if self.closed:
            return NEEDS_TOKEN
        if not self.token and any(name.lower().startswith(PROXY_HEADERS) for name in request.headers):
            return PROXY_NEEDS_TOKEN
        host = request.headers.get("Host", "").lower()
        name = _host_name(host)
        if not name or not (is_loopback(name) or name in map(_host_name, self._settings().allowed_hosts)):
            return "This host name is not allowed. Add it to server.allowed_hosts."
        if request.headers.get("Origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return "The request comes from another origin. A proxy must pass the Host header on unchanged."
        return None

    def is_token(self, offered: str) -> bool:
        return hmac.compare_digest(_bytes(offered.strip()), _bytes(self.token))

    @property
    def token(self) -> str:
        """Empty where the pages ask for no sign-in."""
        token = self._settings().token if self._key == "token" else self._settings().admin_token
        return token.get_secret_value().strip() if token else ""


def bearer_token(request: web.Request) -> str:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return offered if scheme.lower() == "bearer" else ""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_name(address: str) -> str:
    """Of a Host header or an entry of `allowed_hosts`, which people also write with a scheme or a port."""
    try:
        return str(ipaddress.ip_address(address))
    except ValueError:
        pass
    try:
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
