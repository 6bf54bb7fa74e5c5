"""Calls to the Bot Connector and to Graph, with the tokens that they need. Each call is made once."""

import asyncio
import time
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from channels.errors import ChannelError, Forbidden, Unavailable, transport_error
from channels.http import clock_ahead_s
from channels.inbound import Route
from channels.teams.errors import connector_error, graph_error, sign_in_error
from channels.teams.settings import TeamsSettings
from config.network import open_session, proxy_for, read_up_to
from config.payloads import Json, parse

MAX_ANSWER_BYTES = 2**23
TOKEN_MARGIN_S = 60.0
SERVICE_URL = "service_url"
"""The key in `Route.extra` for the address that Teams named for the chat."""


class Answer(NamedTuple):
    status: int
    body: Json
    retry_after: str | None
    date: str | None


def origin_of(url: str) -> str:
    """Empty for what is no address."""
    try:
        return str(URL(url).origin())
    except ValueError:
        return ""


def segment(id: str) -> str:
    return quote(id, safe="")


def rate_scope(route: Route) -> str:
    return f"chat/{route.chat}"


def conversation_path(route: Route) -> str:
    """Only the suffix puts a message into a channel's thread. `replyToId` does not."""
    return "conversations/" + segment(f"{route.chat};messageid={route.thread}" if route.thread else route.chat)


class Api:
    def __init__(self, settings: TeamsSettings, timeout_s: float) -> None:
        self.clock_ahead_s = 0.0
        self.session = open_session(
            proxy_for(settings.service_urls[0], settings.proxy), timeout=aiohttp.ClientTimeout(timeout_s, connect=10)
        )
        self._settings = settings
        self._tokens: dict[str, tuple[float, str]] = {}
        """By resource, each with the time at which it expires."""
        self._signing_in = {resource: asyncio.Lock() for resource in (settings.issuer, settings.graph_url)}

    def is_service(self, url: str) -> bool:
        """Whether the bot's token may go there. Anyone can have a name in the same domain, so hosts must be equal."""
        return origin_of(url) in map(origin_of, self._settings.service_urls)

    async def authorization(self, resource: str = "", good_for_s: float = TOKEN_MARGIN_S) -> dict[str, str]:
        """The header for the Bot Connector, or for another resource."""
        resource = resource or self._settings.issuer

        def is_fresh() -> bool:
            return resource in self._tokens and time.time() + good_for_s < self._tokens[resource][0]

        if not is_fresh():
            async with self._signing_in[resource]:
                if not is_fresh():
                    self._tokens[resource] = await self._sign_in(resource)
        return {"Authorization": f"Bearer {self._tokens[resource][1]}"}

    async def _sign_in(self, resource: str) -> tuple[float, str]:
        settings = self._settings
        form = {
            "grant_type": "client_credentials",
            "client_id": settings.app_id,
            "client_secret": settings.app_secret.get_secret_value(),
            "scope": f"{resource}/.default",
        }
        try:
            answer = await self.request(
                "POST", f"{settings.login_url}/{settings.tenant_id}/oauth2/v2.0/token", data=form
            )
        except ChannelError as error:
            # The call that needed the token has not been made.
            raise Unavailable(f"cannot sign in: {error}") from None
        if answer.status != 200 or not answer.body.get("access_token"):
            raise sign_in_error(answer.status, answer.body)
        self.clock_ahead_s = clock_ahead_s(answer.date)
        return time.time() + float(answer.body.get("expires_in") or 600), answer.body["access_token"]

    async def connector(self, method: str, route: Route, path: str, body: Json | None = None) -> Json:
        base = route.extra.get(SERVICE_URL) or self._settings.service_urls[0]
        if not self.is_service(base):
            raise Forbidden(f"this chat is served by {origin_of(base)}, which service_urls does not list")
        answer = await self._authorized(method, f"{base.rstrip('/')}/v3/{path}", self._settings.issuer, body)
        if answer.status >= 300:
            raise connector_error(answer.status, answer.body, answer.retry_after, rate_scope(route))
        return answer.body

    async def post(self, route: Route, activity: Json) -> str:
        """Gives the new message's id, or nothing for an activity that makes none."""
        return str(
            (await self.connector("POST", route, f"{conversation_path(route)}/activities", activity)).get("id", "")
        )

    async def change(self, route: Route, message_id: str, activity: Json | None) -> None:
        """Replaces a message, or with None deletes it."""
        path = f"{conversation_path(route)}/activities/{segment(message_id)}"
        await self.connector("PUT" if activity else "DELETE", route, path, activity and activity | {"id": message_id})

    async def graph(self, path: str, lacking: str, body: Json | None = None) -> Json:
        """Raises `Misconfigured` with the words in `lacking` if the app may not make this call."""
        graph_url = self._settings.graph_url
        answer = await self._authorized("POST" if body else "GET", f"{graph_url}/v1.0/{path}", graph_url, body)
        if answer.status == 403:
            # A permission that has been granted since is only in a new token.
            self._tokens.pop(graph_url, None)
        if answer.status >= 300:
            raise graph_error(answer.status, answer.body, answer.retry_after, lacking)
        return answer.body

    async def _authorized(self, method: str, url: str, resource: str, body: Json | None) -> Answer:
        headers = await self.authorization(resource) | {"Content-Type": "application/json; charset=utf-8"}
        answer = await self.request(method, url, headers=headers, data=body and orjson.dumps(body))
        if answer.status == 401:
            self._tokens.pop(resource, None)
        return answer

    async def request(self, method: str, url: str, **options: Any) -> Answer:
        """Follows no redirect, which could take a secret elsewhere. `options` are aiohttp's."""
        try:
            async with self.session.request(method, url, allow_redirects=False, **options) as response:
                raw = await read_up_to(response, MAX_ANSWER_BYTES)
        except (aiohttp.ClientError, OSError) as error:
            raise transport_error(error) from None
        try:
            body = parse(raw) if raw else {}
        except ValueError:
            body = {}
        headers = response.headers
        return Answer(
            response.status, body if isinstance(body, dict) else {}, headers.get("Retry-After"), headers.get("Date")
        )
