"""What the configuration says to one bot, and what it decides for one person in one place."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from channels.base import Channel
from channels.inbound import Route, Sender
from config.language import Language, speaking
from config.people import Person
from config.schema.agents import AgentSettings
from config.schema.channels import ChannelSettings, ChatSettings, Limits, Respond
from config.schema.knowledge import KnowledgeSettings
from config.schema.providers import ProviderSettings
from config.schema.root import RecoverySettings, Settings
from config.schema.speech import SpeakSettings
from config.schema.tools import ToolSettings, may_match, tool_name
from config.tool_policy import may_use
from config.zones import is_zone
from gateway.job import Job
from gateway.store.keys import agent_of
from gateway.store.people import EVERYWHERE, Ban


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnSettings:
    """All that the configuration decides for one turn or command. It is resolved once, so a reload cannot change it."""

    channel_name: str
    channel: ChannelSettings
    person: Person
    """Who asks, with their roles. `person.is_in(people)` says whether a list of people includes them."""
    admins: tuple[str, ...]
    """The channel's, and those of this chat."""
    agents: tuple[str, ...]
    """Those that the person may use here."""
    agent_name: str
    agent: AgentSettings
    instructions: str
    """What the model is told about this chat."""
    providers: Mapping[str, ProviderSettings]
    tools: ToolSettings
    knowledge: Mapping[str, KnowledgeSettings]
    public_url: str
    speak: SpeakSettings | None
    language: Language
    timezone: str
    """That of the person's profile, or else the chat's. A turn prefers one that they have chosen with `/timezone`."""
    limits: Limits
    budgets: Mapping[str, Limits]
    """What this chat may spend in all, by the keys of `chats` that say so."""
    respond: Respond
    recovery: RecoverySettings
    keep_after_new: bool
    has_hook: bool
    """A hook posts here, so a message in the bot's name may be a hook's body."""

    @property
    def may_use_agent(self) -> bool:
        return self.agent_name in self.agents

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(filter(None, (self.agent.system_prompt, self.instructions)))

    @property
    def personal_servers(self) -> list[str]:
        """The MCP servers that this person can use with their own account."""
        prefixes = {name: tool_name(f"{name}_") for name in self.tools.per_user_servers}
        return [
            name
            for name, prefix in prefixes.items()
            if any(may_match(pattern, prefix) for pattern in self.agent.tools) and self.may_use(f"{prefix}sign_in")
        ]

    def agent_named(self, typed: str) -> str | None:
        """Among those that the person may use, in any letter case."""
        found = (name for name in self.agents if name.lower() == typed.lower())
        return typed if typed in self.agents else next(found, None)

    def may_use(self, tool: str) -> bool:
        return may_use(self.agent, self.person, tool)

    def may_read(self, folder: str) -> bool:
        return folder in self.knowledge and self.person.is_in(self.knowledge[folder].allow_from)


class BotSettings:
    """One bot's present settings. Those of its channel and the rest are replaced together, so they always agree."""

    def __init__(self, adapter: Channel[Any], root: Settings) -> None:
        self.name = adapter.name
        self.root = root
        self._adapter = adapter
        self._bans: Sequence[Ban] = ()

    @property
    def channel(self) -> ChannelSettings:
        settings: ChannelSettings = self._adapter.settings
        return settings

    def replace(self, root: Settings) -> None:
        self.root = root
        self._adapter.settings = _with_bans(root.channels[self.name], self._bans)

    def enforce(self, bans: Sequence[Ban]) -> None:
        """A ban counts as an entry in `deny_from`, so that no message has to wait for the store to be asked."""
        if bans or self._bans:
            self._bans = bans
            self.replace(self.root)

    def resolve(self, route: Route, person: Sender, chosen: str = "") -> TurnSettings:
        """`chosen` is the agent that `/agent` chose. A reload may have taken it away since."""
        root, channel = self.root, self.channel
        chat = channel.chat_at(route.place)
        asker = channel.person(person.id, person.groups)
        offered = channel.agents_at(route.place)
        agent_name = chosen or offered[0]
        return TurnSettings(
            channel_name=self.name,
            channel=channel,
            person=asker,
            admins=(*channel.admins, *(chat.admins or ())),
            agents=tuple(name for name in offered if asker.is_in(root.agents[name].allow_from)),
            agent_name=agent_name,
            agent=root.agents.get(agent_name) or root.agents[offered[0]],
            instructions=chat.instructions or "",
            providers=root.providers,
            tools=root.tools,
            knowledge=root.knowledge,
            public_url=root.server.public_url or "",
            speak=root.speech.speak,
            language=self.language(route, person),
            timezone=person.timezone if is_zone(person.timezone) else root.timezone_of(channel, route.place),
            limits=channel.limits_at(route.place),
            budgets=channel.budgets_at(route.place),
            respond=chat.respond or channel.respond,
            recovery=root.recovery,
            keep_after_new=root.storage.keep_after_new,
            has_hook=self._has_hook(route, person),
        )

    def for_job(self, job: Job) -> TurnSettings:
        return self.resolve(job.route, job.author, agent_of(job.conversation))

    def language(self, route: Route, person: Sender) -> Language:
        return self.root.language_of(self.channel, route.place, person.language)

    def speaking_to(self, job: Job) -> AbstractContextManager[None]:
        """Inside it, the gateway's sentences are in the language of the job's author or chat."""
        return speaking(self.language(job.route, job.author))

    def _has_hook(self, route: Route, person: Sender) -> bool:
        names = (*route.chat_ids, route.thread, person.id if route.private else "")
        hooks = (client.hook for client in self.root.api.clients.values() if client.hook)
        return any(hook.channel == self.name and hook.chat in names for hook in hooks)


def _with_bans(channel: ChannelSettings, bans: Sequence[Ban]) -> ChannelSettings:
    banned: dict[str, list[str]] = {}
    for person, place in bans:
        banned.setdefault(place, []).append(person)
    everywhere, chats = banned.pop(EVERYWHERE, ()), dict(channel.chats)
    for place, people in banned.items():
        rule = chats.get(place, ChatSettings())
        chats[place] = rule.model_copy(update={"deny_from": (*rule.deny_from, *people)})
    changes = {"deny_from": (*channel.deny_from, *everywhere), "chats": chats}
    return channel.model_copy(update=changes) if bans else channel
