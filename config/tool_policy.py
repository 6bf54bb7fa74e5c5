"""What the settings decide about each tool. `check` needs this without importing the tools."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from config.people import Person
from config.schema.agents import AgentSettings, Policy
from config.schema.tools import BUILT_IN_TOOLS, ToolSettings, tool_name

HARMLESS_TOOLS = ("current_time", "send_file", "schedule_list")
"""They change nothing, and tell nothing to anyone outside the chat."""


def named_policy(policies: Mapping[str, Policy], name: str) -> Policy | None:
    """The most specific rule wins, and then the stricter policy."""
    found = [policies[pattern] for pattern in most_specific(policies, name)]
    return max(found, key=("allow", "ask", "deny").index, default=None)


def most_specific(patterns: Iterable[str], name: str) -> list[str]:
    """The exact name, or else the matching wildcards with the most fixed characters."""
    matches = [each for each in patterns if each == name or fnmatchcase(name, each)]
    fixed = {each: len(each.replace("*", "").replace("?", "")) for each in matches}
    return [name] if name in fixed else [each for each, count in fixed.items() if count == max(fixed.values())]


def rules_for(agent: AgentSettings, name: str, key: str) -> list[str]:
    """Each key is inherited by itself, so a tool's own `policy` leaves a wildcard's `allow_from` in force."""
    return most_specific((each for each, rule in agent.tool_policy.items() if key in rule.model_fields_set), name)


def approvers_of(agent: AgentSettings, name: str) -> tuple[str, ...]:
    """Empty where the tool has none of its own. Of two rules that are as specific, the first counts."""
    return next((agent.tool_policy[each].approvers for each in rules_for(agent, name, "approvers")), ())


def may_use(agent: AgentSettings, person: Person, name: str) -> bool:
    return all(person.is_in(agent.tool_policy[each].allow_from) for each in rules_for(agent, name, "allow_from"))


def is_restricted(agent: AgentSettings, name: str) -> bool:
    """Whether there may be somebody who cannot use the tool."""
    return not may_use(agent, Person(""), name)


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
