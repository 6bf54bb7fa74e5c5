"""Rules that span several keys."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from config.loading.sentences import language_mistakes
from config.mistakes import Key, Mistake, closest, suggestion
from config.price_list import listed_cost
from config.schema.agents import AGENT_KEYS, REQUIRED_AGENT_KEYS, AgentSettings
from config.schema.channels import ChannelSettings
from config.schema.knowledge import LIBRARY_TOOLS
from config.schema.providers import DEFAULT_URLS
from config.schema.root import TOUR, Settings
from config.schema.tools import BUILT_IN_TOOLS, TOOL_NAME, TOOL_NAME_RULE, ToolSettings, may_match, tool_name

TOOL_PATTERN = re.compile(r"[\w*?\[\]!-]+", re.ASCII)
_IN_TOKENS = "input_usd_per_mtok: …, output_usd_per_mtok: …"
_OPENAI = DEFAULT_URLS["openai_compatible"]


def broken_rules(settings: Settings, written: dict[str, Any]) -> Iterator[Mistake]:
    """`written` is the file's data. It still has the entries that failed validation, so that their names stay known."""
    providers = _names(written, "providers") or list(settings.providers)
    agents = _names(written, "agents") or list(settings.agents)
    folders = _names(written, "knowledge") or list(settings.knowledge)
    for name in settings.knowledge:
        if not re.fullmatch(r"\w[\w. -]{0,63}", name):
            yield Mistake(
                ("knowledge", name), "a name has up to 64 letters, digits, spaces, dots, dashes and underscores"
            )
    listed, servers = [*BUILT_IN_TOOLS, *_names(written, "tools", "python")], _names(written, "tools", "mcp")
    for name, source in settings.providers.items():
        names_another_vendor = re.search("anthropic|claude|gemini|ollama", f"{name} {source.model}")
        if names_another_vendor and not source.base_url and "type" not in source.model_fields_set:
            yield Mistake(("providers", name, "type"), "set this key; without it the calls and the key go to OpenAI")
    for name, agent in settings.agents.items():
        yield from _keys_of_type(name, agent, written)
        for key, used in {"provider": [agent.provider], "fallback": agent.fallback, "models": agent.models}.items():
            for provider in set(used) - {TOUR, ""}:
                yield from _unknown(("agents", name, key), "provider", provider, providers)
        for folder in agent.knowledge:
            yield from _unknown(("agents", name, "knowledge"), "folder", folder, folders, section="knowledge")
        tools = [*listed, *(tool for tool, key in LIBRARY_TOOLS.items() if getattr(agent, key))]
        for key, patterns in {"tools": agent.tools, "tool_policy": tuple(agent.tool_policy)}.items():
            for pattern in patterns:
                if not may_be_mcp(pattern, servers) and not any(fnmatchcase(tool, pattern) for tool in tools):
                    known = [*tools, *(tool_name(f"{server}_") + "*" for server in servers)]
                    yield from _unknown(("agents", name, key), "tool", pattern, known)
                elif not TOOL_PATTERN.fullmatch(pattern):
                    remedy = "a tool's name has only letters, digits, _ and -, and `draftwire doctor` lists the names"
                    yield Mistake(("agents", name, key), f"`{pattern[:40]}` matches no tool: {remedy}")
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


def sign_in_mistakes(settings: Settings) -> Iterator[Mistake]:
    for name, server in settings.tools.per_user_servers.items():
        at = ("tools", "mcp", name, "oauth", "per_user")
        if not server.can_sign_in:
            yield Mistake(at, "this needs a `url`, with no Authorization header and no password")
        if not settings.server.public_url:
            yield Mistake(at, "this needs `server.public_url`, to which a browser returns after signing in")
        if not settings.storage.secret:
            yield Mistake(at, "this needs `storage.secret` to encrypt the tokens; make one with `openssl rand -hex 32`")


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
        elif (used := settings.channels.get(hook.channel)) and not all(is_user_id(id, used) for id in hook.mentions):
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


def _unknown(key: Key, kind: str, name: str, known: Collection[str], section: str = "") -> Iterator[Mistake]:
    if name not in known:
        shown = f" `{name}`" if len(name) <= 30 else ""
        hint = suggestion(name, known) if known else f"define it under `{section or kind + 's'}`"
        yield Mistake(key, f"unknown {kind}{shown}; {hint}")


def may_be_mcp(pattern: str, servers: Collection[str]) -> bool:
    return any(may_match(pattern, tool_name(f"{server}_")) for server in servers)


def is_user_id(id: str, channel: ChannelSettings) -> bool:
    return channel.user_id_format is not None and channel.user_id_format.matches(id)


def unpriced_models(settings: Settings) -> Iterator[Mistake]:
    """Finds the models that a limit in dollars would not count, because nothing gives their price."""
    for name, channel in settings.channels.items():
        in_dollars = ("usd_per_day", "user_usd_per_day")
        keys_set = [
            (*at, "limits", key) for at, scope in channel.scopes() for key in in_dollars if getattr(scope.limits, key)
        ]
        if not keys_set:
            continue
        for model, keys in (*_answerers(settings, channel), *_speech_models(settings)):
            remedy = f"add `{model}: {{{keys}}}` under `prices`, with 0 if it is free"
            yield Mistake(("channels", name, *keys_set[0]), f"cannot count `{model}`, which has no price; {remedy}")


def _answerers(settings: Settings, channel: ChannelSettings) -> Iterator[tuple[str, str]]:
    """Gives each name with the keys that its price needs. A fallback, or a model that `/model` offers, counts too."""
    priced = {name for name, price in settings.prices.items() if price.input_usd_per_mtok is not None}
    for agent_name in settings.agents.keys() & channel.agent_names:
        agent = settings.agents[agent_name]
        if agent.is_outside and agent_name not in priced:
            yield agent_name, _IN_TOKENS
        for name in {agent.provider, *agent.fallback, *agent.models} & settings.providers.keys():
            provider = settings.providers[name]
            has_own_price = not priced.isdisjoint((name, provider.model))
            if not has_own_price and listed_cost(provider.model, provider.url, {"input_tokens": 1000}) is None:
                yield provider.model, _IN_TOKENS


def _speech_models(settings: Settings) -> Iterator[tuple[str, str]]:
    if "speech" in settings.prices:
        return
    transcribe = settings.speech.transcribe
    if transcribe and transcribe.type != "local" and transcribe.model not in settings.prices:
        units = dict.fromkeys(("audio_seconds", "input_audio_seconds", "input_tokens", "input_audio_tokens"), 60)
        if not listed_cost(transcribe.model, transcribe.base_url or _OPENAI, units):
            yield transcribe.model, "audio_usd_per_minute: …"
    speak = settings.speech.speak
    if speak and speak.model not in settings.prices:
        units = {"input_characters": 1000}
        if not listed_cost(speak.model, speak.base_url or _OPENAI, units):
            yield speak.model, "speech_usd_per_mchar: …"
