"""Text and files as the Bot API's arguments."""

import re
from typing import Any, TypeVar

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions, MessageEntity

from channels.base import Button, Content
from channels.files import File
from channels.markup.dialect import utf16_length

T = TypeVar("T")
NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
MAX_ENTITIES = 100
MENTION = re.compile(r"(?<!\w)@\w+", re.ASCII)
MAX_PHOTO_BYTES = 10 * 2**20
PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
MUSIC_TYPES = ("audio/mpeg", "audio/mp3", "audio/mp4", "audio/x-m4a")
VOICE_TYPES = ("audio/ogg", "audio/opus", *MUSIC_TYPES)


def text_args(content: Content) -> dict[str, Any]:
    if content.text is not None:
        return {"text": content.text, "parse_mode": "HTML"}
    return {"text": content.plain, "entities": _muted_mentions(content.plain) or None}


def keyboard_of(buttons: tuple[Button, ...]) -> InlineKeyboardMarkup | None:
    keys = [InlineKeyboardButton(button.label, callback_data=button.command) for button in buttons]
    return InlineKeyboardMarkup(_rows(keys)) if keys else None


def _rows(keys: list[T]) -> list[list[T]]:
    """A row is shared out evenly and its labels are cut to fit, so only the first two buttons share one."""
    return [keys[:2], *([key] for key in keys[2:])]


def message_args(content: Content) -> dict[str, Any]:
    """An edit that leaves out the keyboard takes it away."""
    keyboard = keyboard_of(content.buttons)
    if content.rich:
        # Without entity detection, no @name notifies anyone and no file name becomes a link.
        return {"rich_message": {"html": content.rich, "skip_entity_detection": True}, "reply_markup": keyboard}
    return text_args(content) | {"link_preview_options": NO_PREVIEW, "reply_markup": keyboard}


def draft_args(content: Content) -> dict[str, Any]:
    """`message_args` for ordinary text with buttons, without the SDK's objects, which cost a third of an edit."""
    keys = [{"text": button.label, "callback_data": button.command} for button in content.buttons]
    keyboard = {"inline_keyboard": _rows(keys)}
    return text_args(content) | {"link_preview_options": {"is_disabled": True}, "reply_markup": keyboard}


def file_kind(file: File) -> str:
    """How Telegram shows the file best. `photo`, for example, is both an argument and the method `sendPhoto`."""
    media_type = file.media_type.partition(";")[0].strip().lower()
    if file.voice and media_type in VOICE_TYPES:
        return "voice"
    if media_type in MUSIC_TYPES:
        return "audio"
    if media_type in PHOTO_TYPES and len(file.content) <= MAX_PHOTO_BYTES:
        return "photo"
    return "document"


def file_args(file: File, kind: str) -> dict[str, Any]:
    # The name travels in a header, which cannot hold control characters.
    name = "".join(character if character.isprintable() else " " for character in file.name)
    args: dict[str, Any] = {kind: InputFile(file.content, name)}
    if kind == "document":
        # Telegram would otherwise turn some files into stickers or silent videos.
        args["disable_content_type_detection"] = True
    return args


def _muted_mentions(text: str) -> list[MessageEntity]:
    """Telegram finds @names by itself, also in plain text, but not inside code."""
    spans = [match.span() for match in MENTION.finditer(text)]
    if len(spans) > MAX_ENTITIES:
        return [MessageEntity("pre", 0, utf16_length(text))]
    return [MessageEntity("code", utf16_length(text[:start]), end - start) for start, end in spans]
