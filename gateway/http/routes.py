"""The routes of the web chat and the status page, and signing in to them."""

import asyncio
import hashlib
import html
import math
import re
import secrets
from contextlib import suppress

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from config.language import Language, speaking, tr
from config.people import Place
from gateway.bots.runner import Runner
from gateway.http import status
from gateway.http.assets import asset
from gateway.http.guard import Guard, bearer_token
from gateway.http.guesses import Guesses
from gateway.http.host import Host
from gateway.http.sessions import SESSION_COOKIE, SESSION_S, Sessions, StoreAway
from gateway.http.translation import accepted_languages
from gateway.http.web_chat.files import download, receive
from gateway.http.web_chat.socket import serve
from gateway.store.database import Database
from gateway.tasks import Tasks

BROWSER_COOKIE = "draftwire_browser"
BROWSER_S = 400 * 86_400
RECHECK_S = 5.0
"""How soon an open socket learns that its session was ended on another replica."""
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
log = structlog.get_logger()


class Pages:
    def __init__(self, host: Host) -> None:
        self.guard = Guard(lambda: host.services.settings.server)
        self.sessions = Sessions(lambda: self.guard.token, self._open_database)
        self._host = host
        self._guesses = Guesses()

    def routes(self) -> list[web.RouteDef]:
        guarded = self._guarded
        return [
            web.get("/", guarded(self._chat)),
            web.get("/socket", guarded(self._socket)),
            web.post("/messages", guarded(self._posted_message)),
            web.get("/files/{blob:[0-9a-f]{64}}", guarded(self._download), allow_head=False),
            web.get("/status", guarded(self._status)),
            web.get("/status.json", guarded(self._status_report)),
            # The sign-in form needs these two.
            web.get(r"/assets/{name:style\.css|icon\.svg}", guarded(self._asset, needs_token=False)),
            web.get(r"/assets/{name:[a-z]+\.(js|css)}", guarded(self._asset)),
            web.post("/", guarded(self._sign_in, needs_token=False)),
            web.post("/status", guarded(self._sign_in, needs_token=False)),
            web.post("/sign-out", guarded(self._sign_out, needs_token=False)),
        ]

    def web_channels(self) -> list[str]:
        return [name for name, channel in self._host.services.settings.channels.items() if channel.type == "web"]

    def _open_database(self) -> Database | None:
        """The server listens before the store is open."""
        return self._host.services.database if self._host.serving or self._host.stopping else None

    def _guarded(self, handler: Handler, *, needs_token: bool = True) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            with speaking(self._language(request)):
                return await respond(request)

        async def respond(request: web.Request) -> web.StreamResponse:
            response: web.StreamResponse | None = None
            if why := self.guard.refusal(request):
                response = web.Response(status=403, text=why)
            elif needs_token and self.guard.token:
                response = await self._sign_in_refusal(request)
            if response is None:
                response = await handler(request)
            if not response.prepared:
                response.headers.update(HEADERS)
            return response

        return guarded

    def _language(self, request: web.Request) -> Language:
        """The web chat follows the browser. The status page is always in English."""
        settings, name = self._host.services.settings, self._channel_name(request)
        if not name or request.path.startswith("/status"):
            return Language()
        preferred = accepted_languages(request.headers.get("Accept-Language", ""))
        place = Place(_chat_id(_browser_key(request) or ""), private=True)
        return settings.language_of(settings.channels[name], place, *preferred)

    async def _sign_in_refusal(self, request: web.Request) -> web.Response | None:
        """None for a request with a session or the token."""
        try:
            await self.sessions.refresh(request)
        except StoreAway:
            if not self.sessions.has_one(request) and not bearer_token(request):
                # The session may well be good, and a 401 would make an open page give it up.
                return _sign_in_form(status=503)
        return None if self.sessions.has_one(request) else self._token_refusal(request, bearer_token(request))

    def _still_admits(self, request: web.Request) -> bool:
        guard = self.guard
        signed_in = not guard.token or guard.is_token(bearer_token(request)) or self.sessions.has_one(request)
        return signed_in and not guard.refusal(request)

    async def _recheck(self, request: web.Request) -> None:
        while True:
            await asyncio.sleep(RECHECK_S)
            with suppress(StoreAway):
                await self.sessions.refresh(request)

    def _token_refusal(self, request: web.Request, offered: str) -> web.Response | None:
        """None for the right token. While an address must wait, even that is not looked at."""
        address = request.remote or ""
        if not offered:
            return _sign_in_form()
        if wait_s := math.ceil(self._guesses.wait_s(address)):
            response = _sign_in_form(tr("Too many wrong tokens. Try again in {seconds} s.", seconds=wait_s), status=429)
            response.headers["Retry-After"] = str(wait_s)
            return response
        if self.guard.is_token(offered):
            return None
        self._guesses.count(address, offered)
        if self._guesses.wait_s(address):
            log.warning("too many wrong tokens; this address must wait between tries", address=address)
        return _sign_in_form(tr("That is not the token."))

    async def _sign_in(self, request: web.Request) -> web.Response:
        try:
            offered = (await request.post()).get("token")
        except (ValueError, LookupError):
            offered = None
        if (refusal := self._token_refusal(request, offered if isinstance(offered, str) else "")) is not None:
            return refusal
        response = _redirect(f".{request.rel_url}")
        _set_cookie(request, response, SESSION_COOKIE, await self.sessions.begin(request), SESSION_S)
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        try:
            others = await self.sessions.end(request)
        except StoreAway:
            return web.Response(status=503, text="The store is unavailable, so you are still signed in. Try again.")
        response = _redirect("./")
        _set_cookie(request, response, SESSION_COOKIE, others, SESSION_S if others else 0)
        return response

    async def _chat(self, request: web.Request) -> web.Response:
        if not self.web_channels():
            return _redirect("./status")
        if not self._channel_name(request):
            return web.Response(status=404, text="There is no such web channel.")
        response = self._page("chat.html")
        _set_cookie(request, response, BROWSER_COOKIE, _browser_key(request) or secrets.token_urlsafe(32), BROWSER_S)
        return response

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        runner, chat = self._chat_of(request)
        tasks = Tasks()
        tasks.spawn(self._recheck(request))
        try:
            return await serve(request, runner, chat, lambda: self._still_admits(request))
        finally:
            await tasks.close()

    async def _posted_message(self, request: web.Request) -> web.StreamResponse:
        runner, chat = self._chat_of(request)
        return await receive(request, runner, chat)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        runner, chat = self._chat_of(request)
        return await download(request, runner, chat)

    async def _status(self, request: web.Request) -> web.Response:
        return self._page("status.html")

    async def _status_report(self, request: web.Request) -> web.Response:
        return web.json_response(await status.report(self._host))

    async def _asset(self, request: web.Request) -> web.Response:
        return asset(request.match_info["name"])

    def _page(self, name: str) -> web.Response:
        return asset(name, changes={'"sign-out" hidden': '"sign-out"'} if self.guard.token else None)

    def _chat_of(self, request: web.Request) -> tuple[Runner, str]:
        """The web channel that is asked for, and the id of this browser's chat in it."""
        if not (name := self._channel_name(request)):
            raise web.HTTPNotFound(text="There is no such web channel.")
        if not (runner := self._host.runners.get(name)) or runner.channel.settings.type != "web":
            raise web.HTTPServiceUnavailable(text="This web channel is not running.")
        if not (key := _browser_key(request)):
            raise web.HTTPBadRequest(text="The web chat needs cookies.")
        return runner, _chat_id(key)

    def _channel_name(self, request: web.Request) -> str:
        """The web channel that is asked for, else the first. Empty if there is none."""
        wanted = request.query.get("channel")
        return next((name for name in self.web_channels() if wanted in (None, name)), "")


def _sign_in_form(problem: str = "", status: int = 401) -> web.Response:
    response = asset("sign-in.html", status=status, changes={"<!-- problem -->": html.escape(problem)})
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _redirect(location: str) -> web.Response:
    # Relative, like every address in the pages, so that a proxy may serve them under a prefix.
    return web.Response(status=303, headers={"Location": location})


def _chat_id(browser_key: str) -> str:
    """A chat's id reaches logs and the store, so it must not be what opens the chat."""
    return hashlib.sha256(browser_key.encode()).hexdigest()[:32]


def web_chat_of(request: web.Request) -> str | None:
    """The id of this browser's chat, which is also its person's."""
    key = _browser_key(request)
    return key and _chat_id(key)


def _browser_key(request: web.Request) -> str | None:
    key = request.cookies.get(BROWSER_COOKIE, "")
    return key if re.fullmatch(r"[A-Za-z0-9_-]{43}", key) else None


def _set_cookie(request: web.Request, response: web.Response, name: str, value: str, lasts_s: int) -> None:
    headers = request.headers
    secure = headers.get("X-Forwarded-Proto") == "https" or headers.get("Origin", "").startswith("https:")
    response.set_cookie(name, value, max_age=lasts_s, httponly=True, samesite="Lax", secure=secure)
