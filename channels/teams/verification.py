"""Checks that a request comes from Teams, is meant for this bot, and is from our tenant."""

import asyncio
import math
import time

import jwt
import structlog
from aiohttp import web

from channels.errors import ChannelError, Misconfigured, Unavailable
from channels.teams.api import Api, origin_of
from channels.teams.settings import TeamsSettings
from config.payloads import MALFORMED, Json, parse

CLOCK_TOLERANCE_S = 300
KEYS_FRESH_S = 12 * 3600
LEAST_BETWEEN_READS_S = 60
"""Anyone can send a token that names an unknown key, and must not make us fetch the keys each time."""
CHANNEL_ID = "msteams"
log = structlog.get_logger()


class Verifier:
    def __init__(self, api: Api, settings: TeamsSettings) -> None:
        self._api = api
        self._settings = settings
        self._keys: dict[str, Json] = {}
        self._read_at = -math.inf
        self._tried_at = -math.inf
        self._warned_at = -math.inf
        self._reading = asyncio.Lock()

    async def read_keys(self) -> None:
        """Does nothing while the keys are fresh."""
        if time.monotonic() - self._read_at > KEYS_FRESH_S:
            await self._read()

    async def _read(self) -> None:
        answer = await self._api.request("GET", self._settings.keys_url)
        if answer.status == 429 or answer.status >= 500:
            raise Unavailable(f"keys_url answered HTTP {answer.status}")
        if not (keys := {key["kid"]: key for key in answer.body.get("keys", ()) if "kid" in key}):
            raise Misconfigured(f"keys_url gives no signing keys (HTTP {answer.status})")
        self._keys = keys
        self._read_at = time.monotonic()

    async def _key(self, kid: str) -> Json:
        if kid not in self._keys or time.monotonic() - self._read_at > 2 * KEYS_FRESH_S:
            async with self._reading:
                if time.monotonic() - self._tried_at > LEAST_BETWEEN_READS_S:
                    self._tried_at = time.monotonic()
                    try:
                        await self._read()
                    except ChannelError as error:
                        log.warning("signing keys not read", cause=str(error))
        if kid not in self._keys:
            raise jwt.InvalidTokenError("its key is not at keys_url")
        return self._keys[kid]

    async def activity(self, request: web.Request) -> Json:
        """Raises the HTTP error with which the request is refused. The body is read only under a sound token."""
        settings = self._settings
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        try:
            if scheme.lower() != "bearer":
                raise jwt.InvalidTokenError("it has no token")
            key = await self._key(jwt.get_unverified_header(token)["kid"])
            claims = jwt.decode(
                token,
                jwt.PyJWK(key, "RS256"),
                ["RS256"],
                audience=settings.app_id,
                issuer=settings.issuer,
                leeway=CLOCK_TOLERANCE_S,
                options={"require": ["exp", "serviceurl"]},
            )
        except (jwt.PyJWTError, *MALFORMED) as error:
            raise self._refusal(web.HTTPUnauthorized(), f"{error!s:.100}") from None
        try:
            activity: Json = parse(await request.read())
            service_url = activity["serviceUrl"].rstrip("/")
            tenant = ((activity.get("channelData") or {}).get("tenant") or {}).get("id")
            tenant = str(tenant or activity["conversation"].get("tenantId")).lower()
        except MALFORMED:
            raise web.HTTPBadRequest from None
        if service_url != str(claims["serviceurl"]).rstrip("/"):
            raise self._refusal(web.HTTPUnauthorized(), "its token is for another serviceUrl")
        if activity.get("channelId") != CHANNEL_ID or CHANNEL_ID not in key.get("endorsements", ()):
            raise self._refusal(web.HTTPForbidden(), "it is not from Teams")
        if tenant != settings.tenant_id:
            raise self._refusal(web.HTTPForbidden(), f"it is from the tenant {tenant:.36}, which is not tenant_id")
        if not self._api.is_service(service_url):
            raise self._refusal(web.HTTPForbidden(), f"service_urls does not list {origin_of(service_url)}")
        return activity

    def _refusal(self, answer: web.HTTPException, cause: str) -> web.HTTPException:
        """The address is public, so strangers must not be able to fill the log."""
        if time.monotonic() - self._warned_at > 10:
            self._warned_at = time.monotonic()
            log.warning("teams request refused", cause=cause)
        return answer
