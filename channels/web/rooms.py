"""Passes each change of a chat to the pages that show it, and keeps the drafts for a page that opens in mid-reply."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from channels.caching import remember
from channels.web.exchange import Event, Shown, ShownExchange

MAX_CHATS = 1000
MAX_EXCHANGES = 50
"""Of one chat. Only those in progress are needed, because a finished one is drawn from the transcript."""
MAX_UNSENT = 256


class Viewer:
    """One open page. A newer event replaces an unsent one about the same thing, so a slow page only skips drafts."""

    def __init__(self) -> None:
        self.dropped = False
        """It must connect again, and so start from a whole transcript."""
        self.changed = asyncio.Event()
        self._unsent: dict[str, Event] = {}

    def push(self, subject: str, event: Event) -> None:
        if subject not in self._unsent and len(self._unsent) >= MAX_UNSENT:
            self.drop()
        elif not self.dropped:
            self._unsent[subject] = event
            self.changed.set()

    def take(self) -> list[Event]:
        self.changed.clear()
        events, self._unsent = list(self._unsent.values()), {}
        return events

    def drop(self) -> None:
        self.dropped = True
        self._unsent = {}
        self.changed.set()


class Rooms:
    def __init__(self) -> None:
        self._recent: dict[str, dict[str, ShownExchange]] = {}
        """By chat and then by exchange, with what was written to last at the end."""
        self._viewers: dict[str, set[Viewer]] = {}

    def reset(self) -> None:
        self._recent.clear()
        for viewers in self._viewers.values():
            for viewer in viewers:
                viewer.drop()

    @contextmanager
    def watch(self, chat: str) -> Iterator[Viewer]:
        """Gives a viewer that gets every change of the chat from now on."""
        viewer, viewers = Viewer(), self._viewers.setdefault(chat, set())
        viewers.add(viewer)
        try:
            yield viewer
        finally:
            viewers.remove(viewer)
            if not viewers:
                del self._viewers[chat]

    def written(self, chat: str, exchange_id: str) -> ShownExchange:
        """What this process has lately written in that exchange."""
        return self._recent.get(chat, {}).get(exchange_id) or ShownExchange(exchange_id)

    def tell(self, chat: str, subject: str, event: Event) -> None:
        for viewer in self._viewers.get(chat, ()):
            viewer.push(subject, event)

    def show(self, chat: str, exchange_id: str, message_id: str, shown: Shown) -> None:
        """Creates, replaces or deletes a message. Each of these ends the exchange's status."""
        exchange = self._exchange(chat, exchange_id)
        exchange.messages[message_id] = shown
        self.tell(chat, f"message/{message_id}", exchange.message_event(message_id))
        if exchange.status:
            self.set_status(chat, exchange_id, "")

    def set_status(self, chat: str, exchange_id: str, status: str) -> None:
        exchange = self._exchange(chat, exchange_id)
        exchange.status = status
        self.tell(chat, f"status/{exchange_id}", exchange.status_event())

    def _exchange(self, chat: str, exchange_id: str) -> ShownExchange:
        exchanges = remember(self._recent, chat, self._recent.get(chat, {}), MAX_CHATS)
        return remember(exchanges, exchange_id, exchanges.get(exchange_id) or ShownExchange(exchange_id), MAX_EXCHANGES)
