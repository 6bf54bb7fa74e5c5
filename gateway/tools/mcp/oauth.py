"""Signs the gateway in to a remote MCP server. The SDK runs OAuth; this module gives it our settings and our store.

The SDK reads the tokens from the store before each request, so a new sign-in reaches a running gateway at once. It
refreshes them under a lock that it keeps in the stored value, so two replicas never spend the same refresh token.
"""

from collections.abc import Awaitable, Callable

from mcp.client.oauth import (
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from config.schema.tools import McpServerSettings
from gateway.store.credentials import Credentials
from gateway.store.errors import WrongSecret

ACCOUNT = "gateway"
"""The SDK keeps tokens for each user. Here one sign-in serves everyone who talks to the bot."""
WRONG_SECRET = "wrong_secret"
"""The reason of an `OAuthError` that `storage.secret` caused."""


def remedy_for_wrong_secret(server: str) -> str:
    return f"Put the earlier secret back, or run `draftwire mcp logout {server}` and sign in again."


def why_sign_in_failed(error: OAuthError, server: str) -> str:
    """For the bot's owner."""
    if error.reason == WRONG_SECRET:
        return f"{error}. {remedy_for_wrong_secret(server)}"
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{server} does not register clients by itself. Register an app with {error.issuer}, with the redirect URI "
            f"{error.redirect_uri}. Then set `issuer`, `client_id` and `client_secret` under tools.mcp.{server}.oauth."
        )
    if error.reason == "port_unavailable":
        return f"{error}. Use --paste, or change tools.mcp.{server}.oauth.callback_port."
    return f"the sign-in to {server} failed: {error}"


def auth_for(server: McpServerSettings, credentials: Credentials, *, signing_out: bool = False) -> UserAuth:
    """Until someone has signed in, this sends requests without a token.

    With `signing_out`, tokens that were encrypted under another secret are deleted as they are met.
    """
    redirect_uri = f"http://127.0.0.1:{server.oauth.callback_port}/{{issuer_hash}}/callback"
    return user_auth(server, ACCOUNT, _Store(credentials, signing_out), redirect_uri)


def user_auth(server: McpServerSettings, user_id: str, store: OAuthStore, redirect_uri: str | None = None) -> UserAuth:
    url, oauth = server.url or "", server.oauth
    client = None
    if oauth.client_id and oauth.issuer:
        secret = oauth.client_secret.get_secret_value() if oauth.client_secret else None
        client = RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=secret)
    settings = ServerSettings(client=client, issuer=oauth.issuer, scopes=oauth.scopes or None)
    app = OAuthApp("Draftwire", store=store, redirect_uri=redirect_uri, server_settings={url: settings})
    return app.auth(url, user_id=user_id)


async def sign_in(auth: UserAuth, visit: Callable[[str], Awaitable[str]] | None) -> None:
    """Uses this machine's browser, unless `visit` is given.

    `visit` gets the address of the sign-in page, and returns the address that the browser was then sent to.
    """
    # Stored tokens that cannot be read must fail the sign-in before anyone has been sent to a browser.
    await auth.get_tokens()
    if visit is None:
        await authorize_in_browser(auth)
        return
    request = await auth.start_authorization(session_id=ACCOUNT)
    await auth.finish_authorization(await visit(request.url), session_id=ACCOUNT)


class _Store:
    """Only tokens are worth keeping. The SDK's other values last no longer than one sign-in, so they stay in memory."""

    def __init__(self, credentials: Credentials, signing_out: bool) -> None:
        self._credentials = credentials
        self._signing_out = signing_out
        self._memory = InMemoryOAuthStore()

    async def get(self, key: StoreKey) -> str | None:
        if key.kind != "tokens":
            return await self._memory.get(key)
        try:
            return await self._credentials.get(f"mcp/{key}")
        except WrongSecret as error:
            if not self._signing_out:
                # The SDK would hide the message of any other kind of error.
                raise OAuthError(str(error), reason=WRONG_SECRET) from None
            await self._credentials.delete(f"mcp/{key}")
            return None

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        if key.kind != "tokens":
            return await self._memory.compare_and_set(key, expected, value, ttl)
        return await self._credentials.compare_and_set(f"mcp/{key}", expected, value)
