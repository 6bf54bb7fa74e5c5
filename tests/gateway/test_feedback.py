"""Thumbs up and down on answers."""

from dataclasses import replace

import pytest

from channels.inbound import Deletion, Reaction, Route, Sender
from gateway.store.export import exported_turns
from gateway.store.usage import Selection
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE
from tests.gateway.desk import DM, ROOM, open_desk  # noqa: F401
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401


async def given(desk):
    turns = exported_turns(desk.services.database, {"stage:1": "bot"}, Selection())
    return [[(each["user"], each["value"]) for each in turn["feedback"]] async for turn in turns]


async def test_a_thumb_stays_with_its_turn_until_it_is_taken_back(open_desk, store_url):  # noqa: F811
    desk = await open_desk({"allow_from": ["1", "2"]}, storage={"url": store_url})
    for text in ("first", "second"):
        await desk.ask(text, ROOM, id=text)
    messages = sorted((await desk.tables())["messages"], key=lambda row: (row["job"], row["author"]))
    first, question, second, _ = (Route(ROOM, reply_to=row["id"]) for row in messages)
    down, up = Reaction(first, Sender("2"), "down"), Reaction(second, Sender("1"), "up", id="$up")

    ignored = [replace(down, route=route) for route in (question, Route(ROOM, reply_to="unknown"))]
    await desk.standby().receive(down, down, up, replace(down, sender=Sender("stranger")), *ignored)
    await desk.intake.receive(replace(down, sender=Sender("1"), removed=True))
    assert await given(desk) == [[("2", "down")], [("1", "up")]]
    assert len((await desk.tables())["feedback"]) == 2

    await desk.intake.receive(replace(down, removed=True), Deletion(ROOM, ("$up",)))
    assert await given(desk) == [[], []]


@pytest.mark.parametrize("keep", [False, True], ids=["deleted", "kept for export"])
async def test_a_thumb_goes_when_its_turn_does(open_desk, keep):  # noqa: F811
    desk = await open_desk(storage={"keep_after_new": keep})
    await desk.ask(id="asked")
    [answer] = (row["id"] for row in (await desk.tables())["messages"] if not row["author"])
    await desk.intake.receive(Reaction(Route(DM, reply_to=answer, private=True), Sender("1"), "down"))
    assert await given(desk) == [[("1", "down")]]
    await desk.ask("/new")
    assert len((await desk.tables())["feedback"]) == int(keep)


@pytest.mark.parametrize("place", [PRIVATE, GROUP], ids=["private", "group"])
async def test_a_thumb_on_the_platform_is_stored_and_taken_back(platform, begin, place):
    scene = await begin()
    await scene.ask("hello", place)
    [answer] = platform.messages(place)

    def thumbs():
        return sorted(value for (value,) in scene.rows("SELECT value FROM feedback"))

    await platform.react(answer, "🎉")
    await platform.react(answer, "👎")
    await platform.react(answer, "👍" if platform.type == "telegram" else "👍🏽")
    await until(lambda: thumbs() == ["down", "up"])
    await platform.react(answer, "👎", remove=True)
    await until(lambda: thumbs() == ["up"])
    if platform.type == "discord" and place.group:
        await platform.react(answer, "👎")
        await platform.clear_reactions(answer, "👍🏽")
        await until(lambda: thumbs() == ["down"])
        await platform.clear_reactions(answer)
        await until(lambda: thumbs() == [])
