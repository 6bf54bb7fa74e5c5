"""Gives each conversation a session in the agent's process, and starts that again when it has died."""

import asyncio
import contextvars
import re
from contextlib import suppress
from typing import NamedTuple

import structlog

from channels.files import File
from config.language import sentence, tr
from config.payloads import MALFORMED, Json
from config.redaction import add_secrets
from config.schema.agents import AgentSettings
from gateway.agent.agent import HandedOver
from gateway.backends.outside.acp import sessions
from gateway.backends.outside.acp.process import Process, SessionGone
from gateway.backends.outside.acp.prompt import Prompt
from gateway.backends.outside.acp.session import Session
from gateway.backends.outside.call import AgentCall, Offers
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import in_base64
from gateway.byte_budget import MemoryBudget
from gateway.tasks import Tasks, in_thread, keep_running, wait_at_most
from gateway.tools.working_folder.files import secrets_in

SESSION_LOST = sentence("The agent could not restore this conversation, so it has begun a new one.")
TAKE_OVER_S = 60.0
"""How long a steered prompt runs on with no turn. The follow-up may have a recording to be transcribed first."""
COMMANDS_WAIT_S = 3.0
"""An agent lists its commands a moment after it has opened the session."""
SWEEP_INTERVAL_S = 30.0
_COMMAND = re.compile(r"[/!]([\w:.$-]+)(\s.*)?", re.DOTALL)
log = structlog.get_logger()


class _Steered(NamedTuple):
    """A prompt that its turn has let go of."""

    prompt: Prompt
    expiry: asyncio.TimerHandle


class Client:
    def __init__(self, name: str, settings: AgentSettings, memory: MemoryBudget) -> None:
        self.name = name
        self.settings = settings
        self._memory = memory
        self._process: Process | None = None
        self._offers: Offers | None = None
        self._steered: dict[str, _Steered] = {}
        """By conversation."""
        self._abandoned: dict[str, asyncio.Task[None]] = {}
        """By conversation, the cancellation of a prompt that nobody took over."""
        self._tasks = Tasks()
        self._sweep_now = asyncio.Event()
        contextvars.Context().run(self._tasks.spawn, keep_running("idle sessions", self._close_idle_sessions))

    async def describe(self) -> str:
        """Agents check their sign-in when a session is opened, so this opens one."""
        mode = (await self.offers("")).mode.current
        info = (await self._running()).greeting.agent_info
        program = f"{info.name} {info.version}" if info else self.settings.command
        return f"{program} starts and opens a session" + (f" in the mode {mode}" if mode else "")

    async def accepts(self, media_type: str) -> bool:
        """An agent that takes embedded files need not understand them, so it is given a document's text instead."""
        return False

    async def can_be_steered(self) -> bool:
        return (await self._running()).takes_steering

    async def offers(self, session_id: str) -> Offers:
        if not self._offers:
            process = await self._running()
            try:
                await sessions.close(process, await self._create(process))
            except MALFORMED as error:
                raise AgentFault("malformed", f"{type(error).__name__}: {error}") from None
        assert self._offers
        if session := self._open_session(session_id):
            return self._offers._replace(mode=session.choices["mode"], model=session.choices["model"])
        return self._offers

    async def choose_mode(self, session_id: str, mode: str) -> None:
        if self._process and (session := self._open_session(session_id)):
            with suppress(SessionGone):
                await sessions.choose(self._process, session, "mode", mode)

    async def answer(self, call: AgentCall) -> None:
        # The agent can read its folder's `.env` files, and repeat them in an answer, a diff or a tool's result.
        with suppress(OSError):
            assert self.settings.cwd
            add_secrets(await in_thread(secrets_in, self.settings.cwd))
        if not await self._join_steered_prompt(call):
            try:
                await self._ask(call)
            except _NotTaken:
                await self._ask(call)

    async def rejoin(self, call: AgentCall) -> None:
        raise AgentFault("interrupted", "a prompt ends with the agent's process")

    def abandon(self, conversation: str) -> None:
        if steered := self._steered.pop(conversation, None):
            steered.expiry.cancel()
            task = self._abandoned[conversation] = self._tasks.spawn(self._end(steered.prompt, None))
            task.add_done_callback(lambda _: self._abandoned.pop(conversation, None))

    async def close(self) -> None:
        for conversation in list(self._steered):
            self.abandon(conversation)
        await self._tasks.close()
        if self._process:
            await self._process.close()

    # One question

    async def _join_steered_prompt(self, call: AgentCall) -> bool:
        """Gives whether that has answered the question. One that comes too late waits for the prompt's end."""
        steered = self._steered.get(call.conversation)
        if not steered or (steered.prompt.session.id, steered.prompt.asker) != (call.session.id, call.asker["user_id"]):
            self.abandon(call.conversation)
            if cancelling := self._abandoned.get(call.conversation):
                await asyncio.wait([cancelling])
            return False
        del self._steered[call.conversation]
        steered.expiry.cancel()
        prompt, is_taken = steered.prompt, False
        prompt.take_over(call)
        try:
            if not await _command_in(call, prompt.session):
                is_taken = await prompt.steer(await _handed_over(call, prompt.process, call.question))
                if not is_taken:
                    await call.take_back()
            log.info("follow-up taken" if is_taken else "follow-up waits for the prompt's end", agent=self.name)
        except BaseException:
            await self._end(prompt, call)
            raise
        with sessions.using(prompt.session):
            await self._follow(prompt, call, may_hand_over=is_taken)
        return is_taken

    async def _ask(self, call: AgentCall) -> None:
        process = await self._running()
        session, prompt = await self._session_of(call, process), None
        with sessions.using(session):
            session.conversation = call.conversation
            self._sweep_now.set()
            try:
                await self._apply_choices(call, process, session)
                # An agent recognises a command only at the very start, where the sender's name would stand.
                if (command := await _command_in(call, session)) and not await call.may_run(command):
                    return
                prompt = Prompt(process, session, call, await _handed_over(call, process, command or call.question))
                await self._follow(prompt, call, may_hand_over=process.takes_steering)
            except SessionGone as fault:
                session.is_open = False
                if prompt and prompt.has_begun:
                    raise
                raise _NotTaken("failed", fault) from None

    async def _follow(self, prompt: Prompt, call: AgentCall, *, may_hand_over: bool) -> None:
        try:
            await prompt.follow(self.settings.idle_timeout_s, may_hand_over=may_hand_over)
        except HandedOver:
            expiry = asyncio.get_running_loop().call_later(TAKE_OVER_S, self.abandon, call.conversation)
            self._steered[call.conversation] = _Steered(prompt, expiry)
            raise
        except BaseException:
            await self._end(prompt, call)
            raise
        await self._end(prompt, call)
        # Approving a plan takes the agent out of that mode, and the next question must not put it back.
        if call.session.mode == sessions.PLAN_MODE and prompt.session.choices["mode"].current in sessions.ASKING_MODES:
            await call.forget_mode()

    async def _end(self, prompt: Prompt, call: AgentCall | None) -> None:
        """Updates name no prompt, so a session whose prompt may still be running cannot take another."""
        is_confirmed = await prompt.end()
        if call:
            _charge(call, prompt.session)
        if prompt.process.is_dead:
            self._retire(prompt.process)
        if is_confirmed:
            return
        log.warning("the agent did not confirm a cancellation", agent=self.name)
        if prompt.process.may_be_replaced or not call:
            self._retire(prompt.process)
        else:
            # Other conversations are being answered, so only this one's session is given up.
            call.session.id = ""
            call.output.note(
                tr("The agent did not stop in time, so the next message begins a new conversation with it.")
            )

    # Its session

    async def _session_of(self, call: AgentCall, process: Process) -> Session:
        if call.session.id:
            with sessions.using(process.session(call.session.id)) as session:
                if await sessions.restore(process, session):
                    return session
            call.output.note(tr(SESSION_LOST))
        session = await self._create(process)
        call.session.begin(session.id, call.words)
        call.session.state["first_mode"] = session.choices["mode"].current
        return session

    async def _create(self, process: Process) -> Session:
        session = await sessions.create(process)
        modes = session.choices["mode"]
        first = sessions.starting_mode(self.settings, modes)
        asking = (*sessions.ASKING_MODES, sessions.PLAN_MODE, first)
        self._offers = Offers(modes._replace(current=first), session.choices["model"], asking)
        return session

    async def _apply_choices(self, call: AgentCall, process: Process, session: Session) -> None:
        """Before each prompt, so that a mode into which the agent has gone by itself does not last."""
        await sessions.choose(process, session, "model", call.model)
        modes = session.choices["mode"]
        # A restored session's mode may be one that somebody chose.
        first = modes._replace(current=call.session.state.get("first_mode", modes.current))
        chosen = call.session.mode if call.session.mode in modes.offered else ""
        await sessions.choose(process, session, "mode", chosen or sessions.starting_mode(self.settings, first))

    def _open_session(self, session_id: str) -> Session | None:
        session = self._process.sessions.get(session_id) if self._process and not self._process.is_dead else None
        return session if session and session.is_open else None

    # The process

    async def _running(self) -> Process:
        if self._process and self._process.is_dead:
            self._retire(self._process)
        process = self._process = self._process or Process(self.name, self.settings, self._memory)
        await process.started()
        return process

    def _retire(self, process: Process) -> None:
        if self._process is process:
            self._process = None
            self._tasks.spawn(process.close())

    async def _close_idle_sessions(self) -> None:
        idle_s = self.settings.idle_session_s
        while True:
            await wait_at_most(self._sweep_now, min(SWEEP_INTERVAL_S, idle_s))
            self._sweep_now.clear()
            if not (process := self._process) or process.is_dead or not process.sessions:
                continue
            overdue = sessions.overdue(process, idle_s)
            if len(overdue) == len(process.sessions) and not (process.closes_sessions or process.open_requests):
                # The only way to close this agent's sessions is to end it.
                self._retire(process)
            elif overdue := [each for each in overdue if process.closes_sessions or not each.is_open]:
                for session in overdue:
                    await sessions.close(process, session)
            if overdue:
                log.info("idle sessions closed", agent=self.name, count=len(overdue))


class _NotTaken(AgentFault):
    """The agent had dropped the session and has done nothing, so the question may be sent again."""


async def _command_in(call: AgentCall, session: Session) -> str:
    """The question as one of the agent's own commands, if it is one. A hook's text may be anybody's, so it is none."""
    if not call.is_from_person or not (found := _COMMAND.fullmatch(call.words)):
        return ""
    await wait_at_most(session.has_listed_commands, COMMANDS_WAIT_S)
    return f"/{found[1]}{found[2] or ''}" if found[1] in session.commands else ""


async def _handed_over(call: AgentCall, process: Process, text: str) -> list[Json]:
    """Marks the question as sent, and gives its content."""
    takes = process.capabilities.prompt_capabilities
    async with call.files(lambda media_type: bool(takes and takes.image) and media_type.startswith("image/")) as images:
        await call.hand_over()
        return [{"type": "text", "text": text}, *map(_image, images)]


def _charge(call: AgentCall, session: Session) -> None:
    """An agent reports a session's total. Some count on after it is restored, and some start again."""
    if (total := session.cost_usd) is not None:
        charged = call.session.state.get("cost_usd", 0.0)
        call.cost_usd = (call.cost_usd or 0.0) + (total - charged if total >= charged else total)
        call.session.state["cost_usd"] = total


def _image(file: File) -> Json:
    return {"type": "image", "data": in_base64(file), "mimeType": file.media_type}
