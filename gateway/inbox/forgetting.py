"""The running gateway's part in `draftwire forget`: it ends all work that holds the person's words in memory."""

import asyncio

from gateway.inbox.lanes import Lanes
from gateway.job import Forget, Job, Question
from gateway.store.forget.traces import Traces
from gateway.store.keys import key_part
from gateway.turn.turns import Turns

POLL_S = 0.05


async def end_work_on(request: Forget, turns: Turns, lanes: Lanes) -> None:
    """Other people's replies go on, unless their own question holds the person's words."""
    bot = turns.bot
    traces = Traces(request.author.id, set(request.conversations), set(request.sources), set(request.private_chats))

    def holds_their_words(job: Job) -> bool:
        if traces.owns(job) or traces.cleaned(job) != job:
            return True
        if job.conversation in traces.conversations and bot.agent_for(job.route).is_outside:
            # It would store the session again, with all that was said in it.
            return isinstance(job, Question)
        record = turns.in_progress.get(job.id)
        return record is not None and traces.were_read_by(record, key_part(job.route.chat))

    theirs = [job for job in lanes.all_queued() if traces.owns(job)]
    lanes.remove(theirs)
    lanes.revise(traces.cleaned)
    ending = [each for each in lanes.running() if holds_their_words(each.job)]
    for _, scope in ending:
        scope.stop()
    await bot.store.inbox.drop(theirs)
    # A stopped turn stores what it has, and the command must not erase for the last time before that.
    ids = {job.id for job, _ in ending}
    while any(job.id in ids for job, _ in lanes.running()):  # noqa: ASYNC110
        await asyncio.sleep(POLL_S)
    await turns.summaries.discard(traces.conversations)
    await bot.services.ledger.flush()
    await bot.store.inbox.close(request)
    lanes.advance()
