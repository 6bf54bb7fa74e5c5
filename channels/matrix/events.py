"""Room events as `Inbound` and `Earlier` messages."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote

from channels.inbound import Earlier, Edit, Inbound, Reaction, Route, Sender, thumb_of
from channels.matrix.content import POLL_TYPES, Body, body_of, html_of, value_at
from channels.matrix.outbound import BOT_MARK
from config.language import sentence
from config.payloads import Json

ENCRYPTED = sentence(
    "This room is encrypted, and I cannot read it. To turn encryption on, my owner must install "
    "`draftwire[encryption]` and set `encryption_secret`."
)
ENCRYPTED_TYPE = "m.room.encrypted"
READABLE_TYPES = ("m.room.message", "m.sticker", *POLL_TYPES)
REACTION_TYPE = "m.reaction"
MESSAGE_TYPES = (*READABLE_TYPES, ENCRYPTED_TYPE)

# Most bots write notices, and a verification request is meant for the client, not for its user.
_NOT_FROM_PEOPLE = ("m.notice", "m.key.verification.request")
_PILL = re.compile(r"""href=["']https://matrix\.to/#/([^"'?<>]{1,800})[^<>]{0,800}>([^<]{0,800})</a>""")


def thread_of(event: Json) -> str:
    return _related_by("m.thread", event)


def replaced_by(event: Json) -> str:
    """The id of the message that this event edits, or an empty string if it is no edit."""
    return _related_by("m.replace", event)


def reacted_to(event: Json) -> str:
    """The id of the message that this event is a reaction to. Even an encrypted one shows its relation."""
    return _related_by("m.annotation", event) if event["type"] in (REACTION_TYPE, ENCRYPTED_TYPE) else ""


def _related_by(rel_type: str, event: Json) -> str:
    relation = value_at(dict, event, "content", "m.relates_to")
    return value_at(str, relation, "event_id") if relation.get("rel_type") == rel_type else ""


def replied_to(event: Json) -> str:
    relation = value_at(dict, event, "content", "m.relates_to")
    event_id = value_at(str, relation, "m.in_reply_to", "event_id")
    # In a thread, clients name the previous message for those that cannot show threads. That is no reply,
    # except in the thread's first message, which makes sense only beside the root.
    meant = not relation.get("is_falling_back") or event_id == thread_of(event)
    return event_id if meant and event_id.startswith("$") else ""


def is_from_person(event: Json, bot: str) -> bool:
    """Whether it is a message or an edit that a person wrote, and that has not been redacted."""
    return (
        event["type"] in MESSAGE_TYPES
        and event["sender"] != bot
        and "state_key" not in event
        and bool(event["content"])
        and value_at(str, event, "content", "msgtype") not in _NOT_FROM_PEOPLE
        and BOT_MARK not in event["content"]
    )


def with_edit(original: Json, edit: Json) -> Json | None:
    """The original as it reads after the edit, or None where a client would ignore that edit.

    A homeserver passes on anybody's edit of any message, so it is for the reader to compare the senders.
    """
    new_content = value_at(dict, edit, "content", "m.new_content")
    if not new_content or not original.get("content") or replaced_by(original) or "state_key" in original:
        return None
    if edit.get("sender") != original["sender"] or edit.get("type") != original["type"]:
        return None
    # An edit cannot move a message to another thread, and older clients do not repeat its mentions.
    mentions = {"m.mentions": original["content"].get("m.mentions")}
    relation = {"m.relates_to": original["content"].get("m.relates_to")}
    return original | {"content": mentions | new_content | relation}


@dataclass(frozen=True, slots=True)
class Room:
    id: str
    bot: str
    members: Mapping[str, str]
    """Display names by user id."""

    @property
    def private(self) -> bool:
        return len(self.members) <= 2

    @property
    def person(self) -> str:
        """The one person in a private room."""
        return next((member for member in self.members if member != self.bot), "") if self.private else ""

    def _route(self, sender: str, thread: str = "", reply_to: str = "") -> Route:
        return Route(self.id, thread, self.private, reply_to, person=sender if self.private else "")

    def inbound(self, event: Json, parent: Json) -> Inbound:
        """`parent` is the event that it replies to, or empty."""
        key, private = event["event_id"], self.private
        sender = Sender(event["sender"], self._name(event["sender"]))
        if event["type"] == ENCRYPTED_TYPE:
            return Inbound(key, self._route(sender.id), sender, "", _time(event), unreadable=ENCRYPTED)
        body = self.body(event)
        text, mentioned = self._without_mention(body.text, event["content"])
        return Inbound(
            key,
            self._route(sender.id, thread_of(event), key),
            sender,
            text,
            _time(event),
            addressed=private or mentioned or parent.get("sender") == self.bot,
            quoted=self.earlier(parent),
            attachments=body.attachments,
        )

    def reaction(self, event: Json) -> Reaction | None:
        """It is taken back by a redaction, which names only the reaction's own id."""
        value, sender = thumb_of(value_at(str, event, "content", "m.relates_to", "key")), event["sender"]
        route = self._route(sender, reply_to=reacted_to(event))
        return Reaction(route, Sender(sender), value, id=event["event_id"]) if value else None

    def unreadable(self, key: str, event: Json, why: str) -> Inbound:
        """Has its sender told why the event was not read."""
        route = self._route(event["sender"], thread_of(event), replaced_by(event) or event["event_id"])
        return Inbound(key, route, Sender(event["sender"], self._name(event["sender"])), "", 0, unreadable=why)

    def inbound_edit(self, edit: Json, reworded: Json, parent: Json) -> Edit:
        """`reworded` is the original with the edit applied."""
        return Edit(edit["event_id"], replace(self.inbound(reworded, parent), sent_at=_time(edit)))

    def earlier(self, event: Json) -> Earlier | None:
        """The message as last edited, or None for an event that shows nothing of its own."""
        if event.get("type") not in READABLE_TYPES or not event["content"] or replaced_by(event):
            return None
        body = self.body(with_edit(event, value_at(dict, event, "unsigned", "m.relations", "m.replace")) or event)
        if not body.text and not body.attachments:
            return None
        author = event["sender"]
        by_bot = event["content"].get("msgtype") == "m.notice"
        return Earlier(event["event_id"], self._name(author), body.text, body.attachments, author, _time(event), by_bot)

    def body(self, event: Json) -> Body:
        return body_of(event, self._name(event["sender"]))

    def _name(self, user: str) -> str:
        return self.members.get(user) or user

    def _without_mention(self, text: str, content: Json) -> tuple[str, bool]:
        """Takes out the first mention of the bot, in whichever form the client wrote it, and says if there was one."""
        # A pill is a link to a user in the HTML. In `body` there is only its label.
        pills = _PILL.findall(html_of(content))
        labels = [html.unescape(label) for target, label in pills if unquote(target) == self.bot]
        listed = self.bot in value_at(list, content, "m.mentions", "user_ids")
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


def _time(event: Json) -> float:
    return float(event["origin_server_ts"] / 1000)
