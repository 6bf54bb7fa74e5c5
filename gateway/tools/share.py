"""One tool call's share of the memory budget. It is taken as soon as the size of the result is known."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from contextvars import ContextVar

from gateway.byte_budget import MemoryBudget

COPIES = 4
"""A result is also decoded, redacted, and copied by the database's driver."""
UNCOUNTED_BYTES = 100_000
"""A share below this is a small part of what it costs to run a reply."""


class CallShare:
    def __init__(self, memory: MemoryBudget | None = None, person: str = "") -> None:
        """With no `memory`, as outside the gateway, nothing is counted."""
        self._memory = memory
        self._person = person
        self._held = AsyncExitStack()
        self._parsing = AsyncExitStack()
        self._is_taken = False

    async def take(self, size: int) -> None:
        """Holds until the call ends. Only the first large size counts, since a holder must not wait for more."""
        if self._memory and size > UNCOUNTED_BYTES and not self._is_taken:
            self._is_taken = True
            await self._held.enter_async_context(self._memory.hold_result(size, self._person))

    async def take_to_parse(self, size: int) -> None:
        """For a result that is still JSON. `end_parsing` must follow before any file of the result is read."""
        await self.take(size)
        if self._memory:
            await self.end_parsing()
            await self._parsing.enter_async_context(self._memory.parsing(size, self._person))

    async def end_parsing(self) -> None:
        await self._parsing.aclose()

    def storing(self, size: int) -> AbstractAsyncContextManager[None]:
        """For a file that a tool attaches while it goes on running."""
        return self._memory.hold_result(size, self._person) if self._memory and not self._is_taken else nullcontext()

    def downloading(self, size: int) -> AbstractAsyncContextManager[None]:
        return self._memory.transfers.hold(size, self._person) if self._memory else nullcontext()

    async def end(self) -> None:
        self._memory = None
        await self.end_parsing()
        await self._held.aclose()


_current: ContextVar[CallShare] = ContextVar("call_share")


def current_share() -> CallShare:
    return _current.get(None) or CallShare()


@asynccontextmanager
async def share_for_call(memory: MemoryBudget | None, person: str) -> AsyncIterator[CallShare]:
    token = _current.set(share := CallShare(memory, person))
    try:
        yield share
    finally:
        await share.end()
        _current.reset(token)
