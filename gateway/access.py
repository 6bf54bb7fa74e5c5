"""Who is answered, by which agent, and who may do what."""

from collections.abc import Collection
from typing import Literal

from channels.inbound import Route, Sender
from config.schema.channels import ChannelSettings, ChatSettings

Verdict = Literal["admitted", "denied", "stranger", "no_direct_messages"]
_NO_OVERRIDES = ChatSettings()


def chat_settings(settings: ChannelSettings, route: Route) -> ChatSettings:
    return settings.chats.get(route.chat, _NO_OVERRIDES)


def is_denied(settings: ChannelSettings, route: Route, user: str) -> bool:
    return _names(settings.deny_from, user) or _names(chat_settings(settings, route).deny_from, user)


def judge(settings: ChannelSettings, route: Route, sender: Sender) -> Verdict:
    chat = chat_settings(settings, route)
    if is_denied(settings, route, sender.id):
        return "denied"
    if route.private and not settings.direct_messages:
        return "no_direct_messages"
    if chat.allow_from is not None or chat.allow_roles is not None:
        users, in_chat, groups = chat.allow_from or (), False, frozenset(f"role:{id}" for id in chat.allow_roles or ())
    else:
        users, in_chat, groups = (
            settings.allow_from,
            route.chat in settings.allow_chats,
            settings.admitted_groups,
        )
    as_member = sender.standing in settings.admitted_standings and (in_chat or not groups.isdisjoint(sender.groups))
    return "admitted" if as_member or _names(users, sender.id) else "stranger"


def history_owner(settings: ChannelSettings, route: Route, user: str) -> str:
    """The sender where each person in a shared chat has a history of their own, else nobody."""
    return user if settings.session_scope == "user" and not route.private else ""


def is_admin_or_approver(settings: ChannelSettings, user: str) -> bool:
    """Admins and approvers may stop and approve even where they may not ask."""
    return user in settings.admins or user in settings.approvers


def may_control(settings: ChannelSettings, user: str, asker: str) -> bool:
    return user == asker or _names(settings.admins, user)


def may_manage(settings: ChannelSettings, route: Route, user: str) -> bool:
    """Whether the sender may reset this conversation or switch its model."""
    shared = not route.private and settings.session_scope == "chat"
    return not shared or not settings.admins or _names(settings.admins, user)


def may_approve(settings: ChannelSettings, user: str, asker: str) -> bool:
    return _names(settings.approvers or settings.admins or (asker,), user)


def _names(ids: Collection[str], user: str) -> bool:
    return user in ids or "*" in ids
