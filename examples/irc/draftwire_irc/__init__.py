"""IRC for Draftwire. Every start imports this file, so the adapter is loaded only when a channel needs it."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, Self

from draftwire.channels import IdFormat, Mistake, MultiMessageChannelSettings, Platform, Token

NICK = r"[A-Za-z\[\]\\`_^{|}][A-Za-z0-9\[\]\\`_^{|}-]{0,29}"
ROOM = r"[#&][^\x00-\x20,:]{1,49}"


class IrcSettings(MultiMessageChannelSettings):
    connection_keys = ("host", "port", "tls", "nick", "password", "join")
    user_id_format = IdFormat(r"[^A-Z!]+![^A-Z@]+@[^A-Z]+", example="ada!~ada@example.org, in lower case")

    type: Literal["irc"] = "irc"
    host: str
    """The server's host name."""
    port: int = 6697
    tls: bool = True
    nick: str
    password: Token | None = None
    """The server's password. Many networks pass it on to NickServ."""
    join: tuple[str, ...] = ()
    """The rooms to join, such as ["#help"]."""

    def entries_for(self, user: str) -> tuple[str, ...]:
        """Only the host is the server's word, so `*!*@host` stands for whoever comes from there."""
        return user, f"*!*@{user.rpartition('@')[2]}", "*"

    def is_wildcard(self, entry: str) -> bool:
        return entry == "*" or entry.startswith("*!*@")

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        yield from super().mistakes(earlier)
        if not re.fullmatch(NICK, self.nick):
            yield Mistake(("nick",), "a nick begins with a letter and has no spaces")
        if not all(re.fullmatch(ROOM, room) for room in self.join):
            yield Mistake(("join",), 'a room looks like "#help", with the quotes')
        if self.proxy:
            yield Mistake(("proxy",), "this plug-in cannot use a proxy")


def load_adapter() -> type:
    from draftwire_irc.adapter import IrcChannel

    return IrcChannel


PLATFORM = Platform(IrcSettings, load_adapter)
