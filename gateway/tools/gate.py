"""Every tool call passes through here. The gate checks its arguments and policy, and limits its time and output."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import structlog

from config.language import english
from config.schema.agents import Policy
from config.tool_policy import named_policy
from gateway import tracing
from gateway.byte_budget import MemoryBudget
from gateway.tools.arguments import unquoted
from gateway.tools.errors import ToolError
from gateway.tools.images import PrepareImage, unscaled_image
from gateway.tools.output import OnUpdate, ReadDocument, ToolOutput, distribute, size_of
from gateway.tools.schemas import fault_in
from gateway.tools.share import COPIES, share_for_call
from gateway.tools.tool import Tool
from gateway.tools.untrusted import PAGE_NOTICE, Exposure
from providers.messages import TextContent, ToolCall, ToolResultMessage

REJECTED = "The call was denied and did not run."
UNANSWERED = "The call was denied, as nobody approved it, and did not run."
NOT_THEIRS = "The person who asked may not use this tool, so the call did not run."
log = structlog.get_logger()


class Approval(NamedTuple):
    granted: bool
    by: str
    """The id of the person who decided. It is empty if nobody answered."""
    fault: str = ""
    """Why nobody could answer, if that is known."""


def error_result(call: ToolCall, text: str) -> ToolResultMessage:
    return ToolResultMessage(call.id, call.name, [TextContent(text)], is_error=True)


@dataclass(frozen=True, slots=True)
class Gate:
    policy: Mapping[str, Policy] = field(default_factory=dict)
    timeout_s: float = 120
    max_output_chars: int = 30_000
    approve: Callable[[ToolCall], Awaitable[Approval]] | None = None
    asker: str = ""
    redact: Callable[[str], str] | None = None
    max_parallel_calls: int = 8
    prepare_image: PrepareImage = unscaled_image
    exposure: Exposure | None = None
    """Without it, no text counts as untrusted."""
    confirm: Callable[[ToolCall, bool], Awaitable[Approval]] | None = None
    """Takes the place of `approve` after untrusted text. It is told whether the tool's policy is `ask`."""
    consent: Callable[[ToolCall, bool], Awaitable[Approval]] | None = None
    """Asks the asker before their own account is used. It is told whether untrusted text may have led to the call."""
    may_use: Callable[[str], bool] = lambda name: True
    """Whether the asker may use the tool of this name."""
    read_document: ReadDocument | None = None
    memory: MemoryBudget | None = None

    async def run(
        self, call: ToolCall, tool: Tool | None, on_update: OnUpdate, capacity: asyncio.Semaphore | None = None
    ) -> ToolResultMessage:
        """Returns every failure as an error result. `capacity` is held while the tool runs, but not before."""
        try:
            if tool and call.malformed_arguments is None:
                call = replace(call, arguments=unquoted(call.arguments, tool.parameters))
            admitted = await self._admit(call, tool)
            async with capacity or nullcontext(), share_for_call(self.memory, self.asker) as share:
                span = tracing.span(f"execute_tool {admitted.name}", {"gen_ai.tool.name": admitted.name})
                with span:
                    output = await self._run_in_time(call, admitted, lambda update: on_update(self._redacted(update)))
                await share.end_parsing()
                await share.take(COPIES * size_of(output))
                text, images = await distribute(output, self.prepare_image, self.read_document)
                if self.exposure and admitted.effect == "fetches":
                    text = f"{PAGE_NOTICE}\n{text}"
        except ToolError as error:
            return error_result(call, self._presentable(english(str(error))))
        except (Exception, SystemExit) as error:
            # An exception's message may quote the arguments, so only the debug level has it.
            log.warning("tool failed", tool=call.name, call=call.id, error=type(error).__name__)
            log.debug("tool traceback", tool=call.name, exc_info=True)
            return error_result(call, self._presentable(f"{type(error).__name__}: {error}"))
        return ToolResultMessage(call.id, call.name, [TextContent(self._presentable(text)), *images])

    def policy_for(self, tool: Tool) -> Policy:
        return named_policy(self.policy, tool.name) or tool.policy

    def _may_be_steered(self, call: ToolCall, tool: Tool) -> bool:
        """Whether the call could do harm at the bidding of untrusted text, and the owner has not accepted that."""
        if not self.exposure or named_policy(self.policy, tool.name) == "allow":
            return False
        # A result leaves lasting grants in force, or a granted tool's first result would end its own grant.
        runs_unasked = self.policy_for(tool) == "allow"
        follows_result = runs_unasked and self.exposure.has_results(of_functions=tool.effect == "fetches")
        if not (self.exposure.untrusted or follows_result):
            return False
        if tool.effect == "fetches":
            return not self.exposure.was_given(call.arguments["url"])
        return tool.effect == "acts"

    async def _admit(self, call: ToolCall, tool: Tool | None) -> Tool:
        """Nothing may be awaited before `approve`: the calls of a batch must reach it in one pass of the loop."""
        decision, approver = "undecided", ""
        try:
            if not self.may_use(call.name):
                decision = "denied"
                raise ToolError(NOT_THEIRS)
            if tool is None:
                decision = "unknown"
                raise ToolError(f"There is no tool named {call.name!r}.")
            if call.malformed_arguments is not None:
                decision = "invalid"
                raise ToolError("Invalid arguments: they are not a valid JSON object.")
            if fault := fault_in(call.arguments, tool.parameters):
                decision = "invalid"
                raise ToolError(f"Invalid arguments: {fault}")
            policy = self.policy_for(tool)
            ask = self.approve
            is_steered = self._may_be_steered(call, tool)
            consent = self.consent if tool.personal else None
            if consent and policy == "allow":
                ask = lambda call: consent(call, is_steered)  # noqa: E731
            elif is_steered:
                confirm, needs_approver = self.confirm, policy == "ask"
                ask = (lambda call: confirm(call, needs_approver)) if confirm else None
            elif policy == "allow":
                decision = "allowed"
                return tool
            if policy not in ("allow", "ask") or ask is None:
                decision = "denied"
                raise ToolError("The call was denied by policy and did not run.")
            granted, approver, fault = await ask(call)
            if granted and consent and approver != self.asker:
                # An approver speaks for the bot, and not for somebody else's account.
                granted, approver, fault = await consent(call, is_steered)
            if granted:
                decision = "approved"
                return tool
            if approver:
                decision = "rejected"
                raise ToolError(REJECTED)
            decision = "unanswered"
            raise ToolError(f"{UNANSWERED} {fault}".strip())
        finally:
            log.info(
                "tool decision", tool=call.name, call=call.id, decision=decision, asker=self.asker, approver=approver
            )

    async def _run_in_time(self, call: ToolCall, tool: Tool, on_update: OnUpdate) -> ToolOutput:
        try:
            async with asyncio.timeout(self.timeout_s) as limit:
                return await tool.run(call.arguments, on_update)
        except TimeoutError:
            if not limit.expired():
                raise
            log.warning("tool timed out", tool=call.name, call=call.id, timeout_s=self.timeout_s)
            raise ToolError(
                f"The call timed out after {self.timeout_s:g} s. It may or may not have taken effect."
            ) from None
        finally:
            # An error counts too, because it may quote what the server sent.
            if self.exposure and tool.effect == "fetches":
                self.exposure.mark_untrusted()

    def _redacted(self, text: object) -> str:
        return self.redact(str(text)) if self.redact else str(text)

    def _presentable(self, text: str) -> str:
        # Redaction comes first: half a secret would no longer be recognised.
        text = self._redacted(text)
        if len(text) > self.max_output_chars:
            notice = f"\n[Truncated: the whole result has {len(text)} characters.]"
            text = (text[: max(0, self.max_output_chars - len(notice))] + notice)[: self.max_output_chars]
        # A lone surrogate, as in an undecodable file name, could be neither stored nor sent.
        return text.encode(errors="replace").decode() or "(no output)"
