"""The Bot API's refusals, as the shared kinds of error."""

from typing import Any

from telegram.error import TelegramError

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
    TooLong,
    Unavailable,
    Unchanged,
)

UNSTATED_WAIT_S = 5


class NoInlineKeyboard(Refused):
    """The message could be edited, but not with this kind of keyboard."""


# A 400 is told apart only by its description. The first match counts.
BY_PHRASE: tuple[tuple[type[ChannelError], tuple[str, ...]], ...] = (
    (BadMarkup, ("parse entities", "entities too long", "markup is too long", "text is empty", "must be non-empty")),
    (Unchanged, ("not modified",)),
    (NoInlineKeyboard, ("inline keyboard expected",)),
    (Gone, ("to be replied not found",)),
    (TooLong, ("too long", "file is too big")),
    (Gone, ("to edit not found", "to delete not found", "can't be edited", "can't be deleted", "message id invalid")),
    (Forbidden, ("chat not found", "thread not found", "topic closed", "topic deleted", "rights", "forbidden")),
    (Forbidden, ("peer id invalid", "channel invalid", "channel private", "chat restricted", "chat admin required")),
    (Forbidden, ("frozen method", "user banned", "user is blocked", "user deactivated", "user is deactivated")),
    # Telegram looks up the webhook's host during `setWebhook`, and that can fail for a moment.
    (Unavailable, ("failed to resolve host",)),
)
# For these methods, a 400 with any other description has only one likely cause.
BY_METHOD: dict[str, type[ChannelError]] = {
    "sendMessageDraft": NativeRefused,
    "setWebhook": Misconfigured,
}


class ErrorResponse(TelegramError):
    """An answer other than success. The SDK's own errors drop the status, and take a 404 for a bad token."""

    def __init__(self, method: str, status: int, body: dict[str, Any]) -> None:
        super().__init__(f"HTTP {status}")
        self.method = method
        self.status = status
        self.description: str = body.get("description", "")
        self.parameters: dict[str, int] = body.get("parameters", {})


class Migrated(Unavailable):
    """The group became a supergroup, which has another id."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the group is now the supergroup {chat}")
        self.chat = chat


class DraftsNotOffered(NativeRefused):
    """This Bot API server does not know the method."""


class WebhookActive(Unavailable):
    """Polling is refused while a webhook is set."""


def translate(response: ErrorResponse, method: str, scope: str) -> ChannelError:
    status, said = response.status, f"Telegram answered {method} with {response.description or response.message}"
    phrase = response.description.lower().replace("_", " ")
    if status == 429:
        return RetryAfter(response.parameters.get("retry_after", UNSTATED_WAIT_S), scope)
    if chat := response.parameters.get("migrate_to_chat_id"):
        return Migrated(str(chat))
    if status == 413:
        return TooLong("the file is larger than Telegram takes")
    if status == 401:
        return Misconfigured("Telegram refused the token: copy it from @BotFather into `token`")
    if status == 404 and method == "getMe":
        return Misconfigured("no bot was found: check `token` (it looks like 123456:ABC…) and `api_base_url`")
    if status == 404 and method == "sendMessageDraft":
        return DraftsNotOffered(said)
    if status == 404 and method == "sendRichMessage":
        return BadMarkup(said)
    if status == 409 and "webhook" in phrase:
        return WebhookActive("409 Conflict: another program has set a webhook for this bot; stop it")
    if status == 409:
        return Unavailable("409 Conflict: another program is polling with this token; stop it, or give it its own bot")
    if status == 403 and phrase:
        return Forbidden(said)
    if status == 400 and phrase:
        known = (kind for kind, phrases in BY_PHRASE if any(part in phrase for part in phrases))
        return next(known, BY_METHOD.get(method, Refused))(said)
    # What is left comes from a failing server, or from a proxy in front of it.
    return Unavailable(said) if 400 <= status < 500 else OutcomeUnknown(said)
