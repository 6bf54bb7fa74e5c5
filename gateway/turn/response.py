"""A turn's answer as it grows. Each event from the backend goes both into the chat's reply and into the transcript."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import replace

import structlog

from channels.base import Button
from channels.errors import ChannelError, within
from channels.files import File
from channels.markup.page import Segment
from config.language import tr
from gateway.agent.events import AgentEvent
from gateway.backends.base import Backend
from gateway.delivery.reply import Display, Reply
from gateway.tools.errors import ToolError
from gateway.turn.admission import Admission
from gateway.turn.approvals.approvals import Approvals
from gateway.turn.approvals.requests import OpenRequests
from gateway.turn.bot import Bot
from gateway.turn.context import TurnContext
from gateway.turn.outcome import Outcome
from gateway.turn.outgoing import store_outgoing
from gateway.turn.posts.posting import button_id
from gateway.turn.posts.private_chats import PrivateChats
from gateway.turn.recorder import Recorder
from gateway.turn.stop import StopScope
from providers.events import StreamEvent
from providers.messages import AssistantMessage, ToolResultMessage

log = structlog.get_logger()


class Response:
    def __init__(
        self,
        bot: Bot,
        admission: Admission,
        backend: Backend,
        scope: StopScope,
        requests: OpenRequests,
        private_chats: PrivateChats,
    ) -> None:
        job, snapshot = admission.job, admission.snapshot
        self._bot, self._job, self._record, self._backend, self._scope = bot, job, admission.record, backend, scope
        self.recorder = Recorder(bot.store, job, self._record, snapshot.history, stored=bool(snapshot.unfinished))
        keep_text = bot.agent_for(job.route).keep_text_before_tools or not bot.channel.supports_draft_updates
        display = Display(
            bot.settings.show_reasoning, backend.inline_thinking, keep_text, bot.services.reasoning_habits
        )
        self.reply = Reply(display, (Button(tr("Stop"), f"/stop {button_id(bot, job)}"),))
        self.approvals = Approvals(bot, requests, private_chats, job, self.reply, self.recorder, scope)
        scope.ran_tools = self._record.ran_tools
        self.internal_error = False
        """Something went wrong in the gateway itself."""

    def context(self) -> TurnContext:
        """It is not kept here, because the two would then refer to each other and outlive the turn."""
        bot, job = self._bot, self._job
        return TurnContext(
            channel=bot.channel.name,
            platform=bot.settings.type,
            chat=job.route.chat,
            thread=job.route.thread,
            private=job.route.private,
            user_id=job.author.id,
            user_name=job.author.name,
            timezone=bot.services.settings.timezone_of(bot.settings, job.route.chat),
            attach=self._attach,
            bot=bot,
            job=job,
            approve=self.approvals.ask,
            confirm=self.approvals.confirm,
            note=self._note,
            is_from_visitor=self._is_from_visitor,
        )

    @property
    def outcome(self) -> Outcome:
        """How it stands now."""
        has_text = any(segment.kind == "answer" for segment in self.reply.ended())
        return Outcome(
            last=self.recorder.last,
            has_answer=has_text or bool(self._record.exchange.files),
            ran_tools=self._record.ran_tools() or bool(self._record.exchange.approvals),
            stopped=self._scope.stopped,
            internal_error=self.internal_error,
            superseded=self._scope.superseded,
        )

    def show_recorded(self) -> None:
        """After a crash, the reply begins with what the earlier attempt had got to."""
        self.reply.add(*self._record.exchange.notes)
        self.approvals.show_recorded(after=0)
        answers = [message for message in self.recorder.messages if isinstance(message, AssistantMessage)]
        for count, message in enumerate(answers, 1):
            self.reply.replay(message)
            self.approvals.show_recorded(after=count)
        if draft := self._record.exchange.draft:
            # Like a failed attempt's text, it stays unless the agent is rejoined and says something else.
            self.reply.on_event(AgentEvent("message_update", stream_event=StreamEvent("text_delta", delta=draft)))
            self.reply.on_event(AgentEvent("message_end", AssistantMessage(), discarded=True))
        for file in self._record.exchange.files:
            self.reply.attach(file)

    def on_event(self, event: AgentEvent) -> Awaitable[None] | None:
        if event.stream_event:
            self.reply.on_event(event)
            return None
        if self._bot.closing:
            return None
        message = event.result or (event.message if event.type == "message_end" else None)
        # A shorter history may yet bring an answer in place of an overflow.
        overflowed = isinstance(message, AssistantMessage) and message.error_kind == "context_overflow"
        self.reply.on_event(replace(event, discarded=True) if overflowed else event)
        if isinstance(message, AssistantMessage):
            if not event.discarded:
                files = self.recorder.add_answer(message, inline_thinking=self._backend.inline_thinking)
                return self._or_stop(self._store_answer(message, files))
        elif isinstance(message, ToolResultMessage):
            return self._or_stop(self.recorder.add_result(self.approvals.explained(message)))
        return None

    async def attach_or_explain(self, file: File) -> None:
        try:
            await self._attach(file)
        except ToolError as error:
            self._note(str(error))

    async def _store_answer(self, message: AssistantMessage, files: Sequence[File]) -> None:
        for file in files:
            await self.attach_or_explain(file)
        if message.tool_calls:
            await self.recorder.save()

    async def _or_stop(self, write: Awaitable[None]) -> None:
        """The agent goes on after a listener's error, but no tool may run unrecorded."""
        try:
            await write
        except Exception:
            log.exception("internal error")
            self.internal_error = True
            self._scope.stop()
            # The stop arrives as a cancellation, which must find the agent still waiting here.
            await asyncio.sleep(1)

    async def _is_from_visitor(self) -> bool:
        channel, job = self._bot.channel, self._job
        try:
            return await within(channel.call_timeout_s, channel.has_member(job.route, job.author.id)) is False
        except ChannelError:
            return False

    def _note(self, text: str) -> None:
        """It is stored with the turn, so a recovered reply still has it."""
        exchange, note = self._record.exchange, Segment("note", text)
        if note not in exchange.notes:
            exchange.notes += (note,)
            self.reply.add(note)

    async def _attach(self, file: File) -> None:
        exchange = self._record.exchange
        stored = await store_outgoing(self._bot, self._job, file, exchange.files)
        if stored not in exchange.files:
            exchange.files += (stored,)
        self.reply.attach(stored)
