"""Gives each conversation a session in the agent's process, and starts that again when it has died."""

from typing import Any

import structlog
from acp import schema

from channels.files import File
from config.language import sentence, tr
from config.schema.agents import AgentSettings
from gateway.backends.outside.acp.process import Process
from gateway.backends.outside.acp.prompt import Prompt
from gateway.backends.outside.call import AgentCall
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import in_base64
from gateway.tasks import Tasks

SESSION_LOST = sentence("The agent could not restore this conversation, so it has begun a new one.")
log = structlog.get_logger()


class Client:
    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name, self.settings = name, settings
        self._process: Process | None = None
        self._closing = Tasks()

    async def describe(self) -> str:
        """Agents check their sign-in when a session is opened, so this opens one."""
        process, _ = await self._running()
        await self._new_session(process)
        info = (await process.started()).agent_info
        return f"{f'{info.name} {info.version}' if info else self.settings.command} starts and opens a session"

    async def accepts(self, media_type: str) -> bool:
        """An agent that takes embedded files need not understand them, so it is given a document's text instead."""
        return False

    async def answer(self, call: AgentCall) -> None:
        process, capabilities = await self._running()
        if call.session.id and not await self._restore(process, call.session.id, capabilities):
            call.output.note(tr(SESSION_LOST))
            call.session.id = ""
        if not call.session.id:
            call.session.id = await self._new_session(process)
        process.open_sessions.add(call.session.id)
        takes_images = bool(capabilities.prompt_capabilities and capabilities.prompt_capabilities.image)
        async with call.files(lambda media_type: takes_images and media_type.startswith("image/")) as images:
            await call.hand_over()
            text = schema.TextContentBlock(type="text", text=call.question)
            prompt = Prompt(process, call, [text, *map(_image, images)])
        try:
            await prompt.follow(self.settings.idle_timeout_s)
        finally:
            if not await prompt.end():
                self._give_up_on(process, call)

    async def rejoin(self, call: AgentCall) -> None:
        raise AgentFault("interrupted", "a prompt ends with the agent's process")

    async def close(self) -> None:
        await self._closing.close()
        if self._process:
            await self._process.close()

    async def _running(self) -> tuple[Process, schema.AgentCapabilities]:
        if self._process and self._process.is_dead:
            self._retire(self._process)
        process = self._process = self._process or Process(self.name, self.settings)
        return process, (await process.started()).agent_capabilities or schema.AgentCapabilities()

    def _retire(self, process: Process) -> None:
        if self._process is process:
            self._process = None
            self._closing.spawn(process.close())

    def _give_up_on(self, process: Process, call: AgentCall) -> None:
        """Updates name no prompt, so a session whose prompt may still be running cannot take another."""
        log.warning("the agent did not confirm a cancellation", agent=self.name)
        if process.inboxes:
            # Other conversations are being answered, so only this one's session is given up.
            call.session.id = ""
            call.output.note(
                tr("The agent did not stop in time, so the next message begins a new conversation with it.")
            )
        else:
            self._retire(process)

    async def _new_session(self, process: Process) -> str:
        async with process.setting_up():
            return (await process.agent.new_session(cwd=str(self.settings.cwd), mcp_servers=[])).session_id

    async def _restore(self, process: Process, session: str, capabilities: schema.AgentCapabilities) -> bool:
        """Loading replays the history as updates. They are dropped, because the session has no inbox yet."""
        if session in process.open_sessions:
            return True
        can_resume = capabilities.session_capabilities and capabilities.session_capabilities.resume is not None
        if not can_resume and not capabilities.load_session:
            return False
        restore: Any = process.agent.resume_session if can_resume else process.agent.load_session
        try:
            async with process.setting_up():
                await restore(session_id=session, cwd=str(self.settings.cwd), mcp_servers=[])
        except AgentFault as fault:
            if fault.kind != "failed":
                raise
            log.warning("the agent's session was not restored", agent=self.name, cause=str(fault))
            return False
        return True


def _image(file: File) -> schema.ImageContentBlock:
    return schema.ImageContentBlock(type="image", data=in_base64(file), mime_type=file.media_type)
