"""One `session/prompt`, from when it is sent until the agent says why it stopped."""

import asyncio
from contextlib import suppress
from typing import Any

import acp
from acp import schema

from gateway.backends.outside.acp.process import PermissionRequest, Process, fault_of
from gateway.backends.outside.acp.updates import Updates
from gateway.backends.outside.call import AgentCall
from gateway.backends.outside.faults import AgentFault
from gateway.tasks import Tasks
from providers.messages import Usage

CANCEL_TIMEOUT_S = 3.0
_WAKE = object()
"""Put into the inbox when the prompt has ended, or a request for permission has been decided."""


class Prompt:
    def __init__(self, process: Process, call: AgentCall, blocks: list[Any]) -> None:
        self._process, self._call, self._session = process, call, call.session.id
        self._updates = Updates(call.output)
        # `follow` empties it in every pass of the event loop, so it never holds more than one read of the pipe.
        self._inbox = process.inboxes[self._session] = asyncio.Queue[Any]()
        self._requests: list[PermissionRequest] = []
        self._asking = Tasks()
        self._result = asyncio.create_task(process.agent.prompt(session_id=self._session, prompt=blocks))
        self._result.add_done_callback(lambda _: self._inbox.put_nowait(_WAKE))

    async def follow(self, idle_timeout_s: float) -> None:
        while not self._result.done() or not self._inbox.empty():
            waits_for_a_person = any(not request.choice.done() for request in self._requests)
            try:
                async with asyncio.timeout(None if waits_for_a_person else idle_timeout_s):
                    item = await self._inbox.get()
            except TimeoutError:
                raise AgentFault("silent", f"silent for {idle_timeout_s:g} s (idle_timeout_s)") from None
            if isinstance(item, PermissionRequest):
                self._requests.append(item)
                self._asking.spawn(self._ask(item))
            else:
                self._updates.read(item)
        await self._read_result()

    async def end(self) -> bool:
        """Cancels the prompt if it is still running. False if the agent does not confirm that."""
        del self._process.inboxes[self._session]
        try:
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(CANCEL_TIMEOUT_S):
                    if not self._result.done():
                        await self._process.agent.cancel(session_id=self._session)
                    self._withdraw_requests()
                    await asyncio.wait([self._result])
            return self._result.done()
        finally:
            self._withdraw_requests()
            if not self._result.cancel():
                self._result.exception()
            await self._asking.close()

    def _withdraw_requests(self) -> None:
        unread = [self._inbox.get_nowait() for _ in range(self._inbox.qsize())]
        for request in (*self._requests, *unread):
            if isinstance(request, PermissionRequest) and not request.choice.done():
                request.choice.set_result(None)

    async def _ask(self, request: PermissionRequest) -> None:
        option = None
        try:
            [granted] = await self._call.approve([self._updates.call_for(request.tool_call)])
            # The agent would apply `allow_always` to everyone, so lasting grants are left to the gateway.
            wanted = "allow_once" if granted else "reject_once"
            option = next((option.option_id for option in request.options if option.kind == wanted), None)
        finally:
            if not request.choice.done():
                request.choice.set_result(option)
            self._inbox.put_nowait(_WAKE)

    async def _read_result(self) -> None:
        try:
            result: schema.PromptResponse = self._result.result()
        except ConnectionError:
            raise AgentFault("broke_off", await self._process.cause_of_end()) from None
        except acp.RequestError as error:
            raise fault_of(error) from None
        if result.usage:
            self._call.usage = Usage(result.usage.input_tokens, result.usage.output_tokens)
        if result.stop_reason == "refusal":
            raise AgentFault("declined", "it stopped with the reason `refusal`")
        if result.stop_reason in ("max_tokens", "max_turn_requests"):
            self._call.stop_reason = "length"
