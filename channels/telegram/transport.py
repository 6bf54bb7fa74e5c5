"""python-telegram-bot's `Bot` on aiohttp, which costs a fraction of httpx's CPU under load."""

import json
import logging
import warnings
from collections.abc import Awaitable
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
from pydantic import SecretStr
from telegram import Bot, File
from telegram.error import TelegramError
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBUserWarning

from channels.errors import Forbidden, Gone, TooLong, transport_error
from channels.files import UploadBody
from channels.http import clock_ahead_s, download
from channels.telegram.errors import ErrorResponse, translate
from config.network import open_session, proxy_for
from config.payloads import MALFORMED, Json, parse

T = TypeVar("T")
CONNECT_TIMEOUT_S = 10.0
POLL_GRACE_S = 5.0
"""The SDK adds it to the time for which a poll waits."""

# At debug level the SDK logs the token and every message's text.
logging.getLogger("telegram").setLevel(logging.INFO)


class AiohttpRequest(BaseRequest):
    """Posts the SDK's requests on a session that it does not own."""

    def __init__(self, session: aiohttp.ClientSession, timeout_s: float) -> None:
        self._session = session
        self._timeout_s = timeout_s
        self.last_date: str | None = None
        """The `Date` header of the latest response."""

    @property
    def read_timeout(self) -> float:
        return self._timeout_s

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
        total_s = read_timeout if isinstance(read_timeout, int | float) else self._timeout_s
        called = url.rpartition("/")[2]
        timeout = aiohttp.ClientTimeout(total=total_s, connect=CONNECT_TIMEOUT_S)
        async with self._session.request(method, url, data=body, timeout=timeout) as response:
            self.last_date = response.headers.get("Date")
            payload = await response.read()
        if not payload.startswith(b"{"):
            # A proxy's page may repeat the address, token and all.
            raise ErrorResponse(called, response.status, {})
        if response.status != 200:
            raise ErrorResponse(called, response.status, json.loads(payload))
        return response.status, payload


def _body(request: RequestData) -> aiohttp.Payload | aiohttp.FormData:
    """JSON, or a multipart form when the request uploads a file."""
    if not request.contains_files:
        text = json.dumps(request.parameters, ensure_ascii=False)
        return aiohttp.BytesPayload(text.encode(errors="replace"), content_type="application/json")
    form = aiohttp.FormData(request.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in request.multipart_data.items():
        stream = UploadBody(content) if isinstance(content, bytes) else content
        form.add_field(field, stream, filename=name, content_type=media_type)
    return form


class UpdatesRequest(AiohttpRequest):
    """Leaves each update's content unparsed, under `api_kwargs["content"]`.

    The SDK refuses a whole batch for one update that it cannot read, and Telegram would deliver that batch for ever.
    """

    @staticmethod
    def parse_json_payload(payload: bytes) -> Any:
        entries = AiohttpRequest.parse_json_payload(payload)["result"]
        updates = [each for each in entries if isinstance(each, dict) and isinstance(each.get("update_id"), int)]
        return {"result": [{"update_id": update["update_id"], "content": update} for update in updates]}


class BotApi:
    def __init__(self, base_url: str, token: str, timeout_s: float, proxy: SecretStr | None = None) -> None:
        # The SDK advises its typed method whenever one is called by name.
        warnings.filterwarnings("ignore", r"Please use 'Bot\.", PTBUserWarning)
        self._session = open_session(proxy_for(base_url, proxy))
        self._request = AiohttpRequest(self._session, timeout_s)
        polling = UpdatesRequest(self._session, POLL_GRACE_S)
        self.bot = Bot(token, f"{base_url}/bot", f"{base_url}/file/bot", self._request, polling)
        """Its calls go through `call`."""

    def clock_ahead_s(self) -> float:
        """Valid just after a call."""
        return clock_ahead_s(self._request.last_date)

    async def close(self) -> None:
        await self._session.close()

    async def call(self, call: Awaitable[T], scope: str = "") -> T:
        """Awaits one of the SDK's calls, and translates its errors. A 429 pauses `scope`."""
        try:
            return await call
        except ErrorResponse as refusal:
            raise translate(refusal, refusal.method, scope or refusal.method) from None
        except (TelegramError, *MALFORMED) as error:
            raise transport_error(error.__cause__ or error) from None

    def by_name(self, method: str, args: Json) -> Awaitable[Any]:
        """For rich messages, which the SDK lacks, and for drafts, where its objects would cost more than the call."""
        return self.bot.do_api_request(method, args)

    def local_path(self, file: File) -> str:
        """The path as the server gave it, to which the SDK has added its address."""
        return (file.file_path or "").removeprefix(f"{self.bot.base_file_url}/")

    async def fetch(self, file_path: str, max_bytes: int) -> bytes:
        return await download(self._session, f"{self.bot.base_file_url}/{file_path}", max_bytes)


def read_local_file(path: str, directory: Path, max_bytes: int) -> bytes:
    """Reads what a Bot API server in `--local` mode has put on disk. Only a plain file inside `directory` is read.

    The path holds the bot's token, so no error repeats it.
    """
    try:
        file = Path(path).resolve()
        if not file.is_relative_to(directory.resolve()):
            raise Forbidden("the Bot API server named a file outside `local_files_dir`")
        if not file.is_file():
            raise Gone("the file is not in `local_files_dir`: is the server's directory mounted at the same path?")
        if file.stat().st_size > max_bytes:
            raise TooLong(f"the file is larger than {max_bytes} bytes")
        return file.read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise Forbidden(f"a file in `local_files_dir` cannot be read ({type(error).__name__})") from None
