"""The mistakes in roles, and in the lists of people that name them. A mistyped role would shut people out, or in."""

import re
from collections.abc import Collection, Iterator

from config.loading.rules import is_user_id
from config.mistakes import Key, Mistake, suggestion
from config.people import ROLE, roles_in
from config.schema.channels import ASKER, ChannelSettings
from config.schema.root import Settings


def role_mistakes(settings: Settings) -> Iterator[Mistake]:
    for name, channel in settings.channels.items():
        for agent_name in channel.agents:
            if agent_name not in settings.agents:
                hint = suggestion(agent_name, settings.agents)
                yield Mistake(("channels", name, "agents"), f"unknown agent `{agent_name[:30]}`; {hint}")
        if not channel.fault:
            for mistake in _in_channel(channel):
                yield Mistake(("channels", name, *mistake.key), mistake.message)
    # An agent may serve several channels, and each need not have all of its roles.
    known = {role for channel in settings.channels.values() for role in channel.roles}
    if any(channel.fault for channel in settings.channels.values()):
        return
    for name, folder in settings.knowledge.items():
        yield from unknown_roles(("knowledge", name, "allow_from"), folder.allow_from, known)
    for name, agent in settings.agents.items():
        yield from unknown_roles(("agents", name, "allow_from"), agent.allow_from, known)
        for tool, rule in agent.tool_policy.items():
            at = ("agents", name, "tool_policy", tool)
            yield from unknown_roles((*at, "allow_from"), rule.allow_from, known)
            yield from unknown_roles((*at, "approvers"), rule.approvers, known)
            if not rule.model_fields_set:
                yield Mistake(at, "expected allow, ask or deny, or a rule with `policy`, `allow_from` or `approvers`")
            if ASKER in rule.approvers and len(rule.approvers) > 1:
                yield Mistake((*at, "approvers"), "is either `asker` or a list of user ids, and cannot be both")


def unknown_roles(at: Key, people: Collection[str], known: Collection[str]) -> Iterator[Mistake]:
    for role in roles_in(people):
        if role not in known:
            hint = suggestion(role, known) if known else "define it under the channel's `roles`"
            yield Mistake(at, f"unknown role `{role[:30]}`; {hint}")


def _in_channel(channel: ChannelSettings) -> Iterator[Mistake]:
    for role, people in channel.roles.items():
        if not re.fullmatch(r"[\w.-]+", role):
            yield Mistake(("roles", role), "a role's name has only letters, digits, dots, dashes and underscores")
        yield from unknown_roles(("roles", role), people, channel.roles)
        for entry in people:
            is_group = entry.startswith(ROLE) or entry in channel.platform_roles or channel.is_wildcard(entry)
            if channel.user_id_format and not is_group and not is_user_id(entry, channel):
                remedy = f"a user id here looks like {channel.user_id_format.example}"
                yield Mistake(("roles", role), f"`{entry[:24]}` matches nobody: {remedy}")
    for at, scope in channel.scopes():
        for key in ("allow_from", "deny_from", "admins", "approvers"):
            yield from unknown_roles((*at, key), getattr(scope, key, None) or (), channel.roles)
        if at and "concurrent_runs" in scope.limits.model_fields_set:
            remedy = "this one is for the whole channel; a chat can have `concurrent_runs_per_chat`"
            yield Mistake((*at, "limits", "concurrent_runs"), remedy)
