"""The MCP server of `mcp_server.py` behind OAuth. The SDK serves and checks the protocol; this holds its state."""

import secrets
import time
from functools import partial

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from starlette.responses import HTMLResponse, RedirectResponse

from tests.fakes import mcp_server


class Authority:
    """Its user agrees at once, or with `asks_who` on a page. A refresh token works only once, as OAuth 2.1 asks."""

    def __init__(self, registers_clients=True, asks_who=False):
        self.asks_who, self.callers, self._returns = asks_who, [], {}
        self.registers_clients = registers_clients
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.refreshes = [], 0

    def app(self, address):
        self.resource = f"{address}/mcp"
        auth = AuthSettings(
            issuer_url=address,
            resource_server_url=self.resource,
            validate_token_resource=True,
            required_scopes=["tools"],
            client_registration_options=ClientRegistrationOptions(
                enabled=self.registers_clients, default_scopes=["tools"]
            ),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = mcp_server.build(auth=auth, auth_server_provider=self)
        server.custom_route("/login/{code}", ["GET", "POST"])(self._login)
        if self.asks_who:
            server.tool(name="whoami")(self._whoami)
        return server.streamable_http_app()

    async def _whoami(self) -> str:
        self.callers.append(name := get_access_token().subject)
        return f"secret of {name}"

    async def _login(self, request):
        """Giving no name declines."""
        if request.method == "GET":
            return HTMLResponse('<form method="post"><label>Name <input name="name"></label><button>Agree</button>')
        code = request.path_params["code"]
        self.codes[code].subject = name = (await request.form())["name"]
        return RedirectResponse(self._returns[code](**{"code": code} if name else {"error": "access_denied"}), 303)

    def expire_access_tokens(self):
        for token in self.access.values():
            token.expires_at = int(time.time()) - 1

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **params.model_dump(exclude={"state"})
        )
        self._returns[code] = partial(construct_redirect_uri, str(params.redirect_uri), state=params.state)
        return self.resource.replace("/mcp", f"/login/{code}") if self.asks_who else self._returns[code](code=code)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(client, self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        """With None, everybody's."""
        for tokens in (self.access, self.refresh):
            for key in [key for key, each in tokens.items() if not token or each.subject == token.subject]:
                del tokens[key]

    def _issue(self, client, grant):
        scopes = grant.scopes
        access, refresh = secrets.token_hex(), secrets.token_hex()
        shared = {"client_id": client.client_id, "scopes": scopes, "resource": self.resource, "subject": grant.subject}
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + 3600, **shared)
        self.refresh[refresh] = RefreshToken(token=refresh, **shared)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes))
