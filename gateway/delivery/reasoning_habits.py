"""Remembers which models begin inside their reasoning, and write only the tag that closes it.

Until that tag arrives, their reasoning looks like an answer. Once a model has done this, its drafts wait for the tag.
"""

from providers.inline.reasoning import begins_in_reasoning
from providers.messages import AssistantMessage

PLAIN_ANSWERS_TO_FORGET = 3
"""Anybody can get a model to write the tag once, and that must not end streaming for good."""


class ReasoningHabits:
    def __init__(self) -> None:
        self._plain_answers: dict[str, int] = {}
        """For each model with the habit, by origin: how many answers in a row have had no such tag."""

    def begins_in_reasoning(self, origin: str) -> bool:
        return origin in self._plain_answers

    def learn(self, message: AssistantMessage) -> None:
        if begins_in_reasoning(message.text):
            self._plain_answers[message.origin] = 0
        elif message.origin in self._plain_answers and message.stop_reason == "stop":
            self._plain_answers[message.origin] += 1
            if self._plain_answers[message.origin] >= PLAIN_ANSWERS_TO_FORGET:
                del self._plain_answers[message.origin]
