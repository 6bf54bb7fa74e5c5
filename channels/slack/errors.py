"""Slack's refusals, translated into the shared kinds."""

from collections.abc import Mapping
from typing import Any

from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    NativeRefused,
    OutcomeUnknown,
    Refused,
    TooLong,
)


class NotInChat(Forbidden):
    """The bot is not a member of the chat."""


class NoStreams(NativeRefused):
    """The app may not open native streams in any chat."""


KINDS: dict[type[ChannelError], set[str]] = {
    Gone: {
        "message_not_found", "thread_not_found", "cant_update_message", "edit_window_closed", "file_deleted",
        "file_not_found",
    },
    BadMarkup: {
        "invalid_blocks", "invalid_blocks_format", "invalid_chunks", "invalid_arguments", "no_text", "block_mismatch",
        "msg_blocks_too_many",
    },
    TooLong: {"msg_too_long", "msg_blocks_too_long", "file_upload_size_restricted"},
    NativeRefused: {"message_not_in_streaming_state", "stopped_by_user", "streaming_state_conflict"},
    OutcomeUnknown: {"internal_error", "fatal_error", "request_timeout", "service_unavailable", "update_failed"},
    NotInChat: {"not_in_channel", "channel_not_found"},
    Forbidden: {
        "is_archived", "is_inactive", "access_denied", "app_access_restricted", "ekm_access_denied", "no_permission",
        "messages_tab_disabled", "cannot_reply_to_message", "posting_to_channel_denied", "cant_delete_message",
        "restricted_action", "restricted_action_non_threadable_channel", "restricted_action_read_only_channel",
        "restricted_action_thread_locked", "restricted_action_thread_only_channel", "file_uploads_disabled",
        "file_uploads_except_images_disabled", "file_type_not_allowed", "storage_limit_reached",
    },
}  # fmt: skip
"""Any other code is `Refused`, after which the delivery engine tries plainer ways of writing."""
BAD_TOKEN = {"not_authed", "invalid_auth", "token_revoked", "token_expired", "account_inactive"}
NOT_FOR_THIS_APP = {"unknown_method", "missing_scope", "not_allowed_token_type", "feature_not_enabled"}


def missing_scope(scope: str) -> str:
    return f"the Slack app lacks the {scope} scope: add it under OAuth & Permissions and reinstall the app"


def refusal(method: str, answer: Mapping[str, Any]) -> ChannelError:
    """Translates an answer with `ok: false`."""
    code = str(answer["error"])
    cause = f"Slack refused {method}: {code}"
    kind = next((kind for kind, codes in KINDS.items() if code in codes), Refused)
    if method == "chat.startStream" and kind not in (TooLong, OutcomeUnknown) and code not in BAD_TOKEN:
        return NoStreams(cause) if code in NOT_FOR_THIS_APP else NativeRefused(cause)
    if code in BAD_TOKEN or code in ("missing_scope", "not_allowed_token_type"):
        if method == "apps.connections.open":
            return Misconfigured(
                f"Slack refused app_token ({code}): under Basic Information, "
                "generate an app-level token (xapp-) with the connections:write scope"
            )
        if code == "missing_scope":
            return Misconfigured(missing_scope(answer.get("needed", method)))
        return Misconfigured(
            f"Slack refused bot_token ({code}): copy the Bot User OAuth Token (xoxb-) from OAuth & Permissions"
        )
    if issubclass(kind, Forbidden) and method in ("chat.appendStream", "chat.stopStream"):
        # The refusal may concern only the stream. The edit that takes its place shows whether the bot may write.
        return Refused(cause)
    return kind(cause)
