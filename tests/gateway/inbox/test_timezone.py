from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.fakes.model import Answer
from tests.gateway.desk import ROOM

SCHEDULING = {"default": {"tools": ["schedule_*"]}}


@pytest.fixture
async def desk(open_desk):
    return await open_desk({"allow_from": ["*"], "timezone": "Europe/Berlin"}, agents=SCHEDULING)


async def zone_told(desk, model, user="1", profile=""):
    message = desk.message("what time is it?", ROOM, user=user)
    await desk.intake.receive(replace(message, sender=replace(message.sender, timezone=profile)))
    await desk.idle()
    return model.requests[-1]["messages"][-1]["content"].rpartition("(")[2].partition(")")[0]


async def test_a_chosen_zone_comes_before_the_profile_and_that_before_the_chat(desk, model):
    assert await zone_told(desk, model) == "Europe/Berlin"
    assert await zone_told(desk, model, profile="../../etc/passwd") == "Europe/Berlin"
    assert await zone_told(desk, model, profile="America/Lima") == "America/Lima"
    assert "(Asia/Ho_Chi_Minh)" in await desk.ask("/timezone asia/ho chi minh")
    await desk.restart()
    assert "(Asia/Ho_Chi_Minh)" in await desk.ask("/timezone")
    assert await zone_told(desk, model, profile="America/Lima") == "Asia/Ho_Chi_Minh"
    assert await zone_told(desk, model, user="2") == "Europe/Berlin"
    await desk.ask("/timezone auto")
    assert await zone_told(desk, model, profile="America/Lima") == "America/Lima"


@pytest.mark.parametrize(("written", "example"), [("New York", "America/New_York"), ("GMT+2", "Europe/Berlin")])
async def test_an_unknown_zone_changes_nothing(desk, written, example):
    answer = await desk.ask(f"/timezone {written}")
    assert "no such time zone" in answer
    assert example in answer
    assert await desk.store.preferences.timezone("1") == ""


@pytest.mark.parametrize(("given", "utc_hour"), [({}, 0), ({"timezone": ""}, 0), ({"timezone": "america/lima"}, 14)])
@pytest.mark.parametrize("when", [{"at": f"{datetime.now(UTC).year + 1}-05-17T09:00"}, {"cron": "0 9 * * *"}])
async def test_a_reminder_is_in_its_owners_zone_unless_the_model_names_one(desk, model, when, given, utc_hour):
    await desk.ask("/timezone Asia/Tokyo")
    model.script = [Answer(calls=[("schedule_create", {"text": "Call Ada"} | when | given)])]
    await desk.ask("remind me at nine")
    [stored] = await desk.store.schedules.made_by("1")
    assert datetime.fromtimestamp(stored.due_at, UTC).hour == utc_hour
    assert "keep their times" in await desk.ask("/timezone Europe/Paris")
