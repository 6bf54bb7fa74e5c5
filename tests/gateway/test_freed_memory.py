import asyncio
import gc
import weakref

from gateway.byte_budget import MB, MemoryBudget


class Request:
    def __init__(self, size):
        self.body = b"x" * size
        self.response = {"request": self}


async def test_what_a_cycle_keeps_of_an_ended_share_is_freed_before_the_next_holder_starts():
    memory = MemoryBudget()

    async def upload():
        async with memory.transfers.hold(30 * MB, "ann"):
            await asyncio.sleep(0)
            return weakref.ref(Request(30 * MB))

    async def follow():
        async with memory.transfers.hold(30 * MB, "bob"):
            return first.result()()

    gc.disable()
    try:
        first = asyncio.create_task(upload())
        assert await asyncio.create_task(follow()) is None
    finally:
        gc.enable()
