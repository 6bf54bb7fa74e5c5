"""The Web API through slack-sdk: one session, no retries, and only `ChannelError`s."""

import logging

import aiohttp
from pydantic import SecretStr
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from channels.errors import ChannelError, Forbidden, OutcomeUnknown, RetryAfter, transport_error
from channels.slack.errors import refusal
from config.network import open_session, proxy_for
from config.payloads import Json

PAGE_SIZE = 200
MAX_PAGES = 10
DEFAULT_RETRY_AFTER_S = 30
BEFORE_ACK_TIMEOUT_S = 2
"""For a call that is made while an event waits, because Slack wants each one acknowledged within 3 s."""


def rate_scope(method: str, chat: str = "") -> str:
    """Slack meters posts by channel, and everything else by method across the workspace."""
    return f"chat:{chat}" if method == "chat.postMessage" else method


class WebApi:
    def __init__(self, token: str, base_url: str, timeout_s: float, proxy: SecretStr | None = None) -> None:
        self._client = AsyncWebClient(
            token,
            base_url,
            retry_handlers=[],  # The default one resends after a reset, which would repeat an append.
            logger=logging.Logger("slack_sdk", logging.WARNING),  # Its debug lines hold message text.
        )
        self.session = self._client.session = open_session(
            proxy_for(base_url, proxy), timeout=aiohttp.ClientTimeout(total=timeout_s)
        )
        # The SDK would take a proxy from the environment and ignore NO_PROXY, so the choice is left to the session.
        self._client.proxy = None
        self.authorization = {"Authorization": f"Bearer {token.strip()}"}
        self.scopes: set[str] | None = None
        """The bot token's scopes as Slack last listed them, so a reinstalled app needs no restart."""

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

    async def respond(self, response_url: str, body: Json) -> None:
        """Writes through the address that came with a slash command, which takes five calls in 30 minutes."""
        if not self.is_slacks(response_url):
            raise Forbidden("the command's response_url is not Slack's")
        try:
            async with self.session.post(response_url, json=body, allow_redirects=False) as response:
                status = response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise transport_error(error) from None
        if status != 200:
            kind = OutcomeUnknown if status >= 500 else Forbidden
            raise kind(f"Slack answered the command's response with HTTP {status}")

    def is_slacks(self, address: str) -> bool:
        try:
            origin = URL(address).origin()
        except ValueError:
            return False
        public = origin.scheme == "https" and f".{origin.host}".endswith((".slack.com", ".slack-gov.com"))
        return public or origin == URL(self._client.base_url).origin()

    async def _call(self, method: str, encoding: str, arguments: Json) -> AsyncSlackResponse:
        request: Json = {encoding: {name: value for name, value in arguments.items() if value is not None}}
        try:
            answer = await self._client.api_call(method, **request)
        except SlackApiError as error:
            raise _failure(method, arguments.get("channel", ""), error.response) from None
        except AttributeError:  # How the SDK fails on plain text with status 200.
            raise _failure(method, "", None) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise transport_error(error) from None
        if "token" not in arguments and (listed := answer.headers.get("X-OAuth-Scopes")):
            self.scopes = {scope.strip() for scope in listed.split(",")}
        return answer


def _failure(method: str, chat: str, response: object) -> ChannelError:
    if not isinstance(response, AsyncSlackResponse):
        return OutcomeUnknown(f"the answer to {method} was not Slack's JSON: check api_base_url")
    answer = response.data if isinstance(response.data, dict) else {}
    if response.status_code == 429 or answer.get("error") in ("ratelimited", "rate_limited"):
        wait = response.headers.get("Retry-After", "")
        return RetryAfter(int(wait) if wait.isdecimal() else DEFAULT_RETRY_AFTER_S, rate_scope(method, chat))
    if response.status_code >= 500 or "error" not in answer:
        return OutcomeUnknown(f"Slack answered {method} with HTTP {response.status_code}")
    return refusal(method, answer)
