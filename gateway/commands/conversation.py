"""The commands about a conversation as a whole: `/new`, `/retry`, `/model`, `/agent` and `/status`."""

from typing import Any

from channels.base import Channel
from config.language import sentence, tr
from gateway import access, notices
from gateway.backends.backends import providers_for
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.commands.sessions import SessionCommands
from gateway.job import Command
from gateway.quoting import one_line
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.turn.approvals.requests import OpenRequests
from gateway.turn.question.surroundings import read_surroundings
from gateway.usage.ledger import Ledger


class ConversationCommands:
    def __init__(
        self, channel: Channel[Any], store: BotStore, ledger: Ledger, requests: OpenRequests, sessions: SessionCommands
    ) -> None:
        self._channel = channel
        self._store = store
        self._ledger = ledger
        self._requests = requests
        self._sessions = sessions

    @ChatCommand("new", sentence("Start a fresh conversation"), order="after_replies")
    async def new(self, command: Command, settings: TurnSettings) -> Answer:
        user = command.author.id
        only_of = "" if access.owns_conversation(settings, command.route) else user
        around = await read_surroundings(self._channel, self._store, settings.channel, command.message, is_first=True)
        left_out = [*(earlier.id for earlier in around.messages), command.route.reply_to]
        # What has been spent so far belongs to the conversation that ends here.
        await self._ledger.flush()
        keep = settings.keep_after_new
        await self._store.transcript.clear(command.conversation, left_out, only_of=only_of, keep_after_new=keep)
        return tr("Started a fresh conversation.")

    retry = ChatCommand("retry", sentence("Answer the last message again"), order="question")

    @ChatCommand("model", sentence("Show or switch the model"), WORD)
    async def model(self, command: Command, settings: TurnSettings) -> Answer:
        store, wanted = self._store, command.argument.lower()
        if settings.agent.type == "acp":
            return await self._sessions.model(command, settings)
        if settings.agent.is_outside:
            return tr(notices.CHOOSES_ITS_MODEL, agent=settings.agent_name)
        conversation = await store.conversations.get(command.conversation)
        current, permitted = await providers_for(store, command, settings, conversation)
        choices = tr("Available: {models}.", models=", ".join(_described(settings, name) for name in permitted))
        if not wanted:
            return tr("The model is {model}.", model=_described(settings, current)) + f" {choices}"
        if not access.may_switch(settings, command.route):
            return notices.Denial(tr(notices.ADMINS_ONLY))
        for name in permitted:
            if wanted in (name.lower(), _model_of(settings, name).lower()):
                await store.conversations.choose_provider(command.conversation, name)
                return tr("The model is now {model}.", model=_described(settings, name))
        return tr("There is no such model here.") + f" {choices}"

    @ChatCommand("agent", sentence("Show or switch the agent"), WORD, is_offered=lambda channel: bool(channel.agents))
    async def agent(self, command: Command, settings: TurnSettings) -> Answer:
        """It only reports. `AgentChoices` has made the switch already."""
        if not settings.agents:
            return notices.Denial(tr(notices.AGENT_NOT_THEIRS))
        choices = tr("Available: {agents}.", agents=", ".join(settings.agents))
        if not command.argument:
            now = tr("The agent is {agent}.", agent=settings.agent_name)
            return f"{now if settings.may_use_agent else tr(notices.AGENT_NOT_THEIRS)} {choices}"
        if not access.may_switch(settings, command.route):
            return notices.Denial(tr(notices.ADMINS_ONLY))
        if settings.agent_named(command.argument) != settings.agent_name:
            return tr("There is no such agent for you here.") + f" {choices}"
        return tr("The agent is now {agent}.", agent=settings.agent_name)

    @ChatCommand("status", sentence("Show the model and token use"))
    async def status(self, command: Command, settings: TurnSettings) -> Answer:
        store, limits = self._store, settings.limits
        await self._ledger.flush()
        conversation = await store.conversations.get(command.conversation)
        if settings.agent.is_outside:
            answerer = tr("Agent: {agent} ({type})", agent=settings.agent_name, type=settings.agent.type)
        else:
            current, _ = await providers_for(store, command, settings, conversation)
            answerer = tr("Model: {model}", model=_described(settings, current))
        today = await store.counters.spent_today(command.author.id)
        lines = [
            answerer,
            tr(
                "This conversation: {input:,} tokens in, {output:,} out",
                input=conversation.input_tokens,
                output=conversation.output_tokens,
            ),
            tr("You today: {used:,} of {limit:,} tokens", used=today.user_tokens, limit=limits.user_tokens_per_day),
        ]
        if budget := limits.user_usd_per_day:
            lines.append(
                tr("Your cost today: {used} of {limit}", used=f"${today.user_usd:,.2f}", limit=f"${budget:,.2f}")
            )
        return "\n".join([*lines, *await self._granted(command)])

    async def _granted(self, command: Command) -> list[str]:
        """A line for each person who has lasting grants in this conversation."""
        tools: dict[str, list[str]] = {}
        for grant in await self._requests.grants_in(command):
            who = tr("you") if grant.asker == command.author.id else one_line(grant.asker_name or grant.asker)
            tools.setdefault(who, []).append(one_line(grant.tool))
        return [
            tr("Allowed without asking, for {who}: {tools}", who=who, tools=", ".join(names))
            for who, names in tools.items()
        ]


def _model_of(settings: TurnSettings, provider: str) -> str:
    return settings.providers[provider].model if provider in settings.providers else "scripted"


def _described(settings: TurnSettings, provider: str) -> str:
    return f"{provider} ({_model_of(settings, provider)})"
