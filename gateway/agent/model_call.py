"""Getting one assistant message from the model, however many attempts that takes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import structlog

from gateway import faults
from gateway.agent.events import (
    MessageEnd,
    MessageStart,
    MessageUpdate,
)
from gateway.agent.run import AgentRun
from providers.base import Provider
from providers.builder import BeginRest
from providers.http.failover import with_failover
from providers.inline.reasoning import split_reasoning
from providers.inline.tool_calls import is_json_call, without_tagged_calls
from providers.messages import AssistantMessage, Message, ToolSpec
from providers.stream import MessageStream

_ABOUT_ONE_QUESTION = ("context_overflow", "refusal", "too_large")
log = structlog.get_logger()


@dataclass(slots=True)
class ModelCall:
    run: AgentRun
    messages: list[Message]
    system_prompt: str
    tools: Sequence[ToolSpec]
    begin_rest: BeginRest | None = None
    _started: bool = False
    _stream: MessageStream | None = None
    _closing: asyncio.Task[None] | None = None

    async def get(self, providers: Sequence[Provider]) -> AssistantMessage:
        """The message's `message_start` has been emitted on return; its `message_end` is left to the caller."""
        run = self.run
        if not run.signal.is_set():
            run.on_abort = self._hang_up
            with run.interruptible():
                message = await with_failover(providers, self._attempt, self._discard)
            run.on_abort = None
            if not run.signal.is_set():
                return self._checked_for_unparsed_calls(message)
        if not self._started:
            await run.emit(MessageStart(AssistantMessage()))
        return replace(await self._so_far(), stop_reason="aborted", error_message=None, error_kind=None)

    async def _attempt(self, provider: Provider) -> AssistantMessage:
        message = await self._ask(provider)
        if message.stop_reason == "error" and message.error_kind not in _ABOUT_ONE_QUESTION:
            faults.failed("provider", provider.name, message.error_message or "it gave no cause")
        elif message.stop_reason not in ("error", "aborted"):
            faults.worked("provider", provider.name)
        return message

    async def _ask(self, provider: Provider) -> AssistantMessage:
        emit = self.run.emit
        self._started = True
        await emit(MessageStart(AssistantMessage(), provider=provider))
        try:
            if not provider.supports_streaming:
                return await provider.chat(self.messages, system_prompt=self.system_prompt, tools=self.tools)
            self._stream = await provider.stream(self.messages, system_prompt=self.system_prompt, tools=self.tools)
            if self.begin_rest:
                self._stream.rest_when(self.begin_rest)
            async for event in self._stream:
                await emit(MessageUpdate(event))
            return await self._stream.result()
        except Exception as error:  # The built-in providers return their failures; someone's own may raise them.
            log.exception("provider raised")
            return replace(await self._so_far(), stop_reason="error", error_message=f"{type(error).__name__}: {error}")

    def _checked_for_unparsed_calls(self, message: AssistantMessage) -> AssistantMessage:
        if message.tool_calls:
            return message
        _, answer = split_reasoning(message.text, ended_normally=message.stop_reason == "stop")
        is_call = is_json_call(answer, [tool.name for tool in self.tools])
        if is_call or without_tagged_calls(answer)[1]:
            _warn_once_of_unparsed_calls(message.origin)
        return replace(message, is_unparsed_call=True) if is_call else message

    async def _discard(self, message: AssistantMessage) -> None:
        self._started = False
        self._stream = None
        await self.run.emit(MessageEnd(message, discarded=True))

    def _hang_up(self) -> None:
        if self._stream and not self.run.interrupted:
            self._closing = asyncio.create_task(self._stream.aclose())

    async def _so_far(self) -> AssistantMessage:
        if self._stream is None:
            return AssistantMessage()
        await (self._closing or self._stream.aclose())
        return await self._stream.result()


@lru_cache(maxsize=256)
def _warn_once_of_unparsed_calls(origin: str) -> None:
    log.warning(
        "the server is not parsing tool calls: the model wrote one as text, and it was not run",
        origin=origin,
        remedy="Start vLLM with --enable-auto-tool-choice and --tool-call-parser, or llama.cpp with --jinja, "
        "or choose a model that supports tools.",
    )
