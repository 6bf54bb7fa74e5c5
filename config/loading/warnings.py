"""Warns of settings that are valid but seldom meant."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from config.loading.rules import is_user_id, may_be_mcp
from config.mistakes import Mistake
from config.platform import Platforms
from config.schema.channels import ChannelSettings, IdFormat
from config.schema.root import Settings

SHORTEST_TOKEN = 16


def warnings_about(settings: Settings, platforms: Platforms) -> Iterator[Mistake]:
    if not settings.channels:
        hints = "".join(f"; `{name}:` alone gives a chat" for name, kind in platforms.items() if kind.default_as)
        yield Mistake(("channels",), f"there is no channel, so nothing is answered{hints}")
    for name, client in settings.api.clients.items():
        if len(client.token.get_secret_value()) < SHORTEST_TOKEN:
            yield Mistake(("api", "clients", name, "token"), "is easy to guess; make one with `openssl rand -hex 24`")
    # One list may serve several platforms, as DRAFTWIRE_ALLOW_FROM does.
    known = {"*", *(id for c in settings.channels.values() for id in c.allow_from if is_user_id(id, c))}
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
    return "ask" in agent.tool_policy.values() or any(may_be_mcp(tool, settings.tools.mcp) for tool in undecided)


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
