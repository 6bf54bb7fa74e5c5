"""How a turn ended, and what follows from that. No I/O."""

from dataclasses import dataclass

from providers.errors import is_transient
from providers.messages import AssistantMessage


@dataclass(frozen=True, slots=True)
class Outcome:
    last: AssistantMessage | None
    """The backend's last message, if it was asked."""
    has_answer: bool
    ran_tools: bool
    stopped: bool
    internal_error: bool
    superseded: bool = False
    """It was stopped because its question changed."""

    @property
    def failure(self) -> AssistantMessage | None:
        """The last message, if it reports that the backend failed."""
        return self.last if self.last and self.last.stop_reason == "error" else None

    @property
    def is_whole(self) -> bool:
        return bool(self.last) and not (self.failure or self.stopped or self.internal_error)

    @property
    def was_rejected(self) -> bool:
        """Servers reject a question with any status, so every failure counts but an answer that began and broke off."""
        if not self.failure:
            return False
        had_begun = bool(self.failure.text) or self.ran_tools
        return not (had_begun and is_transient(self.failure.error_kind))

    @property
    def label(self) -> str:
        """For the log and the metrics."""
        if self.internal_error:
            return "notice"
        if self.stopped:
            return "aborted"
        return self.last.stop_reason if self.last else "notice"
