"""What can go wrong with an outside agent, and what the chat is told."""

from typing import Literal

FaultKind = Literal[
    "unreachable", "silent", "unauthorised", "malformed", "failed", "broke_off", "declined", "too_large", "interrupted",
]  # fmt: skip

_AGAIN = "Send {prefix}retry to ask again, which may repeat what it has already done."
_NOTICES: dict[FaultKind, tuple[str, str]] = {
    "unreachable": ("The agent cannot be reached right now.", "Try again with {prefix}retry."),
    "silent": ("The agent stopped responding.", _AGAIN),
    "unauthorised": ("The agent wants credentials that the bot does not have.", "The bot's owner needs to check them."),
    "malformed": ("The agent's answer could not be understood.", "If {prefix}new does not help, tell the bot's owner."),
    "failed": ("The agent reported an error.", f"{_AGAIN} If it keeps happening, start afresh with {{prefix}}new."),
    "broke_off": ("The agent's answer broke off.", _AGAIN),
    "declined": ("The agent declined to answer.", ""),
    "too_large": ("The agent's answer grew too large and was cut off.", ""),
    "interrupted": ("The agent was interrupted by a restart of the bot.", _AGAIN),
}
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
"""What reading an event of the wrong shape raises."""
MAX_CAUSE_CHARS = 2000


class AgentFault(Exception):
    """Its message is the cause, which may quote the agent and so is only for the log and for `draftwire doctor`."""

    def __init__(self, kind: FaultKind, cause: object) -> None:
        super().__init__(str(cause)[:MAX_CAUSE_CHARS])
        self.kind: FaultKind = kind

    @property
    def summary(self) -> str:
        return _NOTICES[self.kind][0]

    def notice(self, command_prefix: str) -> str:
        return " ".join(_NOTICES[self.kind]).strip().format(prefix=command_prefix)
