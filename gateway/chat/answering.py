"""One reply, from a stored message to the last write. A first attempt and a recovery take the same path."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import structlog

from channels.base import Button
from channels.markup.page import Segment
from config.schema.providers import ProviderSettings
from gateway import access, metrics
from gateway.agent.agent import Agent
from gateway.agent.events import AgentEvent
from gateway.chat import history, notices
from gateway.chat.approvals import Approvals
from gateway.chat.bot import Bot
from gateway.chat.command import parse
from gateway.chat.question import compose
from gateway.chat.recorder import Recorder
from gateway.chat.turn import Turn
from gateway.delivery.filters import redact
from gateway.delivery.reply import Reply
from gateway.store.journal import DAY_S
from gateway.store.records import Delivery, Entry, Opening
from gateway.tools.gate import Gate
from providers.messages import AssistantMessage, Usage

MAX_OVERFLOWS = 2
_UNCONFIGURED = ProviderSettings(model="scripted", images=False)
log = structlog.get_logger()


class Answering:
    def __init__(
        self,
        bot: Bot,
        turn: Turn,
        opening: Opening,
        provider: str,
        approvals: Approvals,
        take_burst: Callable[[], list[Entry]],
    ) -> None:
        self._bot, self._turn, self._entry, self._opening = bot, turn, turn.entry, opening
        self._approvals, self._take_burst = approvals, take_burst
        self._settings, self._secrets = bot.services.settings, bot.services.secrets
        self._agent = bot.agent_for(turn.route)
        self._model = self._settings.providers.get(provider, _UNCONFIGURED)
        self._providers = [bot.services.provider(each) for each in dict.fromkeys([provider, *self._agent.fallback])]
        inline = self._model.inline_thinking
        display = bot.display(turn.route, inline_thinking=inline)
        self._reply = Reply(display, (Button("Stop", f"/stop {turn.id}"),))
        self._recorder = Recorder(bot.journal, turn.entry, opening.history, inline_thinking=inline)
        self._tool_names: set[str] = set()

    async def run(self) -> None:
        bot, delivery = self._bot, self._opening.delivery
        async with asyncio.TaskGroup() as group:
            writing = group.create_task(self._write(delivery))
            try:
                last, notice = await self._answer()
            except Exception:
                # A fault of our own still closes the draft and keeps its text.
                log.exception("internal error")
                last, notice = None, notices.INTERNAL
            self._turn.answered = True
            notes = [Segment("note", notice)] if notice else []
            stored = self._recorder.add(last) if last and last.content and not last.tool_calls else None
            usage = self._recorder.usage
            answer = self._reply.ended(*notes)
            await bot.journal.complete(self._entry, delivery.id, answer, stored, usage if last else None)
            self._reply.finish(*notes)
        await bot.journal.delivered(delivery.id)
        outcome = "undeliverable" if not writing.result() else last.stop_reason if last else "notice"
        metrics.REPLIES.labels(bot.channel.name, outcome).inc()
        metrics.TOKENS.labels(bot.channel.name, "input").inc(usage.input_tokens)
        metrics.TOKENS.labels(bot.channel.name, "output").inc(usage.output_tokens)
        log.info("reply finished", outcome=outcome, text=last.text if last else "")
        too_long = history.estimate_tokens(self._recorder.messages) > self._agent.history_tokens
        if too_long and outcome not in ("notice", "error") and not self._turn.stopped:
            # Done now, so that the next message does not wait for it.
            await self._shorten_history(self._agent.history_tokens // 2)

    async def _write(self, delivery: Delivery) -> bool:
        style = self._bot.style(streaming=self._providers[0].supports_streaming)
        style = replace(style, answering=True, resumed=self._entry.received_at < self._bot.owned_since)
        writer = self._bot.writer(delivery, self._reply, style)
        began_at = asyncio.get_running_loop().time() - (time.time() - self._entry.received_at)
        if not (delivered := await writer.run()):
            self._turn.stop()
        if writer.first_words_at is not None:
            metrics.FIRST_WORDS.labels(self._bot.channel.name).observe(writer.first_words_at - began_at)
        return delivered

    async def _answer(self) -> tuple[AssistantMessage | None, str | None]:
        """The model's last message, if it was asked, and what the person must be told."""
        for message in self._recorder.this_turn:
            if isinstance(message, AssistantMessage):
                self._reply.replay(message)
        if refusal := self._refusal():
            return None, refusal
        if spent := self._spent_allowance():
            log.warning("token limit reached", sender=self._turn.asker)
            topic, reason = spent
            news = await self._bot.journal.first_time(topic, DAY_S - time.time() % DAY_S)
            return None, reason if news or self._entry.attempts else None
        if not self._recorder.this_turn:
            asked, notice = await (self._ask_again() if parse(self._entry.message) else self._ask())
            if not asked:
                return None, notice
        last = await self._converse()
        for _ in range(MAX_OVERFLOWS):
            size = history.estimate_tokens(self._recorder.messages)
            if last.error_kind == "context_overflow" and await self._shorten_history(size // 4):
                last = await self._converse()
        refused_outright = last.error_kind == "bad_request" and not last.content
        if refused_outright and history.drop_unanswered_images(self._recorder.history):
            last = await self._converse()
        if self._turn.stopped and (last.tool_calls or last.stop_reason == "error"):
            last = replace(last, stop_reason="aborted")
        if last.stop_reason == "error":
            log.error("the model failed", kind=last.error_kind, cause=last.error_message)
        has_answer = any(segment.kind == "answer" for segment in self._reply.ended())
        return last, notices.ending(last, has_answer=has_answer, command_prefix=self._bot.channel.command_prefix)

    def _refusal(self) -> str | None:
        entry, recovery = self._entry, self._settings.recovery
        if entry.attempts >= recovery.max_attempts:
            log.error("message set aside", attempts=entry.attempts)
            return notices.SET_ASIDE
        if time.time() - (entry.message.sent_at or entry.received_at) > recovery.max_age_s:
            return notices.TOO_OLD
        return None

    def _spent_allowance(self) -> tuple[str, str] | None:
        """The topic under which it is announced once a day, and the notice."""
        limits = self._bot.settings.limits
        if self._opening.channel_tokens >= limits.tokens_per_day:
            return f"tokens/{self._entry.conversation}", notices.CHANNEL_TOKENS
        if self._opening.user_tokens >= limits.user_tokens_per_day:
            return f"tokens/{self._turn.asker}", notices.USER_TOKENS
        return None

    async def _ask(self) -> tuple[bool, str | None]:
        merged = self._take_burst()
        seen = {*self._opening.conversation.forgotten, *(s for item in self._recorder.history for s in item.sources)}
        burst = [entry.message for entry in (self._entry, *merged)]
        question = await compose(self._bot, burst, seen, takes_images=self._model.images)
        if not question.content:
            await self._bot.journal.settle(merged)
            return False, " ".join(question.notes)
        self._reply.add(*(Segment("note", note) for note in question.notes))
        log.info("answering", sender=self._turn.asker, messages=len(burst), text=question.message.text)
        await self._recorder.question(question.message, question.sources, merged)
        return True, None

    async def _ask_again(self) -> tuple[bool, str | None]:
        entry, past, asker = self._entry, self._recorder.history, self._opening.conversation.last_asker
        if not past:
            return False, "There is nothing to answer again."
        if not access.may_control(self._bot.settings, self._turn.asker, asker):
            return False, notices.ASKER_ONLY
        last_turn = past[-1].turn
        await self._bot.journal.move_question(entry.conversation, last_turn, entry.id)
        question = next(item for item in past if item.turn == last_turn)
        kept = [*(item for item in past if item.turn != last_turn), replace(question, turn=entry.id)]
        self._recorder = Recorder(self._bot.journal, entry, kept, inline_thinking=self._model.inline_thinking)
        return True, None

    async def _converse(self) -> AssistantMessage:
        caps, turn = self._settings.tools, self._turn
        approve, hide = partial(self._approvals.ask, self._entry), partial(redact, secrets=self._secrets)
        tools = await self._bot.services.toolbox.select(self._agent.tools)
        self._tool_names = {tool.name for tool in tools}
        turn.agent = Agent(
            self._providers[0],
            fallback=self._providers[1:],
            tools=tools,
            system_prompt=self._agent.system_prompt,
            messages=self._recorder.messages,
            gate=Gate(self._agent.tool_policy, caps.timeout_s, caps.max_output_chars, approve, turn.asker, hide),
            max_tool_rounds=self._agent.max_tool_rounds,
        )
        turn.agent.subscribe(self._on_event)
        return AssistantMessage(stop_reason="aborted") if turn.stopped else await turn.agent.resume()

    def _on_event(self, event: AgentEvent, signal: asyncio.Event) -> Awaitable[None] | None:
        if event.stream_event:
            self._reply.on_event(event)
            return None
        if self._bot.closing:
            return None
        if isinstance(event.message, AssistantMessage) and event.message.error_kind == "context_overflow":
            event = replace(event, discarded=True)
        self._reply.on_event(event)
        if result := event.result:
            tool = result.tool_name if result.tool_name in self._tool_names else "unknown"
            metrics.TOOL_CALLS.labels(self._bot.channel.name, tool, "error" if result.is_error else "ok").inc()
        write = self._recorder.on_event(event)
        return self._stored(write) if write else None

    async def _stored(self, write: Callable[[], Awaitable[None]]) -> None:
        try:
            await write()
        except Exception:
            # The agent goes on after a listener's error, but no tool may run unrecorded.
            self._turn.stop()
            raise

    async def _shorten_history(self, keep_tokens: int) -> bool:
        past, journal = self._recorder.history, self._bot.journal
        if not (older := history.older_turns(past, keep_tokens)):
            return False
        summary, usage = None, Usage(0, 0)
        async with self._turn.until_stopped():
            summary, usage = await history.summarise(older, self._providers)
        await journal.charge(self._entry, usage)
        if summary:
            await journal.summarise(self._entry.conversation, summary)
            past[: len(older)] = [summary]
        return summary is not None
