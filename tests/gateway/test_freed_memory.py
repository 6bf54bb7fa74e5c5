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


async def test_the_end_of_a_turn_sweeps_only_a_large_daemon_and_not_each_time(monkeypatch):
    memory = MemoryBudget()

    def is_freed_after_a_turn(resident):
        monkeypatch.setattr("gateway.byte_budget.resident_bytes", lambda: resident)
        garbage = weakref.ref(Request(1))
        memory.after_turn()
        return garbage() is None

    monkeypatch.setattr("gateway.freed_memory.PAUSE_FACTOR", 10**9)
    gc.disable()
    try:
        assert [is_freed_after_a_turn(size * MB) for size in (150, 300, 300)] == [False, True, False]
    finally:
        gc.enable()
