"""What others may know of a reply in progress, and do to it."""

import hashlib

from gateway.agent.agent import Agent
from gateway.chat.bot import Bot
from gateway.store.records import Entry


class Turn:
    def __init__(self, bot: Bot, entry: Entry) -> None:
        self.entry, self.route, self.asker = entry, entry.message.route, entry.message.sender.id
        # The same after a restart, so that a Stop button outlives a crash.
        self.id = hashlib.sha256(bot.delivery_id(entry).encode()).hexdigest()[:12]
        self.begun = False
        self.answered = False
        self.stopped = False
        self.agent: Agent | None = None

    def stop(self) -> None:
        self.stopped = True
        if self.agent:
            self.agent.abort()
