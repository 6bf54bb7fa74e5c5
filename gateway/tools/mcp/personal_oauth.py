"""OAuth for people's own accounts. The SDK runs the protocol, on values that are kept with the account or sign-in."""

import json

import structlog
from mcp.client.oauth import AuthorizationRequiredError, InMemoryOAuthStore, OAuthError, StoreKey, UserAuth

from config.redaction import redact_error
from config.schema.tools import McpServerSettings
from gateway.store.connections import Account, Connections, SignIn
from gateway.tools.mcp.oauth import user_auth

log = structlog.get_logger()


def auth_of(account: Account, server: McpServerSettings, connections: Connections) -> UserAuth:
    """For the requests of a connected account. Once that is removed, they fail without being sent."""
    return user_auth(server, _user_id(account), _Tokens(connections, account))


async def revoke(account: Account, server: McpServerSettings, connections: Connections) -> None:
    """Deletes the tokens, and has the server revoke them if it can."""
    try:
        await auth_of(account, server, connections).delete_tokens()
    except OAuthError as error:
        log.warning("tokens not revoked", server=account.server, cause=error.reason)


async def why_nobody_can_sign_in(server: McpServerSettings) -> str:
    """Empty if the server says where people sign in."""
    try:
        await user_auth(server, "nobody", InMemoryOAuthStore()).discover()
    except OAuthError as error:
        return redact_error(str(error).replace(server.url or "", "its URL"))
    return ""


class BrowserFlow:
    """One sign-in, from its link to the server's page and back. The two halves may run on different replicas."""

    def __init__(self, sign_in: SignIn, server: McpServerSettings, connections: Connections, public_url: str) -> None:
        self._sign_in = sign_in
        self._values = _FlowValues(connections, sign_in)
        redirect_uri = f"{public_url}/connect/{{issuer_hash}}/callback"
        self._auth = user_auth(server, _user_id(sign_in.account), self._values, redirect_uri)

    async def start(self) -> tuple[str, str]:
        """Gives the server's sign-in page, and the `state` with which the browser will return."""
        sign_in = self._sign_in
        request = await self._auth.start_authorization(session_id=sign_in.link, additional_scopes=sign_in.scopes)
        return request.url, request.state

    async def finish(self, callback_url: str) -> str | None:
        """Gives the tokens. None if another request has taken them."""
        await self._auth.finish_authorization(callback_url, session_id=self._sign_in.link)
        return self._values.tokens


def _user_id(account: Account) -> str:
    return json.dumps([account.bot, account.person])


class _Tokens:
    """The SDK's store for a connected account. It needs nothing but tokens once the sign-in is over."""

    def __init__(self, connections: Connections, account: Account) -> None:
        self._connections = connections
        self._account = account

    async def get(self, key: StoreKey) -> str | None:
        if key.kind != "tokens":
            return None
        if tokens := await self._connections.tokens(self._account):
            return tokens
        raise AuthorizationRequiredError("The account is not connected")

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        return expected is not None and await self._connections.replace_tokens(self._account, expected, value)


class _FlowValues:
    """The SDK's store during a sign-in. New tokens stay here, because nobody has shown yet whose they are."""

    def __init__(self, connections: Connections, sign_in: SignIn) -> None:
        self.tokens: str | None = None
        self._connections = connections
        self._sign_in = sign_in

    async def get(self, key: StoreKey) -> str | None:
        if key.kind == "tokens":
            return self.tokens
        values: dict[str, str | None] = json.loads(await self._stored())
        return values.get(str(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        if key.kind == "tokens":
            self.tokens = value
            return True
        stored = await self._stored()
        values = json.loads(stored)
        if values.get(str(key)) != expected:
            return False
        return await self._connections.replace_flow(self._sign_in, stored, json.dumps(values | {str(key): value}))

    async def _stored(self) -> str:
        if flow := await self._connections.flow(self._sign_in):
            return flow
        raise OAuthError("The link no longer works", reason="link_used")
