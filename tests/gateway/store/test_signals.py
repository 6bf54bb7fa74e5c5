import asyncio

import pytest

from gateway.store import signals
from gateway.store.signals import Signals
from tests.daemon import until


@pytest.mark.postgres
async def test_a_signal_reaches_another_replica_also_after_its_connection_was_cut(
    postgres, postgres_url, connect, monkeypatch
):
    monkeypatch.setattr(signals, "PROBE_S", 0.05)
    sender, hearer = Signals(await connect(postgres_url)), Signals(await connect(postgres_url))
    listening = asyncio.create_task(hearer.run())
    wanted, other = hearer.watch("jobs/a"), hearer.watch("jobs/b")

    async def is_heard():
        await sender.send("jobs/a")
        return wanted.is_set()

    await until(is_heard)
    postgres.query(postgres_url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'")
    await asyncio.sleep(0.05)
    wanted.clear()
    await until(is_heard)
    listening.cancel()
    assert not other.is_set()
