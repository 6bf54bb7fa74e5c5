"""Telegram's updates as inbound events."""

import hashlib
import re
from dataclasses import replace

from channels.caching import remember
from channels.inbound import (
    Attachment,
    ChatMoved,
    Click,
    Earlier,
    Edit,
    Event,
    Inbound,
    Reaction,
    Route,
    Sender,
    message_of,
    thumb_of,
)
from channels.markup.dialect import utf16_length
from channels.telegram.body import body_of, origin_name
from channels.telegram.formatting import with_entities
from channels.telegram.media import attachments_of, description_of
from channels.telegram.vocabulary import Identity, name_of
from config.payloads import Json

UPDATE_KINDS = ["message", "edited_message", "callback_query", "message_reaction", "stopped_message_generation"]
DIRECT_TOPIC = "direct-"
"""Begins the `Route.thread` of one person's direct messages to a broadcast channel."""
SPLIT_FROM_UNITS = 3800
"""A client splits a long text at a line or word that ends shortly before the limit of 4,096 UTF-16 units."""
MAX_WORDINGS = 2000

_COMMAND_FOR_A_BOT = re.compile(r"(/\w+)@(\w+)(?=\s|\Z)", re.ASCII)


def to_event(update: Json, bot: Identity) -> Event | None:
    """None for what needs no answer. Keys avoid `update_id`, which starts afresh after a quiet week."""
    if message := update.get("message"):
        return _move(message) or _message(message, bot)
    if message := update.get("edited_message"):
        return _edit(message, bot)
    if (click := update.get("callback_query")) and "message" in click and "data" in click:
        return Click(f"click:{click['id']}", _route(click["message"]), _sender(click["from"]), click["data"])
    if stop := update.get("stopped_message_generation"):
        # Drafts exist only in private chats, where the chat's id is the person's.
        route = Route(str(stop["chat"]["id"]), str(stop.get("message_thread_id", "")), private=True)
        key = f"stop:{route.chat}:{stop['draft_id']}:{update['update_id']}"
        return Click(key, route, _sender(stop["chat"]), "/stop")
    return None


def reactions_in(update: Json) -> list[Reaction]:
    """Telegram lists a person's reactions before and after a change. In a group only an admin is told."""
    if not (change := update.get("message_reaction")):
        return []
    old, new = ({thumb_of(each.get("emoji", "")) for each in change[key]} for key in ("old_reaction", "new_reaction"))
    route, sender = _route(change), _sender(change.get("user") or change["actor_chat"])
    return [Reaction(route, sender, value, removed=value in old) for value in old ^ new if value]


class Wordings:
    """Remembers what recent messages said, because Telegram also reports a new link preview as an edit."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], tuple[str, str]] = {}
        """By chat and message id: the digest of its wording, and the key of the event that brought it."""

    def is_news(self, event: Event) -> bool:
        """False for an edit that changes no words. An update that is delivered again gets the same answer."""
        if not isinstance(event, Inbound | Edit):
            return True
        message = message_of(event)
        place, digest = (message.route.chat, message.route.reply_to), _digest(message)
        known_digest, known_key = self._latest.get(place, ("", ""))
        if isinstance(event, Edit) and digest == known_digest:
            return message.key == known_key
        remember(self._latest, place, (digest, message.key), MAX_WORDINGS)
        return True


def _move(message: Json) -> ChatMoved | None:
    """A group that becomes a supergroup says so under both of its ids."""
    if new := message.get("migrate_to_chat_id"):
        return ChatMoved(str(int(message["chat"]["id"])), str(int(new)))
    if old := message.get("migrate_from_chat_id"):
        return ChatMoved(str(int(old)), str(int(message["chat"]["id"])))
    return None


def _message(message: Json, bot: Identity) -> Inbound | None:
    author = _author(message)
    if author.get("is_bot") or message.get("is_automatic_forward"):
        return None
    body = body_of(message, bot)
    if body is None:
        return None
    text, addressed = body.text, body.mentions_bot
    if command := _COMMAND_FOR_A_BOT.match(text):
        if not bot.is_named(command[2]):
            return None
        text, addressed = command[1] + text[command.end() :], True
    route, quoted = _route(message), _quoted(message)
    return Inbound(
        key=f"{route.chat}:{route.reply_to}",
        route=route,
        sender=_sender(author),
        text=text,
        sent_at=message["date"],
        addressed=addressed or route.private or _replies_to(bot, message),
        quoted=quoted,
        attachments=body.attachments,
        album=message.get("media_group_id", ""),
        incomplete=utf16_length(message.get("text", "")) >= SPLIT_FROM_UNITS,
        forwarded="forward_origin" in message,
    )


def _edit(message: Json, bot: Identity) -> Edit | None:
    # A live location is "edited" each time that it moves, and nobody can reword a forward.
    if "edit_date" not in message or message.keys() & {"location", "poll", "checklist", "forward_origin"}:
        return None
    inbound = _message(message, bot)
    if inbound is None:
        return None
    # The date counts whole seconds, so the wording tells two quick edits apart.
    key = f"{inbound.key}:edit:{message['edit_date']}:{_digest(inbound)}"
    return Edit(key, replace(inbound, sent_at=message["edit_date"], incomplete=False))


def _digest(message: Inbound) -> str:
    # A file's id may differ between two reports of the same file, so its name and size stand for it.
    files = [(attachment.name, attachment.size) for attachment in message.attachments]
    return hashlib.sha256(ascii((message.text, message.addressed, files)).encode()).hexdigest()[:16]


def _parent(message: Json) -> Json | None:
    # In a topic, every message that replies to nothing else "replies" to the topic's opening.
    parent: Json | None = message.get("reply_to_message")
    return None if parent and "forum_topic_created" in parent else parent


def _replies_to(bot: Identity, message: Json) -> bool:
    parent = _parent(message)
    return parent is not None and _author(parent)["id"] == bot.id


def _quoted(message: Json) -> Earlier | None:
    """What the message replies to. Where the sender picked a passage of it, the text is that passage."""
    quote = message.get("quote", {})
    passage, _ = with_entities(quote.get("text", ""), quote.get("entities", []), None)
    # An id from another chat could be mistaken for one in this chat.
    outside_id = f"quoted-by-{message['message_id']}"
    if outside := message.get("external_reply"):
        origin = outside["origin"]
        text = passage or description_of(outside)
        return Earlier(outside_id, origin_name(origin), text, attachments_of(outside), sent_at=origin["date"])
    if story := message.get("reply_to_story"):
        return Earlier(outside_id, name_of(story["chat"]), "", (Attachment("story", ""),))
    if (parent := _parent(message)) and (body := body_of(parent)):
        author, text = _sender(_author(parent)), passage or body.text
        foreign = bool(_author(parent).get("is_bot")) or "forward_origin" in parent
        return Earlier(
            str(parent["message_id"]), author.name, text, body.attachments, author.id, parent["date"], foreign
        )
    return None


def _route(message: Json) -> Route:
    thread = ""
    if topic := message.get("direct_messages_topic"):
        thread = f"{DIRECT_TOPIC}{topic['topic_id']}"
    elif message.get("is_topic_message"):
        # Outside topics `message_thread_id` names a chain of replies, to which nothing can be sent.
        thread = str(message["message_thread_id"])
    chat = message["chat"]
    private, reply_to = chat["type"] == "private", str(message["message_id"])
    return Route(str(chat["id"]), thread, private, reply_to, private_thread=bool(topic))


def _author(message: Json) -> Json:
    # An anonymous admin, or someone who writes as a channel, comes with a stand-in bot in `from`.
    author: Json = message.get("sender_chat") or message.get("from") or message["chat"]
    return author


def _sender(user_or_chat: Json) -> Sender:
    return Sender(str(user_or_chat["id"]), name_of(user_or_chat), language=user_or_chat.get("language_code", ""))
