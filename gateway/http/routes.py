"""The routes of the web chat, the status page and the activity page."""

import asyncio
import hashlib
import re
import secrets
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from config.language import Language, speaking
from config.people import Place
from gateway.bots.runner import Runner
from gateway.http import activity
from gateway.http.assets import accepted_languages, asset
from gateway.http.entrance import Entrance, redirect, set_cookie
from gateway.http.host import Host
from gateway.http.sessions import StoreAway
from gateway.http.status import Status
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


class Pages:
    def __init__(self, host: Host) -> None:
        self.main = Entrance("token", lambda: host.services.settings.server, self._open_database)
        self.admin = Entrance("admin_token", lambda: host.services.settings.server, self._open_database)
        self.entrances = self.main, self.admin
        self._host = host
        self._status = Status(host)

    def routes(self) -> list[web.RouteDef]:
        guarded = self._guarded

        def either(handler: Handler) -> Handler:
            return guarded(handler, self.admin, self.main, needs_token=False)

        return [
            web.get("/", guarded(self._chat)),
            web.get("/socket", guarded(self._socket)),
            web.post("/messages", guarded(self._posted_message)),
            web.get("/files/{blob:[0-9a-f]{64}}", guarded(self._download), allow_head=False),
            web.get("/status", guarded(self._status_page)),
            web.get("/status.json", guarded(self._status_report)),
            web.get("/activity", guarded(self._activity_page, self.admin)),
            web.get("/activity.json", guarded(self._activity_report, self.admin)),
            web.post("/activity", guarded(self.admin.sign_in, self.admin, needs_token=False)),
            web.get(r"/assets/{name:activity\.(js|css)}", guarded(self._asset, self.admin)),
            # The pages of both tokens need these, and the sign-in form needs the first two.
            web.get(r"/assets/{name:style\.css|icon\.svg|drawing\.js}", either(self._asset)),
            web.get(r"/assets/{name:[a-z]+\.(js|css)}", guarded(self._asset)),
            web.post("/", guarded(self.main.sign_in, needs_token=False)),
            web.post("/status", guarded(self.main.sign_in, needs_token=False)),
            web.post("/sign-out", either(self._sign_out)),
        ]

    def web_channels(self) -> list[str]:
        return [name for name, channel in self._host.services.settings.channels.items() if channel.type == "web"]

    def _open_database(self) -> Database | None:
        """The server listens before the store is open."""
        return self._host.services.database if self._host.serving or self._host.stopping else None

    def _guarded(self, handler: Handler, *entrances: Entrance, needs_token: bool = True) -> Handler:
        """The first of `entrances` that has a token decides. Otherwise the last does, or by default the main one."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            entrance = next((each for each in entrances if each.guard.token), entrances[-1] if entrances else self.main)
            with speaking(self._language(request)):
                refusal = await entrance.refusal(request, needs_token=needs_token)
                response = await handler(request) if refusal is None else refusal
            if not response.prepared:
                response.headers.update(HEADERS)
            return response

        return guarded

    def _language(self, request: web.Request) -> Language:
        """The web chat follows the browser. The other pages are always in English."""
        settings, name = self._host.services.settings, self._channel_name(request)
        if not name or request.path.startswith(("/status", "/activity")):
            return Language()
        preferred = accepted_languages(request.headers.get("Accept-Language", ""))
        place = Place(_chat_id(_browser_key(request) or ""), private=True)
        return settings.language_of(settings.channels[name], place, *preferred)

    async def _recheck(self, request: web.Request) -> None:
        while True:
            await asyncio.sleep(RECHECK_S)
            with suppress(StoreAway):
                await self.main.sessions.refresh(request)

    async def _sign_out(self, request: web.Request) -> web.Response:
        """Of both tokens, so that no page stays open in a browser that somebody has left."""
        response = redirect("./activity" if request.query.get("from") == "activity" else "./")
        try:
            for entrance in self.entrances:
                await entrance.sign_out(request, response)
        except StoreAway:
            return web.Response(status=503, text="The store is unavailable, so you are still signed in. Try again.")
        return response

    async def _chat(self, request: web.Request) -> web.Response:
        if not self.web_channels():
            return redirect("./status")
        if not self._channel_name(request):
            return web.Response(status=404, text="There is no such web channel.")
        response = self._page("chat.html")
        set_cookie(request, response, BROWSER_COOKIE, _browser_key(request) or secrets.token_urlsafe(32), BROWSER_S)
        return response

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        runner, chat = self._chat_of(request)
        tasks = Tasks()
        tasks.spawn(self._recheck(request))
        try:
            return await serve(request, runner, chat, lambda: self.main.still_admits(request))
        finally:
            await tasks.close()

    async def _posted_message(self, request: web.Request) -> web.StreamResponse:
        runner, chat = self._chat_of(request)
        return await receive(request, runner, chat)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        runner, chat = self._chat_of(request)
        return await download(request, runner, chat)

    async def _status_page(self, request: web.Request) -> web.Response:
        return self._page("status.html")

    async def _status_report(self, request: web.Request) -> web.Response:
        return web.json_response(await self._status.report())

    async def _activity_page(self, request: web.Request) -> web.Response:
        return asset("activity.html")

    async def _activity_report(self, request: web.Request) -> web.Response:
        return await activity.report(self._host, request.query)

    async def _asset(self, request: web.Request) -> web.Response:
        return asset(request.match_info["name"])

    def _page(self, name: str) -> web.Response:
        return asset(name, changes={'"sign-out" hidden': '"sign-out"'} if self.main.guard.token else None)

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
