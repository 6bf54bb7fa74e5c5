"""The tools that one turn has through its asker's own accounts.

A server shows its tools only to somebody who has signed in. Until then the model is offered `<server>_sign_in` in their
place. A call to that, or to any other name of that server, waits for the sign-in before the gate sees its batch.
"""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Self

import structlog

from config.payloads import Json
from config.schema.tools import tool_name
from gateway.store.connections import Account
from gateway.tools.errors import ToolError
from gateway.tools.gate import error_result
from gateway.tools.mcp.accounts import Accounts, AccountTools, address_of
from gateway.tools.mcp.server import sign_in_tool_name
from gateway.tools.output import OnUpdate, ToolOutput
from gateway.tools.tool import Tool
from gateway.turn.backend import TurnContext
from providers.messages import TextContent, ToolCall, ToolResultMessage

SIGNED_IN = "They are signed in. Go on with their request, with the tools named {prefix}*."
NOT_SIGNED_IN = "The call did not run: they have not signed in to {server}. Do not try again unless they ask."
UNAVAILABLE = "They are signed in, but {server} offers no tools just now."
SAME_NAME = 0.8
"""Two names that are this much alike count as one of them mistyped."""
log = structlog.get_logger()


class PersonalTools:
    def __init__(self, accounts: Accounts, context: TurnContext, shared: Sequence[Tool]) -> None:
        """`shared` are the turn's other tools, which keep their names."""
        settings = context.settings
        self.has_signed_in = False
        self._shared = {tool.name: tool for tool in shared}
        self._accounts = accounts
        self._context = context
        self._patterns = settings.agent.tools
        # A client or a configured schedule is nobody, and so has no account.
        names = settings.personal_servers if context.job.source != "operator" else []
        self._servers = {name: settings.tools.mcp[name] for name in names}
        self._connected: dict[str, AccountTools] = {}
        self._declined: set[str] = set()
        self._in_use = ExitStack()
        self._is_waiting = False
        self._withheld: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._in_use.close()

    async def load(self) -> None:
        """Finds the asker's connections and their tools."""
        if not self._servers:
            return
        stored = await self._accounts.store.of(self._context.store.bot, self._context.user_id)
        self._connected = {}
        for name, server in self._servers.items():
            if name in stored and stored[name].address == address_of(server):
                self._connected[name] = self._accounts.tools_of(self._account(name), stored[name], server)
                self._in_use.enter_context(self._connected[name].in_use())
        await asyncio.gather(*(each.list_if_due() for each in self._connected.values()))
        for name, known in self._connected.items():
            names = [tool.name for tool in known.tools]
            for rule in self._context.settings.agent.denied_tools:
                if meant := _nearly_matched(rule, _prefix(name), names):
                    log.error("a deny rule matches no tool", cause=f"`{rule}` may mean {meant}, so that is withheld")
                    self._withheld.update(meant)

    async def was_waiting(self) -> bool:
        """Whether a crash came while this turn waited for a sign-in, so that its latest calls can still be run."""
        self._is_waiting = await self._context.store.sign_in_waits.includes(self._context.job.id)
        return self._is_waiting

    @property
    def tools(self) -> list[Tool]:
        """All that the turn has now, the shared ones too."""
        listed = (tool for each in self._connected.values() for tool in each.tools if tool.name not in self._withheld)
        chosen = [tool for tool in listed if any(fnmatchcase(tool.name, each) for each in self._patterns)]
        stand_ins = [_sign_in_tool(name) for name in self._servers if self._needs_sign_in(name)]
        own = {tool.name: tool for tool in (*stand_ins, *chosen) if self._may_use(tool.name)}
        return [*self._shared.values(), *own.values()]

    async def prepare(self, calls: Sequence[ToolCall]) -> dict[int, ToolResultMessage]:
        """Has the asker sign in where these calls need it. Gives the results of those that this settles, by index."""
        aimed = [(index, call, server) for index, call in enumerate(calls) if (server := self._server_of(call.name))]
        for server in dict.fromkeys(server for _, call, server in aimed if self._waits(call, server)):
            await self._sign_in(server)
        if self._is_waiting:
            await self._context.store.sign_in_waits.end(self._context.job.id)
            self._is_waiting = False
        return {index: result for index, call, server in aimed if (result := self._result(call, server))}

    async def _sign_in(self, server: str) -> None:
        known = self._connected.get(server)
        scopes = known.refusal.scopes if known and known.refusal else ()
        self._is_waiting = True
        if await self._context.sign_in(self._account(server), scopes, known.connected if known else None):
            await self.load()
            self.has_signed_in = True
        else:
            self._declined.add(server)

    def _waits(self, call: ToolCall, server: str) -> bool:
        return self._needs_sign_in(server) and server not in self._declined and not self._is_listed(call, server)

    def _result(self, call: ToolCall, server: str) -> ToolResultMessage | None:
        if self._is_listed(call, server):
            return None
        if self._needs_sign_in(server):
            return error_result(call, NOT_SIGNED_IN.format(server=server))
        if not self._connected[server].tools:
            return error_result(call, UNAVAILABLE.format(server=server))
        if call.name == sign_in_tool_name(server):
            return ToolResultMessage(call.id, call.name, [TextContent(SIGNED_IN.format(prefix=_prefix(server)))])
        return None

    def _needs_sign_in(self, server: str) -> bool:
        return server not in self._connected or self._connected[server].refusal is not None

    def _is_listed(self, call: ToolCall, server: str) -> bool:
        """Whether the server has such a tool, and the asker's tokens may still be good for it."""
        known = self._connected.get(server)
        if not known or (known.refusal and not known.refusal.scopes):
            return False
        return any(tool.name == call.name for tool in known.tools)

    def _server_of(self, tool: str) -> str | None:
        """None for a name that the asker could not use even after signing in."""
        fitting = (name for name in self._servers if tool.startswith(_prefix(name)))
        if not (server := max(fitting, key=len, default=None)) or not self._may_use(tool):
            return None
        is_wanted = tool == sign_in_tool_name(server) or any(fnmatchcase(tool, each) for each in self._patterns)
        return server if is_wanted else None

    def _may_use(self, tool: str) -> bool:
        return tool not in self._shared and self._context.settings.may_use(tool)

    def _account(self, server: str) -> Account:
        return Account(self._context.store.bot, self._context.user_id, server)


def _nearly_matched(rule: str, prefix: str, names: list[str]) -> list[str]:
    """The tools that a rule would match but for a typing mistake.

    A server may list fewer tools to some people. So here a rule that matches nothing need not be a mistake.
    """
    if not rule.lower().startswith(prefix.lower()) or any(fnmatchcase(name, rule) for name in names):
        return []
    stem = rule.lower().rstrip("*").removeprefix(prefix.lower())
    length = len(stem) if rule.endswith("*") else None
    own = {name: name.removeprefix(prefix).lower()[:length] for name in names}
    return [name for name in names if SequenceMatcher(None, stem, own[name]).ratio() >= SAME_NAME]


def _prefix(server: str) -> str:
    return tool_name(f"{server}_")


def _sign_in_tool(server: str) -> Tool:
    async def never_runs(arguments: Json, on_update: OnUpdate) -> ToolOutput:
        raise ToolError(NOT_SIGNED_IN.format(server=server))

    description = (
        f"Has the person sign in to their own account on {server}, and waits until they have. "
        f"You are then given its tools. Call this when their request needs {server}."
    )
    return Tool(sign_in_tool_name(server), description, {"type": "object", "properties": {}}, never_runs, effect="none")
