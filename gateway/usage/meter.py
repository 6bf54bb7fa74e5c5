"""Measures the calls that are made for one job.

A call's row is stored as it begins, with an estimate, and is corrected when it ends. So a kill leaves a row too.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from gateway import metrics, tracing
from gateway.agent.events import (
    AgentEvent,
    MessageEnd,
    MessageStart,
    MessageUpdate,
)
from gateway.job import Job
from gateway.store.usage import Call, Purpose
from gateway.usage.estimates import BYTES_PER_TOKEN, estimate_answer
from gateway.usage.ledger import Ledger
from gateway.usage.prices import IN_PROCESS
from providers.base import Provider
from providers.errors import is_transient
from providers.http.remote import RemoteProvider
from providers.http.retry import ON_RETRY
from providers.messages import AssistantMessage, Usage

UPDATE_INTERVAL_S = 5.0
"""How often the estimate of a long answer is stored."""
MAX_COUNT = 1_000_000_000
"""A server may report anything, and a number that the store refuses would cost other calls their rows."""


class Model(NamedTuple):
    provider: str
    name: str
    address: str = ""


@dataclass(frozen=True, slots=True)
class Meter:
    ledger: Ledger
    bot: str
    channel: str
    job: Job
    budgets: tuple[str, ...] = ()
    agent: str = ""

    @contextmanager
    def call(self, purpose: Purpose, model: Model, input_tokens: int = 0) -> Iterator[Call]:
        """The block fills in the counts. Unless it also sets the outcome, the way in which it ends decides that."""
        call = self._new_call(purpose, model)
        call.input_tokens = input_tokens
        self.ledger.record(call)
        token = ON_RETRY.set(lambda: self._record_refusal(purpose, model))
        operation = "chat" if purpose in ("answer", "summary") else purpose
        names: tracing.Attributes = {"gen_ai.operation.name": operation, "gen_ai.request.model": model.name}
        with tracing.span(f"{operation} {model.name}", names | {"draftwire.purpose": purpose}) as span:
            try:
                yield call
                if call.outcome == "unfinished":
                    call.outcome = "ok"
            except asyncio.CancelledError:
                call.outcome = "stopped"
                raise
            except Exception:
                call.outcome = "failed"
                call.estimated = bool(call.input_tokens)
                raise
            finally:
                ON_RETRY.reset(token)
                self._end(call, span)

    def _new_call(self, purpose: Purpose, model: Model) -> Call:
        job = self.job
        return Call(
            bot=self.bot,
            channel=self.channel,
            chat=job.route.chat,
            person=job.author.id,
            conversation=job.conversation,
            budgets=self.budgets,
            purpose=purpose,
            job=job.id,
            agent=self.agent,
            provider=model.provider,
            model=model.name,
            address=model.address,
        )

    def _record_refusal(self, purpose: Purpose, model: Model) -> None:
        """A request that failed and is sent again is a call of its own, which used nothing."""
        self.ledger.record(replace(self._new_call(purpose, model), outcome="failed", estimated=False))

    def _end(self, call: Call, span: tracing.Span) -> None:
        call.input_tokens = _count(call.input_tokens)
        call.output_tokens = _count(call.output_tokens)
        call.cache_read_tokens = min(_count(call.cache_read_tokens), call.input_tokens)
        call.cache_write_tokens = min(_count(call.cache_write_tokens), call.input_tokens - call.cache_read_tokens)
        call.has_ended = True
        self.ledger.record(call)
        metrics.count_tokens(self.channel, Usage(call.input_tokens, call.output_tokens))
        span.set({"gen_ai.usage.input_tokens": call.input_tokens, "gen_ai.usage.output_tokens": call.output_tokens})
        span.set({"draftwire.provider": call.provider, "draftwire.outcome": call.outcome})
        if call.outcome == "failed":
            span.fail("failed")


class AgentMeter:
    """A listener for an `Agent`, which measures each attempt that it makes."""

    def __init__(self, meter: Meter, purpose: Purpose, estimate_prompt: Callable[[], int]) -> None:
        self._meter = meter
        self._purpose = purpose
        self._estimate_prompt = estimate_prompt
        self._attempt = ExitStack()
        self._call: Call | None = None
        self._streamed_bytes = 0
        self._update_at = 0.0

    def __call__(self, event: AgentEvent, signal: asyncio.Event) -> None:
        if isinstance(event, MessageStart) and event.provider:
            model = _model_of(event.provider)
            self._call = self._attempt.enter_context(self._meter.call(self._purpose, model, self._estimate_prompt()))
            self._streamed_bytes = 0
            self._update_at = time.monotonic() + UPDATE_INTERVAL_S
        elif self._call and isinstance(event, MessageUpdate):
            self._streamed_bytes += len(event.stream_event.delta.encode(errors="replace"))
            if (now := time.monotonic()) > self._update_at:
                self._update_at = now + UPDATE_INTERVAL_S
                self._call.output_tokens = self._streamed_bytes // BYTES_PER_TOKEN
                self._meter.ledger.record(self._call)
        elif self._call and isinstance(event, MessageEnd) and isinstance(event.message, AssistantMessage):
            with self._attempt:
                call, self._call = self._call, None
                settle(call, event.message)


def settle(call: Call, answer: AssistantMessage) -> None:
    """Replaces the call's estimate with what the server reported, as far as that covers the call."""
    call.outcome = "failed" if answer.stop_reason == "error" else "stopped" if answer.stop_reason == "aborted" else "ok"
    call.cache_read_tokens = answer.cache_read_tokens
    call.cache_write_tokens = answer.cache_write_tokens
    reported = (answer.usage or Usage(0, 0)) + (answer.extra_usage or Usage(0, 0))
    broke_off = call.outcome == "stopped" or (call.outcome == "failed" and is_transient(answer.error_kind))
    was_refused = call.outcome == "failed" and not answer.content and not answer.usage
    if was_refused or (answer.usage and not broke_off):
        call.input_tokens = reported.input_tokens
        call.output_tokens = reported.output_tokens
        call.estimated = False
    else:
        call.input_tokens = max(call.input_tokens, reported.input_tokens)
        call.output_tokens = max(estimate_answer(answer), reported.output_tokens)


def _model_of(provider: Provider) -> Model:
    if isinstance(provider, RemoteProvider):
        return Model(provider.name, provider.settings.model, provider.address)
    return Model(provider.name, "scripted", IN_PROCESS)


def _count(reported: float) -> int:
    return int(min(max(0, reported), MAX_COUNT))
