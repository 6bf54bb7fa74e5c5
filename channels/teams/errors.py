"""Translates the refusals of the Bot Connector, of Graph and of the sign-in service."""

import re

from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    NativeRefused,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    StoppedInChat,
    TooLong,
    Unavailable,
)
from config.payloads import Json

DEFAULT_PAUSE_S = 2.0
_FORBIDDEN = {
    "BotDisabledByAdmin": "an administrator has blocked the app",
    "BotNotInConversationRoster": "the app is not installed in this chat",
    "ConversationBlockedByUser": "this person has blocked the bot",
    "MessageWritesBlocked": "this person has blocked or removed the app",
    "ForbiddenOperationException": "this person has not installed the app",
    "ConversationNotFound": "Teams knows no such chat",
}
_SIGN_IN = {
    "7000215": "app_secret is wrong: copy the secret's Value, and not its id",
    "7000222": "app_secret has expired: make a new one under Certificates & secrets",
    "700016": "this tenant has no app with this app_id: check app_id and tenant_id",
    "7000229": "the app has no service principal in this tenant: run `az ad sp create --id <app_id>`",
    "7000112": "the app is disabled in this tenant: enable it under Enterprise applications",
    "90002": "no tenant has this tenant_id: check it, and login_url if you use a national cloud",
    "500011": "this cloud does not know the address in issuer or graph_url",
}


class NotFound(Gone):
    """There is no such member, group or message."""


def pause_of(retry_after: str | None) -> float:
    return float(retry_after) if retry_after and re.fullmatch(r"\d{1,5}(\.\d+)?", retry_after) else DEFAULT_PAUSE_S


def _code_and_message(body: Json) -> tuple[str, str]:
    error = body["error"] if isinstance(body.get("error"), dict) else body
    return str(error.get("code") or "")[:80], str(error.get("message") or "")[:400]


def connector_error(status: int, body: Json, retry_after: str | None, scope: str) -> ChannelError:
    code, message = _code_and_message(body)
    said = f"HTTP {status} {code}".strip()
    if status == 429:
        return RetryAfter(pause_of(retry_after), scope)
    if status >= 500:
        return OutcomeUnknown(f"Teams answered {said}")
    if code == "ContentStreamNotAllowed":
        # Only the message tells the causes apart. After any other one the reply goes on by edits.
        stopped = re.search(r"cancell?ed by (the )?user", message, re.IGNORECASE)
        return StoppedInChat("somebody pressed Stop") if stopped else NativeRefused(f"{code}: {message}")
    if code == "InvalidBotApiHost":
        return Misconfigured(f"service_urls names the wrong cloud for this tenant ({said})")
    if status == 401:
        return Misconfigured(f"Teams refuses the bot's token: register a bot with this app_id and tenant_id ({said})")
    for name, cause in _FORBIDDEN.items():
        if name in code or name in message:
            return Forbidden(f"{cause} ({name})")
    kinds = {403: Forbidden, 404: NotFound, 412: Unavailable, 413: TooLong}
    return kinds.get(status, BadMarkup if code == "BadSyntax" else Refused)(f"Teams answered {said}")


def graph_error(status: int, body: Json, retry_after: str | None, lacking: str) -> ChannelError:
    """`lacking` says which permission the call needs."""
    if status in (401, 403):
        return Misconfigured(lacking)
    if status == 429:
        return RetryAfter(pause_of(retry_after), "graph")
    kind = NotFound if status == 404 else Unavailable if status >= 500 else Refused
    return kind(f"Graph answered HTTP {status} {_code_and_message(body)[0]}".strip())


def sign_in_error(status: int, body: Json) -> ChannelError:
    if status == 429 or status >= 500:
        return Unavailable(f"the sign-in service answered HTTP {status}")
    # The description is not repeated, because it may quote what was sent.
    if found := re.search(r"AADSTS(\d+)", str(body.get("error_description"))):
        return Misconfigured(f"{_SIGN_IN.get(found[1], 'Microsoft gives the bot no token')} ({found[0]})")
    return Misconfigured(f"login_url gives no token (HTTP {status}): check it, app_id, app_secret and tenant_id")
