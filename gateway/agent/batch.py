"""Runs the tool calls of one message in parallel, and reports on them to the listeners one event at a time."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from functools import partial

import structlog

from gateway.agent.events import (
    ToolEnd,
    ToolStart,
    ToolUpdate,
)
from gateway.agent.run import AgentRun
from gateway.tools.gate import Gate, error_result
from gateway.tools.tool import Tool
from providers.messages import ToolCall, ToolResultMessage

log = structlog.get_logger()

INTERRUPTED = "The call was interrupted. It may or may not have taken effect."
MAX_WAITING_UPDATES = 1000
CLEANUP_WAIT_S = 0.05
"""How long an abort waits for cancelled tools to clean up. Slower ones finish in the background."""


class Batch:
    def __init__(self, run: AgentRun, calls: Sequence[ToolCall]) -> None:
        self._run = run
        self._calls = calls
        self._results: dict[int, ToolResultMessage] = {}
        self._tasks: list[asyncio.Task[ToolResultMessage]] = []
        self._reports: asyncio.Queue[tuple[int, str | None]] = asyncio.Queue(MAX_WAITING_UPDATES + len(calls))
        """Each item is a call's index with a progress text, or with None when the call has ended."""
        self._room = threading.Semaphore(MAX_WAITING_UPDATES)
        """Counts the updates in that queue together with those on their way to it from a tool's thread."""
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    async def execute(self, gate: Gate, tools: Mapping[str, Tool], refusal: str | None) -> list[ToolResultMessage]:
        """Returns one result for each call, in the model's order. If a refusal is given, it is every call's result."""
        for call in self._calls:
            await self._run.emit(ToolStart(call))
        if refusal or self._run.signal.is_set():
            for index, call in enumerate(self._calls):
                await self._end(index, error_result(call, refusal or "The call did not run: the reply was aborted."))
        else:
            # Every task starts now, and only running is capped, so that all requests for approval arrive together.
            capacity = asyncio.Semaphore(gate.max_parallel_calls)
            for index, call in enumerate(self._calls):
                on_update = partial(self._on_update, index)
                task = asyncio.create_task(gate.run(call, tools.get(call.name), on_update, capacity))
                task.add_done_callback(partial(self._on_done, index))
                self._tasks.append(task)
            await self._emit_reports()
        return [self._results[index] for index in range(len(self._calls))]

    async def _emit_reports(self) -> None:
        run = self._run
        run.on_abort = self._cancel
        with run.interruptible():
            while len(self._results) < len(self._calls):
                index, update = await self._reports.get()
                if update is None:
                    await self._end(index, self._outcome(index))
                    continue
                self._room.release()
                if index not in self._results:
                    await run.emit(ToolUpdate(self._calls[index], update=update))
        run.on_abort = None
        if unreported := [index for index in range(len(self._calls)) if index not in self._results]:
            self._cancel()
            with run.interruptible():
                await asyncio.wait(self._tasks, timeout=CLEANUP_WAIT_S)
            for index in unreported:
                await self._end(index, self._outcome(index))

    def _cancel(self) -> None:
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()

    def _on_update(self, index: int, update: str) -> None:
        if self._tasks[index].done() or not self._room.acquire(blocking=False):
            return
        if threading.get_ident() == self._thread:
            self._reports.put_nowait((index, update))
        else:
            self._loop.call_soon_threadsafe(self._reports.put_nowait, (index, update))

    def _on_done(self, index: int, task: object) -> None:
        self._reports.put_nowait((index, None))

    def _outcome(self, index: int) -> ToolResultMessage:
        task = self._tasks[index]
        if task.done() and not task.cancelled():
            if task.exception() is None:
                return task.result()
            log.error("tool gate failed", tool=self._calls[index].name, exc_info=task.exception())
        return error_result(self._calls[index], INTERRUPTED)

    async def _end(self, index: int, result: ToolResultMessage) -> None:
        self._results[index] = result
        await self._run.emit(ToolEnd(self._calls[index], result=result))
