"""python-telegram-bot's `Bot` on aiohttp, which costs a fraction of httpx's CPU under load."""

import io
import json
import logging
import warnings
from typing import Any

import aiohttp
from pydantic import SecretStr
from telegram import Bot
from telegram.error import TelegramError
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBUserWarning

from channels.clock import clock_ahead_s
from channels.download import download
from channels.errors import transport_error
from channels.payloads import parse
from channels.telegram.errors import ErrorResponse, translate
from config.network import proxy_for, through

CONNECT_TIMEOUT_S = 10.0

# At debug level the SDK logs the token and every message's text.
logging.getLogger("telegram").setLevel(logging.INFO)


class AiohttpRequest(BaseRequest):
    """Posts the SDK's requests on a session that it does not own."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self.last_date: str | None = None
        """The `Date` header of the latest response."""

    @property
    def read_timeout(self) -> None:
        return None

    async def initialize(self) -> None:
        pass

    async def shutdown(self) -> None:
        pass

    @staticmethod
    def parse_json_payload(payload: bytes) -> Any:
        try:
            return parse(payload)
        except ValueError:
            raise TelegramError("Invalid server response") from None

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = None,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        body = _body(request_data or RequestData())
        timeout = aiohttp.ClientTimeout(total=read_timeout, connect=CONNECT_TIMEOUT_S)
        async with self._session.request(method, url, data=body, timeout=timeout) as response:
            self.last_date = response.headers.get("Date")
            payload = await response.read()
        if not payload.startswith(b"{"):
            # A proxy's page may repeat the address, token and all.
            raise ErrorResponse(response.status, {})
        if response.status != 200:
            raise ErrorResponse(response.status, json.loads(payload))
        return response.status, payload


def _body(request: RequestData) -> aiohttp.Payload | aiohttp.FormData:
    """JSON, or a multipart form when the request uploads a file."""
    if not request.contains_files:
        text = json.dumps(request.parameters, ensure_ascii=False)
        return aiohttp.BytesPayload(text.encode(errors="replace"), content_type="application/json")
    form = aiohttp.FormData(request.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in request.multipart_data.items():
        stream = io.BytesIO(content) if isinstance(content, bytes) else content
        form.add_field(field, stream, filename=name, content_type=media_type)
    return form


class BotApi:
    """Calls by name with plain dicts: building the SDK's objects for each edit would cost more than the call."""

    def __init__(self, base_url: str, token: str, timeout_s: float, proxy: SecretStr | None = None) -> None:
        # The SDK advises its typed method whenever one is called by name.
        warnings.filterwarnings("ignore", r"Please use 'Bot\.", PTBUserWarning)
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), **through(proxy_for(base_url, proxy))
        )
        self._request = request = AiohttpRequest(self._session)
        self._bot = Bot(token, f"{base_url}/bot", f"{base_url}/file/bot", request, get_updates_request=request)
        self._timeout_s = timeout_s

    def clock_ahead_s(self) -> float:
        """Valid just after a call."""
        return clock_ahead_s(self._request.last_date)

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, args: dict[str, Any], *, scope: str = "", timeout_s: float = 0) -> Any:
        """Arguments that are None are left out. A 429 pauses `scope`."""
        try:
            return await self._bot.do_api_request(method, args, read_timeout=timeout_s or self._timeout_s)
        except ErrorResponse as refusal:
            raise translate(refusal, method, scope or method) from None
        except (TelegramError, KeyError) as error:
            raise transport_error(error.__cause__ or error) from None

    async def fetch(self, file_path: str, max_bytes: int) -> bytes:
        return await download(self._session, f"{self._bot.base_file_url}/{file_path}", max_bytes)
