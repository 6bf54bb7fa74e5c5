"""What a page sends, as an `Inbound`."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from channels.inbound import Attachment, Inbound, Route, Sender

MAX_TEXT_CHARS = 100_000
MAX_FILES = 10
MAX_FRAME_BYTES = 28_000_000
"""Holds the most that `max_attachment_mb` can allow, in base64."""
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Refused(Exception):
    """Its message tells the person why."""

    def __init__(self, why: str = "The message could not be read.", message_id: str = "") -> None:
        super().__init__(why)
        self.message_id = message_id


def read(frame: str, chat: str, max_file_bytes: int) -> Inbound:
    """The page chooses the id, so a message that it sends twice is stored once."""
    try:
        sent = json.loads(frame)
    except (ValueError, RecursionError):
        raise Refused from None
    match sent:
        case {"id": str(message_id), "text": str(text)} if _ID.fullmatch(message_id):
            try:
                attachments = _attachments(sent.get("files", []), max_file_bytes)
            except Refused as why:
                raise Refused(str(why), message_id) from None
        case _:
            raise Refused
    if len(text) > MAX_TEXT_CHARS:
        raise Refused(f"The message is too long: the limit is {MAX_TEXT_CHARS:,} characters.", message_id)
    if not text.strip() and not attachments:
        raise Refused("The message is empty.", message_id)
    route = Route(chat, private=True, reply_to=message_id, extra={"exchange": message_id})
    clicked = sent.get("clicked") is True
    return Inbound(
        f"{chat}/{message_id}", route, Sender(chat, "you"), text, 0, clicked=clicked, attachments=attachments
    )


def _attachments(files: Any, max_bytes: int) -> tuple[Attachment, ...]:
    if not isinstance(files, list) or len(files) > MAX_FILES:
        raise Refused(f"A message takes at most {MAX_FILES} files.")
    attachments = tuple(map(_attachment, files))
    if sum(attachment.size for attachment in attachments) > max_bytes:
        raise Refused(f"The files are too large: the limit is {max_bytes / 1e6:g} MB a message.")
    return attachments


def _attachment(file: Any) -> Attachment:
    """Its bytes come with the message, so they are stored with it and outlive a crash."""
    match file:
        case {"name": str(name), "type": str(media_type), "data": str(data)}:
            with suppress(ValueError):
                content = base64.b64decode(data, validate=True)
                media_type = media_type[:255] or "application/octet-stream"
                return Attachment(name[-255:], media_type, len(content), content=content)
    raise Refused("A file could not be read.")
