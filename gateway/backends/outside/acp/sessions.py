"""Opens sessions in an agent's process, gives them their mode and model, and closes them when they are idle."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from config.schema.agents import AgentSettings
from gateway.backends.outside.acp.process import Process
from gateway.backends.outside.acp.session import Session
from gateway.backends.outside.call import Choice
from gateway.backends.outside.faults import AgentFault

ASKING_MODES = ("default", "read-only", "ask")
"""The modes in which Claude Code, Gemini CLI, Codex and the protocol's own example ask before every change."""
PLAN_MODE = "plan"
MAX_IDLE_SESSIONS = 16
"""Claude Code keeps a process for each."""
log = structlog.get_logger()


@contextmanager
def using(session: Session) -> Iterator[Session]:
    """It is not closed during the block."""
    session.users += 1
    try:
        yield session
    finally:
        session.users -= 1
        session.used_at = time.monotonic()


async def create(process: Process) -> Session:
    result = await process.open("session/new")
    if not isinstance(session_id := result.get("sessionId"), str) or not session_id:
        raise AgentFault("malformed", "it gave the new session no id")
    session = process.session(session_id)
    session.read_offers(result)
    session.is_open = True
    return session


async def restore(process: Process, session: Session) -> bool:
    """Loading replays the history as updates. They are dropped, because the session has no inbox yet."""
    async with session.changing:
        if not session.is_open and process.restoring_method:
            try:
                session.read_offers(await process.open(process.restoring_method, sessionId=session.id))
                session.is_open = True
            except AgentFault as fault:
                if fault.kind != "failed":
                    raise
                log.warning("the agent's session was not restored", cause=str(fault))
        return session.is_open


def starting_mode(settings: AgentSettings, modes: Choice) -> str:
    """`modes` are those of a new session."""
    if settings.mode and settings.mode not in modes.offered:
        offered = ", ".join(modes.offered) or "none"
        raise AgentFault("failed", f"`mode` is {settings.mode}, and the modes that the agent offers are: {offered}")
    return settings.mode or next((mode for mode in ASKING_MODES if mode in modes.offered), modes.current)


async def choose(process: Process, session: Session, kind: str, value: str) -> None:
    """Nothing happens if the agent does not offer the value."""
    async with session.changing:
        choice = session.choices[kind]
        if session.is_open and value in choice.offered and value != choice.current:
            result = await process.ask(*session.request_to_choose(kind, value))
            session.note_choice(kind, value)
            session.read_offers(result)


async def close(process: Process, session: Session) -> None:
    async with session.changing:
        if not session.is_idle or (session.is_open and not process.closes_sessions):
            return
        if session.is_open:
            session.is_open = False
            with suppress(AgentFault):
                await process.ask("session/close", {"sessionId": session.id})
        # A turn may have begun to wait for it meanwhile, and then opens it again.
        if session.is_idle:
            process.sessions.pop(session.id, None)


def overdue(process: Process, idle_s: float) -> list[Session]:
    """The sessions that have been idle for too long, or are too many, or that their conversation has left."""
    latest_first = sorted(process.sessions.values(), key=lambda each: (each.is_idle, -each.used_at))
    found = []
    conversations: set[str] = set()
    for session in latest_first:
        is_left = session.is_open and session.conversation in conversations
        is_stale = time.monotonic() - session.used_at >= idle_s or len(conversations) >= MAX_IDLE_SESSIONS
        # Closing one that the agent cannot restore would end its conversation.
        if session.is_idle and (is_left or (is_stale and (process.restoring_method or not session.is_open))):
            found.append(session)
        elif session.is_open:
            conversations.add(session.conversation)
    return found
