"""The mistakes that would leave the bot open to more people, or let them do more, than its owner meant."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from config.loading.roles import role_mistakes
from config.loading.rules import is_user_id
from config.mistakes import Key, Mistake
from config.people import DIRECT, ROLE, SERVER, Place
from config.schema.agents import AgentSettings
from config.schema.channels import ASKER, ChannelSettings
from config.schema.fields import MAKE_A_TOKEN, SHORTEST_TOKEN, TOO_SHORT
from config.schema.root import Settings
from config.schema.tools import BUILT_IN_TOOLS, ToolSettings, may_match, tool_name
from config.tool_policy import approvers_of


def openings(settings: Settings, file: Path, *, token_is_written: bool) -> Iterator[Mistake]:
    """`settings` has its paths made absolute. `token_is_written` says that the file has the key `server.token`."""
    yield from _weak_tokens(settings, token_is_written)
    yield from _folders_with_secrets(settings, file)
    yield from _agents_that_never_ask(settings)
    yield from role_mistakes(settings)
    for name, channel in settings.channels.items():
        yield from _rules_that_match_nothing(name, channel, settings)
        # A channel with no user ids is reached only through the gateway's own server, which admits people itself.
        if channel.user_id_format is not None and not channel.fault:
            yield from _programs_for_anyone(name, channel, settings)
            yield from _nobody_to_approve(name, channel, settings)


def _weak_tokens(settings: Settings, token_is_written: bool) -> Iterator[Mistake]:
    at = ("server", "token")
    tokens: dict[Key, str] = {
        ("api", "clients", name, "token"): client.token.get_secret_value()
        for name, client in settings.api.clients.items()
    }
    if settings.server.token and (token := settings.server.token.get_secret_value().strip()):
        tokens[at] = token
    elif token_is_written:
        yield Mistake(at, "this is empty. A token that starts with # needs quotes. To have no sign-in, remove the key")
    elif settings.server.allowed_hosts:
        cause = "lets other machines reach the pages, so it needs `server.token`"
        yield Mistake(("server", "allowed_hosts"), f"{cause}; {MAKE_A_TOKEN}")
    else:
        for name, channel in settings.channels.items():
            if channel.user_id_format is None and any(each.type == "acp" for each in _agents_of(channel, settings)):
                cause = "its agent runs programs on this machine, so the pages need `server.token`"
                yield Mistake(("channels", name), f"{cause}; {MAKE_A_TOKEN}")
    if settings.server.admin_token is not None:
        admin_token = settings.server.admin_token.get_secret_value().strip()
        if admin_token in tokens.values():
            yield Mistake(("server", "admin_token"), f"is the same as another token, and must not be; {MAKE_A_TOKEN}")
        tokens["server", "admin_token"] = admin_token
    for key, token in tokens.items():
        if len(token) < SHORTEST_TOKEN:
            yield Mistake(key, TOO_SHORT)


def _folders_with_secrets(settings: Settings, file: Path) -> Iterator[Mistake]:
    """An ACP agent reads and changes what is in its folder without asking."""
    # The file may be a link, and `.env` lies beside the link.
    private = [("the configuration", file), ("the configuration", file.parent)]
    if (dotenv := file.with_name(".env")).exists():
        private.append(("`.env`", dotenv))
    scheme, _, database = settings.storage.url.get_secret_value().partition(":///")
    if scheme == "sqlite":
        private.append(("the store", Path(database)))
    for name, agent in settings.agents.items():
        if agent.type != "acp" or not agent.cwd:
            continue
        if held := [what for what, path in private if _real(path).is_relative_to(_real(agent.cwd))]:
            cause = f"this folder holds {held[0]}, which the agent could read and change"
            yield Mistake(("agents", name, "cwd"), f"{cause}; give the agent a folder of its own")


def _agents_that_never_ask(settings: Settings) -> Iterator[Mistake]:
    """opencode has no mode that asks. The gateway cannot set its `permission` without overriding the owner's `deny`."""
    for name, agent in settings.agents.items():
        if agent.type != "acp" or Path(agent.command or "").stem != "opencode" or agent.mode:
            continue
        if not any(key.startswith(("OPENCODE_PERMISSION", "OPENCODE_CONFIG")) for key in agent.env):
            remedy = """add `OPENCODE_PERMISSION: '{"*": "ask"}'` to `env`, or `mode: build` to keep its own settings"""
            yield Mistake(("agents", name), f"by default opencode runs commands without asking; {remedy}")


def _real(path: Path) -> Path:
    try:
        return path.resolve()
    except (OSError, RuntimeError, ValueError):  # A loop of links, or a name that no file can have.
        return path


def _rules_that_match_nothing(name: str, channel: ChannelSettings, settings: Settings) -> Iterator[Mistake]:
    for key in channel.chats:
        if fault := channel.place_fault(key):
            yield Mistake(("channels", name, "chats", key), f"matches no chat: {fault}")
    if channel.user_id_format is None:
        return
    # One list may serve several platforms.
    meaningful = {
        entry
        for each in settings.channels.values()
        for _, scope in each.scopes()
        for entry in scope.deny_from
        if each.is_wildcard(entry) or entry.startswith(ROLE) or is_user_id(entry, each)
    }
    for at, scope in channel.scopes():
        for entry in set(scope.deny_from) - meaningful:
            remedy = f"write the user's id, which looks like {channel.user_id_format.example}"
            yield Mistake(("channels", name, *at, "deny_from"), f"`{entry[:24]}` matches nobody; {remedy}")


def _programs_for_anyone(name: str, channel: ChannelSettings, settings: Settings) -> Iterator[Mistake]:
    """An ACP agent runs programs on this machine for whoever may write to it."""
    for agent_name in dict.fromkeys(_agents_for_unlisted_people(channel)):
        agent = settings.agents.get(agent_name)
        if not agent or agent.type != "acp" or agent.allow_everyone:
            continue
        if any(map(channel.is_wildcard, channel.without_roles(agent.allow_from))):
            yield Mistake(
                ("agents", agent_name),
                f"the channel `{name}` admits people by a wildcard, a chat or a group, and this agent runs programs on "
                "this machine; name who may use it in `allow_from`, or set `allow_everyone: true` if that is meant",
            )


def _agents_for_unlisted_people(channel: ChannelSettings) -> Iterator[str]:
    """The agents of each place in which somebody is answered whom the file does not name."""
    is_open = bool(channel.admitted_groups) or _has_unlisted(channel, channel.allow_from)
    for place in _places(channel):
        chat = channel.chat_at(place)
        if chat.allow_from is None and chat.allow_roles is None:
            admits_unlisted = is_open or place.chat in channel.allow_chats
        else:
            admits_unlisted = bool(chat.allow_roles) or _has_unlisted(channel, chat.allow_from or ())
        if admits_unlisted:
            yield from channel.agents_at(place)


def _has_unlisted(channel: ChannelSettings, people: Collection[str]) -> bool:
    """Where a role's id looks like a user's, it passes for one."""
    groups = {id for id in channel.platform_roles if not is_user_id(id, channel)}
    return any(channel.is_wildcard(entry) or entry in groups for entry in channel.without_roles(people))


def _places(channel: ChannelSettings) -> Iterator[Place]:
    """One for each way in which the rules can combine. Any chat may be in any server."""
    yield Place("", private=True)
    servers = [key.removeprefix(SERVER) for key in channel.chats if key.startswith(SERVER)]
    for key in ("", *channel.allow_chats, *channel.chats):
        if key != DIRECT and not key.startswith(SERVER):
            chat, _, thread = key.partition("/")
            yield from (Place(chat, thread, server=server) for server in ("", *servers))


def _nobody_to_approve(name: str, channel: ChannelSettings, settings: Settings) -> Iterator[Mistake]:
    people = {id for _, scope in channel.scopes() for id in channel.without_roles(scope.allow_from or ())}
    is_open_to_many = len(people) > 1 or any(_agents_for_unlisted_people(channel))
    approvers = channel.approvers or channel.admins
    if not is_open_to_many or (approvers and "*" not in channel.without_roles(approvers)):
        return
    if any(_asks(agent, settings.tools) for agent in _agents_of(channel, settings)):
        yield Mistake(
            ("channels", name),
            "everyone who is answered could approve their own tool calls; name people in `approvers` or `admins`, "
            f"or set `approvers: {ASKER}` if that is meant",
        )


def _agents_of(channel: ChannelSettings, settings: Settings) -> list[AgentSettings]:
    return [settings.agents[name] for name in channel.agent_names if name in settings.agents]


def _asks(agent: AgentSettings, tools: ToolSettings) -> bool:
    """Whether the agent may have a tool whose policy is `ask`, and that has no approvers of its own."""
    if agent.type == "acp":
        return True
    policies = {rule: "allow" if approvers_of(agent, rule) else policy for rule, policy in agent.policies.items()}
    asking = [rule for rule, policy in policies.items() if policy == "ask"]
    for tool in (*BUILT_IN_TOOLS, *tools.python):
        has_it = any(fnmatchcase(tool, pattern) for pattern in agent.tools)
        if has_it and policies.get(tool, "ask") == "ask" and any(fnmatchcase(tool, rule) for rule in asking):
            return True
    for prefix in (tool_name(f"{server}_") for server in tools.mcp):
        # An MCP server's tools are not known yet, so each pattern stands for those that it may match.
        wanted = [each if each.startswith(prefix) else f"{prefix}*" for each in agent.tools if may_match(each, prefix)]
        asks_by_default = any(not any(fnmatchcase(each, rule) for rule in policies) for each in wanted)
        if asks_by_default or (wanted and any(may_match(rule, prefix) for rule in asking)):
            return True
    return False
