"""Who may reach the web chat and the status page."""

import hmac
import ipaddress
import re
import secrets
import time
from collections import deque
from collections.abc import Callable
from urllib.parse import urlsplit

from aiohttp import web

from config.schema.root import ServerSettings

SESSION_COOKIE = "draftwire_session"
SESSION_S = 30 * 86_400
MAX_SESSIONS = 5
"""A browser sends a host's cookies to all its ports, so the cookie holds a session for each daemon there."""
MAX_SIGNED_OUT = 1000
NEEDS_TOKEN = (
    "Draftwire listens beyond loopback and has no token, so it serves only health, metrics and webhooks. "
    "Set server.token to use the web chat and the status page."
)


class Guard:
    def __init__(self, settings: Callable[[], ServerSettings]) -> None:
        self.on_loopback = False
        """Every address that was really bound is loopback's, whatever `server.host` says by now."""
        self._settings = settings
        self._signed_out = deque[str](maxlen=MAX_SIGNED_OUT)
        """The sessions that were ended here, which the browser's other tabs may still hold open."""

    @property
    def asks_for_token(self) -> bool:
        return bool(self._token)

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
        return not self._token or self.is_token(bearer_token(request)) or self.has_session(request)

    def has_session(self, request: web.Request) -> bool:
        return any(self._is_valid(session) and session not in self._signed_out for session in _sessions(request))

    def admits(self, request: web.Request) -> bool:
        return not self.refusal(request) and self.signed_in(request)

    def is_token(self, offered: str) -> bool:
        return _same(offered.strip(), self._token)

    def new_session(self) -> str:
        """Signed with the token, so every replica knows it and a new token ends it."""
        return self._signed(f"{int(time.time()) + SESSION_S}-{secrets.token_hex(8)}")

    def sign_in(self, request: web.Request) -> str:
        """Gives the session cookie's new value."""
        return "|".join([self.new_session(), *self._other_sessions(request)][:MAX_SESSIONS])

    def sign_out(self, request: web.Request) -> str:
        """Gives the session cookie's new value."""
        self._signed_out.extend({*filter(self._is_valid, _sessions(request))}.difference(self._signed_out))
        return "|".join(self._other_sessions(request))

    def _other_sessions(self, request: web.Request) -> list[str]:
        return [session for session in _sessions(request) if not self._is_valid(session)]

    def _is_valid(self, session: str) -> bool:
        claim = session.partition(".")[0]
        return bool(self._token) and _same(session, self._signed(claim)) and int(claim.partition("-")[0]) > time.time()

    def _signed(self, claim: str) -> str:
        return f"{claim}.{hmac.digest(_bytes(self._token), _bytes(f'session/{claim}'), 'sha256').hex()}"

    @property
    def _token(self) -> str:
        token = self._settings().token
        return token.get_secret_value().strip() if token else ""


def bearer_token(request: web.Request) -> str:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return offered if scheme.lower() == "bearer" else ""


def _sessions(request: web.Request) -> list[str]:
    return re.findall(r"[0-9a-f.-]{1,128}", request.cookies.get(SESSION_COOKIE, ""))[:MAX_SESSIONS]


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
