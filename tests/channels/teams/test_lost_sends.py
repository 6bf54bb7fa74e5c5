"""A send whose answer is lost: Graph finds its message in a shared chat, and nothing else is taken for it."""

import time

import pytest

from channels.contract.bot import words
from channels.contract.peer import THREAD
from tests.channels.teams.test_adapter import SAMPLE, STOP, page_of
from tests.channels.teams.test_end_to_end import begin  # noqa: F401
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP
from tests.fakes.teams import OTHER_TENANT


@pytest.mark.parametrize(
    ("place", "buttons", "extended"), [(GROUP, (), False), (THREAD, (), True), (THREAD, STOP, False)]
)
async def test_only_the_bots_new_unedited_message_with_these_words_is_alike(teams, connect, place, buttons, extended):
    bot = await connect(extended_markdown=extended)
    channel, route, content = bot.channel, await bot.route(place), page_of(bot, SAMPLE, buttons)
    at = time.time() - channel.clock_ahead_s
    old, edited, another_bots, wanted = [await channel.send(route, content, nonce) for nonce in "abcd"]
    await channel.send(route, page_of(bot, f"{SAMPLE}\nMore.", buttons), "e")
    await channel.edit(route, edited, content)
    teams.posts[old]["createdDateTime"] = "2020-01-01T00:00:00Z"
    teams.posts[another_bots]["from"]["application"]["id"] = OTHER_TENANT
    await teams.say(content.plain, place)
    assert await channel.find_alike(route, channel.fingerprint_in(route, content), at) == [wanted]


async def test_nothing_is_looked_for_where_graph_cannot_read(teams, connect):
    bot = await connect()
    assert not bot.channel.fingerprint_in(await bot.route(), words("hello"))
    bot = await connect(read_history=False)
    assert not bot.channel.fingerprint_in(await bot.route(GROUP), words("hello"))


async def test_the_reply_goes_on_in_the_lost_message_and_leaves_its_twin_alone(teams, model, begin):  # noqa: F811
    scene = await begin({"stream_mode": "off"})
    model.script = [Answer(["The same."]) for _ in range(3)]
    await scene.ask("one", THREAD)
    [twin] = teams.messages(THREAD)
    teams.posts[twin.id]["createdDateTime"] = "2100-01-01T00:00:00Z"
    teams.fail("send", "lost")
    await scene.ask("two", THREAD)
    assert [shown.text for shown in teams.messages(THREAD)] == ["The same."] * 2
    assert teams.screen[twin.id] is twin and teams.count(op="send") == 2

    teams.permissions.clear()
    teams.fail("send", "lost")
    await scene.ask("three", THREAD)
    assert len(teams.messages(THREAD)) == 4 and "possible duplicate" in scene.daemon.log
