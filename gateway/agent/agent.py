"""The loop: ask the model, run the tools that it calls, and ask again."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, Protocol

from gateway.agent.batch import INTERRUPTED, Batch
from gateway.agent.events import (
    Boundary,
    MessageEnd,
    ToolEnd,
    ToolStart,
)
from gateway.agent.model_call import ModelCall
from gateway.agent.run import AgentRun, Listener
from gateway.tools.context import ToolContext, current_context
from gateway.tools.gate import Gate, error_result
from gateway.tools.tool import Tool
from providers.base import Provider
from providers.builder import BeginRest
from providers.http.room import MakeRoom, making_room
from providers.messages import AssistantMessage, Message, TextContent, ToolCall, ToolResultMessage, UserMessage

CUT_SHORT = {"length": "reached the token limit", "error": "failed", "aborted": "was aborted"}


class ToolSource(Protocol):
    """Tools that may change during a run, as they do when a person signs in."""

    @property
    def tools(self) -> Sequence[Tool]: ...

    async def prepare(self, calls: Sequence[ToolCall]) -> dict[int, ToolResultMessage]:
        """Comes before any of these calls begins. Gives the results of those that it settles itself, by index."""


class HandedOver(Exception):
    """The run has ended between two calls to the model, because a follow-up is to go on from there."""


class Agent:
    def __init__(
        self,
        provider: Provider,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        system_prompt: str = "",
        messages: Iterable[Message] = (),
        fallback: Iterable[Provider] = (),
        gate: Gate | None = None,
        max_tool_rounds: int = 10,
        context: ToolContext | None = None,
        prepare: Callable[[list[Message]], Awaitable[list[Message]]] | None = None,
        begin_rest: BeginRest | None = None,
        make_room: MakeRoom | None = None,
        has_follow_up: Callable[[], bool] = lambda: False,
        source: ToolSource | None = None,
    ) -> None:
        """`prepare` is awaited for each model call, and turns `messages` into the messages that are sent.

        A `source` takes the place of `tools`.
        """
        self._prepare = prepare
        self._begin_rest = begin_rest
        self._make_room = make_room
        self._has_follow_up = has_follow_up
        self.messages = list(messages)
        self._providers = [provider, *fallback]
        self._context = context
        self._gate = gate or Gate()
        self._max_tool_rounds = max_tool_rounds
        self._listeners: dict[object, Listener] = {}
        self._run: AgentRun | None = None
        self._source = source
        self._own_prompt = system_prompt
        self._use(source.tools if source else tools)

    def _use(self, tools: Iterable[Tool | Callable[..., Any]]) -> None:
        self._tools: dict[str, Tool] = {}
        for given in tools:
            tool = given if isinstance(given, Tool) else Tool.from_function(given)
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"Two tools are named {tool.name!r}")
        instructions = dict.fromkeys(tool.instructions for tool in self._tools.values())
        self._system_prompt = "\n\n".join(filter(None, [self._own_prompt, *instructions]))

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Returns the function that unsubscribes."""
        subscription = object()

        def unsubscribe() -> None:
            self._listeners.pop(subscription, None)
            self._update_listeners()

        self._listeners[subscription] = listener
        self._update_listeners()
        return unsubscribe

    async def prompt(self, message: str | UserMessage) -> AssistantMessage:
        """Returns the run's last assistant message, whose `stop_reason` tells how it ended."""
        return await self._loop(UserMessage([TextContent(message)]) if isinstance(message, str) else message)

    async def resume(self, *, run_calls: bool = False) -> AssistantMessage:
        """Continues from the history with no new prompt. `run_calls` says that its last calls have not begun."""
        return await self._loop(None, run_calls)

    def abort(self) -> None:
        """Ends the current run, if there is one, and keeps the text so far."""
        if self._run:
            self._run.abort()

    async def _loop(self, prompt: UserMessage | None, run_calls: bool = False) -> AssistantMessage:
        if self._run:
            raise RuntimeError("The agent is already running: await that run, or abort it, first")
        run = self._run = AgentRun(tuple(self._listeners.values()))
        earlier_context = current_context.set(self._context or current_context.get())
        try:
            await run.emit(Boundary("agent_start"))
            await run.emit(Boundary("turn_start"))
            if run_calls and isinstance(last := self.messages[-1], AssistantMessage):
                await self._run_calls(run, last.tool_calls, None)
                if run.signal.is_set():
                    await run.emit(Boundary("turn_end"))
                    return last
            while unanswered := _first_unanswered(self.messages):
                position, call = unanswered
                await run.add(error_result(call, INTERRUPTED), self.messages, position)
            if prompt:
                await run.add(prompt, self.messages)
            while True:
                if self._has_follow_up():
                    await run.emit(Boundary("turn_end"))
                    raise HandedOver
                message, call_again = await self._round(run)
                await run.emit(Boundary("turn_end"))
                if not call_again or run.signal.is_set():
                    return message
                await run.emit(Boundary("turn_start"))
        finally:
            await run.emit(Boundary("agent_end"))
            self._run = None
            current_context.reset(earlier_context)
            run.raise_if_cancelled()

    async def _round(self, run: AgentRun) -> tuple[AssistantMessage, bool]:
        """Calls the model and runs its tools. Returns its message, and whether it must be called again."""
        if self._source:
            self._use(self._source.tools)
        specs = [tool.spec for tool in self._tools.values()]
        messages = await self._prepare(list(self.messages)) if self._prepare else list(self.messages)
        with making_room(self._make_room):
            message = await ModelCall(run, messages, self._system_prompt, specs, self._begin_rest).get(self._providers)
        self.messages.append(message)
        await run.emit(MessageEnd(message))
        if not message.tool_calls:
            return message, False
        refusal = self._refusal(message)
        await self._run_calls(run, message.tool_calls, refusal)
        return message, refusal is None

    async def _run_calls(self, run: AgentRun, calls: Sequence[ToolCall], refusal: str | None) -> None:
        settled: dict[int, ToolResultMessage] = {}
        if self._source and not refusal and not run.signal.is_set():
            with run.interruptible():
                settled = await self._source.prepare(calls)
            self._use(self._source.tools)
        for index, result in settled.items():
            await run.emit(ToolStart(calls[index]))
            await run.emit(ToolEnd(calls[index], result=result))
        others = [call for index, call in enumerate(calls) if index not in settled]
        results = iter(await Batch(run, others).execute(self._gate, self._tools, refusal))
        for index in range(len(calls)):
            await run.add(settled.get(index) or next(results), self.messages)

    def _refusal(self, message: AssistantMessage) -> str | None:
        """Returns the reason why none of the message's calls may run, or None if they may."""
        if message.stop_reason in CUT_SHORT:
            return f"The call did not run: the reply {CUT_SHORT[message.stop_reason]}."
        reply = takewhile(lambda earlier: not isinstance(earlier, UserMessage), reversed(self.messages))
        rounds = [each for each in reply if isinstance(each, AssistantMessage) and each.tool_calls]
        if len(rounds) > self._max_tool_rounds:
            return f"The call did not run: the limit of {self._max_tool_rounds} tool rounds was reached."
        return None

    def _update_listeners(self) -> None:
        if self._run:
            self._run.listeners = tuple(self._listeners.values())


def _first_unanswered(messages: list[Message]) -> tuple[int, ToolCall] | None:
    """Finds the first call that has no result, and the position in the history where its result belongs.

    Only the results right after a message are considered, because some providers reuse call ids in later messages.
    """
    waiting: list[ToolCall] = []
    for position, message in enumerate(messages):
        if isinstance(message, ToolResultMessage):
            waiting = [call for call in waiting if call.id != message.tool_call_id]
        elif waiting:
            return position, waiting[0]
        elif isinstance(message, AssistantMessage):
            waiting = message.tool_calls
    return (len(messages), waiting[0]) if waiting else None
