"""Decides which conversation a message belongs to. Each agent that `/agent` chooses has one of its own."""

from collections.abc import Sequence
from dataclasses import replace

from channels.inbound import Inbound
from config.schema.channels import ChannelSettings
from gateway import access
from gateway.job import Job, Question
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.keys import chain_key, conversation_key, without_agent

PARTS_ARRIVE_WITHIN_S = 3.0
"""The parts of one Send are expected within this time, and only one of them may mention the bot."""
CHOICES = ("model", "agent")
"""These commands hold for the chains to come. Any other is about its sender's latest."""


def conversation_of_place(bot: str, settings: ChannelSettings, message: Inbound) -> str:
    return conversation_key(bot, message.route, access.history_owner(settings, message.route, message.sender.id))


async def conversation_of(
    store: BotStore, settings: ChannelSettings, message: Inbound, command: str, batch: Sequence[Job]
) -> str:
    """`batch` holds the jobs of the messages that came with it, which are not stored yet. The key names no agent."""
    route, sender = message.route, message.sender.id
    of_place = conversation_of_place(store.bot, settings, message)
    if not access.follows_chains(settings, route):
        return of_place
    start = chain_key(store.bot, route, "")
    nearby = [job for job in reversed(batch) if isinstance(job, Question) and job.conversation.startswith(start)]

    async def chain_of(id: str) -> str:
        unstored = (job.conversation for job in nearby if job.messages[0].id == id)
        return without_agent(next(unstored, None) or await store.chains.of_message(route, id) or "")

    async def senders_latest(within_s: float) -> str:
        unstored = (job.conversation for job in nearby if job.author.id == sender and not job.messages[0].overheard)
        return without_agent(next(unstored, None) or await store.chains.latest_of(route, sender, within_s) or "")

    if message.edited:
        return await chain_of(message.id) or of_place
    if message.quoted and (chain := await chain_of(message.quoted.id)):
        return chain
    if command:
        return of_place if command in CHOICES else await senders_latest(DAY_S) or of_place
    if not message.addressed and not message.album and (chain := await senders_latest(PARTS_ARRIVE_WITHIN_S)):
        return chain
    return chain_key(store.bot, route, f"album {message.album}" if message.album else message.id or message.key)


class AgentChoices:
    """A switch is made as its message arrives, so that the very next message goes to the new agent, on any replica."""

    def __init__(self, store: BotStore, settings: BotSettings) -> None:
        self._store = store
        self._settings = settings

    async def agent_for(self, message: Inbound, command: str = "", argument: str = "") -> str:
        """Empty for the chat's own agent, which also answers whoever may not use the one that was chosen."""
        channel, route, store = self._settings.channel, message.route, self._store
        if not channel.agents:
            return ""
        settings = self._settings.resolve(route, message.sender)
        owner = access.history_owner(channel, route, message.sender.id)
        keys = [conversation_key(store.bot, route, owner)]
        wanted = settings.agent_named(argument) if command == "agent" else None
        may_switch = wanted and access.may_switch(settings, route)
        per_minute = settings.limits.user_messages_per_minute
        # A message that is delivered a second time must not undo a later choice.
        if wanted and may_switch and await store.inbox.would_take(message.key, message.sender.id, per_minute):
            await store.conversations.choose_agent(keys[0], route, wanted)
        # A thread follows its chat, unless the settings give it an agent of its own.
        chat = replace(route, thread="")
        if route.thread and channel.agents_at(chat.place)[0] == settings.agent_name:
            keys.append(conversation_key(store.bot, chat, owner))
        chosen = await store.conversations.chosen_agent(keys)
        return chosen if chosen in settings.agents and chosen != settings.agent_name else ""
