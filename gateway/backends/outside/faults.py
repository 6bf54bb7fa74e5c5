"""What can go wrong with an outside agent, and what the chat is told."""

from typing import Literal

from config.language import joined, sentence, tr

FaultKind = Literal[
    "unreachable", "silent", "unauthorised", "malformed", "failed", "broke_off", "declined", "too_large", "interrupted",
]  # fmt: skip

_AGAIN = sentence("Send {prefix}retry to ask again, which may repeat what it has already done.")
_NOTICES: dict[FaultKind, tuple[str, ...]] = {
    "unreachable": (sentence("The agent cannot be reached right now."), sentence("Try again with {prefix}retry.")),
    "silent": (sentence("The agent stopped responding."), _AGAIN),
    "unauthorised": (
        sentence("The agent wants credentials that the bot does not have."),
        sentence("The bot's owner needs to check them."),
    ),
    "malformed": (
        sentence("The agent's answer could not be understood."),
        sentence("If {prefix}new does not help, tell the bot's owner."),
    ),
    "failed": (
        sentence("The agent reported an error."),
        _AGAIN,
        sentence("If it keeps happening, start afresh with {prefix}new."),
    ),
    "broke_off": (sentence("The agent's answer broke off."), _AGAIN),
    "declined": (sentence("The agent declined to answer."),),
    "too_large": (sentence("The agent's answer grew too large and was cut off."),),
    "interrupted": (sentence("The agent was interrupted by a restart of the bot."), _AGAIN),
}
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
        return joined(" ", [tr(text, prefix=command_prefix) for text in _NOTICES[self.kind]])
