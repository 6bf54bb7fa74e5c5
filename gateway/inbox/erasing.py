"""The owner's part in `draftwire forget` and in a deletion: it ends the work that holds the words in memory."""

import asyncio
from collections.abc import Sequence
from functools import partial

from gateway.backends.summaries import Summaries
from gateway.inbox.handlers import Begun
from gateway.inbox.lanes import Lanes
from gateway.job import Forget, Job, Question, Withdraw
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.corrections import traces_of
from gateway.store.forget.traces import Traces
from gateway.store.inbox import Inbox
from gateway.store.keys import key_part
from gateway.tasks import BotTasks, StopScope
from gateway.turn.shares import Seat
from gateway.turn.turn import Turn
from gateway.usage.ledger import Ledger

POLL_S = 0.05


async def end_work_on(lanes: Lanes, inbox: Inbox, summaries: Summaries, ledger: Ledger, request: Forget) -> None:
    """Other people's replies go on, unless their own question holds the person's words."""
    traces = Traces(request.author.id, set(request.conversations), set(request.sources), set(request.private_chats))

    def holds_their_words(job: Job, turn: StopScope) -> bool:
        if traces.owns(job) or traces.cleaned(job) != job:
            return True
        if not isinstance(turn, Turn):
            return False
        if job.conversation in traces.conversations and turn.settings.agent.is_outside:
            # It would store the session again, with all that was said in it.
            return True
        return traces.were_read_by(turn.record, key_part(job.route.identity))

    theirs = [job for job in lanes.all_queued() if traces.owns(job)]
    lanes.remove(theirs)
    lanes.revise(traces.cleaned)
    ending = [each for each in lanes.running() if holds_their_words(each.job, each.scope)]
    for each in ending:
        each.scope.stop()
    await inbox.drop(theirs, "its sender was forgotten")
    # A stopped turn stores what it has, and the command must not erase for the last time before that.
    await _until_ended(lanes, [each.job for each in ending])
    await summaries.discard(traces.conversations)
    await ledger.flush()
    await inbox.close(request)
    lanes.advance()


class WithdrawHandler:
    """Ends the replies to deleted messages. Those that only read one go on, and are erased when they have ended."""

    def __init__(self, lanes: Lanes, store: BotStore, settings: BotSettings, tasks: BotTasks) -> None:
        self._lanes = lanes
        self._store = store
        self._settings = settings
        self._tasks = tasks

    def enter(self, job: Withdraw) -> bool:
        return False

    def begin(self, job: Withdraw, merged: Sequence[Job], seat: Seat | None) -> Begun:
        """This much happens at once, before any waiting question can start or be merged with a deleted one."""

        def is_deleted(other: Job, turn: StopScope | None = None) -> bool:
            if not isinstance(other, Question) or other.route.identity != job.route.chat:
                return False
            asked = (*other.messages, *(turn.question if isinstance(turn, Turn) else ()))
            return any(message.id in job.ids for message in asked)

        lanes = self._lanes
        lanes.revise(traces_of(job.route.chat, job.ids).cleaned)
        waiting = [each for each in lanes.all_queued() if is_deleted(each)]
        unstarted = [each for each in waiting if not each.started]
        lanes.remove(unstarted)
        for cut_off in (each for each in waiting if each.started):
            # Its draft from before a crash must still be closed.
            lanes.stop(cut_off)
        for each in lanes.running():
            if isinstance(each.scope, Turn) and each.job.route.identity == job.route.chat:
                # The next question must find neither this turn's copy of the words nor a session that holds them.
                each.scope.once_recorded.append(partial(self._erase, job))
                if is_deleted(each.job, each.scope):
                    each.scope.withdraw()
        return StopScope(), partial(self._finish, job, unstarted)

    async def _finish(self, job: Withdraw, unstarted: Sequence[Job]) -> None:
        lanes, corrections = self._lanes, self._store.corrections
        # A turn that was recorded since the first erasing is in the history, and its reply may still be going out.
        await self._erase(job)
        await self._store.inbox.drop(unstarted, "the question was deleted")
        await corrections.clean_jobs(job)
        lanes.advance()
        in_chat = [each for each in lanes.running() if each.job.route.identity == job.route.chat]
        # A turn that a crash cut off has stored what it read, and may still be waiting for room.
        cut_off = [each for each in lanes.all_queued() if each.started and each.route.identity == job.route.chat]
        asked = await corrections.jobs_asked_by(job)
        own = [each for each in in_chat if each.job.id in asked or each.scope.stopped]
        for each in own:
            each.scope.stop()
        # Another's reply may wait for hours, and the deleted question must not.
        for jobs in ([each.job for each in own], [*(each.job for each in in_chat), *cut_off]):
            with self._tasks.idle():
                await _until_ended(lanes, jobs)
            await self._erase(job)
        await self._store.inbox.close(job)

    async def _erase(self, job: Withdraw) -> None:
        await self._store.corrections.erase_again(job, keep_for_export=self._settings.root.storage.keep_after_new)


async def _until_ended(lanes: Lanes, jobs: Sequence[Job]) -> None:
    def ids_in(conversation: str) -> list[int]:
        return [*(each.job.id for each in lanes.running(conversation)), *(job.id for job in lanes.queued(conversation))]

    while any(job.id in ids_in(job.conversation) for job in jobs):  # noqa: ASYNC110
        await asyncio.sleep(POLL_S)
