"""The MCP servers that are used with each person's own account, and the tools that each account has.

Hundreds of people cannot each keep a connection open. An account connects when one of its tools is called, and
disconnects when the last turn that uses it ends. Its list of tools is remembered, so that a reply need not wait for it.
"""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from config.finding import Finding
from config.payloads import Json
from config.schema.tools import McpServerSettings
from gateway.store.connections import Account, Connected, Connections
from gateway.tasks import Tasks, in_thread
from gateway.tools.errors import SignInNeeded
from gateway.tools.mcp.server import McpServer, tools_of
from gateway.tools.output import OnUpdate, ToolOutput
from gateway.tools.tool import Tool

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

MAX_REMEMBERED = 200
LIST_LASTS_S = 3600
FAILURE_LASTS_S = 30


def address_of(server: McpServerSettings) -> str:
    """Stands for the server's URL in the store. Tokens are only ever sent to the address that they were made for."""
    return hashlib.sha256((server.url or "").encode()).hexdigest()


async def import_sdk() -> None:
    """It takes a second or more, in which other replies must keep streaming."""
    await in_thread(import_module, "gateway.tools.mcp.personal_oauth")


async def examine_sign_in(name: str, server: McpServerSettings) -> Finding:
    """For `doctor`, which has nobody's account, and so can only see whether people could sign in."""
    await import_sdk()
    from gateway.tools.mcp.personal_oauth import why_nobody_can_sign_in

    if cause := await why_nobody_can_sign_in(server):
        return Finding("error", f"tools.mcp.{name}: nobody can sign in: {cause}")
    return Finding("ok", f"tools.mcp.{name}: each person signs in from their chat")


class AccountTools:
    """The tools of one connected account."""

    def __init__(
        self, account: Account, connected: Connected, settings: McpServerSettings, store: Connections, tasks: Tasks
    ) -> None:
        self.connected = connected
        self.settings = settings
        self.tools: list[Tool] = []
        self.refusal: SignInNeeded | None = None
        """Set when the server wants the person to sign in again."""
        self._account = account
        self._store = store
        self._tasks = tasks
        self._server: McpServer | None = None
        self._turns = 0
        self._list_again_at = 0.0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._turns += 1
        try:
            yield
        finally:
            self._turns -= 1
            if self._server and not self._turns:
                self._tasks.spawn(self._server.close())
                self._server = None

    async def list_if_due(self) -> None:
        if time.monotonic() < self._list_again_at:
            return
        server = self._connect()
        await server.wait_for_tools()
        if not server.listed:
            self._list_again_at = time.monotonic() + FAILURE_LASTS_S
        if server.refusal:
            await self._refused(server.refusal)

    def _connect(self) -> McpServer:
        if not self._server:
            self._server = McpServer(self._account.server, self.settings, self._auth, self._on_listing)
        return self._server

    def _auth(self) -> "UserAuth":
        from gateway.tools.mcp.personal_oauth import auth_of

        return auth_of(self._account, self.settings, self._store)

    def _on_listing(self) -> None:
        if self._server and self._server.listed:
            self.tools = tools_of(self._account.server, *self._server.listed, self._call, personal=True)
            self._list_again_at = time.monotonic() + LIST_LASTS_S

    async def _call(self, tool: str, arguments: Json, on_update: OnUpdate) -> ToolOutput:
        try:
            return await self._connect().call(tool, arguments, on_update)
        except SignInNeeded as refusal:
            await self._refused(refusal)
            raise

    async def _refused(self, refusal: SignInNeeded) -> None:
        self.refusal = refusal
        # Tokens that only lack a scope are still good for the other tools. Those that cannot be decrypted are
        # kept too, because a mistyped `storage.secret` can be put right.
        if not refusal.scopes and await self._store.tokens(self._account):
            await self._store.remove(self._account, self.connected.since)


class Accounts:
    def __init__(self, store: Connections) -> None:
        self.store = store
        self._tasks = Tasks()
        self._remembered: OrderedDict[Account, AccountTools] = OrderedDict()

    def tools_of(self, account: Account, connected: Connected, settings: McpServerSettings) -> AccountTools:
        """What was learnt under an earlier sign-in or other settings is not used."""
        known = self._remembered.pop(account, None)
        if not known or (known.connected, known.settings) != (connected, settings):
            known = AccountTools(account, connected, settings, self.store, self._tasks)
        self._remembered[account] = known
        if len(self._remembered) > MAX_REMEMBERED:
            self._remembered.popitem(last=False)
        return known

    async def disconnect(self, account: Account, connected: Connected, settings: McpServerSettings | None) -> None:
        """`settings` are None for a server that is no longer configured."""
        self._remembered.pop(account, None)
        if settings and address_of(settings) == connected.address:
            await import_sdk()
            from gateway.tools.mcp.personal_oauth import revoke

            await revoke(account, settings, self.store)
        await self.store.remove(account, connected.since)

    async def close(self) -> None:
        await self._tasks.close(grace_s=1)
