"""What a turn needs from whatever answers it, and what it gives that in return."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from gateway.agent.events import (
    AgentEvent,
)
from gateway.delivery.checklist import PlanStep
from gateway.job import Question
from gateway.settings import TurnSettings
from gateway.store.connections import Account, Connected
from gateway.store.records import Conversation
from gateway.tools.built_in.chat import ChatContext
from gateway.tools.gate import Approval
from gateway.turn.recorder import Recorder
from gateway.usage.estimates import BYTES_PER_TOKEN
from gateway.usage.meter import Meter
from providers.builder import BeginRest
from providers.messages import AssistantMessage, ToolCall

Emit = Callable[[AgentEvent], Awaitable[None] | None]
"""If it gives something to await, the event is being stored, and the backend must not go on before that is done."""


FILE_COPIES = 4
"""A file is in memory about this many times over while it is sent: in base64, and in the request's body."""


def room_for_documents(history_tokens: int) -> int:
    """In characters. A quarter of the history is left for the talk about the documents."""
    return history_tokens * BYTES_PER_TOKEN * 3 // 4


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnContext(ChatContext):
    """What backends and tools are told about this turn. A user's tool is promised only the fields of `ToolContext`."""

    may_be_silent: bool = False
    """Nobody addressed the bot, so the model may choose to say nothing."""
    meter: Meter
    approve: Callable[[ToolCall], Awaitable[Approval]]
    confirm: Callable[[ToolCall, bool], Awaitable[Approval]]
    consent: Callable[[ToolCall, bool], Awaitable[Approval]]
    sign_in: Callable[[Account, tuple[str, ...], Connected | None], Awaitable[bool]]
    begin_rest: BeginRest
    show_plan: Callable[[Sequence[PlanStep]], None]
    has_follow_up: Callable[[], bool]
    """Whether a message waits to steer this turn. A backend then raises `HandedOver` where it loses no work."""


class Backend(Protocol):
    """It is made for one turn, so a reload never changes it midway."""

    streams: bool
    takes_images: bool
    inline_thinking: bool
    """Its text may hold reasoning in tags."""
    max_document_chars: int
    """How much text the files of one question may bring."""

    async def can_be_steered(self) -> bool:
        """Whether it heeds `TurnContext.has_follow_up`."""

    async def takes_as_is(self, media_type: str) -> bool:
        """Whether it wants such a document itself, in place of the text that can be read from it."""

    async def answer(self, context: TurnContext, recorder: Recorder, emit: Emit) -> None:
        """Answers the question in `recorder.record`, going on from whatever an earlier attempt recorded there.

        A failure is an assistant message whose `stop_reason` is `error`. A stop cancels this call.
        """

    def ending(self, last: AssistantMessage, *, has_answer: bool, command_prefix: str) -> str | None:
        """What the person must be told about how its last message ended, if anything."""

    def after_turn(self, context: TurnContext, recorder: Recorder) -> None:
        """Is told that the turn has joined the history."""


OpenBackend = Callable[[Question, TurnSettings, Conversation], AbstractAsyncContextManager[Backend]]
"""Gives the backend that the turn's agent names, and keeps its connections open for the block."""
