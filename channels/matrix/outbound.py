"""Text and files as the content of Matrix events."""

import re
from typing import Any

from channels.base import Content
from channels.files import File
from channels.inbound import Route

BOT_MARK = "draftwire.bot"
"""Marks our messages, so that two gateways in one room do not answer each other."""
VOICE_MARK = "org.matrix.msc3245.voice"
SHOWN_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def text_message(content: Content) -> dict[str, Any]:
    # It is not sent as `m.notice`, which clients grey out or set in italics.
    message = _message("m.text", content.plain)
    if content.text is not None:
        message |= {"format": "org.matrix.custom.html", "formatted_body": content.text}
    return message


def replacement(event_id: str, content: Content) -> dict[str, Any]:
    return _message("m.text", f"* {content.plain}") | {
        "m.new_content": text_message(content),
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def file_message(file: File, location: dict[str, Any]) -> dict[str, Any]:
    """`location` holds `url` or, for an encrypted file, `file`."""
    media_type = media_type_of(file)
    if media_type in SHOWN_IMAGES:
        kind = "m.image"
    else:
        kind = {"audio": "m.audio", "video": "m.video"}.get(media_type.partition("/")[0], "m.file")
    info = {"mimetype": media_type, "size": len(file.content)}
    message = _message(kind, file.name) | {"filename": file.name, "info": info} | location
    if file.voice and kind == "m.audio":
        message[VOICE_MARK] = {}
    return message


def media_type_of(file: File) -> str:
    """Without its parameters, and safe to put in a header."""
    found = re.match(r"[\w.+-]+/[\w.+-]+", file.media_type, re.ASCII)
    return found[0].lower() if found else "application/octet-stream"


def relation(route: Route) -> dict[str, Any]:
    """The part of a new message that puts it in its thread and, in a shared room, quotes the question."""
    if route.thread:
        in_thread = {
            "rel_type": "m.thread",
            "event_id": route.thread,
            "m.in_reply_to": {"event_id": route.reply_to or route.thread},
            "is_falling_back": route.private or not route.reply_to,
        }
        return {"m.relates_to": in_thread}
    if route.reply_to and not route.private:
        return {"m.relates_to": {"m.in_reply_to": {"event_id": route.reply_to}}}
    return {}


def mentions(route: Route) -> dict[str, Any]:
    return {"m.mentions": {"user_ids": [person.id for person in route.mentions]}} if route.mentions else {}


def _message(kind: str, body: str) -> dict[str, Any]:
    # Empty mentions turn off the pings that a name or `@room` in the body would cause.
    return {"msgtype": kind, "body": body, "m.mentions": {}, BOT_MARK: True}
