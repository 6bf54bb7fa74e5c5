"""Telegram's updates as `Inbound` messages."""

from typing import Any, NamedTuple

from channels.inbound import Attachment, Earlier, Inbound, Route, Sender

Json = dict[str, Any]

UPDATE_KINDS = ["message", "callback_query", "stopped_message_generation"]
# An animation is also a document, and a venue also a location: the first match counts.
FILE_KINDS = {
    "animation": "video/mp4",
    "document": "application/octet-stream",
    "voice": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
}
OTHER_KINDS = ("sticker", "venue", "location", "contact", "poll", "dice", "story", "game", "checklist", "paid_media")


class Identity(NamedTuple):
    id: int
    username: str

    def is_named(self, name: str) -> bool:
        return name.lower() == self.username.lower()


def to_inbound(update: Json, bot: Identity) -> Inbound | None:
    """None for what needs no answer. Keys avoid `update_id`, which starts afresh after a quiet week."""
    if message := update.get("message"):
        return _message(message, bot)
    if (click := update.get("callback_query")) and "message" in click and "data" in click:
        route = _route(click["message"])
        return Inbound(f"click:{click['id']}", route, _sender(click["from"]), click["data"], 0, clicked=True)
    if stop := update.get("stopped_message_generation"):
        # Drafts exist only in private chats, where the chat is the person.
        route = Route(str(stop["chat"]["id"]), str(stop.get("message_thread_id", "")), private=True)
        key = f"stop:{route.chat}:{stop['draft_id']}:{update['update_id']}"
        return Inbound(key, route, _sender(stop["chat"]), "/stop", 0, clicked=True)
    return None


def _message(message: Json, bot: Identity) -> Inbound | None:
    # An anonymous admin, or someone who writes as a channel, comes with a stand-in bot in `from`.
    author = _author(message)
    if author.get("is_bot") or message.get("is_automatic_forward"):
        return None
    written, attachments = _written(message), _attachments(message)
    if not written and not attachments:
        return None
    text, addressed = _without_mentions(written, message.get("entities") or message.get("caption_entities", []), bot)
    if _opens_with_command(message):
        command = text.split()[0]
        name, _, target = command.partition("@")
        if target and not bot.is_named(target):
            return None
        text, addressed = name + text.removeprefix(command), addressed or bool(target)
    route, quoted = _route(message), None
    # In a topic, every message that replies to nothing else "replies" to the topic's opening.
    if (parent := message.get("reply_to_message")) and "forum_topic_created" not in parent:
        addressed = addressed or _author(parent)["id"] == bot.id
        excerpt = message.get("quote", {}).get("text") or _written(parent)
        quoted = Earlier(str(parent["message_id"]), _sender(_author(parent)).name, excerpt)
        if "photo" in parent and not attachments:
            attachments = _attachments(parent)
    return Inbound(
        key=f"{route.chat}:{route.reply_to}",
        route=route,
        sender=_sender(author),
        text=text,
        sent_at=message["date"],
        addressed=addressed or route.private,
        quoted=quoted,
        attachments=attachments,
    )


def _route(message: Json) -> Route:
    # Outside topics `message_thread_id` names a chain of replies, to which nothing can be sent.
    thread = str(message["message_thread_id"]) if message.get("is_topic_message") else ""
    chat = message["chat"]
    return Route(str(chat["id"]), thread, chat["type"] == "private", str(message["message_id"]))


def _author(message: Json) -> Json:
    author: Json = message.get("sender_chat") or message.get("from") or message["chat"]
    return author


def _sender(who: Json) -> Sender:
    return Sender(str(who["id"]), " ".join(who[part] for part in ("first_name", "last_name", "title") if part in who))


def _written(message: Json) -> str:
    return str(message.get("text") or message.get("caption", ""))


def _opens_with_command(message: Json) -> bool:
    return any(entity["type"] == "bot_command" and entity["offset"] == 0 for entity in message.get("entities", []))


def _without_mentions(text: str, entities: list[Json], bot: Identity) -> tuple[str, bool]:
    """Takes out the bot's mentions and says whether there was one. Spells out links that hide behind words."""
    units, mentioned = bytearray(text.encode("utf-16-le", "replace")), False
    for entity in sorted(entities, key=lambda entity: -entity["offset"]):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        by_name = entity["type"] == "mention" and bot.is_named(units[start + 2 : end].decode("utf-16-le"))
        if by_name or (entity["type"] == "text_mention" and entity["user"]["id"] == bot.id):
            mentioned = True
            del units[start : end + 2 * units.startswith(b" \0", end)]
        elif entity["type"] == "text_link":
            units[end:end] = f" ({entity['url']})".encode("utf-16-le")
    return units.decode("utf-16-le", "replace").strip(), mentioned


def _attachments(message: Json) -> tuple[Attachment, ...]:
    if sizes := message.get("photo"):
        photo = max(sizes, key=lambda size: size["width"])
        return (Attachment("photo.jpg", "image/jpeg", photo.get("file_size", 0), photo["file_id"]),)
    for kind, usual_type in FILE_KINDS.items():
        if file := message.get(kind):
            name, media_type = file.get("file_name", kind.replace("_", " ")), file.get("mime_type", usual_type)
            return (Attachment(name, media_type, file.get("file_size", 0), file["file_id"]),)
    return tuple(Attachment(kind.replace("_", " "), "") for kind in OTHER_KINDS if kind in message)[:1]
