import asyncio
from contextlib import asynccontextmanager

import pytest

from gateway.byte_budget import MB, ByteBudget, MemoryBudget
from tests.daemon import until


@asynccontextmanager
async def holding(budget, **sizes):
    """Asks in order. A name's first letter is its person. Gives those granted so far, and what ends a hold."""
    granted = []

    async def hold(name, size):
        async with budget.hold(size, name[0]):
            granted.append(name)
            await asyncio.Event().wait()

    async def end(*names):
        for name in names:
            tasks[name].cancel()
        for _ in range(3):
            await asyncio.sleep(0)

    tasks = {name: asyncio.create_task(hold(name, size)) for name, size in sizes.items()}
    await end()
    yield granted, end
    await end(*tasks)
    assert (budget._total, budget._held, budget._waiting) == (0, {}, {})


async def test_nobody_takes_more_than_half_and_those_who_wait_take_turns():
    async with holding(ByteBudget(100), a1=50, a2=50, a3=50, b1=50, b2=50, c1=50) as (granted, end):
        assert granted == ["a1", "b1"]
        await end("a1")
        assert granted[2:] == ["c1"]
        await end("b1")
        assert granted[3:] == ["a2"]


async def test_only_small_holds_pass_a_large_one_that_waits():
    async with holding(ByteBudget(100, reserve=20), a=40, b=500, c=10, d=5, e=0) as (granted, end):
        assert granted == ["a", "d", "e"]
        await end("a", "d")
        assert granted[3:] == ["b"]


async def test_small_holds_have_room_when_all_else_is_taken():
    async with holding(ByteBudget(100, reserve=20), a=80, b=5, c=5, d=5, e=5, f=5) as (granted, _):
        assert granted == list("abcde")


async def test_a_hold_that_is_given_up_while_it_waits_blocks_nobody():
    async with holding(ByteBudget(100), a=40, b=100, c=40) as (granted, end):
        await end("b")
        assert granted == ["a", "c"]


async def test_a_small_hold_passes_its_own_persons_large_one():
    budget = ByteBudget(100, reserve=20)

    async def hold(size):
        async with budget.hold(size, "ann"):
            pass

    async with budget.hold(40, "ann"):
        large = asyncio.create_task(hold(40))
        await asyncio.sleep(0)
        await asyncio.wait_for(hold(5), 5)
        assert not large.done()
    await large


async def test_the_largest_hold_does_not_wait_for_small_ones_that_fit_the_reserve():
    budget = ByteBudget(100, reserve=20)
    async with asyncio.timeout(10), budget.hold(5, "ann"), budget.hold(80, "bob"), budget.hold(5, "cai"):
        assert budget.held == 90


async def test_large_holds_wait_while_a_grown_daemon_leaves_the_whole_no_room(monkeypatch):
    memory, own = MemoryBudget(), 220 * MB
    monkeypatch.setattr("gateway.byte_budget.resident_bytes", lambda: own + memory.files.held)
    async with holding(memory.files, a=40 * MB) as (_, end_file), holding(memory.workers, b=270 * MB) as (read, end):
        assert not read
        async with memory.workers.hold(135 * MB, "one that fits"):
            await end_file("a")
        await until(lambda: read)
        async with holding(memory.transfers, c=40 * MB, d=MB) as (sent, _):
            assert sent == ["d"]
            await end("b")
            await until(lambda: sent == ["d", "c"])


@pytest.mark.parametrize(
    ("resident_mb", "holder", "wait_s"),
    [(900, "bob", 60), (260, "ann", 60), (260, "bob", 0.01)],
    ids=["the daemon has been given more", "only its own file is in the way", "the other does not end"],
)
async def test_a_hold_does_not_wait_for_the_whole_in_vain(monkeypatch, resident_mb, holder, wait_s):
    memory = MemoryBudget()
    monkeypatch.setattr("gateway.byte_budget.resident_bytes", lambda: resident_mb * MB)
    monkeypatch.setattr("gateway.byte_budget.CROWDED_WAIT_S", wait_s)
    async with asyncio.timeout(10), memory.files.hold(40 * MB, holder), memory.workers.hold(270 * MB, "ann"):
        assert memory.workers.held == 270 * MB


@pytest.mark.parametrize(
    ("resident_mb", "room_mb", "workers"), [(112, 265, []), (300, 77, [1]), (400, 24, [0]), (900, 24, [])]
)
def test_a_larger_daemon_leaves_less_to_long_replies_and_to_idle_workers(monkeypatch, resident_mb, room_mb, workers):
    memory, limits = MemoryBudget(), []
    memory.limit_workers = limits.append
    monkeypatch.setattr("gateway.byte_budget.resident_bytes", lambda: resident_mb * MB)
    assert (memory.room_for_arriving, limits) == (room_mb * MB, workers)
