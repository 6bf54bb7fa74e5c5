"""Who is answered, by which agent, and who may do what."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

from channels.base import Channel
from channels.inbound import Route, Sender
from config.schema.channels import ASKER, ChannelSettings
from gateway.settings import BotSettings
from gateway.store.pairings import Pairings

Verdict = Literal["admitted", "denied", "stranger", "no_direct_messages"]


def is_denied(settings: ChannelSettings, route: Route, user: str) -> bool:
    return _lists(settings, (*settings.deny_from, *settings.chat_at(route.place).deny_from), user)


def judge(settings: ChannelSettings, route: Route, sender: Sender, *, paired: bool = False) -> Verdict:
    """`paired` says that an admin has admitted the sender, which counts as an entry in the channel's `allow_from`."""
    chat = settings.chat_at(route.place)
    if is_denied(settings, route, sender.id):
        return "denied"
    if route.private and not settings.direct_messages:
        return "no_direct_messages"
    if chat.allow_from is not None or chat.allow_roles is not None:
        users, in_chat, groups = chat.allow_from or (), False, frozenset(f"role:{id}" for id in chat.allow_roles or ())
    else:
        users, in_chat, groups = (
            (*settings.allow_from, sender.id) if paired else settings.allow_from,
            any(id in settings.allow_chats for id in route.chat_ids),
            settings.admitted_groups,
        )
    as_member = sender.standing in settings.admitted_standings and (in_chat or not groups.isdisjoint(sender.groups))
    return "admitted" if as_member or _lists(settings, users, sender.id) else "stranger"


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
        if verdict == "stranger" and settings.pairing and await self._pairings.admits(sender.id):
            return judge(settings, route, sender, paired=True)
        return verdict

    async def admits(self, route: Route, sender: Sender) -> bool:
        return await self.judge(route, sender) == "admitted"

    async def admitted_now(self, route: Route, person: Sender) -> Sender | None:
        """Someone who wrote a while ago, if they are admitted. Raises `ChannelError` if their groups cannot be read."""
        settings = self._settings.channel
        if await self.admits(route, person):
            return person
        # Only access that comes from a role or a server is worth a call to the platform.
        if person.groups or not (settings.admitted_groups or settings.chat_at(route.place).allow_roles):
            return None
        present = replace(await self._channel.with_present_groups(route, person), language=person.language)
        return present if await self.admits(route, present) else None


def history_owner(settings: ChannelSettings, route: Route, user: str) -> str:
    """The sender where each person in a shared chat has a history of their own, else nobody."""
    return user if settings.session_scope == "user" and not route.private else ""


def is_admin(settings: ChannelSettings, user: str) -> bool:
    return user in settings.admins


def is_admin_or_approver(settings: ChannelSettings, user: str) -> bool:
    """Admins and approvers may stop and approve even where they may not ask."""
    return user in settings.admins or user in approvers(settings)


def may_control(settings: ChannelSettings, user: str, asker: str) -> bool:
    return user == asker or _names(settings.admins, user)


def owns_conversation(settings: ChannelSettings, route: Route, user: str) -> bool:
    """Whether the conversation is the sender's alone, or they are an admin."""
    return route.private or settings.session_scope != "chat" or _names(settings.admins, user)


def may_switch_model(settings: ChannelSettings, route: Route, user: str) -> bool:
    return not settings.admins or owns_conversation(settings, route, user)


def approvers(settings: ChannelSettings) -> tuple[str, ...]:
    """Empty where each person approves their own calls."""
    return () if ASKER in settings.approvers else tuple(dict.fromkeys(settings.approvers or settings.admins))


def may_approve(settings: ChannelSettings, user: str, asker: str) -> bool:
    return _names(approvers(settings) or (asker,), user)


def _lists(settings: ChannelSettings, entries: Collection[str], user: str) -> bool:
    """For `allow_from` and `deny_from`, in which a platform may have wildcards of its own."""
    return settings.person(user).is_in(entries)


def _names(ids: Collection[str], user: str) -> bool:
    return user in ids or "*" in ids
