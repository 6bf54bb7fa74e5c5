"""Admits each question of one bot, and gives it a turn with the backend that its agent names."""

from collections.abc import Sequence

from gateway import tracing
from gateway.backends.base import Backend
from gateway.backends.model import ModelBackend, providers_for
from gateway.job import Job, Question
from gateway.store.records import TurnRecord
from gateway.turn.admission import Admission, admit
from gateway.turn.approvals.requests import OpenRequests
from gateway.turn.bot import Bot
from gateway.turn.posts.notifier import Notifier
from gateway.turn.posts.posting import button_id
from gateway.turn.posts.private_chats import PrivateChats
from gateway.turn.response import Response
from gateway.turn.stop import StopScope
from gateway.turn.summaries import Summaries
from gateway.turn.turn import Turn
from gateway.usage.limits import report_spent_limits


class Turns:
    """Also holds what the turns of one bot share."""

    def __init__(self, bot: Bot) -> None:
        self.bot = bot
        self.notifier, self.summaries = Notifier(bot), Summaries(bot)
        self.requests, self.private_chats = OpenRequests(bot), PrivateChats(bot)
        self.in_progress: dict[int, TurnRecord] = {}
        """By job."""

    async def run(self, job: Question, merged: Sequence[Job], scope: StopScope) -> None:
        bot = self.bot
        names: tracing.Attributes = {"draftwire.channel": bot.channel.name, "draftwire.run": button_id(bot, job)}
        with tracing.span("turn", names | {"gen_ai.agent.name": bot.agent_name(job.route)}) as span:
            if not (admission := await admit(bot, job, merged)):
                return
            record = self.in_progress[job.id] = admission.record
            try:
                await self._answer(admission, scope)
            finally:
                del self.in_progress[job.id]
            span.set_text("draftwire.question", "\n".join(message.text for message in record.exchange.asked))
            span.set_text("draftwire.answer", "\n".join(segment.text for segment in record.exchange.answer))
        # The person's next question starts when this returns, and must find all that this one has spent.
        await bot.services.ledger.flush()
        report_spent_limits(bot, await bot.store.counters.spent_today(job.author.id))

    async def _answer(self, admission: Admission, scope: StopScope) -> None:
        job = admission.job
        if self.bot.agent_for(job.route).is_outside:
            async with self.bot.services.agents.use(self.bot.agent_name(job.route)) as client:
                # This was imported with the client, away from the event loop.
                from gateway.backends.outside.backend import OutsideBackend

                await self._take_turn(admission, OutsideBackend(client), scope)
        else:
            provider, _ = await providers_for(self.bot, job, admission.snapshot.conversation)
            with self.bot.services.providers_in_use():
                await self._take_turn(admission, ModelBackend(self.bot, job, provider, self.summaries), scope)

    async def _take_turn(self, admission: Admission, backend: Backend, scope: StopScope) -> None:
        response = Response(self.bot, admission, backend, scope, self.requests, self.private_chats)
        await Turn(response, admission, backend, scope, self.notifier).run()
