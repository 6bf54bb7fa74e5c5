"""Messages that reach different replicas."""

import pytest

from gateway.inbox.intake import Intake
from tests.gateway.desk import said
from tests.real.postgres import postgres, postgres_url  # noqa: F401


@pytest.mark.postgres
async def test_a_message_that_another_replica_stored_is_not_overtaken(open_desk, model, postgres_url):  # noqa: F811
    desk = await open_desk(storage={"url": postgres_url})
    standby = Intake(desk.channel, desk.store, lambda: None, lambda: desk.services.settings)
    await standby.receive(desk.message("first"))
    await desk.say("second")
    await desk.orchestrator.scan()
    await desk.idle()
    assert " ".join(said(model.requests[-1])) == "first second"
