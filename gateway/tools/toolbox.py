"""Every tool that the configuration offers, for agents to choose from."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import TYPE_CHECKING

import structlog

from config.finding import Finding
from config.mistakes import closest
from config.schema.tools import BUILT_IN_TOOLS, McpServerSettings, ToolSettings, may_match, tool_name
from config.tool_policy import HARMLESS_TOOLS, is_replaced
from gateway.store.credentials import Credentials
from gateway.tasks import in_thread
from gateway.tools.built_in.chat import send_file
from gateway.tools.built_in.clock import current_time
from gateway.tools.built_in.fetch import fetch_tool
from gateway.tools.built_in.memory import memory_forget, memory_save
from gateway.tools.built_in.schedules import schedule_cancel, schedule_create, schedule_list
from gateway.tools.errors import ToolSetupError
from gateway.tools.functions import import_tool
from gateway.tools.mcp.accounts import Accounts, examine_sign_in
from gateway.tools.mcp.server import McpServer
from gateway.tools.tool import Tool

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

_FUNCTIONS = {
    function.__name__: function
    for function in (
        current_time,
        send_file,
        memory_save,
        memory_forget,
        schedule_create,
        schedule_list,
        schedule_cancel,
    )
}
log = structlog.get_logger()


class Toolbox:
    def __init__(self, settings: ToolSettings, credentials: Credentials | None = None) -> None:
        """Without `credentials`, no MCP server is signed in to."""
        self.settings = settings
        self._credentials = credentials
        self._accounts = credentials and Accounts(credentials.connections)
        self._imported: list[Tool] = []
        self._servers: dict[str, McpServer] = {}
        self._selections: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Tool]] = {}

    @property
    def accounts(self) -> Accounts:
        """The tools of the servers with `oauth.per_user`, which are not among those that `select` gives."""
        assert self._accounts
        return self._accounts

    async def start(self) -> None:
        """Raises ToolSetupError. MCP servers connect in the background."""
        await self.reconfigure(self.settings)

    async def reconfigure(self, settings: ToolSettings) -> None:
        """Changes nothing if it raises."""
        imported = [await in_thread(import_tool, *entry) for entry in settings.python.items()]
        # An old process is stopped before the new one starts, because both may need the same port or lock.
        await asyncio.gather(
            *(server.close() for name, server in self._servers.items() if settings.mcp.get(name) != server.settings)
        )
        kept = {name: server for name, server in self._servers.items() if settings.mcp.get(name) == server.settings}
        self._servers = {name: kept.get(name) or self._connect(name, wanted) for name, wanted in _shared(settings)}
        self.settings = settings
        self._imported = imported
        self._selections.clear()

    async def select(self, patterns: Iterable[str], denied: tuple[str, ...] = ()) -> list[Tool]:
        """The tools whose names match. Callers share the list, and must not change it.

        `denied` are the agent's `denied_tools`. One that matches nothing is taken for a typing mistake, which would
        leave its tool open, so the tools of the servers that it is aimed at are left out.
        """
        wanted = tuple(patterns)
        for server in self._servers.values():
            if any(may_match(pattern, server.prefix) for pattern in wanted):
                await server.wait_for_tools()
        if (wanted, denied) not in self._selections:
            withheld = set[str]()
            for rule, servers in self._mistyped(denied).items():
                log.error("a deny rule matches no tool", cause=_explained(rule, servers))
                withheld.update(tool.name for server in servers for tool in server.tools)
            self._selections[wanted, denied] = [tool for tool in self.matching(wanted) if tool.name not in withheld]
        return self._selections[wanted, denied]

    async def close(self) -> None:
        servers, self._servers = self._servers, {}
        self._selections.clear()
        await asyncio.gather(*(server.close() for server in servers.values()))
        if self._accounts:
            await self._accounts.close()

    async def diagnose(self, timeout_s: float = 60) -> list[Finding]:
        """Tries every source once, in place of `start`. It leaves nothing running, and keeps the tools it found."""
        findings = []
        for name, target in self.settings.python.items():
            try:
                self._imported.append(await in_thread(import_tool, name, target))
                findings.append(Finding("ok", f"tools.python.{name}: imported"))
            except ToolSetupError as error:
                findings.append(Finding("error", str(error)))
        self._servers = {name: self._connect(name, wanted) for name, wanted in _shared(self.settings)}
        findings += await asyncio.gather(*(examine_sign_in(*each) for each in self.settings.per_user_servers.items()))
        return findings + await asyncio.gather(*(_examined(server, timeout_s) for server in self._servers.values()))

    def matching(self, patterns: tuple[str, ...]) -> list[Tool]:
        """The matches among the tools that are known so far. Unlike `select`, this waits for no server."""
        chosen: dict[str, Tool] = {}
        remote = [tool for server in self._servers.values() for tool in server.tools]
        for tool in (*self._imported, *_built_in(self.settings, patterns), *remote):
            matches = any(fnmatchcase(tool.name, pattern) for pattern in patterns)
            if matches and chosen.setdefault(tool.name, tool) is not tool:
                log.warning("two tools share a name; the first is used", tool=tool.name)
        personal = [tool_name(f"{name}_") for name in self.settings.per_user_servers]
        for pattern in patterns:
            may_be_personal = any(may_match(pattern, prefix) for prefix in personal)
            if not may_be_personal and not any(fnmatchcase(name, pattern) for name in chosen):
                log.warning("no tool matches", pattern=pattern)
        return list(chosen.values())

    def faults_in(self, denied: tuple[str, ...]) -> list[str]:
        """What is wrong with an agent's `deny` rules, as far as the tools are known."""
        return [_explained(rule, servers) for rule, servers in self._mistyped(denied).items()]

    def _mistyped(self, denied: tuple[str, ...]) -> dict[str, list[McpServer]]:
        """Each rule that matches no tool, with the servers that it is aimed at, once they have all listed theirs."""
        mistyped = {}
        for rule in denied:
            servers = [server for server in self._servers.values() if may_match(rule, server.prefix)]
            known = [*BUILT_IN_TOOLS, *self.settings.python, *(tool.name for each in servers for tool in each.tools)]
            if servers and all(each.tools for each in servers) and not any(fnmatchcase(name, rule) for name in known):
                mistyped[rule] = servers
        return mistyped

    def _connect(self, name: str, settings: McpServerSettings) -> McpServer:
        return McpServer(name, settings, partial(self._auth_for, settings), on_change=self._selections.clear)

    def _auth_for(self, server: McpServerSettings) -> "UserAuth | None":
        from gateway.tools.mcp.oauth import auth_for

        return auth_for(server, self._credentials) if self._credentials and server.can_sign_in else None


def _shared(settings: ToolSettings) -> list[tuple[str, McpServerSettings]]:
    return [(name, server) for name, server in settings.mcp.items() if not server.oauth.per_user]


def _explained(rule: str, servers: list[McpServer]) -> str:
    match = closest(rule, [tool.name for server in servers for tool in server.tools])
    names = ", ".join(server.name for server in servers)
    remedy = f"did you mean `{match}`?" if match else "correct it or remove it"
    return f"the rule for `{rule}` matches no tool, so the agent gets none of the tools of {names}; {remedy}"


def _built_in(settings: ToolSettings, patterns: tuple[str, ...]) -> Iterator[Tool]:
    """Builds only those that match."""
    for name in BUILT_IN_TOOLS:
        if not is_replaced(name, settings) and any(fnmatchcase(name, pattern) for pattern in patterns):
            yield fetch_tool(settings.fetch_url.allow_networks) if name == "fetch_url" else _tool_of(name)


@cache
def _tool_of(name: str) -> Tool:
    return replace(Tool.from_function(_FUNCTIONS[name]), effect="none" if name in HARMLESS_TOOLS else "acts")


async def _examined(server: McpServer, timeout_s: float) -> Finding:
    key = f"tools.mcp.{server.name}"
    try:
        await asyncio.wait_for(server.first_attempt_over.wait(), timeout_s)
        if fault := server.health.fault:
            return Finding("error", f"{key}: cannot connect: {fault}")
        if not server.tools:
            return Finding("warning", f"{key}: connected, but it offers no tools")
        return Finding("ok", f"{key}: offers {', '.join(tool.name for tool in server.tools)}")
    except TimeoutError:
        return Finding("error", f"{key}: no answer within {timeout_s:g} s")
    finally:
        await server.close()
