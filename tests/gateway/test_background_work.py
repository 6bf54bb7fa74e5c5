import asyncio

from structlog.testing import capture_logs

from gateway.backends.pool import Pool
from gateway.tasks import keep_running
from tests.virtual_time import on_virtual_clock


@on_virtual_clock
async def test_a_background_task_that_dies_is_begun_again_until_it_is_cancelled():
    starts = []

    async def work():
        starts.append(1)
        if len(starts) < 3:
            raise KeyError("unexpected")
        await asyncio.sleep(3600)

    with capture_logs() as logs:
        task = asyncio.create_task(keep_running("upkeep", work))
        await asyncio.sleep(60)
    task.cancel()
    await asyncio.wait([task])
    assert (len(starts), task.cancelled(), [line["task"] for line in logs]) == (3, True, ["upkeep"] * 2)


async def test_a_replaced_client_is_closed_once_no_earlier_turn_uses_it():
    closed = []

    class Client:
        def __init__(self, name, settings):
            self.settings = settings

        async def close(self):
            closed.append(self.settings)

    pool = Pool(Client, {"main": "old"})
    with pool.use("main", "old"):
        pool.reconfigure({"main": "new"})
        with pool.use("main", "new") as client:
            await asyncio.sleep(0)
            assert (client.settings, closed) == ("new", [])
    await asyncio.sleep(0)
    assert closed == ["old"]
