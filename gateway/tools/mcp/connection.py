"""One connection to an MCP server, from its handshake until it fails or is closed."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, UserAuth

from config.payloads import Json
from config.redaction import redact
from config.schema.tools import McpServerSettings
from gateway.tools.context import CONTEXT_KEY, context_or_default, who_is_asking
from gateway.tools.errors import SessionRejected, SignInNeeded, ToolError
from gateway.tools.mcp import transports
from gateway.tools.mcp.framing import ShortenedBody
from gateway.tools.mcp.listing import list_tools, repair_tool_list
from gateway.tools.mcp.oauth import WRONG_SECRET, remedy_for_wrong_secret
from gateway.tools.mcp.results import output_of
from gateway.tools.mcp.spool import Spool
from gateway.tools.output import OnUpdate, ToolOutput
from providers.messages import ToolSpec

CONNECT_TIMEOUT_S = 60
"""Long, because `npx` and `uvx` download a server before its first start."""
CHECK_INTERVAL_S = 60

OnListing = Callable[[list[ToolSpec], str], None]
"""Takes the server's tools and its instructions."""

_call_responses: ContextVar[list[httpx2.Response]] = ContextVar("call_responses")
"""Collects the HTTP responses to the current task's call, since the SDK's errors do not carry them."""


class McpConnection:
    def __init__(self, name: str, settings: McpServerSettings, auth: UserAuth | None) -> None:
        self._name = name
        self._settings = settings
        self._auth = auth
        self._client: Client | None = None
        self._scope = anyio.CancelScope()
        self._check_now = asyncio.Event()
        self._calls = 0
        self._spool = Spool(name)
        self._uses_sse = False
        self._http_status = 0
        self._tokens: deque[str] = deque(maxlen=4)
        """The bearer tokens that were sent last. A server may repeat one in a result or an error."""
        self.takes_calls = False

    async def serve(self, on_listing: OnListing) -> None:
        """Connects and keeps reporting the server's tools. Returns after `close`, and raises on any other end."""
        # An anyio scope, since a native cancellation could cut short the SDK's killing of the process.
        with self._scope:
            try:
                await self._serve(on_listing)
            except Exception:
                # By the specification, these answers to the handshake mean that the older transport is worth a try.
                if self._client or self._http_status not in (400, 404, 405):
                    raise
                self._uses_sse = True
                await self._serve(on_listing)

    def close(self) -> None:
        self._scope.cancel()

    async def call(self, tool: str, arguments: Json, on_update: OnUpdate) -> ToolOutput:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            on_update(self._redact(message or (f"{progress:g}/{total:g}" if total else f"{progress:g}")))

        assert self._client
        asker = who_is_asking(context_or_default())
        meta = cast(types.RequestParamsMeta, {CONTEXT_KEY: asker}) if self._settings.send_context else None
        responses: list[httpx2.Response] = []
        collecting = _call_responses.set(responses)
        self._calls += 1
        try:
            result = await self._client.call_tool(tool, arguments, progress_callback=on_progress, meta=meta)
        except OAuthError as error:
            if refusal := self.personal_refusal(error):
                raise refusal from None
            self._hold_calls_until_checked()
            raise ToolError(
                f"The call did not run. The bot's owner needs to know this: {self.explain(error)}"
            ) from None
        except MCPError as error:
            self._hold_calls_until_checked()
            cause = self._redact(str(error))
            if len(responses) == 1 and _rejects_session(responses[0]):
                raise SessionRejected(f"The MCP server refused the call: {cause}") from None
            raise ToolError(f"The MCP call failed: {cause}. It may or may not have taken effect.") from None
        finally:
            self._calls -= 1
            _call_responses.reset(collecting)
            # An idle HTTP connection keeps this context, and would keep the bodies with it.
            responses.clear()
        return output_of(result, send_files=self._settings.send_files, redact=self._redact)

    def explain(self, error: BaseException) -> str:
        """Gives the cause of a failure and what to do about it, without any secret."""
        error = _first_in(error)
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        if isinstance(error.__cause__, httpx2.TransportError):
            cause += f": {error.__cause__}"  # The SDK's own message does not tell a bad certificate from a closed port.
        if self._http_status >= 300 and not isinstance(error, OAuthError):
            cause = f"{cause.splitlines()[0]} (HTTP {self._http_status})"
        if isinstance(error, OAuthError) and error.reason == WRONG_SECRET:
            remedy = remedy_for_wrong_secret(self._name)
        elif self.personal_refusal(error):
            remedy = "The person is asked to sign in again."
        elif self.needs_sign_in(error) and not self._settings.oauth.per_user:
            remedy = f"Sign in with `draftwire mcp login {self._name}`, or put its key in its headers."
        else:
            remedy = "Check its command, args and env." if self._settings.command else "Check its url and headers."
        if self._settings.url:
            cause = cause.replace(self._settings.url, "its URL")  # Hosted servers often carry their key in the URL.
        return f"{self._redact(cause).rstrip('.: ')}. {remedy}"

    def needs_sign_in(self, error: BaseException) -> bool:
        refused = isinstance(_first_in(error), AuthorizationRequiredError) or self._http_status == 401
        return refused and self._settings.can_sign_in

    def personal_refusal(self, error: BaseException) -> SignInNeeded | None:
        """None unless the error means that a person must sign in to their own account again."""
        error = _first_in(error)
        if not self._settings.oauth.per_user or not isinstance(error, AuthorizationRequiredError):
            return None
        challenge = error.challenge
        return SignInNeeded(challenge.scopes if challenge and challenge.insufficient_scope else ())

    async def _serve(self, on_listing: OnListing) -> None:
        client = Client(
            self._watched_streams(),
            mode="legacy" if self._uses_sse else "auto",
            message_handler=self._on_message,
            middleware=[repair_tool_list, self._spool.restore],
            cache=None,
            validate_tool_results=False,
        )
        with anyio.fail_after(CONNECT_TIMEOUT_S) as connecting:
            async with client:
                connecting.deadline = float("inf")
                self._client = client
                self._check_now.clear()
                try:
                    while True:
                        tools = await list_tools(client)
                        self.takes_calls = True
                        on_listing(tools, client.instructions or "")
                        await self._until_check_is_due()
                finally:
                    self.takes_calls = False

    async def _until_check_is_due(self) -> None:
        """Listing the tools doubles as the health check. It is skipped while the server is busy with a call."""
        while True:
            with anyio.move_on_after(CHECK_INTERVAL_S):
                await self._check_now.wait()
            if self._check_now.is_set() or not self._calls:
                self._check_now.clear()
                return

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._check_now.set()

    async def _on_response(self, response: httpx2.Response) -> None:
        request = response.request
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._auth and token and token not in self._tokens:
            self._tokens.append(token)
        if request.method == "POST" or self._uses_sse:
            self._http_status = response.status_code
        if request.method == "POST" and not response.is_redirect:
            _call_responses.get([]).append(response)
        response.stream = ShortenedBody(response, self._spool)

    def _hold_calls_until_checked(self) -> None:
        """A call that was sent on a failing connection could not be told whether it had run."""
        self.takes_calls = False
        self._check_now.set()

    def _redact(self, text: str) -> str:
        return redact(text, also=self._tokens)

    @asynccontextmanager
    async def _watched_streams(self) -> AsyncIterator[transports.Streams]:
        try:
            async with self._transport() as (incoming, outgoing):
                yield _WatchedStream(incoming, self._hold_calls_until_checked), outgoing
        finally:
            self._spool.close()

    def _transport(self) -> AbstractAsyncContextManager[transports.Streams]:
        if not self._settings.url:
            return transports.over_stdio(self._name, self._settings, self._spool)
        client = transports.http_client(self._settings, self._auth)
        client.event_hooks["response"].append(self._on_response)
        transport = transports.over_sse if self._uses_sse else transports.over_http
        return transport(self._settings.url, client)


class _WatchedStream(ObjectReceiveStream[Any]):
    """The SDK tells nobody that an idle server has gone, but it does close this stream."""

    def __init__(self, stream: Any, on_close: Callable[[], None]) -> None:
        self._stream = stream
        self._on_close = on_close

    async def receive(self) -> Any:
        return await self._stream.receive()

    async def aclose(self) -> None:
        self._on_close()
        await self._stream.aclose()


def _first_in(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _rejects_session(response: httpx2.Response) -> bool:
    """The specification asks for 404 when a session is unknown, but many servers answer 400."""
    return response.status_code in (400, 404) and "mcp-session-id" in response.request.headers
