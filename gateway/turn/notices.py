"""What the gateway itself says in a chat. The full cause of a fault goes to the log, and never to the chat."""

from providers.messages import AssistantMessage, ErrorKind

STRANGER = "This bot is private. To use it, ask its owner to add your id to allow_from:"
NO_DIRECT_MESSAGES = "This bot does not answer direct messages."
TOO_FAST = "You are sending messages too quickly, so the latest were not read. Wait a minute, then send them again."
QUEUE_FULL = "Too many messages are waiting, so the latest were not read. Send them again in a while."
WAITING = "Other replies are being written right now. Yours is in the queue."
USER_TOKENS = "You have used up today's tokens. They come back at midnight UTC."
CHANNEL_TOKENS = "This bot has used up today's tokens. They come back at midnight UTC."
TOO_OLD = (
    "This message arrived while the bot was away, and is too old to answer now. Send it again if you still need it."
)
SET_ASIDE = "The bot was interrupted several times while answering this message, and has set it aside."
INTERNAL = "Something went wrong in the bot. Please try again."
ADMINS_ONLY = "Only an admin can do that in a shared conversation."
ASKER_ONLY = "Only the person who asked, or an admin, can do that."
STOPPED = "Stopped."
DAMAGED = "The bot's database is damaged, so it cannot answer here. Its owner needs to repair it."
NOTHING_TO_RETRY = "There is nothing to answer again."
EDITED_AFTER_TOOLS = (
    "The answer to your first wording may have run tools, so I have not answered the edit. "
    "Send {prefix}retry to have it answered, which may run them again."
)
IMAGES_LEFT_OUT = "The model could not take the earlier images in this conversation, so they are now left out."

_FAILURES: dict[ErrorKind | None, str] = {
    "auth": "The model's provider rejected the bot's key. Its owner needs to check it.",
    "unknown_model": "The provider does not know the configured model. The bot's owner needs to check its name.",
    "quota": "The model's quota is spent. The bot's owner needs to top it up.",
    "context_overflow": "This is too long for the model. Send less, or start afresh with {prefix}new.",
    "bad_request": "The model could not take this request. If it keeps happening, start afresh with {prefix}new.",
    "refusal": "The model declined to answer.",
    "too_large": "The answer grew too large and was cut off.",
    "rate_limit": "The model is busy. Try again in a moment with {prefix}retry.",
    "truncated": "The model's answer broke off. Try again with {prefix}retry.",
    None: "The model is not available right now. Try again with {prefix}retry.",
}


def ending(message: AssistantMessage, *, has_answer: bool, command_prefix: str) -> str | None:
    """What a person must be told about how a reply ended, if anything."""
    if message.stop_reason == "aborted":
        return STOPPED
    if message.stop_reason == "error":
        return _FAILURES.get(message.error_kind, _FAILURES[None]).format(prefix=command_prefix)
    if message.stop_reason == "length":
        return "The answer was cut off by the token limit."
    if message.tool_calls:
        return "The reply reached its limit of tool calls."
    return None if has_answer else "The model gave an empty answer."
