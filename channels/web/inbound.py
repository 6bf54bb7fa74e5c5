"""What a page sends, as an `Inbound` or as `Reaction`s."""

import base64
import json
import re
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from channels.inbound import Attachment, Click, Edit, Inbound, Reaction, Route, Said, Sender
from channels.web.exchange import Rated
from config.language import current_language, tr

MAX_TEXT_CHARS = 100_000
MAX_FILES = 10
MAX_MESSAGE_ID_CHARS = 200
MAX_FRAME_BYTES = 1_000_000
"""Holds the longest text. A message with files is too large for the socket, and is posted."""
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ZONE = re.compile(r"[A-Za-z0-9_+/-]{1,64}")


class BadMessage(Exception):
    """Its message tells the person why."""

    def __init__(self, why: str = "", message_id: str = "") -> None:
        super().__init__(why or tr("The message could not be read."))
        self.message_id = message_id


class Written(NamedTuple):
    id: str
    said: Said
    is_unconfirmed: bool
    """Its sender wants to be asked before it ends the conversation."""


class Rating(NamedTuple):
    id: str
    chat: str
    exchange: str
    rated: Rated

    def reactions(self) -> list[Reaction]:
        """A thumb takes the place of any that the exchange had."""
        route = Route(self.chat, private=True, reply_to=self.rated.message)
        given = partial(Reaction, route, Sender(self.chat), id=self.exchange)
        removed = given("up", removed=True)
        return [removed, given(self.rated.thumb)] if self.rated.thumb else [removed]


def route_of(chat: str, exchange: str) -> Route:
    return Route(chat, private=True, reply_to=exchange, extra={"exchange": exchange})


def max_posted_bytes(max_file_bytes: int) -> int:
    """The size of the longest text with the largest files, which are in base64."""
    return MAX_FRAME_BYTES + max_file_bytes * 4 // 3


def too_large(max_file_bytes: int) -> str:
    return tr("The files are too large: the limit is {limit:g} MB a message.", limit=max_file_bytes / 1_000_000)


def read(document: str | bytes, chat: str, max_file_bytes: int) -> Written | Rating:
    """The page chooses the id, so a message that it sends twice is stored once."""
    try:
        sent = json.loads(document)
    except (ValueError, RecursionError):
        raise BadMessage from None
    match sent:
        case {"id": str(message_id), "rates": str(exchange), "message": str(message), "thumb": "up" | "down" | None}:
            if _ID.fullmatch(message_id) and _ID.fullmatch(exchange) and len(message) <= MAX_MESSAGE_ID_CHARS:
                return Rating(message_id, chat, exchange, Rated(message, sent["thumb"]))
        case {"id": str(message_id), "text": str()} if _ID.fullmatch(message_id):
            try:
                return Written(message_id, _said(sent, chat, max_file_bytes), sent.get("confirmed") is False)
            except BadMessage as why:
                raise BadMessage(str(why), message_id) from None
    raise BadMessage


def _said(sent: dict[str, Any], chat: str, max_file_bytes: int) -> Said:
    text, attachments = sent["text"], _attachments(sent.get("files", []), max_file_bytes)
    if len(text) > MAX_TEXT_CHARS:
        raise BadMessage(tr("The message is too long: the limit is {limit:,} characters.", limit=MAX_TEXT_CHARS))
    if not text.strip() and not attachments:
        raise BadMessage(tr("The message is empty."))
    # An edit has an id of its own, and is answered in the exchange of the message that it rewords.
    exchange = sent.get("edits", sent["id"])
    if not isinstance(exchange, str) or not _ID.fullmatch(exchange):
        raise BadMessage
    timezone = zone if isinstance(zone := sent.get("timezone"), str) and _ZONE.fullmatch(zone) else ""
    sender = Sender(chat, "you", language=current_language().code, timezone=timezone)
    message = Inbound(f"{chat}/{exchange}", route_of(chat, exchange), sender, text, 0, attachments=attachments)
    if "edits" in sent:
        return Edit(f"{chat}/{sent['id']}", message)
    return Click(message.key, message.route, sender, text) if sent.get("clicked") is True else message


def _attachments(files: Any, max_bytes: int) -> tuple[Attachment, ...]:
    if not isinstance(files, list) or len(files) > MAX_FILES:
        raise BadMessage(tr("A message takes at most {limit} files.", limit=MAX_FILES))
    attachments = tuple(map(_attachment, files))
    if sum(attachment.size for attachment in attachments) > max_bytes:
        raise BadMessage(too_large(max_bytes))
    return attachments


def _attachment(file: Any) -> Attachment:
    """Its bytes come with the message, so they are stored with it and outlive a crash."""
    match file:
        case {"name": str(name), "type": str(media_type), "data": str(data)}:
            with suppress(ValueError):
                content = base64.b64decode(data, validate=True)
                media_type = media_type[:255] or "application/octet-stream"
                voice = file.get("voice") is True
                return Attachment(name[-255:], media_type, len(content), voice=voice, content=content)
    raise BadMessage(tr("A file could not be read."))
