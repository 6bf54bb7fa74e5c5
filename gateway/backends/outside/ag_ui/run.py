"""Reads the events of one AG-UI run into the output and the thread. No I/O."""

from uuid import uuid4

import jsonpatch
import structlog
from pydantic import BaseModel

from config.payloads import Json
from gateway.backends.outside.ag_ui.interrupts import from_custom_event
from gateway.backends.outside.ag_ui.thread import Thread
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import MAX_CHARS, Output

log = structlog.get_logger()
Id = str | int | None


class _Function(BaseModel):
    name: str
    arguments: str | None = None


class _Call(BaseModel):
    id: Id
    function: _Function


class _Message(BaseModel):
    id: Id
    role: str | None
    toolCallId: Id = None
    toolCalls: list[_Call] | None = None


class _Schema(BaseModel):
    properties: dict[str, dict[str, object]] | None = None


class _Interrupt(BaseModel):
    toolCallId: Id = None
    responseSchema: _Schema | None = None


class _Outcome(BaseModel):
    interrupts: list[_Interrupt] | None = None


class KeptParts(BaseModel):
    """The parts of an event that a thread keeps. One of the wrong shape would fail every later question too."""

    messageId: Id = None
    parentMessageId: Id = None
    toolCallId: Id = None
    toolCallName: str | None = None
    messages: list[_Message] | None = None
    outcome: _Outcome | None = None


class Run:
    def __init__(self, thread: Thread, output: Output) -> None:
        self.is_finished = False
        self._thread = thread
        self._output = output
        self._known = {message["id"] for message in thread.messages}
        self._shown_before = [message.get("content") for message in thread.latest_answers()]
        # The `_CHUNK` events name their message or their call only once.
        self._message_id = self._call_id = ""
        self._not_for_the_chat: set[str] = set()

    def read(self, event: Json) -> None:
        if "type" not in event and event.get("error"):
            raise AgentFault("failed", event["error"])
        if str(event["type"]).startswith(("TOOL_CALL_", "MESSAGES_SNAPSHOT", "RUN_FINISHED")):
            KeptParts.model_validate(event)
        match event["type"]:
            case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                self._text(event)
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" | "THINKING_TEXT_MESSAGE_CONTENT":
                self._output.add_reasoning(event.get("delta") or "")
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                self._tool_call(event)
            case "TOOL_CALL_RESULT":
                result = {"role": "tool", "toolCallId": event["toolCallId"], "content": event.get("content") or ""}
                self._thread.messages.append({"id": event.get("messageId") or str(uuid4())} | result)
                self._output.end_tool(event["toolCallId"])
                self._message_id = ""
            case "STATE_SNAPSHOT":
                self._thread.state = event["snapshot"]
            case "STATE_DELTA":
                self._patch_state(event["delta"])
            case "MESSAGES_SNAPSHOT":
                self._thread.replace_messages(event["messages"])
            case "CUSTOM" if event.get("name") == "on_interrupt":
                self._thread.interrupts = [from_custom_event(event.get("value"))]
            case "RUN_ERROR":
                raise AgentFault("failed", event.get("message"))
            case "RUN_FINISHED":
                self._finish(event.get("outcome") or {})

    def _text(self, event: Json) -> None:
        message_id = event.get("messageId") or self._message_id or str(uuid4())
        self._message_id = message_id
        if event.get("role") not in (None, "assistant") or event.get("subagentRunId"):
            self._not_for_the_chat.add(message_id)
        if (delta := event.get("delta")) and message_id not in self._not_for_the_chat:
            self._output.add_text(delta, message_id)
            self._known.add(message_id)
            message = self._thread.assistant_message(message_id)
            message["content"] = (message.get("content") or "") + delta

    def _tool_call(self, event: Json) -> None:
        call_id = self._call_id = event.get("toolCallId") or self._call_id
        call = self._thread.tool_call(call_id)
        if name := event.get("toolCallName"):
            self._output.start_tool(call_id, name)
            if not call:
                self._message_id = event.get("parentMessageId") or self._message_id or str(uuid4())
                message = self._thread.assistant_message(self._message_id)
                call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
                message["toolCalls"] = [*(message.get("toolCalls") or ()), call]
            elif event["type"] == "TOOL_CALL_START":
                # A run that resumes may report the call again from its start.
                call["function"]["arguments"] = ""
        if call:
            call["function"]["arguments"] += event.get("delta") or ""
            if len(call["function"]["arguments"]) > MAX_CHARS:
                raise AgentFault("too_large", f"a call's arguments have over {MAX_CHARS} characters")

    def _patch_state(self, patch: list[Json]) -> None:
        try:
            self._thread.state = jsonpatch.apply_patch(self._thread.state, patch)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
            log.warning("a change to the agent's state does not apply", error=type(error).__name__)

    def _finish(self, outcome: Json) -> None:
        self.is_finished = True
        # Some messages come only in a snapshot, where one that was streamed may have another id.
        for message in self._thread.latest_answers():
            text = message.get("content") or ""
            is_known = message["id"] in self._known or message["id"] in self._not_for_the_chat
            if not (is_known or text in self._shown_before or str(text).strip() in self._output.text):
                self._output.add_text(text, message["id"])
        if outcome.get("type") == "interrupt":
            self._thread.interrupts = [interrupt | {"id": str(interrupt["id"])} for interrupt in outcome["interrupts"]]
        elif outcome.get("type") == "cancelled":
            raise AgentFault("broke_off", "it cancelled the run")
