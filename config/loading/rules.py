"""Rules that span several keys, and warnings about what is valid but seldom meant."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from config.loading.sentences import language_mistakes
from config.mistakes import Key, Mistake, closest, suggestion
from config.platform import Platforms
from config.schema.agents import (
    AGENT_KEYS,
    BUILT_IN_TOOLS,
    REQUIRED_AGENT_KEYS,
    TOOL_NAME,
    TOOL_NAME_RULE,
    AgentSettings,
    ToolSettings,
    may_match,
    tool_name,
)
from config.schema.channels import ChannelSettings, IdFormat
from config.schema.root import TOUR, Settings

SHORTEST_TOKEN = 16


def broken_rules(settings: Settings, written: dict[str, Any]) -> Iterator[Mistake]:
    """`written` is the file's data. It still has the entries that failed validation, so that their names stay known."""
    providers = _names(written, "providers") or list(settings.providers)
    agents = _names(written, "agents") or list(settings.agents)
    tools, servers = [*BUILT_IN_TOOLS, *_names(written, "tools", "python")], _names(written, "tools", "mcp")
    for name, source in settings.providers.items():
        names_another_vendor = re.search("anthropic|claude|gemini|ollama", f"{name} {source.model}")
        if names_another_vendor and not source.base_url and "type" not in source.model_fields_set:
            yield Mistake(("providers", name, "type"), "set this key; without it the calls and the key go to OpenAI")
    for name, agent in settings.agents.items():
        yield from _keys_of_type(name, agent, written)
        for key, used in {"provider": [agent.provider], "fallback": agent.fallback, "models": agent.models}.items():
            for provider in set(used) - {TOUR, ""}:
                yield from _unknown(("agents", name, key), "provider", provider, providers)
        for key, patterns in {"tools": agent.tools, "tool_policy": tuple(agent.tool_policy)}.items():
            for pattern in patterns:
                if not _may_be_mcp(pattern, servers) and not any(fnmatchcase(tool, pattern) for tool in tools):
                    known = [*tools, *(tool_name(f"{server}_") + "*" for server in servers)]
                    yield from _unknown(("agents", name, key), "tool", pattern, known)
        if agent.system_prompt_file and "system_prompt" in agent.model_fields_set:
            yield Mistake(("agents", name, "system_prompt_file"), "set this or `system_prompt`, not both")
    yield from _tool_rules(settings.tools)
    yield from language_mistakes(settings)
    channels = _names(written, "channels") or list(settings.channels)
    yield from _client_rules(settings, channels)
    yield from _schedule_rules(settings, channels)
    earlier: dict[str, dict[str, ChannelSettings]] = defaultdict(dict)
    for name, channel in settings.channels.items():
        for at, scope in channel.scopes():
            if scope.agent and (agents or len(providers) > 1):
                yield from _unknown(("channels", name, *at, "agent"), "agent", scope.agent, agents)
        yield from _open_to_everyone(name, channel, settings)
        for mistake in channel.mistakes(earlier[channel.type]):
            yield Mistake(("channels", name, *mistake.key), mistake.message)
        earlier[channel.type][name] = channel


def _keys_of_type(name: str, agent: AgentSettings, written: dict[str, Any]) -> Iterator[Mistake]:
    at, keys = ("agents", name), _names(written, "agents", name)
    if "type" in keys and written["agents"][name]["type"] and "type" not in agent.model_fields_set:
        # The type is not a known one, which has been reported.
        return
    foreign = sorted(agent.model_fields_set.difference(AGENT_KEYS[agent.type]))
    for key in foreign:
        types = " or ".join(f"`type: {kind}`" for kind, own in AGENT_KEYS.items() if key in own)
        yield Mistake((*at, key), f"this key is only for an agent with {types}")
    misspelt = {closest(key, AgentSettings.model_fields) for key in keys if key not in AgentSettings.model_fields}
    for key in REQUIRED_AGENT_KEYS[agent.type]:
        if not getattr(agent, key) and key not in misspelt and not foreign:
            yield Mistake((*at, key), "this key is required")


def _open_to_everyone(name: str, channel: ChannelSettings, settings: Settings) -> Iterator[Mistake]:
    """An ACP agent runs programs on this machine for whoever may write to it."""
    if channel.user_id_format is None:
        # Such a channel is reached only through the gateway's own server, which admits people itself.
        return
    audiences = [(channel.agent, channel.allow_from)]
    for chat in channel.chats.values():
        has_own_rules = chat.allow_from is not None or chat.allow_roles is not None
        audiences.append(
            (chat.agent or channel.agent, (chat.allow_from or ()) if has_own_rules else channel.allow_from)
        )
    for agent_name in dict.fromkeys(agent_name for agent_name, people in audiences if "*" in people):
        agent = settings.agents.get(agent_name)
        if agent and agent.type == "acp" and not agent.allow_everyone:
            yield Mistake(
                ("agents", agent_name),
                f"the channel `{name}` answers everyone, and this agent runs programs on this machine; "
                "list people in `allow_from`, or set `allow_everyone: true` here if that is meant",
            )


def _tool_rules(tools: ToolSettings) -> Iterator[Mistake]:
    for name in tools.python:
        if not TOOL_NAME.fullmatch(name):
            yield Mistake(("tools", "python", name), f"cannot name a tool: {TOOL_NAME_RULE}")
    for name, server in tools.mcp.items():
        at = ("tools", "mcp", name)
        if bool(server.command) == bool(server.url):
            yield Mistake(at, "set exactly one of `command` (stdio) and `url` (HTTP)")
        elif server.command and server.headers:
            yield Mistake((*at, "headers"), "a `command` gets no headers; use `env`")
        elif server.url and server.env:
            yield Mistake((*at, "env"), "a `url` gets no environment; use `headers`")


def _client_rules(settings: Settings, channels: Collection[str]) -> Iterator[Mistake]:
    taken = {settings.server.token.get_secret_value().strip(): "`server.token`"} if settings.server.token else {}
    for name, client in settings.api.clients.items():
        at, token = ("api", "clients", name), client.token.get_secret_value()
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            yield Mistake(at, "a client's name has up to 64 letters, digits, dots, dashes and underscores")
        if token in taken:
            yield Mistake((*at, "token"), f"is the same as {taken[token]}; each client needs a token of its own")
        taken[token] = f"that of `{name}`"
        if not client.channels:
            yield Mistake((*at, "channels"), "name at least one channel")
        for channel in client.channels:
            yield from _unknown((*at, "channels"), "channel", channel, channels)
        if client.chats == ():
            yield Mistake((*at, "chats"), "name at least one chat, or leave this key out to allow them all")
        usable = [settings.channels[channel] for channel in client.channels if channel in settings.channels]
        for chat in client.chats or ():
            if usable and all(channel.address_fault(chat) for channel in usable):
                yield Mistake((*at, "chats"), f"`{chat[:30]}` is not a chat's id on any of this client's channels")
        if not (hook := client.hook):
            continue
        yield from _wrong_address((*at, "hook"), settings.channels.get(hook.channel), hook.chat, hook.thread)
        if not client.may_use(hook.channel, hook.chat):
            yield Mistake((*at, "hook"), "posts outside this client's `channels` or `chats`")
        elif (used := settings.channels.get(hook.channel)) and not all(_is_user_id(id, used) for id in hook.mentions):
            yield Mistake((*at, "hook", "mentions"), "holds something that is not a user's id on this channel")


def _schedule_rules(settings: Settings, channels: Collection[str]) -> Iterator[Mistake]:
    for name, schedule in settings.schedules.items():
        at = ("schedules", name)
        if not re.fullmatch(r"\w[\w. -]{0,63}", name):
            yield Mistake(at, "a schedule's name has up to 64 letters, digits, spaces, dots, dashes and underscores")
        yield from _unknown((*at, "channel"), "channel", schedule.channel, channels)
        for mistake in schedule.mistakes():
            yield Mistake((*at, *mistake.key), mistake.message)
        yield from _wrong_address(at, settings.channels.get(schedule.channel), schedule.chat, schedule.thread)


def _wrong_address(at: Key, channel: ChannelSettings | None, chat: str, thread: str) -> Iterator[Mistake]:
    if channel and (fault := channel.address_fault(chat, thread)):
        yield Mistake((*at, fault[0]), fault[1])


def _names(data: Any, *path: str) -> list[str]:
    for part in path:
        data = data.get(part) if isinstance(data, dict) else None
    return list(data) if isinstance(data, dict) else []


def _unknown(key: Key, kind: str, name: str, known: Collection[str]) -> Iterator[Mistake]:
    if name not in known:
        shown = f" `{name}`" if len(name) <= 30 else ""
        hint = suggestion(name, known) if known else f"define it under `{kind}s`"
        yield Mistake(key, f"unknown {kind}{shown}; {hint}")


def _may_be_mcp(pattern: str, servers: Collection[str]) -> bool:
    return any(may_match(pattern, tool_name(f"{server}_")) for server in servers)


def warnings_about(settings: Settings, platforms: Platforms) -> Iterator[Mistake]:
    if not settings.channels:
        hints = "".join(f"; `{name}:` alone gives a chat" for name, kind in platforms.items() if kind.default_as)
        yield Mistake(("channels",), f"there is no channel, so nothing is answered{hints}")
    for name, client in settings.api.clients.items():
        if len(client.token.get_secret_value()) < SHORTEST_TOKEN:
            yield Mistake(("api", "clients", name, "token"), "is easy to guess; make one with `openssl rand -hex 24`")
    # One list may serve several platforms, as DRAFTWIRE_ALLOW_FROM does.
    known = {"*", *(id for c in settings.channels.values() for id in c.allow_from if _is_user_id(id, c))}
    for name, channel in settings.channels.items():
        at, scopes = ("channels", name), [scope for _, scope in channel.scopes()]
        if channel.fault:
            yield Mistake(at, f"this channel will not start: {channel.fault}")
            continue
        by_group = channel.allow_chats or channel.admitted_groups or any(c.allow_roles for c in channel.chats.values())
        if not by_group and not channel.pairing and not any(scope.allow_from for scope in scopes):
            yield Mistake((*at, "allow_from"), "nobody is allowed; write to the bot in private and it tells your id")
        if channel.user_id_format is None:
            continue
        people = {id for scope in scopes for id in scope.allow_from or ()}
        open_to_many = by_group or any(map(channel.is_wildcard, people)) or len(people) > 1
        approvers = channel.approvers or channel.admins
        asks = any(_needs_approval(settings, scope.agent) for scope in scopes if scope.agent)
        if asks and ("*" in approvers or (open_to_many and not approvers)):
            yield Mistake(at, "everyone who is answered can approve their own tool calls; set `approvers` or `admins`")
        yield from _ids_that_match_nothing(name, channel, channel.user_id_format, known)


def _needs_approval(settings: Settings, agent_name: str) -> bool:
    agent = settings.agents[agent_name]
    if agent.type == "acp":
        return True
    undecided = [tool for tool in agent.tools if not any(fnmatchcase(tool, rule) for rule in agent.tool_policy)]
    return "ask" in agent.tool_policy.values() or any(_may_be_mcp(tool, settings.tools.mcp) for tool in undecided)


def _is_user_id(id: str, channel: ChannelSettings) -> bool:
    return channel.user_id_format is not None and channel.user_id_format.matches(id)


def _ids_that_match_nothing(
    name: str, channel: ChannelSettings, id_format: IdFormat, known: set[str]
) -> Iterator[Mistake]:
    for at, scope in channel.scopes():
        for key in ("allow_from", "deny_from", "admins", "approvers"):
            ids = getattr(scope, key, None) or ()
            if key in ("allow_from", "deny_from"):
                ids = tuple(id for id in ids if not channel.is_wildcard(id))
            if odd := [id for id in ids if id not in known and not id_format.matches(id)]:
                message = f"`{odd[0][:24]}` matches nobody: a user id here looks like {id_format.example}"
                yield Mistake(("channels", name, *at, key), message)
    for key, chats in {"allow_chats": channel.allow_chats, "chats": tuple(channel.chats)}.items():
        if named := [chat for chat in chats if chat.startswith(("#", "@"))]:
            yield Mistake(("channels", name, key), f"`{named[0][:24]}` matches no chat: use its id, not its name")
