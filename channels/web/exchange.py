"""What a chat's page shows, and the events that tell a page about it."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from channels.base import Content
from channels.files import StoredFile
from channels.inbound import Thumb

Event = dict[str, Any]
Shown = Content | StoredFile | None
"""One of the bot's messages. None stands for one that has been deleted."""


@dataclass(frozen=True, slots=True)
class Asked:
    text: str
    files: tuple[str, ...] = ()
    command: str = ""
    """Its name, if the text is a command."""
    is_aside: bool = False
    """It is a command after which the question before it can still be edited."""


class Rated(NamedTuple):
    message: str
    """The one that stands for the answer."""
    thumb: Thumb | None


@dataclass(slots=True)
class ShownExchange:
    """A person's message, and all that the bot wrote in answer to it. A posted text answers no message."""

    id: str
    asked: Asked | None = None
    messages: dict[str, Shown] = field(default_factory=dict)
    status: str = ""
    rated: Rated | None = None

    def asked_event(self) -> Event:
        assert self.asked
        return {"type": "asked", "exchange": self.id, **asdict(self.asked)}

    def rated_event(self) -> Event:
        assert self.rated
        return {"type": "rated", "exchange": self.id, **self.rated._asdict()}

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
        if self.rated:
            events.append(self.rated_event())
        if self.status:
            events.append(self.status_event())
        return events
