"""Each conversation's session with an outside agent: an ACP session, an AG-UI thread or an A2A context."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import structlog
from sqlalchemy import ColumnElement, Connection, select

from channels.inbound import Sender
from config.payloads import Json
from config.redaction import redact
from gateway.store.codec import Codec
from gateway.store.conversations import was_cleared_since
from gateway.store.errors import UnreadableRow
from gateway.store.keys import key_part, parts_of
from gateway.store.records import Source
from gateway.store.scope import BotScope, under, upsert
from gateway.store.tables import agent_sessions, conversations

EARLIER = "earlier/"
"""Begins the `agent` in the row of a session that is not its conversation's current one."""
MAX_EARLIER = 10
MAX_TITLE_CHARS = 60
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
    mode: str = ""
    """What `/mode` chose, if anything. Only `choose_mode` stores it, because a turn's copy may be out of date."""
    mode_approver: Sender | None = None
    """Who chose that mode, if it asks less. It holds only while they may approve."""
    title: str = ""
    """The first words of a session that `/resume` can return to. Empty for any other."""
    sources: tuple[Source, ...] = ()
    """Whose words such a session holds. It outlasts its turns, so erasure cannot find it through them."""

    def begin(self, session_id: str, words: str) -> None:
        """Makes it a new session, of the kind that can be resumed."""
        self.id = session_id
        self.title = " ".join(redact(words).split())[:MAX_TITLE_CHARS] or "…"
        self.state = {}
        self.sources = ()

    def note_sources(self, sources: Iterable[Source]) -> None:
        if self.title:
            self.sources = tuple(dict.fromkeys((*self.sources, *sources)))


_SESSION = Codec[AgentSession](AgentSession)


class AgentSessions:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def get(self, conversation: str, agent: str) -> AgentSession:
        return await self._scope.run(lambda db: _current(db, conversation, agent))

    async def save(self, conversation: str, agent: str, session: AgentSession, base: int) -> None:
        """Stores nothing after a `/new` or `/resume`. `base` is the `sequence` at which the turn began."""

        def work(db: Connection) -> None:
            if not was_cleared_since(db, conversation, base):
                stored = _current(db, conversation, agent)
                if not stored.title or stored.started_at == session.started_at:
                    _write(
                        db, conversation, agent, replace(session, mode=stored.mode, mode_approver=stored.mode_approver)
                    )

        await self._scope.run(work)

    async def choose_mode(self, conversation: str, agent: str, mode: str, approver: Sender | None = None) -> None:
        def work(db: Connection) -> None:
            if _lock(db, conversation):
                session = replace(_current(db, conversation, agent), mode=mode, mode_approver=approver)
                _write(db, conversation, agent, session)

        await self._scope.run(work)

    async def earlier(self, conversation: str, agent: str) -> list[AgentSession]:
        return await self._scope.run(lambda db: _earlier(db, conversation, agent))

    async def resume(self, conversation: str, agent: str, number: int) -> AgentSession | None:
        """Makes an earlier session the current one, and the current one an earlier. The latest has the number 1."""

        def work(db: Connection) -> AgentSession | None:
            earlier = _earlier(db, conversation, agent) if _lock(db, conversation) else []
            if not 1 <= number <= len(earlier):
                return None
            session = earlier[number - 1]
            db.execute(agent_sessions.delete().where(*_row(conversation, _as_earlier(agent, session))))
            _set_aside(db, conversation, agent)
            _write(db, conversation, agent, session)
            return session

        return await self._scope.run(work)


def end_sessions(db: Connection, conversation: str) -> None:
    """What `/new` does: the conversation's sessions become earlier ones, or go if they cannot be resumed."""
    for agent in db.scalars(select(agent_sessions.c.agent).where(agent_sessions.c.conversation == conversation)).all():
        if not agent.startswith(EARLIER):
            _set_aside(db, conversation, agent)


def erase_sessions(db: Connection, start: str, is_erased: Callable[[str, Source], bool]) -> int:
    """Deletes the sessions `under` this start that hold such a source, which is given with its chat. Gives how many."""
    rows = db.execute(select(agent_sessions).where(under(agent_sessions.c.conversation, start))).all()
    doomed = [
        row
        for row in rows
        if any(
            is_erased(parts_of(row.conversation).chat, each) for each in _load(row.conversation, row.session).sources
        )
    ]
    for row in doomed:
        db.execute(agent_sessions.delete().where(*_row(row.conversation, row.agent)))
    return len(doomed)


def _set_aside(db: Connection, conversation: str, agent: str) -> None:
    session = _current(db, conversation, agent)
    db.execute(agent_sessions.delete().where(*_row(conversation, agent)))
    if session.id and session.title:
        for old in _earlier(db, conversation, agent)[MAX_EARLIER - 1 :]:
            db.execute(agent_sessions.delete().where(*_row(conversation, _as_earlier(agent, old))))
        # A mode that asks less ends here, as grants do.
        _write(db, conversation, _as_earlier(agent, session), replace(session, mode="", mode_approver=None))


def _current(db: Connection, conversation: str, agent: str) -> AgentSession:
    stored = db.scalar(select(agent_sessions.c.session).where(*_row(conversation, agent)))
    return _load(conversation, stored) if stored else AgentSession()


def _earlier(db: Connection, conversation: str, agent: str) -> list[AgentSession]:
    query = select(agent_sessions).where(agent_sessions.c.conversation == conversation)
    rows = db.execute(query.order_by(agent_sessions.c.started_at.desc()))
    found = ((row.agent, _load(conversation, row.session)) for row in rows)
    return [session for name, session in found if name == _as_earlier(agent, session)]


def _as_earlier(agent: str, session: AgentSession) -> str:
    return f"{EARLIER}{key_part(session.id)}/{agent}"


def _row(conversation: str, agent: str) -> tuple[ColumnElement[bool], ...]:
    return agent_sessions.c.conversation == conversation, agent_sessions.c.agent == agent


def _lock(db: Connection, conversation: str) -> bool:
    """A turn that saves its session waits for this. Gives whether the conversation exists."""
    return (
        db.scalar(select(conversations.c.key).where(conversations.c.key == conversation).with_for_update()) is not None
    )


def _load(conversation: str, stored: str) -> AgentSession:
    try:
        return _SESSION.load(stored)
    except UnreadableRow as error:
        log.error("unreadable row set aside", table=agent_sessions.name, row=conversation, cause=str(error))
        return AgentSession()


def _write(db: Connection, conversation: str, agent: str, session: AgentSession) -> None:
    values = {"session": _SESSION.dump(session), "started_at": session.started_at}
    db.execute(upsert(db, agent_sessions, *values), values | {"conversation": conversation, "agent": agent})
