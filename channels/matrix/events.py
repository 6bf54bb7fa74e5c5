"""Reads room events. A server checks their envelope only: `content` is whatever JSON the sender chose."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from channels.matrix.api import Json
from channels.matrix.outbound import BOT_MARK

T = TypeVar("T")

ENCRYPTED = "This room is encrypted, and I can only read unencrypted rooms. Please invite me to one."
NOT_FILES = {
    "m.location": "location",
    "m.sticker": "sticker",
    "m.poll.start": "poll",
    "org.matrix.msc3381.poll.start": "poll",
}
FILES = ("m.image", "m.file", "m.audio", "m.video")
SPOKEN_TYPES = ("m.room.message", "m.room.encrypted", "m.sticker", "m.poll.start", "org.matrix.msc3381.poll.start")

_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n?")
_PILL = re.compile(r"""href=["']https://matrix\.to/#/([^"'?<>]{1,800})[^<>]{0,800}>([^<]{0,800})</a>""")


def field(kind: type[T], value: Any, *path: str) -> T:
    """The value at `path`, or an empty one where it is missing or of another kind."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def thread_of(event: Json) -> str:
    relation = field(dict, event, "content", "m.relates_to")
    return field(str, relation, "event_id") if relation.get("rel_type") == "m.thread" else ""


def replied_to(event: Json) -> str:
    relation = field(dict, event, "content", "m.relates_to")
    event_id = field(str, relation, "m.in_reply_to", "event_id")
    # In a thread, clients name the previous message for those that cannot show threads. That is no reply,
    # except in the thread's first message, which makes sense only beside the root.
    meant = not relation.get("is_falling_back") or event_id == thread_of(event)
    return event_id if meant and event_id.startswith("$") else ""


def is_spoken(event: Json, bot: str) -> bool:
    """A person's new message: no edit, no redacted one, and no notice, which is how most bots speak."""
    return (
        event["type"] in SPOKEN_TYPES
        and event["sender"] != bot
        and "state_key" not in event
        and bool(event["content"])
        and field(str, event, "content", "msgtype") != "m.notice"
        and BOT_MARK not in event["content"]
        and field(str, event, "content", "m.relates_to", "rel_type") != "m.replace"
    )


@dataclass(frozen=True, slots=True)
class Room:
    id: str
    bot: str
    members: Mapping[str, str]
    """Display names by user id."""

    def inbound(self, event: Json, parent: Json) -> Inbound:
        """`parent` is the event that it replies to, or empty."""
        key, private = event["event_id"], len(self.members) <= 2
        sender = Sender(event["sender"], self._name(event["sender"]))
        sent_at = event["origin_server_ts"] / 1000
        if event["type"] == "m.room.encrypted":
            return Inbound(key, Route(self.id, private=private), sender, "", sent_at, unreadable=ENCRYPTED)
        attachment = _attachment(event)
        body = _body(event)
        if attachment and (not attachment.media_type or body == attachment.name):
            body = ""
        text, mentioned = self._without_mention(body, event["content"])
        return Inbound(
            key,
            Route(self.id, thread_of(event), private, reply_to=key),
            sender,
            text,
            sent_at,
            addressed=private or mentioned or parent.get("sender") == self.bot,
            quoted=self.earlier(parent),
            attachments=(attachment,) if attachment else (),
        )

    def earlier(self, event: Json) -> Earlier | None:
        """The message as last edited, or None if it has no text."""
        edit = field(dict, event, "unsigned", "m.relations", "m.replace")
        text = field(str, edit, "content", "m.new_content", "body") or _body(event)
        return Earlier(event["event_id"], self._name(event["sender"]), text) if text else None

    def _name(self, user: str) -> str:
        return self.members.get(user) or user

    def _without_mention(self, text: str, content: Json) -> tuple[str, bool]:
        markup = field(str, content, "formatted_body").rpartition("</mx-reply>")[2]
        # In `body`, a pill is only its label.
        labels = [html.unescape(label) for target, label in _PILL.findall(markup) if unquote(target) == self.bot]
        listed = self.bot in field(list, content, "m.mentions", "user_ids")
        bot = re.escape(self.bot)
        forms = [rf"\[[^\[\]\n]*\]\(https://matrix\.to/#/{bot}\)", rf"{bot}(?![\w-]|[.:]\w)"]
        forms += [rf"(?<![\w@])@?{re.escape(label)}(?!\w)" for label in labels[:1] if label]
        if listed:
            forms.append(rf"\A@?{re.escape(self._name(self.bot))}(?=[:,\s]|\Z)")
        for form in forms:
            rest, found = re.subn(rf"{form}[:,]? ?", "", text, count=1)
            if found:
                return rest.strip(), True
        return text.strip(), listed or bool(labels)


def _body(event: Json) -> str:
    body = field(str, event, "content", "body")
    return _REPLY_FALLBACK.sub("", body) if field(dict, event, "content", "m.relates_to", "m.in_reply_to") else body


def _attachment(event: Json) -> Attachment | None:
    content = event["content"]
    kind = field(str, content, "msgtype") if event["type"] == "m.room.message" else event["type"]
    if kind in NOT_FILES:
        return Attachment(NOT_FILES[kind], "")
    if kind not in FILES:
        return None
    return Attachment(
        field(str, content, "filename") or _body(event),
        field(str, content, "info", "mimetype") or "application/octet-stream",
        field(int, content, "info", "size"),
        field(str, content, "url"),
    )
