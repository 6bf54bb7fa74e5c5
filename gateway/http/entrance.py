"""Signing in to the pages. Each of the two tokens has an entrance of its own, and neither opens the other's pages."""

import html
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import structlog
from aiohttp import web

from config.language import tr
from config.schema.root import ServerSettings
from gateway.http.assets import asset
from gateway.http.guard import Guard, TokenKey, bearer_token
from gateway.http.sessions import SESSION_S, Sessions, StoreAway
from gateway.store.database import Database

log = structlog.get_logger()
FREE_GUESSES = 10
PAUSE_S = 6.0
"""Once its free guesses are spent, an address gets one more each time that this has passed."""
MAX_ADDRESSES = 1000
"""Past this many, all further addresses share one allowance."""
_CLOSED_PAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark"><title>Draftwire</title><p>{}</p></html>'
)


class _Guesser(NamedTuple):
    forgotten_at: float
    """When it will have all its free guesses back."""
    last_guess: int


class Guesses:
    """Slows down whoever keeps offering wrong tokens."""

    def __init__(self) -> None:
        self._guessers: dict[str, _Guesser] = {}

    def wait_s(self, address: str) -> float:
        """How long until a token from this address is looked at again."""
        guesser = self._guessers.get(self._key(address))
        return max(0.0, guesser.forgotten_at - (FREE_GUESSES - 1) * PAUSE_S - time.monotonic()) if guesser else 0.0

    def count(self, address: str, wrong_token: str) -> None:
        """A script that keeps sending one outdated token learns nothing, and must not lock out its neighbours."""
        now, key = time.monotonic(), self._key(address)
        known = self._guessers.get(key)
        if not known or known.last_guess != hash(wrong_token):
            self._guessers[key] = _Guesser(max(now, known.forgotten_at if known else 0) + PAUSE_S, hash(wrong_token))
        self._guessers = {each: guesser for each, guesser in self._guessers.items() if guesser.forgotten_at > now}

    def _key(self, address: str) -> str:
        return address if address in self._guessers or len(self._guessers) < MAX_ADDRESSES else ""


class Entrance:
    def __init__(
        self, key: TokenKey, settings: Callable[[], ServerSettings], database: Callable[[], Database | None]
    ) -> None:
        self.guard = Guard(settings, key)
        self.sessions = Sessions(lambda: self.guard.token, database, "" if key == "token" else "_admin")
        self._key = key
        self._guesses = Guesses()

    async def refusal(self, request: web.Request, *, needs_token: bool) -> web.Response | None:
        """None for a request that may pass."""
        if why := self.guard.refusal(request):
            return _closed(request, why)
        if not needs_token or not self.guard.token:
            return None
        try:
            await self.sessions.refresh(request)
        except StoreAway:
            if not self.sessions.has_one(request) and not bearer_token(request):
                # The session may well be good, and a 401 would make an open page give it up.
                return self._form(status=503)
        return None if self.sessions.has_one(request) else self._token_refusal(request, bearer_token(request))

    def still_admits(self, request: web.Request) -> bool:
        guard = self.guard
        signed_in = not guard.token or guard.is_token(bearer_token(request)) or self.sessions.has_one(request)
        return signed_in and not guard.refusal(request)

    async def sign_in(self, request: web.Request) -> web.Response:
        try:
            offered = (await request.post()).get("token")
        except (ValueError, LookupError):
            offered = None
        if (refusal := self._token_refusal(request, offered if isinstance(offered, str) else "")) is not None:
            return refusal
        response = redirect(f".{request.rel_url}")
        set_cookie(request, response, self.sessions.cookie, await self.sessions.begin(request), SESSION_S)
        return response

    async def sign_out(self, request: web.Request, response: web.Response) -> None:
        """Raises `StoreAway`, and then the session goes on."""
        if self.sessions.cookie in request.cookies:
            others = await self.sessions.end(request)
            set_cookie(request, response, self.sessions.cookie, others, SESSION_S if others else 0)

    def _token_refusal(self, request: web.Request, offered: str) -> web.Response | None:
        """None for the right token. While an address must wait, even that is not looked at."""
        address = request.remote or ""
        if not offered:
            return self._form()
        if wait_s := math.ceil(self._guesses.wait_s(address)):
            response = self._form(tr("Too many wrong tokens. Try again in {seconds} s.", seconds=wait_s), status=429)
            response.headers["Retry-After"] = str(wait_s)
            return response
        if self.guard.is_token(offered):
            return None
        self._guesses.count(address, offered)
        if self._guesses.wait_s(address):
            log.warning("too many wrong tokens; this address must wait between tries", address=address)
        return self._form(tr("That is not the token."))

    def _form(self, problem: str = "", status: int = 401) -> web.Response:
        changes = {"server.token": f"server.{self._key}", "<!-- problem -->": html.escape(problem)}
        response = asset("sign-in.html", status=status, changes=changes)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response


def _closed(request: web.Request, why: str) -> web.Response:
    """A browser gets a page, because a phone shows plain text too small to read. The style sheet may be closed too."""
    if "text/html" not in request.headers.get("Accept", ""):
        return web.Response(status=403, text=why)
    return web.Response(status=403, text=_CLOSED_PAGE.format(html.escape(why)), content_type="text/html")


def redirect(location: str) -> web.Response:
    # Relative, like every address in the pages, so that a proxy may serve them under a prefix.
    return web.Response(status=303, headers={"Location": location})


def set_cookie(request: web.Request, response: web.Response, name: str, value: str, lasts_s: int) -> None:
    headers = request.headers
    secure = headers.get("X-Forwarded-Proto") == "https" or headers.get("Origin", "").startswith("https:")
    response.set_cookie(name, value, max_age=lasts_s, httponly=True, samesite="Lax", secure=secure)
