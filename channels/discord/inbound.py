"""Maps Discord's messages and interactions, as raw JSON, to `Inbound`."""

import re
import time
from dataclasses import dataclass
from typing import Any

from channels.inbound import Attachment, Earlier, Inbound, Route, Sender

Payload = dict[str, Any]

WRITTEN = (0, 19, 20, 23)
"""Plain messages, replies and answers to commands, as against notices of a pin, a join or the like."""
THREAD_STARTER = 21
SLASH_COMMAND, CLICK = 2, 3
HIDDEN = (
    "Discord hides this message from me. Mention me by name in each message, "
    "or ask whoever runs me to switch on `message_content_intent`."
)
_USER_MENTION = re.compile(r"<@!?(\d+)>")
_NO_FILES = {"sticker_items": "sticker", "poll": "poll"}


@dataclass(frozen=True, slots=True)
class Place:
    """What a message does not say about where it was written."""

    chat: str
    thread: str = ""
    server: str = ""
    """Empty in a direct message."""
    opened_by: str = ""

    def route(self, reply_to: str = "") -> Route:
        return Route(self.chat, self.thread, private=not self.server, reply_to=reply_to)


def from_person(message: Payload) -> bool:
    return message["type"] in WRITTEN and not message["author"].get("bot") and "webhook_id" not in message


def is_hidden(message: Payload) -> bool:
    """No message is empty, so one that looks it had its content withheld for want of the intent."""
    parts = ("content", "attachments", "embeds", "components", "sticker_items", "poll", "message_snapshots")
    return not any(message.get(part) for part in parts)


def from_message(message: Payload, place: Place, bot: str, bot_role: str) -> Inbound:
    replied_to = message.get("referenced_message")
    addressed = (
        not place.server
        or place.opened_by == bot
        or any(user["id"] == bot for user in message["mentions"])
        or bot_role in message["mention_roles"]
        or bool(replied_to and replied_to["author"]["id"] == bot)
    )
    forwarded = [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]
    own_words = re.sub(rf"<@(!?{bot}|&{bot_role})> ?", "", message["content"])
    texts = [_named(own_words, message).strip(), *(f"Forwarded message:\n{_text(part)}" for part in forwarded)]
    return Inbound(
        key=message["id"],
        route=place.route(reply_to=message["id"]),
        sender=sender(message["author"], message.get("member"), place),
        text="\n\n".join(filter(None, texts)),
        sent_at=time.time(),  # An event is live. History is dated by whoever reads it.
        addressed=addressed,
        quoted=earlier(replied_to) if replied_to else None,
        attachments=tuple(file for part in (message, *forwarded) for file in _attachments(part)),
        cursor=message["id"],
        unreadable=HIDDEN if place.server and is_hidden(message) else "",
    )


def from_interaction(interaction: Payload, place: Place) -> Inbound:
    member = interaction.get("member")
    return Inbound(
        key=interaction["id"],
        route=place.route(),
        sender=sender(member["user"] if member else interaction["user"], member, place),
        text=command_of(interaction),
        sent_at=time.time(),
        clicked=interaction["type"] == CLICK,
    )


def command_of(interaction: Payload) -> str:
    data = interaction["data"]
    if interaction["type"] == CLICK:
        return str(data["custom_id"])
    return " ".join([f"/{data['name']}", *(str(option["value"]) for option in data.get("options", ()))])


def sender(user: Payload, member: Payload | None, place: Place) -> Sender:
    if member is None:
        return Sender(user["id"], _name(user))
    groups = (f"server:{place.server}", *(f"role:{role}" for role in member["roles"]))
    return Sender(user["id"], member.get("nick") or _name(user), groups)


def earlier(message: Payload) -> Earlier:
    files = [f"[{file.name}]" for file in _attachments(message)]
    return Earlier(message["id"], _name(message["author"]), " ".join([_text(message), *files]).strip())


def _name(user: Payload) -> str:
    return str(user.get("global_name") or user["username"])


def _text(message: Payload) -> str:
    # Alerts and feeds say everything in embeds.
    embedded = (embed.get(part) for embed in message.get("embeds", ()) for part in ("title", "description"))
    return _named(message.get("content", ""), message) or "\n".join(filter(None, embedded))


def _named(text: str, message: Payload) -> str:
    names = {user["id"]: f"@{_name(user)}" for user in message.get("mentions", ())}
    return _USER_MENTION.sub(lambda found: names.get(found[1], found[0]), text)


def _attachments(message: Payload) -> list[Attachment]:
    files = [
        Attachment(
            file["filename"],
            (file.get("content_type") or "application/octet-stream").partition(";")[0],
            file["size"],
            file["url"],
        )
        for file in message.get("attachments", ())
    ]
    return files + [Attachment(name, "") for part, name in _NO_FILES.items() if message.get(part)]
