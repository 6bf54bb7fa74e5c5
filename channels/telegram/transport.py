"""python-telegram-bot's `Bot` on aiohttp, which costs a fraction of httpx's CPU under load."""

import json
import logging
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from telegram import Bot
from telegram.error import TelegramError
from telegram.request import BaseRequest, RequestData

from channels.download import download
from channels.errors import transport_error
from channels.telegram.errors import Refusal, translate

CONNECT_TIMEOUT_S = 10.0
JSON_BODY = {"Content-Type": "application/json"}

# At debug level the SDK logs the token and every message's text.
logging.getLogger("telegram").setLevel(logging.INFO)


class AiohttpRequest(BaseRequest):
    """Posts JSON on a session that it does not own. It uploads no files."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @property
    def read_timeout(self) -> None:
        return None

    async def initialize(self) -> None:
        pass

    async def shutdown(self) -> None:
        pass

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
        body = json.dumps(request_data.parameters if request_data else {}, ensure_ascii=False).encode(errors="replace")
        timeout = aiohttp.ClientTimeout(total=read_timeout, connect=CONNECT_TIMEOUT_S)
        async with self._session.request(method, url, data=body, headers=JSON_BODY, timeout=timeout) as response:
            payload = await response.read()
        if not payload.startswith(b"{"):
            # A proxy's page may repeat the address, token and all.
            raise Refusal(response.status, {})
        if response.status != 200:
            raise Refusal(response.status, json.loads(payload))
        return response.status, payload


class QuietBot(Bot):
    @classmethod
    def _warn(cls, *args: Any, **kwargs: Any) -> None:
        """The SDK would advise its typed method on every `do_api_request`."""


class BotApi:
    """Calls by name with plain dicts: building the SDK's objects for each edit would cost more than the call."""

    def __init__(self, base_url: str, token: str, timeout_s: float) -> None:
        address = urlsplit(base_url)
        # Looked up once, as aiohttp's `trust_env` would do it in a thread on every call.
        proxy = None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy
        )
        request = AiohttpRequest(self._session)
        self._bot = QuietBot(token, f"{base_url}/bot", f"{base_url}/file/bot", request, get_updates_request=request)
        self._timeout_s = timeout_s

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, args: dict[str, Any], *, scope: str = "", timeout_s: float = 0) -> Any:
        """Arguments that are None are left out. A 429 pauses `scope`."""
        try:
            return await self._bot.do_api_request(method, args, read_timeout=timeout_s or self._timeout_s)
        except Refusal as refusal:
            raise translate(refusal, method, scope or method) from None
        except (TelegramError, KeyError) as error:
            raise transport_error(error.__cause__ or error) from None

    async def fetch(self, file_path: str, max_bytes: int) -> bytes:
        return await download(self._session, f"{self._bot.base_file_url}/{file_path}", max_bytes)
