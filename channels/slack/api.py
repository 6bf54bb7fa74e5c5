"""The Web API through slack-sdk: one session, no retries, and only `ChannelError`s."""

import io
import logging
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from channels.errors import ChannelError, OutcomeUnknown, RetryAfter, TooLong, Unavailable, transport_error
from channels.files import File
from channels.slack.errors import refusal

Json = dict[str, Any]

PAGE_SIZE = 200
MAX_PAGES = 10
UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)


def rate_scope(method: str, chat: str = "") -> str:
    """Slack meters posts by channel, and everything else by method across the workspace."""
    return f"chat:{chat}" if method == "chat.postMessage" else method


class WebApi:
    def __init__(self, token: str, base_url: str, timeout_s: float) -> None:
        self._client = AsyncWebClient(
            token,
            base_url,
            retry_handlers=[],  # The default one resends after a reset, which would repeat an append.
            logger=logging.Logger("slack_sdk", logging.WARNING),  # Its debug lines hold message text.
        )
        # The SDK takes a proxy from the environment but ignores NO_PROXY. The session honours both.
        self.session = self._client.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=timeout_s),
            trust_env=bool(self._client.proxy),
        )
        self._client.proxy = None

    async def write(self, method: str, **arguments: object) -> AsyncSlackResponse:
        return await self._call(method, "json", arguments)

    async def read(self, method: str, **arguments: object) -> AsyncSlackResponse:
        """For the methods that take no JSON."""
        return await self._call(method, "params", arguments)

    async def messages(self, method: str, **arguments: object) -> list[Json]:
        """A bounded number of pages of a history or a thread, oldest first."""
        found: dict[str, Json] = {}  # By ts, as each page of a thread repeats its first message.
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self.read(method, limit=PAGE_SIZE, cursor=cursor, **arguments)
            found |= {message["ts"]: message for message in page["messages"]}
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                break
        return [found[ts] for ts in sorted(found)]

    async def upload(self, file: File) -> str:
        """Gives the id of the uploaded file. Nobody sees it until it is shared, so any failure is safe to retry."""
        try:
            ticket = await self.read("files.getUploadURLExternal", filename=file.name, length=len(file.content))
            body = io.BytesIO(file.content)
            async with self.session.post(ticket["upload_url"], data=body, timeout=UPLOAD_TIMEOUT) as response:
                status = response.status
        except OutcomeUnknown as error:
            raise Unavailable(str(error)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(str(transport_error(error))) from None
        if status != 200:
            kind = TooLong if status == 413 else Unavailable
            raise kind(f"Slack answered the upload with HTTP {status}")
        return str(ticket["file_id"])

    async def _call(self, method: str, encoding: str, arguments: Json) -> AsyncSlackResponse:
        request: Json = {encoding: {name: value for name, value in arguments.items() if value is not None}}
        try:
            return await self._client.api_call(method, **request)
        except SlackApiError as error:
            raise _failure(method, arguments.get("channel", ""), error.response) from None
        except AttributeError:  # How the SDK fails on plain text with status 200.
            raise _failure(method, "", None) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise transport_error(error) from None


def _failure(method: str, chat: str, response: object) -> ChannelError:
    if not isinstance(response, AsyncSlackResponse):
        return OutcomeUnknown(f"the answer to {method} was not Slack's JSON: check api_base_url")
    answer = response.data if isinstance(response.data, dict) else {}
    if response.status_code == 429 or answer.get("error") in ("ratelimited", "rate_limited"):
        wait = response.headers.get("Retry-After", "")
        return RetryAfter(int(wait) if wait.isdecimal() else 30, rate_scope(method, chat))
    if response.status_code >= 500 or "error" not in answer:
        return OutcomeUnknown(f"Slack answered {method} with HTTP {response.status_code}")
    return refusal(method, answer)
