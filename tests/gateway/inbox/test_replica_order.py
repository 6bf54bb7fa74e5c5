"""Messages that reach different replicas, or one that is just starting."""

import asyncio

import pytest

from tests.gateway.desk import said
from tests.real.postgres import postgres, postgres_url  # noqa: F401


@pytest.mark.postgres
async def test_a_message_that_another_replica_stored_is_not_overtaken(open_desk, model, postgres_url):  # noqa: F811
    desk = await open_desk(storage={"url": postgres_url})
    standby = desk.standby()
    await standby.receive(desk.message("first"))
    await desk.say("second")
    await desk.bot.dispatcher.scan()
    await desk.idle()
    assert " ".join(said(model.requests[-1])) == "first second"


async def test_a_message_that_was_stored_during_the_recovery_is_not_overtaken(open_desk, model, monkeypatch):
    desk, gate = await open_desk(), asyncio.Event()
    recovering = desk.standby()
    await recovering.receive(desk.message("first"))
    load = desk.store.inbox.load

    async def load_slowly(ids):
        await gate.wait()
        return await load(ids)

    monkeypatch.setattr(desk.store.inbox, "load", load_slowly)
    scanning = asyncio.create_task(desk.bot.dispatcher.first_scan())
    await desk.say("second")
    gate.set()
    await scanning
    await desk.idle()
    assert " ".join(said(model.requests[-1])) == "first second"
