"""Reads the updates of one ACP prompt into the output."""

import base64
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from acp import schema

from config.language import sentence, tr
from gateway.backends.outside.output import Output
from providers.messages import ToolCall

PLAN = sentence("the plan")
ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class Updates:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._calls: dict[str, ToolCall] = {}

    def read(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk):
            self._content(update.content, update.message_id)
        elif isinstance(update, schema.AgentThoughtChunk) and isinstance(update.content, schema.TextContentBlock):
            self._output.add_reasoning(update.content.text)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._tool(update)
        elif isinstance(update, schema.AgentPlanUpdate):
            self._plan(update.entries)

    def call_for(self, request: schema.ToolCallUpdate) -> ToolCall:
        """What a person is asked to approve. A request need not repeat what earlier updates have said."""
        call = self._remember(request)
        arguments = dict(call.arguments)
        for part in request.content or ():
            if isinstance(part, schema.FileEditToolCallContent) and not call.arguments:
                arguments[part.path] = part.new_text
        if request.title and request.title != call.name and request.title not in arguments.values():
            arguments = {"title": request.title} | arguments
        return ToolCall(call.id, call.name, arguments)

    def _remember(self, update: ToolUpdate) -> ToolCall:
        """A call keeps the name that it was first given, because its later titles describe its arguments."""
        known = self._calls.get(update.tool_call_id)
        name = known.name if known else update.name or update.title or update.kind or "a tool"
        arguments = known.arguments if known else {}
        if update.raw_input:
            arguments = update.raw_input if isinstance(update.raw_input, dict) else {"input": update.raw_input}
        call = self._calls[update.tool_call_id] = ToolCall(update.tool_call_id, name, arguments)
        return call

    def _tool(self, update: ToolUpdate) -> None:
        call = self._remember(update)
        self._output.start_tool(call.id, call.name)
        if update.title and update.title != call.name:
            self._output.update_tool(call.id, update.title)
        if update.status in ("completed", "failed"):
            self._output.end_tool(call.id, failed=update.status == "failed")
            del self._calls[call.id]

    def _plan(self, entries: list[schema.PlanEntry]) -> None:
        unfinished = [(number, entry) for number, entry in enumerate(entries, 1) if entry.status != "completed"]
        if not unfinished:
            self._output.end_tool(tr(PLAN))
            return
        number, entry = next((each for each in unfinished if each[1].status == "in_progress"), unfinished[0])
        self._output.show_progress(
            tr(PLAN), tr("step {number} of {total}: {step}", number=number, total=len(entries), step=entry.content)
        )

    def _content(self, block: object, message_id: str | None) -> None:
        output = self._output
        if isinstance(block, schema.TextContentBlock):
            output.add_text(block.text, message_id)
        elif isinstance(block, schema.ImageContentBlock | schema.AudioContentBlock):
            output.add_file(None, base64.b64decode(block.data), block.mime_type)
        elif isinstance(block, schema.ResourceContentBlock):
            # The address is the agent's choice, so it is shown and never opened.
            output.add_text(f" {block.uri} ", message_id)
        elif isinstance(block, schema.EmbeddedResourceContentBlock):
            resource = block.resource
            name = PurePosixPath(unquote(urlsplit(resource.uri).path)).name
            if isinstance(resource, schema.TextResourceContents):
                output.add_file(name, resource.text, resource.mime_type)
            else:
                output.add_file(name, base64.b64decode(resource.blob), resource.mime_type)
