"""What an AG-UI client must remember of a thread, and how a run's events change it. No I/O."""

import json
from dataclasses import dataclass, field
from uuid import uuid4

from config.payloads import Json
from gateway.usage.estimates import BYTES_PER_TOKEN

NO_RESULT = "The call was interrupted. It may or may not have taken effect."


@dataclass(slots=True)
class Thread:
    messages: list[Json] = field(default_factory=list)
    """With the agent's own ids, so that an agent which keeps the history too recognises them."""
    state: object = field(default_factory=dict)
    interrupts: list[Json] = field(default_factory=list)
    """What the last run stopped for."""
    answers: list[Json] = field(default_factory=list)
    """The `resume` entries so far. The next run must carry one for every interrupt."""
    question_id: int = 0

    def add_question(self, text: str, question_id: int) -> None:
        """A retry or an edit of the latest question takes the place of that question and of its answer."""
        questions = [index for index, message in enumerate(self.messages) if message["role"] == "user"]
        message_id = str(uuid4())
        if question_id == self.question_id and questions and not self.answers:
            # LangGraph goes back to before a question only if it comes with the same id and with other content.
            replaced = self.messages[questions[-1]]
            message_id = replaced["id"]
            text += "\n" if text == replaced.get("content") else ""
            del self.messages[questions[-1] :]
        self.question_id = question_id
        self.messages.append({"id": message_id, "role": "user", "content": text})

    def withdraw_question(self) -> None:
        """A question that failed before any answer might fail every later run too, so it leaves the history."""
        if self.messages and self.messages[-1]["role"] == "user":
            self.messages.pop()
            self.question_id = 0

    def latest_answers(self) -> list[Json]:
        """The agent's messages since the latest question."""
        start = max((index for index, message in enumerate(self.messages) if message["role"] == "user"), default=0)
        return [message for message in self.messages[start:] if message["role"] == "assistant"]

    def assistant_message(self, message_id: str) -> Json:
        for message in reversed(self.messages):
            if message["id"] == message_id:
                return message
        self.messages.append(message := {"id": message_id, "role": "assistant"})
        return message

    def tool_call(self, call_id: str | None) -> Json | None:
        calls = (call for message in reversed(self.messages) for call in message.get("toolCalls") or ())
        return next((call for call in calls if call["id"] == call_id), None)

    def replace_messages(self, messages: list[Json]) -> None:
        self.messages = [_without_files(message) for message in messages if message["id"] and message["role"]]

    def close_calls(self, still_open: set[str | None]) -> None:
        """A model refuses a history in which a call has no result, and a run that is cut off leaves such calls."""
        settled = still_open | {message.get("toolCallId") for message in self.messages}
        messages = []
        for message in self.messages:
            messages.append(message)
            for call in message.get("toolCalls") or ():
                if call["id"] not in settled:
                    call["function"]["arguments"] = json.dumps(arguments_of(call))
                    messages.append(
                        {"id": str(uuid4()), "role": "tool", "toolCallId": call["id"], "content": NO_RESULT}
                    )
        self.messages = messages

    def shorten(self, max_tokens: int) -> None:
        """Drops the oldest questions with their answers. The latest is always kept."""
        size, start = 0, None
        for index, message in reversed(list(enumerate(self.messages))):
            size += len(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
            if size > max_tokens * BYTES_PER_TOKEN and start is not None:
                del self.messages[:start]
                return
            if message["role"] == "user":
                start = index


def arguments_of(call: Json) -> Json:
    written = call["function"].get("arguments") or "{}"
    try:
        arguments = json.loads(written)
    except (ValueError, RecursionError):
        arguments = written
    return arguments if isinstance(arguments, dict) else {"input": arguments}


def _without_files(message: Json) -> Json:
    """A file is sent only with its own question, and is not stored in the thread."""
    if not isinstance(parts := message.get("content"), list):
        return message
    return message | {"content": "\n\n".join(part["text"] for part in parts if part.get("type") == "text")}
