"""How a conversation is named in the store, and how ids and texts from outside are made fit for it."""

import hashlib
from typing import NamedTuple
from urllib.parse import quote, unquote

from channels.inbound import Route

SET_ASIDE = "#before-new"
"""Ends the conversation key of a turn that is kept for export only, so that no reader of the conversation finds it."""
IN_PRIVATE = "="
"""Begins the owner in the key of a private conversation whose chat may change its audience. No `key_part` holds it."""
IN_CHAIN = "+"
"""Begins the last part of the key of a reply chain, which has no owner. No `key_part` holds it either."""
WITH_AGENT = "@"
"""Comes before the agent in the key of a conversation with one that `/agent` chose. No `key_part` holds it."""
UNKNOWN_AUTHOR = "?"
"""Of the older turns in a shared chat that the first release stored, which did not record who asked."""


class KeyParts(NamedTuple):
    """Apart from the bot, each is a `key_part`."""

    bot: str
    chat: str
    thread: str
    owner: str


def conversation_key(bot: str, route: Route, sender: str = "") -> str:
    """`bot` is the platform and the bot's own id there, so renaming a channel keeps its history."""
    return place_key(bot, route) + (IN_PRIVATE + key_part(route.person) if route.person else key_part(sender))


def chain_key(bot: str, route: Route, first: str) -> str:
    """Names the conversation that the message `first` began, under `session_scope: reply_chain`."""
    return place_key(bot, route) + IN_CHAIN + key_part(first)


def with_agent(conversation: str, agent: str) -> str:
    return f"{conversation}{WITH_AGENT}{key_part(agent)}" if agent else conversation


def without_agent(conversation: str) -> str:
    return conversation.removesuffix(with_agent("", agent_of(conversation)))


def agent_of(conversation: str) -> str:
    """Empty for a conversation with the chat's own agent."""
    return unquote(conversation.rpartition("/")[2].partition(WITH_AGENT)[2])


def place_key(bot: str, route: Route) -> str:
    """Names a chat and thread, whoever is in it."""
    return f"{bot}/{key_part(route.identity)}/{key_part(route.thread)}/"


def parts_of(conversation: str) -> KeyParts:
    bot, chat, thread, owner = conversation.removesuffix(SET_ASIDE).rsplit("/", 3)
    return KeyParts(bot, chat, thread, owner.removeprefix(IN_PRIVATE).partition(WITH_AGENT)[0])


def key_part(platform_id: str) -> str:
    # On some platforms a sender chooses a thread's id, and PostgreSQL indexes no key over 2,700 bytes.
    part = quote(platform_id, safe="", errors="surrogatepass")
    return part if len(part) <= 600 else hashlib.sha256(part.encode()).hexdigest()


def storable(text: str) -> str:
    """On one line, and without the NULs and lone surrogates that a database refuses."""
    return "".join(character if character.isprintable() else " " for character in text)
