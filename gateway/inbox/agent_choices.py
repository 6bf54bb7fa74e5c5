"""Which agent a message goes to. Each that `/agent` chooses has a conversation of its own, and so its own history."""

from dataclasses import replace

from channels.inbound import Inbound
from gateway import access
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.keys import conversation_key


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
