"""One run of an ACP agent's program, and the connection to it. All conversations share it."""

import asyncio
import contextvars
import secrets
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import acp
import structlog
from acp import schema
from acp.connection import Connection
from acp.transports import default_environment

from config.payloads import MALFORMED, Json
from config.schema.agents import AgentSettings
from gateway.backends.outside.acp.pipes import Pipes
from gateway.backends.outside.acp.session import PermissionRequest, PromptQueue, Session
from gateway.backends.outside.faults import AgentFault, FaultKind
from gateway.byte_budget import MemoryBudget
from gateway.growing_share import GrowingShare
from gateway.tasks import Tasks
from gateway.tools.environment import with_network_variables
from gateway.tools.supervisor import supervised

PROTOCOL_VERSION = 1
SETUP_TIMEOUT_S = 120.0
"""For starting the program, and again for opening a session. `npx` may have to download the agent first."""
EXIT_TIMEOUT_S = 5.0
MAX_SESSIONS = 10_000
AUTH_REQUIRED = -32000
NOT_FOUND = -32002
log = structlog.get_logger()


class SessionGone(AgentFault):
    """The process lives, and has dropped the session. Claude Code's adapter does so when the session's child dies."""


class Process:
    greeting: schema.InitializeResponse
    """Known once it has started."""
    _pipes: Pipes

    def __init__(self, name: str, settings: AgentSettings, memory: MemoryBudget) -> None:
        self.sessions: dict[str, Session] = {}
        self.open_requests = 0
        self.tasks = Tasks()
        self._name = name
        self.cwd = settings.cwd
        self._settings = settings
        self._memory = memory
        self._process: asyncio.subprocess.Process | None = None
        self._connection: Connection | None = None
        self._is_closed = False
        # It outlives the turn that needs it first, so it does not log under that turn's name.
        self._starting = asyncio.create_task(self._start(), context=contextvars.Context())
        self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())

    @property
    def is_dead(self) -> bool:
        has_ended = self._process is not None and (self._process.returncode is not None or self._pipes.has_ended)
        return self._is_closed or has_ended

    @property
    def may_be_replaced(self) -> bool:
        """After it has failed to respond: it is answering nobody else, or has long said nothing to anybody."""
        is_frozen = time.monotonic() - self._pipes.heard_at >= self._settings.idle_timeout_s
        return is_frozen or all(session.inbox is None for session in self.sessions.values())

    @property
    def capabilities(self) -> schema.AgentCapabilities:
        return self.greeting.agent_capabilities or schema.AgentCapabilities()

    @property
    def restoring_method(self) -> str:
        """Empty if it cannot restore a session."""
        sessions = self.capabilities.session_capabilities
        if sessions and sessions.resume is not None:
            return "session/resume"
        return "session/load" if self.capabilities.load_session else ""

    @property
    def closes_sessions(self) -> bool:
        sessions = self.capabilities.session_capabilities
        return bool(sessions and sessions.close is not None)

    @property
    def takes_steering(self) -> bool:
        steering = (self.greeting.field_meta or {}).get("steering")
        return isinstance(steering, dict) and steering.get("supported") is True

    def session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            self.sessions[session_id] = Session(session_id)
        return self.sessions[session_id]

    async def started(self) -> None:
        await asyncio.shield(self._starting)

    async def close(self) -> None:
        self._starting.cancel()
        await asyncio.wait([self._starting])
        await self._end()

    async def request(self, method: str, params: Json) -> Json:
        """Waits for as long as the agent takes."""
        assert self._connection
        self.open_requests += 1
        try:
            result = await self._connection.send_request(method, params)
        except ConnectionError:
            kind: FaultKind = "broke_off" if method == "session/prompt" else "unreachable"
            raise AgentFault(kind, await self._cause_of_end()) from None
        except acp.RequestError as error:
            cause = f"error {error.code}: {error} {error.data or ''}".strip()
            if error.code == NOT_FOUND:
                raise SessionGone("failed", cause) from None
            raise AgentFault("unauthorised" if error.code == AUTH_REQUIRED else "failed", cause) from None
        finally:
            self.open_requests -= 1
        return result if isinstance(result, dict) else {}

    async def ask(self, method: str, params: Json) -> Json:
        """For a request that the agent should answer promptly."""
        limit_s = min(SETUP_TIMEOUT_S, self._settings.idle_timeout_s)
        try:
            async with asyncio.timeout(limit_s):
                return await self.request(method, params)
        except TimeoutError:
            self._is_closed |= self.may_be_replaced
            raise AgentFault("silent", f"no answer within {limit_s:g} s; do `command` and `args` start ACP?") from None

    async def open(self, method: str, **params: str) -> Json:
        """Makes or restores a session. Some agents use the key in their environment only once they are told to."""
        whole = params | {"cwd": str(self._settings.cwd), "mcpServers": []}
        try:
            return await self.ask(method, whole)
        except AgentFault as fault:
            # Any other way to sign in needs a person at a browser or a terminal.
            by_key = next((each.id for each in self.greeting.auth_methods or () if each.id.endswith("api-key")), None)
            has_key = any(name.endswith("API_KEY") for name in self._settings.env)
            if fault.kind != "unauthorised" or not by_key or not has_key:
                raise
        await self.ask("authenticate", {"methodId": by_key})
        return await self.ask(method, whole)

    async def cancel(self, session: Session) -> None:
        assert self._connection
        await self._connection.send_notification("session/cancel", {"sessionId": session.id})

    async def _cause_of_end(self) -> str:
        self._is_closed = True
        if self._process:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)
        status = self._process and self._process.returncode
        return f"the program ended with status {status}: {self._pipes.last_words or 'it gave no reason'}"

    def _on_update(self, params: Json, size: int) -> PromptQueue | None:
        """Gives the queue in which the update now waits, if any."""
        try:
            notification = schema.SessionNotification.model_validate(params)
            # A new session's first updates may overtake the answer that names it.
            if notification.session_id in self.sessions or len(self.sessions) < MAX_SESSIONS:
                session = self.session(notification.session_id)
                session.read(notification.update, size)
                return session.inbox
        except MALFORMED:
            log.debug("an update of an unknown kind was skipped", agent=self._name)
        return None

    async def _on_request(self, method: str, params: Any, is_notification: bool) -> Json:
        if method != "session/request_permission":
            raise acp.RequestError.method_not_found(method)
        asked = schema.RequestPermissionRequest.model_validate(params)
        request = PermissionRequest(asked.tool_call, asked.options, asyncio.get_running_loop().create_future())
        session = self.sessions.get(asked.session_id)
        is_taken = session and session.inbox is not None and session.inbox.put(request, len(str(params)))
        if is_taken and (option := await request.choice) is not None:
            return {"outcome": {"outcome": "selected", "optionId": option}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _start(self) -> None:
        try:
            await self._spawn()
            client = {"name": "draftwire", "version": version("draftwire")}
            hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client}
            try:
                self.greeting = schema.InitializeResponse.model_validate(await self.ask("initialize", hello))
            except ValueError as error:
                raise AgentFault("malformed", error) from None
            if (spoken := self.greeting.protocol_version) != PROTOCOL_VERSION:
                raise AgentFault("malformed", f"it speaks ACP {spoken}, not {PROTOCOL_VERSION}")
        except Exception:
            await self._end()
            raise

    async def _spawn(self) -> None:
        settings, pipe = self._settings, asyncio.subprocess.PIPE
        # opencode also serves its sessions over HTTP, to any local caller unless it has a password.
        env = default_environment() | {"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe()}
        try:
            process = self._process = await asyncio.create_subprocess_exec(
                *supervised(settings.command or "", settings.args),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=env | with_network_variables(settings.env),
                cwd=settings.cwd,
                start_new_session=True,
            )
        except OSError as error:
            raise AgentFault("unreachable", f"it cannot be started in {settings.cwd}: {error.strerror}") from None
        log.info("agent started", agent=self._name, pid=process.pid)
        self._pipes = Pipes(self._name, process, self._on_update, GrowingShare(self._memory, self._name))
        self.tasks.spawn(self._pipes.log_errors())
        self._connection = Connection(self._on_request, self._pipes)

    async def _end(self) -> None:
        """An agent takes the end of its input as the sign to stop. The supervisor deals with one that does not."""
        self._is_closed = True
        if (process := self._process) and process.stdin:
            process.stdin.close()
            with suppress(ProcessLookupError):
                process.terminate()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_TIMEOUT_S)
        if self._connection:
            with suppress(ConnectionError, RuntimeError):
                await self._connection.close()
        await self.tasks.close()
