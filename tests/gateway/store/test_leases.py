import asyncio

import asyncpg
import pytest
from sqlalchemy.util import await_only

from gateway.store.bot_store import BotStore
from gateway.store.database import CONNECTIONS
from gateway.store.errors import LeaseLost
from gateway.store.leases import Leases
from gateway.tasks import Tasks
from tests.daemon import until
from tests.gateway.store.samples import execute

pytestmark = pytest.mark.postgres


class Replica:
    """Holds bots as a runner does: until a lease is to be released or has run out."""

    def __init__(self, database, bots):
        self.database, self.leases, self.tasks, self.held = database, Leases(database), Tasks(), {}
        for bot in bots:
            self.tasks.spawn(self._hold(bot))
        self.tasks.spawn(self.leases.run())

    async def _hold(self, bot):
        while True:
            async with self.leases.hold(bot) as lease:
                self.held[bot] = lease
                while lease.valid() and not lease.release.is_set():
                    await asyncio.sleep(0.02)
                del self.held[bot]


@pytest.fixture
async def replica(postgres_url, connect):
    replicas = []

    async def start(bots):
        replicas.append(Replica(await connect(postgres_url), bots))
        return replicas[-1]

    yield start
    for each in replicas:
        await each.tasks.close()


async def test_bots_are_shared_out_and_none_ever_has_two_owners(replica):
    def loads(*replicas):
        owned = [bot for each in replicas for bot, lease in each.held.items() if lease.valid()]
        assert len(owned) == len(set(owned))
        return [len(each.held) for each in replicas]

    first = await replica("abcdef")
    await until(lambda: loads(first) == [6])
    second, third = await replica("abcdef"), await replica("abcdef")
    await until(lambda: loads(first, second, third) == [2, 2, 2])
    await first.tasks.close()
    await until(lambda: loads(second, third) == [3, 3])


async def test_a_bot_that_only_one_replica_has_is_not_left_without_an_owner(replica):
    narrow, wide = await replica("a"), await replica("abcde")
    await until(lambda: (set(narrow.held), set(wide.held)) == (set("a"), set("bcde")))


async def test_a_former_owner_can_write_nothing(replica):
    first = await replica("a")
    old = BotStore(first.database, "a", (await until(lambda: first.held.get("a"))).epoch)
    await old.platform.write({"position": "mine"})
    await first.tasks.close()
    second = await replica("a")
    new = BotStore(second.database, "a", (await until(lambda: second.held.get("a"))).epoch)
    with pytest.raises(LeaseLost):
        await old.platform.write({"position": "stale"})
    assert await new.platform.read("position") == "mine"


async def test_a_lease_is_renewed_while_every_other_connection_is_busy(replica):
    owner = await replica("a")
    lease = await until(lambda: owner.held.get("a"))
    for _ in range(5 * CONNECTIONS):
        owner.tasks.spawn(owner.database.run(execute("SELECT pg_sleep(9)")))
    first_deadline = lease.deadline
    await until(lambda: lease.deadline > first_deadline + 2, 8)


async def test_a_transaction_left_open_by_a_frozen_owner_is_ended_for_the_takeover(replica, postgres_url, connect):
    first, locked = await replica("a"), asyncio.Event()
    await until(lambda: first.held)

    def freeze(db):
        db.exec_driver_sql("SELECT epoch FROM leases FOR KEY SHARE")
        locked.set()
        await_only(asyncio.Event().wait())

    frozen = asyncio.create_task((await connect(postgres_url)).transact(freeze))
    await locked.wait()
    await first.tasks.close()
    second = await replica("a")
    await until(lambda: second.held)
    frozen.cancel()
    await asyncio.wait([frozen])


async def test_a_replica_that_froze_in_the_middle_of_a_statement_is_taken_over(replica, postgres_url):
    first = await replica("a")
    await until(lambda: first.held)
    await first.tasks.close()
    frozen = await asyncpg.connect(postgres_url)
    try:
        await frozen.execute("SET idle_in_transaction_session_timeout = 3000")
        await frozen.execute("BEGIN; SELECT epoch FROM leases FOR KEY SHARE")
        await frozen.prepare("SELECT 1")
        second = await replica("a")
        await until(lambda: second.held, 15)
    finally:
        frozen.terminate()


async def test_a_replica_that_froze_in_the_middle_of_a_statement_keeps_no_other_lock_either(replica, postgres_url):
    """Usage and incoming messages are stored without a look at the lease."""
    owner = await replica("a")
    await until(lambda: owner.held)
    frozen = await asyncpg.connect(postgres_url)
    try:
        await frozen.execute("BEGIN; LOCK TABLE conversations")
        await frozen.prepare("SELECT 1")
        async with asyncio.timeout(15):
            await owner.database.run(lambda db: db.exec_driver_sql("SELECT count(*) FROM conversations"))
    finally:
        frozen.terminate()
