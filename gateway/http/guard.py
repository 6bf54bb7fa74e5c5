"""Who may reach the web chat and the status page."""

import hmac
import ipaddress
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from aiohttp import web

from config.schema.root import ServerSettings

SESSION_COOKIE = "draftwire_session"
SESSION_S = 30 * 86_400
NEEDS_TOKEN = (
    "Draftwire listens beyond loopback and has no token, so it serves only health, metrics and webhooks. "
    "Set server.token to use the web chat and the status page."
)


class Guard:
    def __init__(self, settings: Callable[[], ServerSettings]) -> None:
        self.on_loopback = False
        """Every address that was really bound is loopback's, whatever `server.host` says by now."""
        self._settings = settings

    @property
    def closed(self) -> bool:
        return not self.on_loopback and not self._token

    def refusal(self, request: web.Request) -> str | None:
        """Why this request is not served, signed in or not."""
        if self.closed:
            return NEEDS_TOKEN
        host = request.headers.get("Host", "").lower()
        name = _host_name(host)
        if not name or not (is_loopback(name) or name in map(_host_name, self._settings().allowed_hosts)):
            return "This host name is not allowed. Add it to server.allowed_hosts."
        if request.headers.get("Origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return "The request comes from another origin. A proxy must pass the Host header on unchanged."
        return None

    def signed_in(self, request: web.Request) -> bool:
        if not self._token:
            return True
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(offered):
            return True
        session = request.cookies.get(SESSION_COOKIE, "")
        expires_at = session.partition(".")[0]
        return _same(session, self._session(expires_at)) and int(expires_at) > time.time()

    def admits(self, request: web.Request) -> bool:
        return not self.refusal(request) and self.signed_in(request)

    def is_token(self, offered: str) -> bool:
        return _same(offered.strip(), self._token)

    def new_session(self) -> str:
        """Signed with the token, so every replica knows it and a new token ends it."""
        return self._session(str(int(time.time()) + SESSION_S))

    def _session(self, expires_at: str) -> str:
        return f"{expires_at}.{hmac.digest(_bytes(self._token), _bytes(f'session/{expires_at}'), 'sha256').hex()}"

    @property
    def _token(self) -> str:
        token = self._settings().token
        return token.get_secret_value().strip() if token else ""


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


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(_bytes(one), _bytes(other))


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
