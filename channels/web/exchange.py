"""What a chat's page shows, and the events that tell a page about it."""

from dataclasses import dataclass, field
from typing import Any

from channels.base import Content
from channels.files import StoredFile

Event = dict[str, Any]
Shown = Content | StoredFile | None
"""One of the bot's messages. None stands for one that has been deleted."""


@dataclass(frozen=True, slots=True)
class Asked:
    text: str
    files: tuple[str, ...] = ()


@dataclass(slots=True)
class ShownExchange:
    """A person's message, and all that the bot wrote in answer to it. A posted text answers no message."""

    id: str
    asked: Asked | None = None
    messages: dict[str, Shown] = field(default_factory=dict)
    status: str = ""

    def asked_event(self) -> Event:
        assert self.asked
        return {"type": "asked", "exchange": self.id, "text": self.asked.text, "files": self.asked.files}

    def message_event(self, message_id: str) -> Event:
        shown, place = self.messages[message_id], {"exchange": self.id, "id": message_id}
        if shown is None:
            return {"type": "deleted", **place}
        if isinstance(shown, StoredFile):
            about = {"blob": shown.blob, "name": shown.name, "media_type": shown.media_type, "size": shown.size}
            return {"type": "file", **place, **about}
        words = {"text": shown.plain} if shown.text is None else {"html": shown.text}
        return {"type": "message", **place, "buttons": shown.buttons, **words}

    def status_event(self) -> Event:
        return {"type": "status", "exchange": self.id, "status": self.status}

    def events(self) -> list[Event]:
        """All that a page needs to draw it from nothing."""
        events = [self.asked_event()] if self.asked else []
        events += [self.message_event(message_id) for message_id, shown in self.messages.items() if shown]
        if self.status:
            events.append(self.status_event())
        return events
