"""One call to the client-server API, with its failure translated. No write is retried."""

import contextlib
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    TooLong,
    Unavailable,
    transport_error,
)
from channels.files import File, UploadBody
from channels.http import clock_ahead_s, download
from channels.matrix.outbound import media_type_of
from channels.matrix.settings import MatrixSettings
from config.network import open_session, proxy_for
from config.payloads import Json, parse

EVENTS = "events"
"""The scope of the homeserver's limit, which counts all of an account's events in all rooms."""
TIMEOUT_S = 20.0
DEFAULT_PAUSE_S = 5.0
REFUSALS = (BadMarkup, Forbidden, Gone, Refused)
"""The homeserver has said no to this one request, and would say so again."""
NO_HOMESERVER = (
    "`homeserver` does not answer as a Matrix client API: "
    "use the `base_url` in https://<server name>/.well-known/matrix/client"
)


class NotMatrix(Unavailable):
    """Something else answered in the homeserver's place, such as its reverse proxy during a restart."""


class AuthenticationNeeded(Misconfigured):
    """The token is good, but this call also needs a password or an approval."""

    def __init__(self, cause: str, challenge: Json) -> None:
        super().__init__(cause)
        self.challenge = challenge


class ClientApi:
    def __init__(self, settings: MatrixSettings) -> None:
        self._base = f"{settings.homeserver}/_matrix"
        self._authorization = {"Authorization": f"Bearer {settings.access_token.get_secret_value()}"}
        self._session = open_session(proxy_for(settings.homeserver, settings.proxy))
        self._last_date: str | None = None

    def clock_ahead_s(self) -> float:
        """Valid just after a call."""
        return clock_ahead_s(self._last_date)

    async def close(self) -> None:
        await self._session.close()

    async def call(
        self,
        method: str,
        *path: str,
        body: Json | None = None,
        query: dict[str, str] | None = None,
        scope: str = "reads",
        timeout_s: float = TIMEOUT_S,
    ) -> Json:
        """`path` begins with the API's version. `scope` is what a 429 pauses."""
        payload = None if body is None else aiohttp.BytesPayload(orjson.dumps(body), content_type="application/json")
        return await self._request(method, self._url("client", *path).with_query(query), payload, scope, timeout_s)

    async def _request(
        self, method: str, url: URL, payload: aiohttp.Payload | None, scope: str, timeout_s: float
    ) -> Json:
        try:
            async with self._session.request(
                method,
                url,
                data=payload,
                headers=self._authorization,
                timeout=aiohttp.ClientTimeout(total=timeout_s),
                middlewares=() if method == "GET" else (_only_once,),
            ) as response:
                self._last_date = response.headers.get("Date")
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise transport_error(error) from None
        try:
            answer = parse(raw)
        except ValueError:
            answer = None
        if response.ok and isinstance(answer, dict):
            return answer
        raise _failure(response, answer if isinstance(answer, dict) else {}, scope)

    async def event(self, room: str, event_id: str) -> Json:
        """An empty event stands for one that the bot may not see."""
        try:
            return await self.call("GET", "v3", "rooms", room, "event", event_id)
        except REFUSALS:
            return {}

    async def room_state(self, room: str, event_type: str) -> Json | None:
        """The content of one of the room's settings, or None if it has never been set."""
        try:
            return await self.call("GET", "v3", "rooms", room, "state", event_type, "", scope=EVENTS)
        except Gone:
            return None

    async def upload(self, file: File, timeout_s: float) -> str:
        """Gives the file's `mxc://` address."""
        # Asked first, because a homeserver may hang up on a file that is too large without saying why.
        with contextlib.suppress(NotMatrix, *REFUSALS):
            limit = (await self.call("GET", "v1", "media", "config", scope=EVENTS)).get("m.upload.size")
            if isinstance(limit, int) and len(file.content) > limit:
                raise TooLong(f"the homeserver takes files of at most {limit} bytes")
        url = self._url("media", "v3", "upload").with_query(filename=file.name)
        payload = aiohttp.BytesIOPayload(UploadBody(file.content), content_type=media_type_of(file))
        answer = await self._request("POST", url, payload, EVENTS, timeout_s)
        return str(answer["content_uri"])

    async def download(self, server: str, media_id: str, max_bytes: int) -> bytes:
        url = self._url("client", "v1", "media", "download", server, media_id)
        return await download(self._session, str(url), max_bytes, headers=self._authorization)

    def _url(self, *path: str) -> URL:
        # Ids are opaque, and may hold slashes.
        return URL("/".join([self._base, *(quote(part, safe="") for part in path)]), encoded=True)


async def _only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT whose connection drops, outside the budget, unless it never sees the error."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise transport_error(error) from None


def _failure(response: aiohttp.ClientResponse, answer: Json, scope: str) -> ChannelError:
    status, code = response.status, answer.get("errcode")
    cause = f"the homeserver answered {status} {code or ''} {answer.get('error', '')}".strip()[:300]
    if status == 429:
        header = response.headers.get("Retry-After", "")
        # The field is deprecated, but finer than the header's whole seconds.
        if isinstance(milliseconds := answer.get("retry_after_ms"), int | float):
            return RetryAfter(milliseconds / 1000, scope)
        return RetryAfter(int(header) if header.isdecimal() else DEFAULT_PAUSE_S, scope)
    if status >= 500 or status == 408:
        return OutcomeUnknown(cause)
    if status == 413 or code == "M_TOO_LARGE":
        return TooLong(cause)
    if status == 401 and "flows" in answer:
        return AuthenticationNeeded(cause, answer)
    if code is None:
        return NotMatrix(f"something other than the homeserver answered, with HTTP {status}")
    if status == 401:
        return Misconfigured(f"`access_token` was refused; log in again for a new token ({cause})")
    if code == "M_NOT_FOUND":
        return Gone(cause)
    return {400: BadMarkup, 403: Forbidden}.get(status, Refused)(cause)
