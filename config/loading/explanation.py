"""Says what one person gets in one chat, and which rule decided each thing. `draftwire check` prints it."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from config.admission import ruling, takes_pairings
from config.people import ROLE, SERVER, Person, Place
from config.schema.agents import AgentSettings
from config.schema.channels import ChannelSettings, Limits
from config.schema.root import Settings
from config.schema.tools import BUILT_IN_TOOLS, may_match, tool_name
from config.tool_policy import approvers_of, may_use, most_specific, named_policy, rules_for


def explain(settings: Settings, name: str, place: Place, user: str, groups: Collection[str]) -> Iterator[str]:
    channel = settings.channels[name]
    person, rules, chat = channel.person(user, groups), channel.rules_at(place), channel.chat_at(place)

    def source(key: str) -> str:
        found = (f"chats.{id}.{key}" for id, rule in rules.items() if getattr(rule, key) is not None)
        return next(found, f"channels.{name}.{key}")

    yield f"roles: {', '.join(person.roles) or 'none'}"
    yield f"entries of chats: {', '.join(rules) or 'none'}"
    verdict, cause = ruling(channel, place, user, groups)
    paired = "; an admin may have paired them" if verdict == "stranger" and takes_pairings(channel, place) else ""
    yield f"answered: {'yes' if verdict == 'admitted' else 'no'} ({cause}{paired})"
    offices = {f"channels.{name}.admins": channel.admins, source("admins"): chat.admins or channel.admins}
    office = next((key for key, admins in offices.items() if person.is_named_in(admins) or "*" in admins), None)
    yield f"admin: yes ({office})" if office else "admin: no"
    if verdict != "admitted" and not paired:
        return
    if not place.private:
        yield f"respond: {chat.respond or channel.respond} ({source('respond')})"
    if chat.instructions:
        yield f"instructions: {len(chat.instructions)} characters ({source('instructions')})"
    yield from _limits(channel, place)
    approvers = ", ".join(channel.approvers or (*channel.admins, *(chat.admins or ()))) or "asker"
    for index, agent_name in enumerate(channel.agents_at(place)):
        agent = settings.agents[agent_name]
        if not person.is_in(agent.allow_from):
            yield f"agent {agent_name}: not for them (agents.{agent_name}.allow_from)"
            continue
        how = f"with /agent (channels.{name}.agents)" if index else f"answers here ({source('agent')})"
        yield f"agent {agent_name}: {how}"
        for folder in agent.knowledge:
            is_open = person.is_in(settings.knowledge[folder].allow_from)
            yield f"  knowledge {folder}: " + ("yes" if is_open else f"not for them (knowledge.{folder}.allow_from)")
        for tool in _tools(settings, agent):
            yield f"  tool {tool}: {_tool_ruling(settings, agent, person, tool, approvers)}"


def groups_of(channel: ChannelSettings, place: Place, roles: Sequence[str]) -> list[str]:
    """As an adapter would give them, for a member of the bot's own organisation who has these roles there."""
    at_home = [group for group in sorted(channel.admitted_groups) if not group.startswith((ROLE, SERVER))]
    return [*(ROLE + role for role in roles), *at_home, *([SERVER + place.server] if place.server else [])]


def _limits(channel: ChannelSettings, place: Place) -> Iterator[str]:
    """Those that the file sets."""
    limits, rules = channel.limits_at(place), channel.rules_at(place)
    for key in Limits.model_fields:
        sources = {f"chats.{id}.limits": rule.limits for id, rule in rules.items()} | {"limits": channel.limits}
        setting = {at: getattr(each, key) for at, each in sources.items() if key in each.model_fields_set}
        if key in Limits.totals:
            yield from (f"limit {key}: {value:,} ({at})" for at, value in setting.items())
        elif setting:
            yield f"limit {key}: {getattr(limits, key):,} ({next(iter(setting))})"


def _tools(settings: Settings, agent: AgentSettings) -> list[str]:
    """An MCP server's tools are not known offline, so the agent's patterns and rules stand for them."""
    own = [each for each in (*BUILT_IN_TOOLS, *settings.tools.python) if _has(agent, each)]
    prefixes = [tool_name(f"{server}_") for server in settings.tools.mcp]
    wanted = [each if each.startswith(p) else f"{p}*" for p in prefixes for each in agent.tools if may_match(each, p)]
    ruled = [each for each in agent.tool_policy if each.startswith(tuple(prefixes)) and _has(agent, each)]
    return list(dict.fromkeys([*own, *wanted, *ruled]))


def _has(agent: AgentSettings, tool: str) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in agent.tools)


def _tool_ruling(settings: Settings, agent: AgentSettings, person: Person, tool: str, approvers: str) -> str:
    if not may_use(agent, person, tool):
        return f"not for them (tool_policy.{rules_for(agent, tool, 'allow_from')[0]}.allow_from)"
    is_local = tool in BUILT_IN_TOOLS or tool in settings.tools.python
    policy = named_policy(agent.policies, tool) or ("allow" if is_local else "ask")
    rules = (f"tool_policy.{each}" for each in most_specific(agent.policies, tool) if agent.policies[each] == policy)
    who = f"; approvers: {', '.join(approvers_of(agent, tool)) or approvers}" if policy == "ask" else ""
    return f"{policy} ({next(rules, 'the default')}){who}"
