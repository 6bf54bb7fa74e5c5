"""The commands for an ACP agent's sessions: `/mode`, `/sessions`, `/resume`, and its part of `/model`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from typing import cast
from zoneinfo import ZoneInfo

import structlog

from channels.inbound import Route, Sender
from config.language import sentence, tr
from gateway import access, notices
from gateway.backends.backends import chosen_model
from gateway.backends.clients import Clients
from gateway.backends.outside.call import Choice, SessionClient, mode_in_force, session_name
from gateway.backends.outside.faults import AgentFault
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.job import Command
from gateway.quoting import one_line
from gateway.settings import TurnSettings
from gateway.store.agent_sessions import AgentSession
from gateway.store.bot_store import BotStore

MAX_LISTED = 40
NO_MODES = sentence("The agent that answers here has no modes.")
NO_EARLIER_SESSIONS = sentence("This conversation has no earlier sessions.")
log = structlog.get_logger()


class SessionCommands:
    def __init__(self, store: BotStore, clients: Clients, prefix_at: Callable[[Route], str]) -> None:
        self._prefix_at = prefix_at
        self._store = store
        self._clients = clients

    async def model(self, command: Command, settings: TurnSettings) -> Answer:
        """The choice is the conversation's, so it outlasts `/new`. The agent gets it with the next question."""
        if not settings.may_use_agent:
            return notices.Denial(tr(notices.AGENT_NOT_THEIRS))
        try:
            async with self._client(settings) as client:
                models = (await client.offers((await self._session(command, settings)).id)).model
        except AgentFault as fault:
            return _told(fault)
        if not models.offered:
            return tr(notices.CHOOSES_ITS_MODEL, agent=settings.agent_name)
        choices = tr("Available: {models}.", models=_listed(models))
        if not command.argument:
            conversation = await self._store.conversations.get(command.conversation)
            chosen = await chosen_model(self._store, command, settings, conversation)
            current = chosen if chosen in models.offered else models.current
            return tr("The model is {model}.", model=one_line(current)) + f" {choices}"
        if not access.may_switch(settings, command.route):
            return notices.Denial(tr(notices.ADMINS_ONLY))
        if not (wanted := _meant(models, command.argument)):
            return tr("There is no such model here.") + f" {choices}"
        await self._store.conversations.choose_provider(command.conversation, wanted)
        return tr("The model is now {model}.", model=one_line(wanted))

    @ChatCommand("mode", sentence("Show or switch how much the agent asks"), WORD, agent_type="acp")
    async def mode(self, command: Command, settings: TurnSettings) -> Answer:
        if settings.agent.type != "acp":
            return tr(NO_MODES)
        if not settings.may_use_agent:
            return notices.Denial(tr(notices.AGENT_NOT_THEIRS))
        try:
            async with self._client(settings) as client:
                return await self._mode(command, settings, client)
        except AgentFault as fault:
            return _told(fault)

    @ChatCommand("sessions", sentence("List this conversation's earlier sessions"), agent_type="acp")
    async def sessions(self, command: Command, settings: TurnSettings) -> Answer:
        if not settings.may_use_agent:
            return notices.Denial(tr(notices.AGENT_NOT_THEIRS))
        if not (earlier := await self._store.agent_sessions.earlier(command.conversation, _name(settings))):
            return tr(NO_EARLIER_SESSIONS)
        zone = ZoneInfo(settings.timezone)
        lines = [
            f"{number}. {datetime.fromtimestamp(each.started_at, zone):%Y-%m-%d %H:%M} {one_line(each.title)}"
            for number, each in enumerate(earlier, 1)
        ]
        prefix = self._prefix_at(command.route)
        return "\n".join([*lines, tr("To return to one, send {prefix}resume and its number.", prefix=prefix)])

    @ChatCommand(
        "resume", sentence("Return to an earlier session"), "[0-9]{1,4}", order="after_replies", agent_type="acp"
    )
    async def resume(self, command: Command, settings: TurnSettings) -> Answer:
        if not settings.may_use_agent:
            return notices.Denial(tr(notices.AGENT_NOT_THEIRS))
        if not access.may_switch(settings, command.route):
            return notices.Denial(tr(notices.ADMINS_ONLY))
        number = int(command.argument or 1)
        if resumed := await self._store.agent_sessions.resume(command.conversation, _name(settings), number):
            return tr("Returned to the session that began with: {title}", title=one_line(resumed.title))
        return tr("There is no such session here.") if command.argument else tr(NO_EARLIER_SESSIONS)

    async def _mode(self, command: Command, settings: TurnSettings, client: SessionClient) -> Answer:
        session = await self._session(command, settings)
        modes, _, asking = await client.offers("")
        if not modes.offered:
            return tr(NO_MODES)
        choices = tr("Available: {modes}.", modes=_listed(modes))
        if not command.argument:
            chosen = mode_in_force(session, settings, command.route)
            current = chosen if chosen in modes.offered else modes.current
            return tr("The mode is {mode}.", mode=one_line(current)) + f" {choices}"
        if not (wanted := _meant(modes, command.argument)):
            return tr("There is no such mode here.") + f" {choices}"
        approvers = access.approvers(settings)
        is_approver = access.may_approve(approvers, settings.person, settings.person.id)
        if wanted not in asking and not is_approver:
            return notices.Denial(tr("Only someone who may approve can choose a mode that asks less."))
        if not (approvers and is_approver) and not access.may_switch(settings, command.route):
            return notices.Denial(tr(notices.ADMINS_ONLY))
        await client.choose_mode(session.id, wanted)
        approver = None if wanted in asking else Sender(command.author.id, groups=command.author.groups)
        await self._store.agent_sessions.choose_mode(command.conversation, _name(settings), wanted, approver)
        log.info("mode chosen", agent=settings.agent_name, mode=wanted, sender=command.author.id)
        return tr("The mode is now {mode}.", mode=one_line(wanted))

    async def _session(self, command: Command, settings: TurnSettings) -> AgentSession:
        return await self._store.agent_sessions.get(command.conversation, _name(settings))

    @asynccontextmanager
    async def _client(self, settings: TurnSettings) -> AsyncIterator[SessionClient]:
        async with self._clients.agent(settings) as client:
            yield cast(SessionClient, client)


def _name(settings: TurnSettings) -> str:
    return session_name(settings.agent_name, settings.agent)


def _told(fault: AgentFault) -> str:
    log.error("the agent failed", cause=str(fault))
    return tr(fault.summary)


def _listed(choice: Choice) -> str:
    values = list(choice.offered)
    return ", ".join(map(one_line, values[:MAX_LISTED])) + (", …" if len(values) > MAX_LISTED else "")


def _meant(choice: Choice, typed: str) -> str:
    """A value may also be given by the name that the agent shows for it."""
    known = {name.lower(): value for value, name in choice.offered.items()}
    return (known | {value.lower(): value for value in choice.offered}).get(typed.lower(), "")
