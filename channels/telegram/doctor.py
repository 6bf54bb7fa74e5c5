"""What the answers to `getMe` and `getWebhookInfo` mean for the bot's owner."""

import time

from channels.telegram.ownership import FOREIGN_WEBHOOK
from channels.telegram.vocabulary import Json
from config.finding import Finding

WEBHOOK_ERROR_FRESH_S = 300


def privacy_finding(me: Json) -> Finding:
    if me.get("can_join_groups") is False:
        return Finding("ok", "the bot cannot be added to groups (/setjoingroups in @BotFather)")
    if me.get("can_read_all_group_messages"):
        return Finding("ok", "privacy mode is off: the bot sees every message in its groups")
    return Finding(
        "warning",
        "privacy mode is on: in groups the bot gets commands and replies to its messages, but not mentions. "
        "Make it an admin, or disable /setprivacy in @BotFather and add it to each group again",
    )


def webhook_finding(info: Json, wanted_url: str, *, replaceable: bool) -> Finding:
    if not replaceable:
        return Finding("error", FOREIGN_WEBHOOK)
    if info["url"] and info["url"] != wanted_url:
        return Finding("warning", "another webhook is set for this bot, and `draftwire run` will remove it")
    if fault := webhook_fault(info):
        return Finding("error", fault)
    if not wanted_url:
        return Finding("ok", "updates come by polling")
    return Finding("ok", "the webhook is set" if info["url"] else "`draftwire run` will set the webhook")


def webhook_fault(info: Json) -> str:
    """Why updates are not arriving, or an empty string if they are."""
    # Telegram goes on reporting its last error long after it has passed.
    if info["pending_update_count"] and time.time() - info.get("last_error_date", 0) < WEBHOOK_ERROR_FRESH_S:
        return f"Telegram cannot deliver to the webhook ({info.get('last_error_message')}): check `webhook_url`"
    return ""
