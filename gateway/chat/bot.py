"""One bot, for as long as this process owns it: its platform, its records and its tasks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from channels.base import Channel
from channels.inbound import Route
from channels.markup.page import Segment
from config.schema.agents import AgentSettings
from config.schema.channels import ChannelSettings
from gateway.access import chat_settings, history_owner
from gateway.delivery.outlet import Outlet
from gateway.delivery.reply import Display, Reply
from gateway.delivery.writer import Style, Writer
from gateway.store.journal import Journal
from gateway.store.records import Conversation, Delivery, Entry, conversation_key
from gateway.tasks import Tasks
from gateway.turn.services import Services


class Bot:
    def __init__(self, channel: Channel[Any], services: Services, journal: Journal, owned: Callable[[], bool]) -> None:
        self.channel, self.services, self.journal = channel, services, journal
        self.outlet = Outlet(channel, journal.pause, owned)
        self.tasks = Tasks()
        self.owned_since = time.time()
        self.closing = False
        """Its tasks are being cancelled. What they leave unfinished is recovered, so they record nothing more."""

    @property
    def settings(self) -> ChannelSettings:
        settings: ChannelSettings = self.channel.settings
        return settings

    def agent_for(self, route: Route) -> AgentSettings:
        return self.services.settings.agents[chat_settings(self.settings, route).agent or self.settings.agent]

    async def models(self, entry: Entry, conversation: Conversation) -> tuple[str, list[str]]:
        """The provider that answers in this conversation, and all that it may switch to. Threads inherit."""
        message, agent = entry.message, self.agent_for(entry.message.route)
        permitted = list(dict.fromkeys([agent.provider, *agent.models]))
        if message.route.thread and not conversation.provider and len(permitted) > 1:
            chat = replace(message.route, thread="")
            key = conversation_key(self.journal.bot, chat, history_owner(self.settings, message))
            conversation = await self.journal.conversation(key)
        return conversation.provider if conversation.provider in permitted else agent.provider, permitted

    def display(self, route: Route, *, inline_thinking: bool) -> Display:
        """What a chat may see of a model's message, live or read back from the history."""
        keep_text = self.agent_for(route).keep_text_before_tools
        return Display(self.services.secrets, self.settings.show_reasoning, inline_thinking, keep_text)

    def delivery_id(self, entry: Entry, aside: str = "") -> str:
        return f"{self.journal.bot}/{entry.message.key}/{aside}"

    def style(self, *, streaming: bool = True) -> Style:
        settings, channel = self.settings, self.channel
        possible = {
            "partial": channel.supports_draft_updates,
            "multi_message": channel.supports_multi_message_streaming,
        }
        mode = settings.mode if streaming and possible.get(settings.mode) else "off"
        give_up_s = max(self.services.settings.recovery.max_age_s, Style().give_up_s)
        return Style(mode, settings.draft_interval_s, settings.message_delay_s, give_up_s=give_up_s)

    def writer(self, delivery: Delivery, reply: Reply, style: Style) -> Writer:
        save = partial(self.journal.save_progress, delivery.id)
        return Writer(self.outlet, delivery.route, reply, style, delivery.id, delivery.progress, save)

    async def deliver(self, delivery: Delivery) -> None:
        """Delivers a complete, stored answer."""
        reply = Reply(Display(self.services.secrets))
        reply.finish(*delivery.answer or ())
        is_reply = bool(delivery.conversation)
        await self.writer(delivery, reply, replace(self.style(streaming=is_reply), resumed=is_reply)).run()
        await self.journal.delivered(delivery.id)

    async def say(self, entry: Entry, *parts: str | Segment, closes: Sequence[Entry] | None = None) -> None:
        """Answers an entry in the gateway's own words. The entry is then dealt with, unless `closes` names others."""
        answer = [Segment("note", part) if isinstance(part, str) else part for part in parts]
        delivery = Delivery(self.delivery_id(entry, "notice"), "", entry.message.route, answer=answer)
        progress = await self.journal.settle([entry] if closes is None else closes, delivery)
        await self.deliver(replace(delivery, progress=progress))

    async def say_once(self, entry: Entry, topic: str, lasts_s: float, *parts: str | Segment) -> None:
        """Closes the entry, and answers it unless this was said within `lasts_s`."""
        if await self.journal.first_time(topic, lasts_s):
            await self.say(entry, *parts)
        else:
            await self.journal.settle([entry])
