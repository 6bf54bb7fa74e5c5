"""The one way by which a new job reaches the store and then its dispatcher. It works on any replica."""

from collections.abc import Sequence

from gateway.inbox.dispatcher import Dispatcher
from gateway.job import Job
from gateway.store.inbox import Arrival, Inbox


class Submitter:
    def __init__(self, inbox: Inbox) -> None:
        self.dispatcher: Dispatcher | None = None
        """Set while this replica runs the bot's jobs. Otherwise the owner's next scan finds them."""
        self._inbox = inbox

    async def submit(self, arrivals: Sequence[Arrival], *, advance: bool = True) -> None:
        """Returns once they are stored. `advance` moves their conversations' cursors."""
        await self.start(await self._inbox.receive(arrivals, advance=advance))

    async def start(self, jobs: Sequence[Job]) -> None:
        """Takes jobs that have been committed, as a part of some other transaction or by `submit`."""
        # Another replica may just have stored the job before these, which the next scan would find too late.
        if (dispatcher := self.dispatcher) and (missed := dispatcher.not_taken(await self._inbox.overtaken_by(jobs))):
            jobs = [*await self._inbox.load(missed), *jobs]
        if self.dispatcher:
            self.dispatcher.dispatch(jobs)
