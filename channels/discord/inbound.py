"""Maps Discord's messages and interactions, as raw JSON, to `Inbound`."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from channels.discord.text import NameOf, attachments_of, display_name, holds_others_words, text_of
from channels.inbound import UNKNOWN_KIND, Click, Earlier, Inbound, Reaction, Route, Sender, thumb_emoji, thumb_of
from config.language import sentence
from config.payloads import Json

WRITTEN_TYPES = (0, 19, 20, 23)
"""Plain messages, replies and answers to commands. The other known types are notices of a pin, a join or the like."""
THREAD_STARTER, LAST_KNOWN_TYPE = 21, 46
SLASH_COMMAND, CLICK = 2, 3
DELETIONS = ("MESSAGE_DELETE", "MESSAGE_DELETE_BULK")
REACTIONS = ("MESSAGE_REACTION_ADD", "MESSAGE_REACTION_REMOVE")
CLEARINGS = ("MESSAGE_REACTION_REMOVE_ALL", "MESSAGE_REACTION_REMOVE_EMOJI")
REACTION_TYPES = (0, 1)
"""An ordinary one and a super reaction."""
HIDDEN = sentence(
    "Discord hides this message from me. Mention me by name in each message, or ask whoever runs me "
    "to switch on `message_content_intent`."
)


@dataclass(frozen=True, slots=True)
class Location:
    """What a message does not say about where it was written."""

    chat: str
    thread: str = ""
    server: str = ""
    """Empty in a direct message."""
    opened_by: str = ""
    title: str = ""
    """The thread's name."""
    private_thread: bool = False

    def route(self, reply_to: str = "") -> Route:
        return Route(
            self.chat, self.thread, not self.server, reply_to, private_thread=self.private_thread, server=self.server
        )


class Recipient(NamedTuple):
    """The bot, as the reader of a message."""

    id: str
    role: str
    """The role that Discord made for the bot. It has the bot's name, so people mention it by mistake."""
    has_content_intent: bool
    name_of: NameOf


def is_written(message: Json) -> bool:
    """Whether it is not one of Discord's own notices. A type that is too new to know counts if it shows anything."""
    return message["type"] in WRITTEN_TYPES or (message["type"] > LAST_KNOWN_TYPE and not is_blank(message))


def from_person(message: Json) -> bool:
    return is_written(message) and not message["author"].get("bot") and "webhook_id" not in message


def is_blank(message: Json) -> bool:
    """Without the message content intent, Discord empties every message that does not concern the bot."""
    parts = ("content", "attachments", "embeds", "components", "sticker_items", "poll", "message_snapshots")
    return not any(message.get(part) for part in parts)


def from_message(message: Json, location: Location, bot: Recipient, sent_at: float) -> Inbound:
    replied_to = message.get("referenced_message")
    addressed = (
        not location.server
        or location.opened_by == bot.id
        or any(user["id"] == bot.id for user in message["mentions"])
        or bot.role in message["mention_roles"]
        or bool(replied_to and replied_to["author"]["id"] == bot.id)
    )
    content = re.sub(rf"<@(!?{bot.id}|&{bot.role})> ?", "", message["content"])
    text = _titled(text_of(message | {"content": content}, bot.name_of), message, location)
    attachments = attachments_of(message)
    hidden = bool(location.server) and not bot.has_content_intent and is_blank(message)
    if not (message["content"] or text or attachments or hidden):
        attachments = [UNKNOWN_KIND]
    return Inbound(
        key=message["id"],
        route=location.route(reply_to=message["id"]),
        sender=sender(message["author"], message.get("member"), location),
        text=text,
        sent_at=sent_at,
        addressed=addressed,
        quoted=earlier(replied_to, location, bot.name_of) if replied_to else None,
        attachments=tuple(attachments),
        cursor=message["id"],
        unreadable=HIDDEN if hidden else "",
        # Discord sends the comment on a forward after it, as a message of its own.
        incomplete=bool(message.get("message_snapshots")),
        mentioned=_mentioned(content),
        foreign=holds_others_words(message),
    )


def from_interaction(interaction: Json, location: Location) -> Inbound | Click:
    member = interaction.get("member")
    person = sender(member["user"] if member else interaction["user"], member, location)
    person = replace(person, language=interaction.get("locale", ""))
    if interaction["type"] == CLICK:
        return Click(interaction["id"], location.route(), person, command_of(interaction))
    text = command_of(interaction)
    return Inbound(interaction["id"], location.route(), person, text, 0, mentioned=_mentioned(text))


def _mentioned(content: str) -> str:
    found = re.fullmatch(r"[/!]\w+\s+<@!?(\d+)>", content.strip())
    return found[1] if found else ""


def may_be_feedback(reaction: Json, bot: str) -> bool:
    """A removal does not say whose message it is about."""
    is_by_bot = reaction.get("member", {}).get("user", {}).get("bot")
    is_thumb = bool(thumb_of(reaction["emoji"]["name"] or ""))
    return is_thumb and reaction.get("message_author_id", bot) == bot and not is_by_bot


def from_reaction(reaction: Json, location: Location, *, removed: bool) -> Reaction | None:
    emoji, message, member = reaction["emoji"]["name"] or "", reaction["message_id"], reaction.get("member")
    if not (value := thumb_of(emoji)):
        return None
    person = sender(member["user"], member, location) if member else Sender(reaction["user_id"])
    return Reaction(
        location.route(message), person, value, removed, _reaction_id(message, emoji, reaction.get("type", 0))
    )


def cleared_thumbs(clearing: Json) -> tuple[str, ...]:
    """The ids of the thumbs that a moderator may have removed, with one emoji or with all of them."""
    cleared = [each for each in thumb_emoji() if "emoji" not in clearing or clearing["emoji"]["name"] == each]
    return tuple(_reaction_id(clearing["message_id"], emoji, kind) for emoji in cleared for kind in REACTION_TYPES)


def _reaction_id(message: str, emoji: str, kind: int) -> str:
    return f"{message}/{emoji}/{kind}"


def command_of(interaction: Json) -> str:
    data = interaction["data"]
    if interaction["type"] == CLICK:
        return str(data["custom_id"])
    return " ".join([f"/{data['name']}", *(str(option["value"]) for option in data.get("options", ()))])


def sender(user: Json, member: Json | None, location: Location) -> Sender:
    if member is None:
        return Sender(user["id"], display_name(user, None))
    groups = (f"server:{location.server}", *(f"role:{role}" for role in member["roles"]))
    return Sender(user["id"], display_name(user, member.get("nick")), groups)


def earlier(message: Json, location: Location, name_of: NameOf) -> Earlier:
    return Earlier(
        id=message["id"],
        author=display_name(message["author"], name_of(message["author"]["id"])),
        text=_titled(text_of(message, name_of), message, location),
        attachments=tuple(attachments_of(message)),
        author_id=message["author"]["id"],
        sent_at=epoch_s(message["timestamp"]),
        foreign=bool(message["author"].get("bot")) or "webhook_id" in message or holds_others_words(message),
    )


def epoch_s(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _titled(text: str, message: Json, location: Location) -> str:
    """A forum post is a thread whose first message has the thread's own id, and whose name is the post's title."""
    if message["id"] == message["channel_id"] and location.title:
        return f"[Post title: {location.title}]\n{text}".strip()
    return text
