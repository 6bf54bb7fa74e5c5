"""Reads an MCP server's list of tools, and copes with tools that break the specification."""

import json
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

import anyio
from mcp import Client

from config.payloads import Json
from gateway.tasks import in_thread
from gateway.tools.schemas import repaired
from providers.messages import ToolSpec

TIMEOUT_S = 30
_USED_FIELDS = {"name": str, "description": str, "inputSchema": dict}


async def list_tools(client: Client) -> list[ToolSpec]:
    tools: list[ToolSpec] = []
    cursor = None
    with anyio.fail_after(TIMEOUT_S):
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += [ToolSpec(tool.name, tool.description or "", tool.input_schema) for tool in page.tools]
            if not (cursor := page.next_cursor):
                return tools


async def repair_tool_list(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """A middleware. The SDK refuses a whole list for one malformed tool, so the list is repaired before it looks."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    return result | {"tools": await in_thread(_callable_tools, result["tools"])}


def _callable_tools(listed: list[object]) -> list[Json]:
    tools = []
    for given in listed:
        if not isinstance(given, dict) or _needs_tasks(given):
            continue
        tool = {key: given[key] for key, kind in _USED_FIELDS.items() if isinstance(given.get(key), kind)}
        if "name" in tool:
            tool["inputSchema"] = _input_schema(json.dumps(tool.get("inputSchema", {})))
            tools.append(tool)
    return tools


def _needs_tasks(tool: Json) -> bool:
    """Such a tool can be called only through MCP's tasks, which are not supported here."""
    execution = tool.get("execution")
    return isinstance(execution, dict) and execution.get("taskSupport") == "required"


@lru_cache(maxsize=1024)
def _input_schema(as_json: str) -> Json:
    """Cached, because checking a schema takes milliseconds, and the list is read again every minute."""
    return repaired(json.loads(as_json) | {"type": "object"})
