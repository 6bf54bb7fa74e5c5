"""Each conversation's session with an outside agent: an ACP session, an AG-UI thread or an A2A context."""

import time
from dataclasses import dataclass, field

import structlog
from sqlalchemy import Connection, select

from config.payloads import Json
from gateway.store.codec import Codec
from gateway.store.conversations import was_cleared_since
from gateway.store.errors import UnreadableRow
from gateway.store.scope import BotScope, upsert
from gateway.store.tables import agent_sessions

log = structlog.get_logger()


@dataclass(slots=True)
class AgentSession:
    id: str = ""
    """What the protocol calls the session, the thread or the context. Empty until there is one."""
    task: str = ""
    """The agent's id for work that is still running, or that waits for a person."""
    turn: int = 0
    """The latest turn that was handed to the agent. Only that turn may rejoin `task`."""
    state: Json = field(default_factory=dict)
    """Whatever else the protocol has its client remember."""
    started_at: float = field(default_factory=time.time)


_SESSION = Codec[AgentSession](AgentSession)


class AgentSessions:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def get(self, conversation: str, agent: str) -> AgentSession:
        wanted = (agent_sessions.c.conversation == conversation, agent_sessions.c.agent == agent)
        stored = await self._scope.run(lambda db: db.scalar(select(agent_sessions.c.session).where(*wanted)))
        try:
            return _SESSION.load(stored) if stored else AgentSession()
        except UnreadableRow as error:
            log.error("unreadable row set aside", table=agent_sessions.name, row=conversation, cause=str(error))
            return AgentSession()

    async def save(self, conversation: str, agent: str, session: AgentSession, base: int) -> None:
        """Stores nothing if `/new` has come since the turn began, when the conversation's `sequence` was `base`."""
        values = {"session": _SESSION.dump(session), "started_at": session.started_at}

        def work(db: Connection) -> None:
            if not was_cleared_since(db, conversation, base):
                db.execute(upsert(db, agent_sessions, *values), values | {"conversation": conversation, "agent": agent})

        await self._scope.run(work)
