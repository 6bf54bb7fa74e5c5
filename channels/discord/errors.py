"""Translates what discord.py raises."""

import aiohttp
import discord

from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    TooLong,
    Unavailable,
    transport_error,
)

GLOBAL = "global"
"""The scope of the limit that all of a bot's calls share."""
FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)

UNKNOWN_MEMBER, UNKNOWN_MESSAGE = 10007, 10008
EMPTY_MESSAGE, MISSING_PERMISSIONS, INVALID_BODY = 50006, 50013, 50035
REQUEST_TOO_LARGE, FILE_TOO_LARGE = 40005, 50045
REPLY_NEEDS_HISTORY, THREAD_EXISTS = 160002, 160004
CLOSED_CHAT = (50007, 50083, 50278, 160005)
"""The person takes no direct messages from the bot, or the thread is archived or locked."""

BAD_TOKEN = (
    "Discord refused the token: reset it on the Bot page of the Developer Portal, and set `token` to the new one"
)
NO_FILES = "the bot needs the Attach Files permission in this channel"
NO_INTENT = (
    "Discord does not grant the message content intent: switch on Message Content Intent on the Bot page "
    "of the Developer Portal, or set `message_content_intent: false`"
)


def translate(error: BaseException, scope: str = GLOBAL) -> ChannelError:
    match error:
        case discord.LoginFailure() | discord.HTTPException(status=401) | discord.ConnectionClosed(code=4004):
            return Misconfigured(BAD_TOKEN)
        case discord.PrivilegedIntentsRequired():
            return Misconfigured(NO_INTENT)
        case discord.ConnectionClosed(code=4011):
            return Unavailable("the bot is in too many servers for its shards, and connects again with more")
        case discord.RateLimited():
            return RetryAfter(error.retry_after, scope)
        case discord.HTTPException():
            return _refusal(error, scope)
        case discord.DiscordException():
            return Unavailable(f"Discord ended the connection: {error}")
    return transport_error(error)


def code_of(error: Exception) -> int:
    """Discord's own number for the refusal behind `error`, or 0."""
    return error.__cause__.code if isinstance(error.__cause__, discord.HTTPException) else 0


def _refusal(error: discord.HTTPException, scope: str) -> ChannelError:
    if error.status == 429:
        return RetryAfter(float(error.response.headers.get("Retry-After", 60)), scope)
    if error.status >= 500:
        return OutcomeUnknown(f"Discord answered HTTP {error.status}")
    cause = f"Discord refused: {error.text[:200]} ({error.code or error.status})"
    if error.code == UNKNOWN_MESSAGE:
        return Gone(cause)
    if error.status == 413 or error.code in (REQUEST_TOO_LARGE, FILE_TOO_LARGE):
        return TooLong(cause)
    if error.code == INVALID_BODY and "fewer in length" in error.text:
        return TooLong(cause)
    if error.code in (INVALID_BODY, EMPTY_MESSAGE):
        return BadMarkup(cause)
    if error.status in (403, 404) or error.code in CLOSED_CHAT:
        return Forbidden(cause)
    return Refused(cause)
