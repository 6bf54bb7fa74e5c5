"""The bodies of the bot's requests."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from discord import Locale

from channels.base import Content
from channels.discord.text import IS_VOICE_MESSAGE
from channels.files import File, UploadBody
from channels.inbound import Route, Sender
from config.language import in_every_language, sentence, tr
from config.language.catalogue import best_match

SUPPRESS_EMBEDS, EPHEMERAL = 1 << 2, 1 << 6
OPUS_SAMPLES_PER_S = 48_000
# Discord requires a waveform. Drawing the real one would mean decoding the audio, so it is a level line.
WAVEFORM = base64.b64encode(bytes([96] * 64)).decode()
NO_PINGS = {"parse": [], "replied_user": False}
BUTTONS_IN_A_ROW = 5
# An address is left alone, because a backslash in one would show.
_MARKUP = re.compile(r"(https?://[^\s<]+)|[\\*_~`|<\[]|^( *)[>#-]|^( *\d+)\.", re.MULTILINE)


def target(route: Route) -> str:
    """To Discord, a thread is a channel of its own."""
    return route.thread or route.chat


def literal(text: str) -> str:
    """The Markdown that shows exactly `text`."""
    return _MARKUP.sub(lambda found: found[1] or f"{found[0][:-1]}\\{found[0][-1]}", text)


def message_body(content: Content, mentions: Sequence[Sender] = ()) -> dict[str, Any]:
    """Every field is always there, since an edit keeps the buttons and resets the mentions that it leaves out."""
    buttons = [{"type": 2, "style": 2, "label": label, "custom_id": command} for label, command in content.buttons]
    rows = [buttons[start : start + BUTTONS_IN_A_ROW] for start in range(0, len(buttons), BUTTONS_IN_A_ROW)]
    return {
        "content": literal(content.plain) if content.text is None else content.text,
        "components": [{"type": 1, "components": row} for row in rows],
        "allowed_mentions": NO_PINGS | ({"users": [person.id for person in mentions]} if mentions else {}),
        "flags": SUPPRESS_EMBEDS,
    }


def file_form(file: File, nonce: str) -> list[dict[str, Any]]:
    """The multipart fields of a message that is one file. Only Ogg Opus can be shown as a voice message."""
    name = " ".join(file.name.split()) or "file"
    attachment: dict[str, Any] = {"id": 0, "filename": name}
    body = {"attachments": [attachment], "allowed_mentions": NO_PINGS} | once(nonce)
    media_type = "application/octet-stream"  # Discord goes by the name.
    if file.voice and (seconds := _opus_duration_s(file.content)):
        attachment |= {"duration_secs": seconds, "waveform": WAVEFORM}
        body["flags"], media_type = IS_VOICE_MESSAGE, "audio/ogg"
    return [
        {"name": "payload_json", "value": orjson.dumps(body).decode()},
        {"name": "files[0]", "value": UploadBody(file.content), "filename": name, "content_type": media_type},
    ]


def _opus_duration_s(audio: bytes) -> float:
    """Gives 0 for anything but Ogg Opus, whose last page says how many samples there are."""
    if not audio.startswith(b"OggS") or b"OpusHead" not in audio[:64]:
        return 0
    last_page = audio.rfind(b"OggS\0")
    samples = int.from_bytes(audio[last_page + 6 : last_page + 14], "little", signed=True)
    return max(samples, 0) / OPUS_SAMPLES_PER_S


def once(nonce: str) -> dict[str, Any]:
    """Makes a repeated send give back the first message. The nonce is hashed to fit Discord's 25 characters."""
    return {"nonce": hashlib.blake2s(nonce.encode(), digest_size=12).hexdigest(), "enforce_nonce": True}


def acknowledgement(command: str, *, clicked: bool) -> dict[str, Any]:
    """A click needs no visible answer. A slash command does, so it is shown back to its sender alone."""
    if clicked:
        return {"type": 6}
    return {"type": 4, "data": message_body(Content(None, command[:200])) | {"flags": SUPPRESS_EMBEDS | EPHEMERAL}}


def slash_commands(commands: Mapping[str, str]) -> list[dict[str, Any]]:
    """It reads every catalogue, so call it in a thread."""
    arguments = {
        "model": ("name", sentence("The model to switch to")),
        "schedules": ("action", sentence("cancel and a number, or cancel all")),
        "timezone": ("zone", sentence("A zone such as Europe/Berlin, or auto")),
        "ban": ("id", sentence("The person's id")),
        "unban": ("id", sentence("The person's id")),
        "connections": ("action", sentence("add or remove and a name, or your code")),
        "agent": ("name", sentence("The agent to switch to")),
        "memory": ("action", sentence("forget and a number, or clear")),
        "steer": ("text", sentence("What I should know")),
    }
    languages = in_every_language([*commands.values(), *(description for _, description in arguments.values())])
    codes = {locale.value: code for locale in Locale if (code := best_match(locale.value, languages))}

    def described(text: str) -> dict[str, Any]:
        translations = {locale: languages[code][text][:100] for locale, code in codes.items()}
        return {"description": tr(text)[:100], "description_localizations": translations}

    options = {
        command: [{"type": 3, "name": name, **described(description), "required": False}]
        for command, (name, description) in arguments.items()
    }
    return [
        {"type": 1, "name": name, **described(description), "options": options.get(name, [])}
        for name, description in commands.items()
    ]


def thread_name(question: str) -> str:
    name = " ".join(question.split()) or tr("Question")
    return name if len(name) <= 80 else f"{name[:79]}…"
