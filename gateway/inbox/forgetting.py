"""The running gateway's part in `draftwire forget`: it ends all work that holds the person's words in memory."""

import asyncio

from gateway.backends.summaries import Summaries
from gateway.inbox.lanes import Lanes
from gateway.job import Forget, Job
from gateway.store.forget.traces import Traces
from gateway.store.inbox import Inbox
from gateway.store.keys import key_part
from gateway.tasks import StopScope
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
        return traces.were_read_by(turn.record, key_part(job.route.chat))

    theirs = [job for job in lanes.all_queued() if traces.owns(job)]
    lanes.remove(theirs)
    lanes.revise(traces.cleaned)
    ending = [each for each in lanes.running() if holds_their_words(each.job, each.scope)]
    for each in ending:
        each.scope.stop()
    await inbox.drop(theirs)
    # A stopped turn stores what it has, and the command must not erase for the last time before that.
    ids = {each.job.id for each in ending}
    while any(each.job.id in ids for each in lanes.running()):  # noqa: ASYNC110
        await asyncio.sleep(POLL_S)
    await summaries.discard(traces.conversations)
    await ledger.flush()
    await inbox.close(request)
    lanes.advance()
