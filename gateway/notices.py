"""What the gateway itself says in a chat, through `tr`. The full cause of a fault goes only to the log."""

from typing import NamedTuple

from channels.inbound import Sender
from channels.markup.page import Segment
from config.language import sentence, tr
from gateway.job import Job, Notice
from providers.messages import AssistantMessage, ErrorKind

STRANGER = sentence("This bot is private. To use it, ask its owner to add your id to allow_from:")
NO_DIRECT_MESSAGES = sentence("This bot does not answer direct messages.")
TOO_FAST = sentence(
    "You are sending messages too quickly, so the latest were not read. Wait a minute, then send them again."
)
QUEUE_FULL = sentence("Too many messages are waiting, so the latest were not read. Send them again in a while.")
WAITING = sentence("Other replies are being written right now. Yours is in the queue.")
USER_TOKENS = sentence("You have used up today's tokens. They come back at midnight UTC.")
CHANNEL_TOKENS = sentence("This bot has used up today's tokens. They come back at midnight UTC.")
USER_BUDGET = sentence("You have used up today's budget. It comes back at midnight UTC.")
CHANNEL_BUDGET = sentence("This bot has used up today's budget. It comes back at midnight UTC.")
KEPT_AFTER_NEW = sentence("`{prefix}new` makes me forget a conversation, but this bot's owner keeps its transcript.")
TOO_OLD = sentence(
    "This message arrived while the bot was away, and is too old to answer now. Send it again if you still need it."
)
SET_ASIDE = sentence("The bot was interrupted several times while answering this message, and has set it aside.")
INTERNAL = sentence("Something went wrong in the bot. Please try again.")
CHOOSES_ITS_MODEL = sentence("The agent {agent} answers here, and it chooses its own model.")
AGENT_NOT_THEIRS = sentence("You may not use the agent that answers here.")
CHAT_BUDGET = sentence("This chat has used up today's budget. It comes back at midnight UTC.")
ADMINS_ONLY = sentence("Only an admin can do that in a shared conversation.")
ASKER_ONLY = sentence("Only the person who asked, or an admin, can do that.")
APPROVERS_ONLY = sentence("You cannot decide this request, {name}. Only an approver can.")
NO_LONGER_PRIVATE = sentence(
    "Somebody else is in this chat now, so I have held back a private reply. Ask again, here or in a private chat."
)
STOPPED = sentence("Stopped.")
DAMAGED = sentence("The bot's database is damaged, so it cannot answer here. Its owner needs to repair it.")
NOTHING_TO_RETRY = sentence("There is nothing to answer again.")
EDITED_AFTER_TOOLS = sentence(
    "The answer to your first wording may have run tools, so I have not answered the edit. Send "
    "{prefix}retry to have it answered, which may run them again."
)
IMAGES_LEFT_OUT = sentence(
    "The model could not take the earlier images in this conversation, so they are now left out."
)

_FAILURES: dict[ErrorKind | None, str] = {
    "auth": sentence("The model's provider rejected the bot's key. Its owner needs to check it."),
    "unknown_model": sentence(
        "The provider does not know the configured model. The bot's owner needs to check its name."
    ),
    "quota": sentence("The model's quota is spent. The bot's owner needs to top it up."),
    "context_overflow": sentence("This is too long for the model. Send less, or start afresh with {prefix}new."),
    "bad_request": sentence(
        "The model could not take this request. If it keeps happening, start afresh with {prefix}new."
    ),
    "refusal": sentence("The model declined to answer."),
    "too_large": sentence("The answer grew too large and was cut off."),
    "rate_limit": sentence("The model is busy. Try again in a moment with {prefix}retry."),
    "truncated": sentence("The model's answer broke off. Try again with {prefix}retry."),
    None: sentence("The model is not available right now. Try again with {prefix}retry."),
}


class Denial(NamedTuple):
    """The answer to a command that its sender may not give. The activity lists it as refused."""

    text: str


def with_roles_fault(text: str, sender: Sender) -> str:
    """Adds to a refusal the permission that the bot lacks, if it could not look up their roles for that reason."""
    return f"{text} {tr(sender.roles_fault)}" if sender.roles_fault else text


def how_to_join(job: Job) -> Notice:
    stranger = job.author.id
    return job.as_notice(tr(STRANGER), Segment("code", stranger), topic=f"stranger/{stranger}", quiet_s=3600)


def ending(message: AssistantMessage, *, has_answer: bool, command_prefix: str) -> str | None:
    """What a person must be told about how a reply ended, if anything."""
    if message.stop_reason == "aborted":
        return tr(STOPPED)
    if message.stop_reason == "error":
        return tr(_FAILURES.get(message.error_kind, _FAILURES[None]), prefix=command_prefix)
    if message.stop_reason == "length":
        return tr("The answer was cut off by the token limit.")
    if message.tool_calls:
        return tr("The reply reached its limit of tool calls.")
    return None if has_answer else tr("The model gave an empty answer.")
