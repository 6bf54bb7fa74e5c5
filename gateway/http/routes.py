"""The routes of the web chat and the status page."""

import hashlib
import re
import secrets
from functools import cache
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.http import status
from gateway.http.guard import SESSION_COOKIE, SESSION_S, Guard
from gateway.http.host import Host

BROWSER_COOKIE = "draftwire_browser"
BROWSER_S = 400 * 86_400
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Pages:
    def __init__(self, host: Host) -> None:
        self.guard = Guard(lambda: host.services.settings.server)
        self._host = host

    def routes(self) -> list[web.RouteDef]:
        guarded = self._guarded
        return [
            web.get("/", guarded(self._chat)),
            web.get("/socket", guarded(self._socket)),
            web.get("/status", guarded(self._status)),
            web.get("/status.json", guarded(self._status_report)),
            web.get(r"/assets/{name:(chat|link|transcript|status)\.js}", guarded(self._asset)),
            # The sign-in form needs these two.
            web.get(r"/assets/{name:style\.css|icon\.svg}", guarded(self._asset, needs_token=False)),
            web.post("/", guarded(self._sign_in, needs_token=False)),
            web.post("/status", guarded(self._sign_in, needs_token=False)),
        ]

    def web_channels(self) -> list[str]:
        return [name for name, channel in self._host.services.settings.channels.items() if channel.type == "web"]

    def _guarded(self, handler: Handler, *, needs_token: bool = True) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            response: web.StreamResponse
            if why := self.guard.refusal(request):
                response = web.Response(status=403, text=why)
            elif needs_token and not self.guard.signed_in(request):
                response = _sign_in_form()
            else:
                response = await handler(request)
            if not response.prepared:
                response.headers.update(HEADERS)
            return response

        return guarded

    async def _chat(self, request: web.Request) -> web.Response:
        if not self.web_channels():
            return _redirect("./status")
        if not self._channel_name(request):
            return web.Response(status=404, text="There is no such web channel.")
        response = _file("chat.html")
        _set_cookie(request, response, BROWSER_COOKIE, _browser_key(request) or secrets.token_urlsafe(32), BROWSER_S)
        return response

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        name = self._channel_name(request)
        if not (runner := self._host.runners.get(name)) or runner.channel.settings.type != "web":
            return web.Response(status=503 if name else 404, text="This web channel is not running.")
        if not (key := _browser_key(request)):
            return web.Response(status=400, text="The web chat needs cookies.")
        from gateway.http.chat import serve

        # A chat's id reaches logs and the store, so it must not be what opens the chat.
        chat = hashlib.sha256(key.encode()).hexdigest()[:32]
        return await serve(request, runner, chat, lambda: self.guard.admits(request))

    async def _status(self, request: web.Request) -> web.Response:
        return _file("status.html")

    async def _status_report(self, request: web.Request) -> web.Response:
        return web.json_response(status.report(self._host))

    async def _asset(self, request: web.Request) -> web.Response:
        return _file(request.match_info["name"])

    async def _sign_in(self, request: web.Request) -> web.Response:
        try:
            offered = (await request.post()).get("token")
        except (ValueError, LookupError):
            offered = None
        if not isinstance(offered, str) or not self.guard.is_token(offered):
            return _sign_in_form(wrong=True)
        response = _redirect(f".{request.rel_url}")
        _set_cookie(request, response, SESSION_COOKIE, self.guard.new_session(), SESSION_S)
        return response

    def _channel_name(self, request: web.Request) -> str:
        """The web channel that is asked for, else the first. Empty if there is none."""
        wanted = request.query.get("channel")
        return next((name for name in self.web_channels() if wanted in (None, name)), "")


@cache
def _text(name: str) -> str:
    return files("channels.web").joinpath("static", name).read_text("utf-8")


def _file(name: str) -> web.Response:
    return web.Response(text=_text(name), content_type=MEDIA_TYPES[name.rpartition(".")[2]])


def _sign_in_form(*, wrong: bool = False) -> web.Response:
    page = _text("sign-in.html")
    if wrong:
        page = page.replace('role="alert" hidden', 'role="alert"')
    return web.Response(status=401, text=page, content_type="text/html", headers={"WWW-Authenticate": "Bearer"})


def _redirect(location: str) -> web.Response:
    # Relative, like every address in the pages, so that a proxy may serve them under a prefix.
    return web.Response(status=303, headers={"Location": location})


def _browser_key(request: web.Request) -> str | None:
    key = request.cookies.get(BROWSER_COOKIE, "")
    return key if re.fullmatch(r"[A-Za-z0-9_-]{43}", key) else None


def _set_cookie(request: web.Request, response: web.Response, name: str, value: str, lasts_s: int) -> None:
    secure = request.headers.get("X-Forwarded-Proto") == "https" or request.headers.get("Origin", "").startswith(
        "https:"
    )
    response.set_cookie(name, value, max_age=lasts_s, httponly=True, samesite="Lax", secure=secure)
