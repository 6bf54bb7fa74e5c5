"""One run of an ACP agent's program, and the connection to it. All conversations share it."""

import asyncio
import contextvars
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple, cast

import acp
import structlog
from acp import schema
from acp.transports import default_environment
from pydantic import ValidationError

from config.schema.agents import AgentSettings
from gateway.backends.outside.faults import AgentFault, FaultKind
from gateway.tasks import Tasks
from gateway.tools.environment import with_network_variables
from gateway.tools.files import MAX_FILE_BYTES
from gateway.tools.supervisor import supervised

PROTOCOL_VERSION = 1
SETUP_TIMEOUT_S = 120.0
"""For starting the program, and again for opening a session. `npx` may have to download the agent first."""
EXIT_TIMEOUT_S = 5.0
AUTH_REQUIRED = -32000
log = structlog.get_logger()


class PermissionRequest(NamedTuple):
    tool_call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    choice: asyncio.Future[str | None]
    """The id of an option, or None for "cancelled"."""


class Process:
    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.inboxes: dict[str, asyncio.Queue[Any]] = {}
        """Where the updates and requests of each session go, for as long as its prompt is running."""
        self.open_sessions: set[str] = set()
        self.tasks = Tasks()
        self._name, self._settings = name, settings
        self._process: asyncio.subprocess.Process | None = None
        self._connection: Any = None
        self._last_words = ""
        self._is_closed = False
        # It outlives the turn that needs it first, so it does not log under that turn's name.
        self._starting = asyncio.create_task(self._start(), context=contextvars.Context())
        self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())

    @property
    def is_dead(self) -> bool:
        return self._is_closed or (self._process is not None and self._process.returncode is not None)

    @property
    def agent(self) -> acp.Agent:
        return cast(acp.Agent, self._connection)

    async def started(self) -> schema.InitializeResponse:
        return await asyncio.shield(self._starting)

    async def close(self) -> None:
        self._starting.cancel()
        await asyncio.wait([self._starting])
        await self._end()

    @asynccontextmanager
    async def setting_up(self) -> AsyncIterator[None]:
        limit_s = min(SETUP_TIMEOUT_S, self._settings.idle_timeout_s)
        try:
            async with asyncio.timeout(limit_s):
                yield
        except TimeoutError:
            self._is_closed |= not self.inboxes
            raise AgentFault("silent", f"no answer within {limit_s:g} s; do `command` and `args` start ACP?") from None
        except ConnectionError:
            raise AgentFault("unreachable", await self.cause_of_end()) from None
        except acp.RequestError as error:
            raise fault_of(error) from None
        except ValidationError as error:
            raise AgentFault("malformed", error) from None

    async def cause_of_end(self) -> str:
        self._is_closed = True
        if self._process:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)
        status = self._process and self._process.returncode
        return f"the program ended with status {status}: {self._last_words or 'it gave no reason'}"

    # The SDK calls the next two, each time in a new task. Awaiting before the queue would change their order.

    async def session_update(self, session_id: str, update: object, **meta: object) -> None:
        if inbox := self.inboxes.get(session_id):
            inbox.put_nowait(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **meta: object
    ) -> schema.RequestPermissionResponse:
        request = PermissionRequest(tool_call, options, asyncio.get_running_loop().create_future())
        if inbox := self.inboxes.get(session_id):
            inbox.put_nowait(request)
            if (option := await request.choice) is not None:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def _start(self) -> schema.InitializeResponse:
        try:
            await self._spawn()
            async with self.setting_up():
                client = schema.Implementation(name="draftwire", version=version("draftwire"))
                greeting = await self.agent.initialize(protocol_version=PROTOCOL_VERSION, client_info=client)
            if greeting.protocol_version != PROTOCOL_VERSION:
                raise AgentFault("malformed", f"it speaks ACP {greeting.protocol_version}, not {PROTOCOL_VERSION}")
        except Exception:
            await self._end()
            raise
        return greeting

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
                # One line may hold a whole file in base64.
                limit=2 * MAX_FILE_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise AgentFault("unreachable", f"it cannot be started in {settings.cwd}: {error.strerror}") from None
        log.info("agent started", agent=self._name, pid=process.pid)
        self.tasks.spawn(self._log_errors(cast(asyncio.StreamReader, process.stderr)))
        self._connection = acp.connect_to_agent(cast(acp.Client, self), process.stdin, process.stdout)

    async def _log_errors(self, stderr: asyncio.StreamReader) -> None:
        while True:
            # A line that is too long is dropped, and reading goes on.
            with suppress(ValueError):
                if not (line := await stderr.readline()):
                    return
                if text := line.decode(errors="replace").strip():
                    self._last_words = text
                    log.info("agent stderr", agent=self._name, line=text)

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


def fault_of(error: acp.RequestError) -> AgentFault:
    kind: FaultKind = "unauthorised" if error.code == AUTH_REQUIRED else "failed"
    return AgentFault(kind, f"error {error.code}: {error} {error.data or ''}".strip())
