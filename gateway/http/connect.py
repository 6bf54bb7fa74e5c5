"""The pages that a person's browser passes while they sign in to an MCP server. `store/connections.py` has the steps.

They are open to anybody, because a link alone connects nothing.
"""

import hashlib
import html
import re
from typing import TYPE_CHECKING

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from config.language import Language, speaking, tr
from config.redaction import redact_error
from gateway.http.assets import accepted_languages, asset
from gateway.http.host import Host
from gateway.http.routes import HEADERS, web_chat_of
from gateway.store.connections import LINK_LASTS_S, SignIn
from gateway.tools.mcp.accounts import address_of, import_sdk
from gateway.turn.sign_in import NOT_SIGNED_IN, SIGNED_IN

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthError

    from gateway.tools.mcp.personal_oauth import BrowserFlow

LINK = "[0-9a-f]{32}"
log = structlog.get_logger()


class ConnectPages:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._store = host.services.credentials.connections

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/connect/style.css", self._served(self._style)),
            web.get(f"/connect/{{link:{LINK}}}", self._served(self._open), allow_head=False),
            web.get("/connect/{issuer}/callback", self._served(self._callback), allow_head=False),
        ]

    def _served(self, handler: Handler) -> Handler:
        async def served(request: web.Request) -> web.StreamResponse:
            if not (self._host.serving or self._host.stopping):
                raise web.HTTPServiceUnavailable
            settings = self._host.services.settings
            preferred = accepted_languages(request.headers.get("Accept-Language", ""))
            with speaking(Language(overrides=settings.sentences).preferring((*preferred, settings.language))):
                response = await handler(request)
            response.headers.update(HEADERS)
            return response

        return served

    async def _style(self, request: web.Request) -> web.Response:
        return asset("style.css")

    async def _open(self, request: web.Request) -> web.Response:
        sign_in = await self._sign_in(request.match_info["link"])
        if not sign_in or not await self._store.count_opening(sign_in.link):
            return _dead_link(request)
        flow = await self._flow(sign_in)
        from mcp.client.oauth import OAuthError

        try:
            page, state = await flow.start()
        except OAuthError as error:
            return _failure(request, sign_in, error)
        response = web.Response(status=303, headers={"Location": page})
        secure = self._public_url.startswith("https:")
        response.set_cookie(
            _cookie(state), sign_in.link, max_age=LINK_LASTS_S, httponly=True, samesite="Lax", secure=secure
        )
        return response

    async def _callback(self, request: web.Request) -> web.Response:
        """Only the browser that opened the link has the cookie."""
        cookie = _cookie(request.query.get("state", ""))
        if not (sign_in := await self._sign_in(request.cookies.get(cookie, ""))):
            return _dead_link(request)
        response = await self._finish(request, sign_in)
        response.del_cookie(cookie)
        return response

    async def _finish(self, request: web.Request, sign_in: SignIn) -> web.Response:
        bot, person, server = sign_in.account
        address = address_of(self._host.services.settings.tools.mcp[server])
        flow = await self._flow(sign_in)
        from mcp.client.oauth import OAuthError

        try:
            tokens = await flow.finish(f"{self._public_url}{request.raw_path}")
        except OAuthError as error:
            if error.reason != "access_denied":
                return _failure(request, sign_in, error)
            await self._store.decline(sign_in.link)
            return _page(request, tr(NOT_SIGNED_IN, server=server))
        if not tokens or not (code := await self._store.hold(sign_in, address, tokens)):
            return _dead_link(request)
        # In the web chat the browser is the person, so there is nothing left to prove.
        if web_chat_of(request) == person and await self._store.confirm(bot, person, code):
            log.info("account connected", server=server, user=person)
            return _page(request, tr(SIGNED_IN, server=server))
        return _page(
            request,
            tr("To finish signing in to {server}, send this to the bot in your chat:", server=server),
            command=f"{sign_in.command_prefix}connections {code}",
            warning=tr(
                "Give it to nobody else, or they can use your account. "
                "If the link did not come to you from the bot, close this page."
            ),
        )

    async def _sign_in(self, link: str) -> SignIn | None:
        """None unless it is open, and its server is still configured."""
        sign_in = await self._store.sign_in(link) if re.fullmatch(LINK, link) else None
        servers = self._host.services.settings.tools.per_user_servers
        return sign_in if sign_in and sign_in.state == "open" and sign_in.account.server in servers else None

    async def _flow(self, sign_in: SignIn) -> "BrowserFlow":
        server = self._host.services.settings.tools.mcp[sign_in.account.server]
        await import_sdk()
        from gateway.tools.mcp.personal_oauth import BrowserFlow

        return BrowserFlow(sign_in, server, self._store, self._public_url)

    @property
    def _public_url(self) -> str:
        return self._host.services.settings.server.public_url or ""


def _cookie(state: str) -> str:
    """Each sign-in has its own, since a browser may be in the middle of several."""
    return f"draftwire_connect_{hashlib.sha256(state.encode(errors='replace')).hexdigest()[:16]}"


def _failure(request: web.Request, sign_in: SignIn, error: "OAuthError") -> web.Response:
    from gateway.tools.mcp.oauth import why_sign_in_failed

    server = sign_in.account.server
    log.warning("sign-in failed", server=server, cause=redact_error(why_sign_in_failed(error, server)))
    text = tr("Signing in to {server} failed. Open the link again, or tell the bot's owner.", server=server)
    return _page(request, text, status=502)


def _dead_link(request: web.Request) -> web.Response:
    text = tr("This link has been used, has expired, or was opened in another browser. Ask the bot again.")
    return _page(request, text, status=410)


def _page(request: web.Request, text: str, *, command: str = "", warning: str = "", status: int = 200) -> web.Response:
    content = f"<p>{html.escape(text)}</p>"
    if command:
        content += f'<code>{html.escape(command)}</code><p class="banner warn">{html.escape(warning)}</p>'
    folder = "../" if "issuer" in request.match_info else ""
    return asset("connect.html", status=status, changes={"<!-- folder -->": folder, "<!-- content -->": content})
