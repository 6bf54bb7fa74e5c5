"""Tells this gateway's webhook from another program's.

A bot has one webhook, and polling needs it gone. Its address does not show who set it: a second Draftwire with the
same token uses the same path. So each address is noted in the store before it is set.
"""

import hashlib

from channels.state import State
from channels.telegram.settings import TelegramSettings

FOREIGN_WEBHOOK = (
    "this bot has a webhook that this gateway did not set, so another program may be using it. "
    "Give Draftwire a bot of its own, or set `replace_webhook: true` to take this one over"
)


def webhook_key(url: str) -> str:
    """The address is hashed, because programs often put a secret in it."""
    return f"webhook/{hashlib.sha256(url.encode()).hexdigest()}"


async def may_replace(url: str, settings: TelegramSettings, state: State) -> bool:
    """Whether the webhook at `url`, which is empty where there is none, may be changed or removed."""
    return url in ("", settings.webhook_url) or settings.replace_webhook or bool(await state.read(webhook_key(url)))
