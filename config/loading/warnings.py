"""Warns of settings that are valid but seldom meant."""

from collections.abc import Iterator

from config.loading.rules import is_user_id
from config.mistakes import Mistake
from config.people import ROLE
from config.platform import Platforms
from config.schema.channels import ASKER, ChannelSettings, IdFormat
from config.schema.root import Settings


def warnings_about(settings: Settings, platforms: Platforms) -> Iterator[Mistake]:
    if not settings.channels:
        hints = "".join(f"; `{name}:` alone gives a chat" for name, kind in platforms.items() if kind.default_as)
        yield Mistake(("channels",), f"there is no channel, so nothing is answered{hints}")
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
        yield from _ids_that_match_nothing(name, channel, channel.user_id_format, known)


def _ids_that_match_nothing(
    name: str, channel: ChannelSettings, id_format: IdFormat, known: set[str]
) -> Iterator[Mistake]:
    """These admit or empower nobody. An entry that refuses nobody is a mistake."""
    for at, scope in channel.scopes():
        for key in ("allow_from", "admins", "approvers"):
            ids = tuple(id for id in getattr(scope, key, None) or () if not id.startswith(ROLE))
            if key == "allow_from":
                ids = tuple(id for id in ids if not channel.is_wildcard(id))
            if key == "approvers" and ASKER in ids:
                continue
            if odd := [id for id in ids if id not in known and not id_format.matches(id)]:
                message = f"`{odd[0][:24]}` matches nobody: a user id here looks like {id_format.example}"
                yield Mistake(("channels", name, *at, key), message)
    for chat in channel.allow_chats:
        if fault := channel.address_fault(chat):
            yield Mistake(("channels", name, "allow_chats"), f"`{chat[:24]}` {fault[1]}")
