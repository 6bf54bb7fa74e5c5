"""Reads the updates of one ACP prompt into the output."""

import base64
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from acp import schema

from gateway.backends.outside.acp.tool_calls import KnownCall, ToolUpdate
from gateway.backends.outside.output import Output
from gateway.delivery.checklist import PlanStep


class Updates:
    def __init__(self, output: Output) -> None:
        self.running: dict[str, KnownCall] = {}
        self.finished: list[KnownCall] = []
        """Those that have yet to be recorded."""
        self._ended: set[str] = set()
        self._plan: list[PlanStep] = []
        self._output = output

    def move_to(self, output: Output) -> None:
        """Another turn shows the rest of the prompt."""
        self._output = output
        output.show_plan(self._plan)
        for call in self.running.values():
            output.start_tool(call.id, call.name)

    def read(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk):
            self._content(update.content, update.message_id)
        elif isinstance(update, schema.AgentThoughtChunk) and isinstance(update.content, schema.TextContentBlock):
            self._output.add_reasoning(update.content.text)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._tool(update)
        elif isinstance(update, schema.AgentPlanUpdate):
            self._plan = [PlanStep(entry.content, entry.status) for entry in update.entries]
            self._output.show_plan(self._plan)

    def remember(self, update: ToolUpdate) -> KnownCall:
        """An update or a request need not repeat what earlier ones have said."""
        call = self.running.get(update.tool_call_id) or KnownCall.first_seen_in(update)
        call = self.running[call.id] = call.updated(update)
        return call

    def end(self, call_id: str, *, failed: bool) -> None:
        if call := self.running.pop(call_id, None):
            self._output.end_tool(call_id, failed=failed)
            self._ended.add(call_id)
            self.finished.append(replace(call, status="failed" if failed else "completed"))

    def _tool(self, update: ToolUpdate) -> None:
        # Some agents add to a call after its end.
        if update.tool_call_id in self._ended and not isinstance(update, schema.ToolCallStart):
            return
        call = self.remember(update)
        self._output.start_tool(call.id, call.name)
        if update.title and update.title != call.name:
            self._output.update_tool(call.id, update.title)
        if update.status in ("completed", "failed"):
            self.end(call.id, failed=update.status == "failed")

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
