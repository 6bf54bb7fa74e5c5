"""Whether a channel's settings answer one person in one place, and by which rule. The gateway and `check` share it."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from config.people import ROLE, Person, Place
from config.schema.channels import ChannelSettings

Verdict = Literal["admitted", "denied", "stranger", "no_direct_messages"]
_STANDINGS = {"guest": ("a guest", "allow_guests"), "external": ("from another organisation", "allow_external")}


class Ruling(NamedTuple):
    verdict: Verdict
    cause: str
    """For the operator, in English."""


def denial(channel: ChannelSettings, place: Place, person: Person) -> str | None:
    """The `deny_from` that refuses them there, if one does."""
    if person.may_be_in(channel.deny_from):
        return "deny_from"
    refusing = (key for key, rule in channel.rules_at(place).items() if person.may_be_in(rule.deny_from))
    return next((f"chats.{key}.deny_from" for key in refusing), None)


def ruling(
    channel: ChannelSettings, place: Place, user: str, groups: Collection[str] = (), standing: str = "member"
) -> Ruling:
    """Pairings are not in the settings. Where `takes_pairings`, the gateway asks the store about a stranger."""
    person = channel.person(user, groups)
    if key := denial(channel, place, person):
        return Ruling("denied", f"{key} names its sender")
    if place.private and not channel.direct_messages:
        return Ruling("no_direct_messages", "direct_messages is false")
    if key := _own_rules(channel, place):
        chat, at = channel.chats[key], f"chats.{key}."
        people = chat.allow_from or ()
        wider = [f"{at}allow_roles has {id}" for id in chat.allow_roles or () if ROLE + id in groups]
    else:
        people, at = channel.allow_from, ""
        wider = [f"allow_chats has {id}" for id in (place.chat, place.formerly) if id in channel.allow_chats]
        # A server's role admits its holders in that server only.
        here = [group for group in groups if not (place.private and group.startswith(ROLE))]
        wider += [f"the channel admits {group}" for group in here if group in channel.admitted_groups]
    if entry := person.entry_in(people):
        return Ruling("admitted", f"{at}allow_from has {entry}")
    if not wider:
        return Ruling("stranger", "no rule admits its sender here" + (f", where chats.{key} decides" if key else ""))
    if standing in channel.admitted_standings:
        return Ruling("admitted", wider[0])
    what, switch = _STANDINGS[standing]
    return Ruling("stranger", f"its sender is {what}, or could not be looked up, and {switch} is false")


def takes_pairings(channel: ChannelSettings, place: Place) -> bool:
    """A pairing counts as an entry in the channel's `allow_from`, so it does not where a chat has its own."""
    return channel.pairing and not _own_rules(channel, place)


def _own_rules(channel: ChannelSettings, place: Place) -> str | None:
    """The most specific key of `chats` that says who is answered there."""
    rules = channel.rules_at(place).items()
    return next((key for key, rule in rules if rule.allow_from is not None or rule.allow_roles is not None), None)
