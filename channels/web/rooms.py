"""What each browser's chat has shown lately, and who is watching it."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from channels.base import Content

Event = dict[str, Any]
MAX_CHATS = 1000
MAX_EXCHANGES = 50
"""Of one chat. Older ones are read from the store."""
MAX_UNSENT = 256


@dataclass(frozen=True, slots=True)
class Asked:
    text: str
    files: tuple[str, ...] = ()


@dataclass(slots=True)
class Exchange:
    """A person's message, and all that the bot wrote in answer to it."""

    id: str
    began_at: float
    asked: Asked | None = None
    messages: dict[str, Content] = field(default_factory=dict)
    status: str = ""
    recalled: bool = False
    """Its messages were made from the stored history, and give way to any that are written."""

    def asked_event(self) -> Event:
        assert self.asked
        return {"type": "asked", "exchange": self.id, "text": self.asked.text, "files": self.asked.files}

    def message_event(self, message_id: str) -> Event:
        event: Event = {"type": "deleted", "exchange": self.id, "id": message_id}
        if content := self.messages.get(message_id):
            shown = {"text": content.plain} if content.text is None else {"html": content.text}
            event |= {"type": "message", "buttons": content.buttons, "recalled": self.recalled, **shown}
        return event

    def status_event(self) -> Event:
        return {"type": "status", "exchange": self.id, "status": self.status}

    def events(self) -> list[Event]:
        asked = [self.asked_event()] if self.asked else []
        return [*asked, *map(self.message_event, self.messages), *([self.status_event()] if self.status else [])]


class Viewer:
    """One open page. A newer event replaces an unsent one about the same thing, so a slow page only skips drafts."""

    def __init__(self) -> None:
        self.dropped = False
        """It must connect again, and so start from a whole transcript."""
        self.stirred = asyncio.Event()
        self._unsent: dict[str, Event] = {}

    def push(self, subject: str, event: Event) -> None:
        if subject not in self._unsent and len(self._unsent) >= MAX_UNSENT:
            self.drop()
        elif not self.dropped:
            self._unsent[subject] = event
            self.stirred.set()

    def take(self) -> list[Event]:
        self.stirred.clear()
        events, self._unsent = list(self._unsent.values()), {}
        return events

    def drop(self) -> None:
        self.dropped, self._unsent = True, {}
        self.stirred.set()


class Rooms:
    def __init__(self) -> None:
        self._recent: OrderedDict[str, dict[str, Exchange]] = OrderedDict()
        self._viewers: dict[str, set[Viewer]] = {}

    def reset(self) -> None:
        self._recent.clear()
        for viewers in self._viewers.values():
            for viewer in viewers:
                viewer.drop()

    @contextmanager
    def watch(self, chat: str, stored: Sequence[Exchange]) -> Iterator[tuple[list[Event], Viewer]]:
        """Gives the whole chat as it is now, and a viewer that gets every change after that."""
        viewer, viewers = Viewer(), self._viewers.setdefault(chat, set())
        viewers.add(viewer)
        try:
            yield [event for exchange in self._merged(chat, stored) for event in exchange.events()], viewer
        finally:
            viewers.remove(viewer)
            if not viewers:
                del self._viewers[chat]

    def ask(self, chat: str, exchange_id: str, asked: Asked) -> None:
        exchange = self._exchange(chat, exchange_id)
        exchange.asked = asked
        for viewer in self._viewers.get(chat, ()):
            viewer.push(f"asked/{exchange_id}", exchange.asked_event())

    def show(self, chat: str, exchange_id: str, message_id: str, content: Content | None) -> None:
        """Creates or replaces a message, or with None removes it. Either ends the exchange's status."""
        exchange = self._exchange(chat, exchange_id)
        if content:
            exchange.messages[message_id] = content
        else:
            exchange.messages.pop(message_id, None)
        for viewer in self._viewers.get(chat, ()):
            viewer.push(f"message/{message_id}", exchange.message_event(message_id))
        if exchange.status:
            self.set_status(chat, exchange_id, "")

    def set_status(self, chat: str, exchange_id: str, status: str) -> None:
        exchange = self._exchange(chat, exchange_id)
        exchange.status = status
        for viewer in self._viewers.get(chat, ()):
            viewer.push(f"status/{exchange_id}", exchange.status_event())

    def _exchange(self, chat: str, exchange_id: str) -> Exchange:
        exchanges = self._recent.setdefault(chat, {})
        self._recent.move_to_end(chat)
        if len(self._recent) > MAX_CHATS:
            self._recent.popitem(last=False)
        if exchange_id not in exchanges:
            if len(exchanges) >= MAX_EXCHANGES:
                del exchanges[next(iter(exchanges))]
            exchanges[exchange_id] = Exchange(exchange_id, time.time())
        return exchanges[exchange_id]

    def _merged(self, chat: str, stored: Sequence[Exchange]) -> list[Exchange]:
        merged = dict(self._recent.get(chat, {}))
        for old in stored:
            live = merged.get(old.id, old)
            merged[old.id] = replace(
                live if live.messages else old, began_at=old.began_at, asked=live.asked or old.asked, status=live.status
            )
        return sorted(merged.values(), key=lambda exchange: exchange.began_at)
