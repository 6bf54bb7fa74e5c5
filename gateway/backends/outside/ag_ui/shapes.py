"""The parts of AG-UI's events that a thread keeps. One of the wrong shape would fail every later question too."""

from pydantic import BaseModel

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
    messageId: Id = None
    parentMessageId: Id = None
    toolCallId: Id = None
    toolCallName: str | None = None
    messages: list[_Message] | None = None
    outcome: _Outcome | None = None
