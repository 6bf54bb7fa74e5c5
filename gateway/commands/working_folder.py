"""The commands that send from the folder that an ACP agent works in: `/get` and `/diff`."""

import asyncio
from dataclasses import replace
from pathlib import Path

from channels.files import File
from channels.markup.page import Segment
from config.language import sentence, tr
from gateway import notices
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.job import Command, Notice
from gateway.quoting import one_line
from gateway.settings import TurnSettings
from gateway.store.blobs import Blobs
from gateway.tasks import in_thread
from gateway.tools.errors import ToolError
from gateway.tools.working_folder.changes import changes_in
from gateway.tools.working_folder.files import read_named
from gateway.turn.outgoing import store_outgoing

MAX_SHOWN_BYTES = 3000
"""A longer diff comes as a file."""
LEFT_OUT = sentence("Files left out as secret, links, too large or too many: {count}.")
_PATH = rf"{WORD}|.*[./]\w.*"
"""One with spaces must look like a path, so that "!get me a taxi" stays an ordinary message."""


class WorkingFolderCommands:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._one_at_a_time = asyncio.Lock()
        """Each holds whole files in memory."""

    @ChatCommand("get", sentence("Send a file from the agent's folder"), _PATH, repeats=True, agent_type="acp")
    async def get(self, command: Command, settings: TurnSettings) -> Answer:
        try:
            folder = _folder(settings)
            if not command.argument:
                return tr("Add the file's path, starting from the agent's folder.")
            async with self._one_at_a_time:
                file = await in_thread(read_named, folder, command.argument.strip("`\"'“”"))
                return await self._with_file(command, file, one_line(file.name))
        except ToolError as error:
            return str(error)

    @ChatCommand("diff", sentence("Show the changes in the agent's folder"), agent_type="acp")
    async def diff(self, command: Command, settings: TurnSettings) -> Answer:
        try:
            async with self._one_at_a_time:
                diff, left_out = await in_thread(changes_in, _folder(settings))
                notes = [tr(LEFT_OUT, count=left_out)] if left_out else []
                if len(diff) > MAX_SHOWN_BYTES:
                    title = tr("The changes since the last commit:")
                    return await self._with_file(command, File("changes.diff", diff, "text/plain"), title, *notes)
        except ToolError as error:
            return str(error)
        if not diff:
            return notes[0] if notes else tr("Nothing has changed since the last commit.")
        return _answer(command, Segment("code", diff.decode(errors="replace")), *notes)

    async def _with_file(self, command: Command, file: File, *parts: str) -> Notice:
        return replace(_answer(command, *parts), files=(await store_outgoing(self._blobs, command, file, ()),))


def _folder(settings: TurnSettings) -> Path:
    if not settings.agent.cwd:
        raise ToolError(tr("The agent that answers here has no folder."))
    if not settings.may_use_agent:
        raise ToolError(tr(notices.AGENT_NOT_THEIRS))
    return settings.agent.cwd


def _answer(command: Command, *parts: str | Segment) -> Notice:
    notice = command.as_notice(*parts, topic=command.key)
    return replace(notice, outcome="answered", cause="", command=command.message.text)
