"""One `session/prompt`, from when it is sent until the agent says why it stopped.

A prompt can outlast its turn. A turn that is steered lets go of it, and the follow-up's turn takes it over.
"""

import asyncio
import time
from contextlib import suppress

from acp import schema

from config.payloads import MALFORMED, Json
from gateway.agent.agent import HandedOver
from gateway.backends.outside.acp.process import Process
from gateway.backends.outside.acp.session import PermissionRequest, PromptQueue, Session, Stored
from gateway.backends.outside.acp.updates import Updates
from gateway.backends.outside.call import AgentCall
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import TOOL_TIMEOUT_S
from gateway.tasks import Tasks, in_thread, wait_at_most
from providers.messages import Usage

CANCEL_TIMEOUT_S = 3.0
FOLLOW_UP_POLL_S = 0.2


class Prompt:
    def __init__(self, process: Process, session: Session, call: AgentCall, blocks: list[Json]) -> None:
        self.process = process
        self.session = session
        self.asker = call.asker["user_id"]
        self.has_begun = False
        """The agent has said something about it."""
        self._call: AgentCall | None = call
        self._updates = Updates(call.output)
        self._inbox = PromptQueue()
        self._requests: list[PermissionRequest] = []
        self._asking = Tasks()
        self._is_counted = False
        session.inbox = self._inbox
        params = {"sessionId": session.id, "prompt": blocks}
        self._result = asyncio.create_task(process.request("session/prompt", params))
        self._result.add_done_callback(lambda _: self._inbox.changed.set())

    def take_over(self, call: AgentCall) -> None:
        self._call = call
        self._updates.move_to(call.output)

    async def steer(self, blocks: list[Json]) -> bool:
        """Gives whether the agent took the message. Otherwise it needs a prompt of its own."""
        if self._result.done():
            return False
        params = {"sessionId": self.session.id, "prompt": blocks}
        try:
            # Without this a late message would start work that is no prompt of ours, and whose end nobody tells us.
            meta = {"_meta": {"steering": {"idleBehavior": "promptRequired"}}}
            outcome = (await self.process.ask("_session/steering", params | meta)).get("outcome")
        except AgentFault as fault:
            if fault.kind != "failed":
                raise
            return False
        if outcome == "startedNewTurn":
            await self.process.cancel(self.session)
            raise AgentFault("broke_off", "it began a turn of its own for a late follow-up, which was cancelled")
        return outcome == "injected"

    async def follow(self, idle_timeout_s: float, *, may_hand_over: bool) -> None:
        call, inbox = self._call, self._inbox
        assert call
        heard_at, is_in_a_line = time.monotonic(), False
        inbox.is_followed = True
        while inbox or not self._result.done():
            if inbox.has_overflowed:
                break
            if inbox:
                is_in_a_line = await self._read(call, inbox.take())
                heard_at = time.monotonic()
                continue
            # An open request belongs to this turn's reply, and a line should not be split between two replies.
            if may_hand_over and not self._asking and not is_in_a_line and call.has_follow_up():
                self._call = None
                inbox.is_followed = False
                self._record_tools(call)
                # The agent counts the whole prompt at its end, which is in the next turn.
                call.add_usage(Usage(0, 0))
                raise HandedOver
            limit_s = max(idle_timeout_s, TOOL_TIMEOUT_S) if self._updates.running else idle_timeout_s
            left_s = heard_at + limit_s - time.monotonic()
            if left_s <= 0:
                raise AgentFault("silent", f"silent for {limit_s:g} s (idle_timeout_s)")
            inbox.changed.clear()
            if self._asking:
                await inbox.changed.wait()
                heard_at = time.monotonic()
            else:
                await wait_at_most(inbox.changed, min(left_s, FOLLOW_UP_POLL_S) if may_hand_over else left_s)
            is_in_a_line &= bool(inbox)
        if inbox.has_overflowed:
            raise AgentFault("too_large", "its updates came faster than they could be read")
        self._read_result(call)

    async def end(self) -> bool:
        """Cancels the prompt if it is still running. False if the agent does not confirm that."""
        try:
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(CANCEL_TIMEOUT_S):
                    if not self._result.done():
                        await self.process.cancel(self.session)
                    self.session.inbox = None
                    self._withdraw_requests()
                    await asyncio.wait([self._result])
            return self._result.done() or self.process.is_dead
        finally:
            self.session.inbox = None
            self._withdraw_requests()
            has_result = not self._result.cancel() and not self._result.exception()
            if self._call:
                self._updates.finished += self._updates.running.values()
                self._record_tools(self._call)
                if has_result:
                    with suppress(*MALFORMED):
                        self._count(self._call, schema.PromptResponse.model_validate(self._result.result()))
            await self._asking.close()

    def _record_tools(self, call: AgentCall) -> None:
        for known in self._updates.finished:
            call.record_tool(*known.for_record())
        self._updates.finished.clear()

    async def _read(self, call: AgentCall, item: object) -> bool:
        """Gives whether it leaves the text in the middle of a line."""
        if isinstance(item, Stored):
            await call.output.flush()
            item.set()
            return True
        self.has_begun |= not isinstance(item, schema.AvailableCommandsUpdate | schema.ConfigOptionUpdate)
        if isinstance(item, PermissionRequest):
            self._requests = [*(each for each in self._requests if not each.choice.done()), item]
            self._asking.spawn(self._ask(call, item)).add_done_callback(lambda _: self._inbox.changed.set())
            return False
        self._updates.read(item)
        await call.output.end_update()
        if self._updates.finished:
            self._record_tools(call)
            await call.save_tools()
        if isinstance(item, schema.AgentMessageChunk) and isinstance(item.content, schema.TextContentBlock):
            return "\n" not in item.content.text
        return False

    def _withdraw_requests(self) -> None:
        unread = []
        while self._inbox:
            unread.append(self._inbox.take())
        for item in (*self._requests, *unread):
            if isinstance(item, Stored):
                item.set()
            elif isinstance(item, PermissionRequest) and not item.choice.done():
                item.choice.set_result(None)

    async def _ask(self, call: AgentCall, request: PermissionRequest) -> None:
        option = None
        try:
            known = self._updates.remember(request.tool_call)
            [granted] = await call.approve([await in_thread(known.for_approval, self.process.cwd)])
            # Some agents say no more about a call that was refused, and it must not pass for one that is running.
            if not granted:
                self._updates.end(known.id, failed=True)
            # The agent would apply `allow_always` to everyone, so lasting grants are left to the gateway.
            wanted = "allow_once" if granted else "reject_once"
            option = next((option.option_id for option in request.options if option.kind == wanted), None)
        finally:
            if not request.choice.done():
                request.choice.set_result(option)

    def _read_result(self, call: AgentCall) -> None:
        result = schema.PromptResponse.model_validate(self._result.result())
        self._count(call, result)
        if result.stop_reason == "refusal":
            raise AgentFault("declined", "it stopped with the reason `refusal`")
        if result.stop_reason in ("max_tokens", "max_turn_requests"):
            call.stop_reason = "length"

    def _count(self, call: AgentCall, result: schema.PromptResponse) -> None:
        if self._is_counted or not (usage := result.usage):
            return
        self._is_counted = True
        read, written = usage.cached_read_tokens or 0, usage.cached_write_tokens or 0
        # Gemini CLI counts cached tokens among the input, and the others count them apart. Only the total tells.
        uncached_total = usage.input_tokens + usage.output_tokens
        is_among = usage.total_tokens in (uncached_total, uncached_total + (usage.thought_tokens or 0))
        taken = usage.input_tokens + (0 if is_among and read + written <= usage.input_tokens else read + written)
        call.add_usage(Usage(taken, max(usage.output_tokens, usage.total_tokens - taken)), read, written)
