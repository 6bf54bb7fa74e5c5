"""How the bot is set up at Telegram, and whose its webhook is.

A bot has one webhook, and polling needs it gone. Its address does not show who set it: a second Draftwire with the
same token uses the same path. So each address is noted in the store before it is set.
"""

import hashlib
import time

from telegram import User, WebhookInfo

from channels.state import State
from channels.telegram.settings import TelegramSettings
from config.finding import Finding

WEBHOOK_ERROR_FRESH_S = 300


def privacy_finding(me: User) -> Finding:
    if me.can_join_groups is False:
        return Finding("ok", "the bot cannot be added to groups (/setjoingroups in @BotFather)")
    if me.can_read_all_group_messages:
        return Finding("ok", "privacy mode is off: the bot sees every message in its groups")
    return Finding(
        "warning",
        "privacy mode is on: in groups the bot gets commands and replies to its messages, but not mentions. "
        "Make it an admin, or disable /setprivacy in @BotFather and add it to each group again",
    )


def standing_finding(chat: str, status: str) -> Finding:
    if status == "administrator":
        return Finding("ok", f"the bot is an admin of the group {chat}")
    return Finding(
        "warning",
        f"the bot is no admin of the group {chat}, so Telegram need not tell it who is there. The schedules of someone "
        "who has left may then go on, approvers are asked in private, and reactions give no feedback. Make it an admin",
    )


def webhook_finding(info: WebhookInfo, wanted_url: str, *, replaceable: bool) -> Finding:
    if not replaceable:
        return Finding("error", FOREIGN_WEBHOOK)
    if info.url and info.url != wanted_url:
        return Finding("warning", "another webhook is set for this bot, and `draftwire run` will remove it")
    if fault := webhook_fault(info):
        return Finding("error", fault)
    if not wanted_url:
        return Finding("ok", "updates come by polling")
    return Finding("ok", "the webhook is set" if info.url else "`draftwire run` will set the webhook")


def webhook_fault(info: WebhookInfo) -> str:
    """Why updates are not arriving, or an empty string if they are."""
    # Telegram goes on reporting its last error long after it has passed.
    failed_at = info.last_error_date.timestamp() if info.last_error_date else 0
    if info.pending_update_count and time.time() - failed_at < WEBHOOK_ERROR_FRESH_S:
        return f"Telegram cannot deliver to the webhook ({info.last_error_message}): check `webhook_url`"
    return ""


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
