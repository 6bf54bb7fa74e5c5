"""Decides which messages are for the bot, and stores those before the platform hears that they arrived."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import structlog

from channels.base import Channel
from channels.inbound import Inbound
from gateway import access
from gateway.chat.command import parse
from gateway.store.journal import Journal
from gateway.store.records import Entry, conversation_key

STRANGERS_A_MINUTE = 20
log = structlog.get_logger()


class Intake:
    """Works on any replica. Only the owner has a `dispatch`; it finds the others' entries in the inbox."""

    def __init__(self, channel: Channel[Any], journal: Journal) -> None:
        self.journal = journal
        self.dispatch: Callable[[Entry], None] | None = None
        self.catching_up = 0
        """While missed messages are fetched no cursor advances, or a crash would skip them."""
        self._channel = channel
        self._strangers: set[tuple[str, bool]] = set()
        self._strangers_since = 0.0

    async def receive(self, *messages: Inbound) -> None:
        kept = [(message, row) for message in messages if (row := await self._consider(message))]
        if not kept:
            return
        # A webhook may come before the owner has begun to fetch what was missed.
        caught_up = self.dispatch is not None and not self.catching_up
        for entry in await self.journal.receive([row for _, row in kept], advance=caught_up):
            if self.dispatch:
                self.dispatch(entry)
        for original, (stored, _, _) in kept:
            if stored.route.thread != original.route.thread:
                await self.journal.mark_read(original, advance=caught_up)

    async def _consider(self, message: Inbound) -> tuple[Inbound, str, bool] | None:
        settings, route, sender = self._channel.settings, message.route, message.sender.id
        verdict, command = access.judge(settings, message), parse(message)
        if command and message.text.startswith(self._channel.command_prefix):
            # Other bots share the prefix, so only a command of our own needs no mention.
            message = replace(message, addressed=True)
        controls = bool(command and command.controls)
        if verdict == "stranger" and controls and access.is_admin_or_approver(settings, sender):
            verdict = "admitted"
        if verdict != "admitted":
            if message.addressed and verdict != "denied" and self._newly_refused(sender, route.private):
                log.info("message refused", channel=self._channel.name, sender=sender, chat=route.chat, why=verdict)
                if route.private and not message.clicked:
                    # Kept only to be told so: what a stranger wrote is not stored.
                    return replace(message, text="", quoted=None, attachments=()), "", False
            return None
        if not (message.addressed or message.unreadable or controls or await self._overheard(message, bool(command))):
            return None
        if not command and not message.unreadable and self._channel.wants_thread(message):
            message = await self._channel.open_thread(message)
        conversation = conversation_key(self.journal.bot, message.route, access.history_owner(settings, message))
        return message, "" if controls else conversation, not controls

    async def _overheard(self, message: Inbound, is_command: bool) -> bool:
        """Whether a message that does not address the bot is for it all the same."""
        settings, route = self._channel.settings, message.route
        respond = access.chat_settings(settings, route).respond or settings.respond
        if respond == "always":
            return True
        return bool(route.thread) and (respond == "thread" or is_command) and await self.journal.knows(route)

    def _newly_refused(self, sender: str, private: bool) -> bool:
        """Keeps a raid of strangers out of the store, the log and the budget."""
        if time.monotonic() - self._strangers_since > 60:
            self._strangers, self._strangers_since = set(), time.monotonic()
        if (sender, private) in self._strangers or len(self._strangers) >= STRANGERS_A_MINUTE:
            return False
        self._strangers.add((sender, private))
        return True
