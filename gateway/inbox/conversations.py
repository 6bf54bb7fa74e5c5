"""Decides which conversation a message belongs to."""

from collections.abc import Sequence

from channels.inbound import Inbound
from config.schema.channels import ChannelSettings
from gateway import access
from gateway.job import Job, Question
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
