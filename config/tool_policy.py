"""What the settings decide about each tool. `check` needs this without importing the tools."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from config.schema.agents import AgentSettings, Policy
from config.schema.tools import BUILT_IN_TOOLS, ToolSettings, tool_name

HARMLESS_TOOLS = ("current_time", "send_file", "schedule_list")
"""They change nothing, and tell nothing to anyone outside the chat."""


def named_policy(policies: Mapping[str, Policy], name: str) -> Policy | None:
    """An exact name wins, then the wildcard with the most fixed characters, then the stricter policy."""
    if name in policies:
        return policies[name]
    matches = [
        (len(pattern.replace("*", "").replace("?", "")), policy == "deny", policy == "ask", policy)
        for pattern, policy in policies.items()
        if fnmatchcase(name, pattern)
    ]
    return max(matches)[-1] if matches else None


def guarded_tools(settings: ToolSettings, agent: AgentSettings) -> list[str]:
    """The names of the agent's tools that ask only once the model has read untrusted text. It imports none."""
    acting = [name for name in BUILT_IN_TOOLS if name not in HARMLESS_TOOLS and not is_replaced(name, settings)]
    names = [name for name in (*acting, *settings.python) if any(fnmatchcase(name, each) for each in agent.tools)]
    return [name for name in names if not named_policy(agent.policies, name)]


def is_replaced(built_in: str, settings: ToolSettings) -> bool:
    """By a configured function of that name, or by an MCP server whose tools begin like it, such as `memory`."""
    if built_in in settings.python:
        return True
    # Configurations rely on having these two beside a server with a name such as `fetch`.
    if built_in in ("current_time", "fetch_url"):
        return False
    return any(built_in.startswith(tool_name(f"{server}_")) for server in settings.mcp)
