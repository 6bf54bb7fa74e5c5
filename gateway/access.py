"""Who is answered, by which agent, and who may do what. With `TurnSettings`, the one who acts is its `person`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from channels.base import Channel
from channels.errors import Misconfigured
from channels.inbound import Route, Sender
from config.admission import Ruling, Verdict, denial, ruling, takes_pairings
from config.people import ROLE, UNKNOWN_ROLES, Person
from config.schema.channels import ASKER, ChannelSettings
from config.schema.root import Settings
from config.tool_policy import approvers_of
from gateway.settings import BotSettings, TurnSettings
from gateway.store.pairings import Pairings


def is_denied(settings: ChannelSettings, route: Route, user: str, groups: Collection[str] = ()) -> bool:
    return denial(settings, route.place, settings.person(user, groups)) is not None


def judge(settings: ChannelSettings, route: Route, sender: Sender) -> Verdict:
    """By the settings alone."""
    return explain(settings, route, sender).verdict


def explain(settings: ChannelSettings, route: Route, sender: Sender) -> Ruling:
    return ruling(settings, route.place, sender.id, sender.groups, sender.standing)


class Rights:
    """Judges people by the present settings and pairings. Unlike a turn's settings, a reload changes them at once."""

    def __init__(self, channel: Channel[Any], settings: BotSettings, pairings: Pairings) -> None:
        self._channel = channel
        self._settings = settings
        self._pairings = pairings

    async def judge(self, route: Route, sender: Sender) -> Verdict:
        """The store is read only for a person whom the settings neither admit nor deny."""
        settings = self._settings.channel
        verdict = judge(settings, route, sender)
        if verdict == "stranger" and takes_pairings(settings, route.place) and await self._pairings.admits(sender.id):
            return "admitted"
        return verdict

    async def admits(self, route: Route, sender: Sender) -> bool:
        return await self.judge(route, sender) == "admitted"

    async def lacks_only_roles(self, route: Route, sender: Sender) -> bool:
        """Whether somebody who is refused might be admitted, if the platform said which of its roles they hold."""
        known = tuple(group for group in sender.groups if group != UNKNOWN_ROLES)
        if known == sender.groups:
            return False
        settings = self._settings.channel
        with_one = (replace(sender, groups=(*known, ROLE + role)) for role in settings.platform_roles)
        if sender.roles_fault and any(judge(settings, route, each) == "admitted" for each in with_one):
            return True
        return await self.admits(route, replace(sender, groups=known))

    async def admitted_now(self, route: Route, person: Sender, *, with_roles: bool = False) -> Sender | None:
        """Someone who wrote a while ago, if they are admitted. Raises `ChannelError` if their groups cannot be read."""
        settings = self._settings.channel
        is_admitted = await self.admits(route, person)
        # Only access that comes from a role or a server is worth a call to the platform.
        may_admit = not is_admitted and (settings.admitted_groups or settings.chat_at(route.place).allow_roles)
        may_hold_role = (with_roles or not is_admitted) and settings.platform_roles
        if person.groups or not (may_admit or may_hold_role):
            return person if is_admitted else None
        present = replace(
            await self._channel.with_present_groups(route, person), language=person.language, timezone=person.timezone
        )
        if await self.admits(route, present):
            return present
        if present.roles_fault and await self.lacks_only_roles(route, present):
            raise Misconfigured(present.roles_fault)
        return None


def history_owner(settings: ChannelSettings, route: Route, user: str) -> str:
    """The sender where each person in a shared chat has a history of their own, else nobody."""
    return user if settings.session_scope == "user" and not route.private else ""


def follows_chains(settings: ChannelSettings, route: Route) -> bool:
    """Whether each reply chain here is a conversation. A thread is one already, unless it is a lasting topic."""
    is_shared = not route.private and not (route.private_thread and settings.has_topics)
    return settings.session_scope == "reply_chain" and is_shared and (not route.thread or settings.has_topics)


def is_admin(settings: TurnSettings) -> bool:
    """Of the whole channel, and not only of this chat."""
    return settings.person.is_named_in(settings.channel.admins)


def holds_office(root: Settings, channel: ChannelSettings, person: Person) -> bool:
    """Whether they are an admin or an approver anywhere. Those may stop and approve even where they may not ask."""
    agents = (root.agents[name] for name in channel.agent_names if name in root.agents)
    offices = [scope.admins or () for _, scope in channel.scopes()]
    offices += [channel.approvers, *(rule.approvers for agent in agents for rule in agent.tool_policy.values())]
    return any(map(person.is_named_in, offices))


def may_control(settings: TurnSettings, asker: str) -> bool:
    return settings.person.id == asker or _names(settings.admins, settings.person)


def has_rights_of(settings: TurnSettings, other: TurnSettings) -> bool:
    """Whether the person may use all that the `other` may in a turn. Nobody has another's own accounts."""
    granted = filter(other.person.is_in, _allow_lists(other))
    return not other.personal_servers and all(map(settings.person.is_in, granted))


def may_lack_rights(settings: TurnSettings) -> bool:
    """Whether a tool or a folder is kept from the person only because their roles could not be looked up."""
    person = settings.person
    return any(person.may_be_in(people) and not person.is_in(people) for people in _allow_lists(settings))


def _allow_lists(settings: TurnSettings) -> list[Collection[str]]:
    agent = settings.agent
    folders = (settings.knowledge[name].allow_from for name in agent.knowledge)
    return [agent.allow_from, *(rule.allow_from for rule in agent.tool_policy.values()), *folders]


def owns_conversation(settings: TurnSettings, route: Route) -> bool:
    """Whether the conversation is the sender's alone, or they are an admin."""
    return route.private or settings.channel.session_scope == "user" or _names(settings.admins, settings.person)


def may_switch(settings: TurnSettings, route: Route) -> bool:
    """To another model or agent."""
    return not settings.admins or owns_conversation(settings, route)


def approvers(settings: TurnSettings, tool: str = "") -> tuple[str, ...]:
    """Empty where each person approves their own calls."""
    named = approvers_of(settings.agent, tool) or settings.channel.approvers
    return () if ASKER in named else tuple(dict.fromkeys(named or settings.admins))


def approvers_fault(settings: ChannelSettings, approvers: Collection[str], asker: Sender) -> str:
    """Why some of them cannot be recognised. The permission that the bot lacks for the asker, it lacks for all."""
    return "" if settings.platform_roles.isdisjoint(settings.without_roles(approvers)) else asker.roles_fault


def may_approve(approvers: Collection[str], person: Person, asker: str) -> bool:
    return _names(approvers or (asker,), person)


def _names(people: Collection[str], person: Person) -> bool:
    """A platform's own wildcards admit people, and give them no office."""
    return person.is_named_in(people) or "*" in people
