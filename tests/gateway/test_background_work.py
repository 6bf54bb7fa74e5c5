import asyncio

from structlog.testing import capture_logs

from gateway.tasks import keep_running
from tests.gateway.desk import open_desk  # noqa: F401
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


async def test_a_replaced_provider_is_closed_once_no_earlier_turn_can_use_it(open_desk):  # noqa: F811
    services, closed = (await open_desk()).services, []

    async def close():
        closed.append("old")

    services.provider("main").close = close
    changed = {"main": services.settings.providers["main"].model_copy(update={"model": "other"})}
    with services.providers_in_use():
        await services.reconfigure(services.settings.model_copy(update={"providers": changed}))
        assert closed == []
    with services.providers_in_use():
        await services.close_retired()
    assert closed == ["old"]
