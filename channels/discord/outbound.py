"""The bodies of the bot's requests."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from channels.base import Content

SUPPRESS_EMBEDS, EPHEMERAL = 1 << 2, 1 << 6
NO_PINGS = {"parse": [], "replied_user": False}
BUTTONS_IN_A_ROW = 5
# An address is left alone, because a backslash in one would show.
_MARKUP = re.compile(r"(https?://[^\s<]+)|[\\*_~`|<\[]|^( *)[>#-]|^( *\d+)\.", re.MULTILINE)


def literal(text: str) -> str:
    """The Markdown that shows exactly `text`."""
    return _MARKUP.sub(lambda found: found[1] or f"{found[0][:-1]}\\{found[0][-1]}", text)


def message_body(content: Content) -> dict[str, Any]:
    """Every field is always there, since an edit keeps the buttons and resets the mentions that it leaves out."""
    buttons = [{"type": 2, "style": 2, "label": label, "custom_id": command} for label, command in content.buttons]
    rows = [buttons[start : start + BUTTONS_IN_A_ROW] for start in range(0, len(buttons), BUTTONS_IN_A_ROW)]
    return {
        "content": literal(content.plain) if content.text is None else content.text,
        "components": [{"type": 1, "components": row} for row in rows],
        "allowed_mentions": NO_PINGS,
        "flags": SUPPRESS_EMBEDS,
    }


def once(nonce: str) -> dict[str, Any]:
    """Discord takes at most 25 characters."""
    return {"nonce": hashlib.blake2s(nonce.encode(), digest_size=12).hexdigest(), "enforce_nonce": True}


def acknowledgement(command: str, *, clicked: bool) -> dict[str, Any]:
    """Nothing for a click. A slash command needs a message, and a deferred one would be left "thinking"."""
    if clicked:
        return {"type": 6}
    return {"type": 4, "data": message_body(Content(None, command[:200])) | {"flags": SUPPRESS_EMBEDS | EPHEMERAL}}


def slash_commands(commands: Mapping[str, str]) -> list[dict[str, Any]]:
    options = {"model": [{"type": 3, "name": "name", "description": "The model to switch to", "required": False}]}
    return [
        {"type": 1, "name": name, "description": description[:100], "options": options.get(name, [])}
        for name, description in commands.items()
    ]


def thread_name(question: str) -> str:
    name = " ".join(question.split()) or "Question"
    return name if len(name) <= 80 else f"{name[:79]}…"
