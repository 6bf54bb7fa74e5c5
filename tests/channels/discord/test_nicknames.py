"""The model knows each person by one name: the one that the server shows."""

import pytest

from channels.discord import members
from tests.fakes.platform import GROUP


@pytest.fixture(autouse=True)
def nicknames(platform, monkeypatch):
    monkeypatch.setattr(members, "LOOKUP_WAIT_S", 30)
    platform.nicknames |= {2: "Kestrel", 3: "Wren"}


async def test_nicknames_that_events_have_given_cost_no_call(connect, platform):
    bot = await connect(message_content_intent=True)
    first = await bot.hear("the tent", GROUP, user=2)
    await platform.say("and <@3>?", GROUP, reply_to=first.key, mentions=[platform._user(3)])
    question = await bot.heard(lambda message: message.quoted)
    [earlier] = await bot.channel.recent(question, 5)
    assert (first.sender.name, question.quoted.author, earlier.author) == ("Kestrel",) * 3
    assert (question.text, platform.count(op="member")) == ("and @Wren?", 0)


async def test_people_who_were_not_seen_are_looked_up_once(connect, platform):
    platform.roles[5] = None
    await platform.say("I have left", GROUP, user=5, mention=False)
    await platform.say("ask <@4>", GROUP, user=3, mention=False)
    quoted = await platform.say("the tent", GROUP, user=2, mention=False)
    bot = await connect(message_content_intent=True)
    question = await bot.hear("true?", GROUP, reply_to=quoted, mentions=[platform._user(platform.bot)])
    assert question.quoted.author == "Kestrel"
    platform.nicknames[4] = "Lark"
    for _ in range(2):
        said = [(each.author, each.text) for each in await bot.channel.recent(question, 5)]
        assert said == [("User 5", "I have left"), ("Wren", "ask @Lark"), ("Kestrel", "the tent")]
    assert platform.count(op="member") == 4


async def test_a_missed_message_has_nicknames(connect, platform):
    bot = await connect()
    first = await bot.hear("first", GROUP)
    await bot.hang_up()
    await platform.say("ask <@3>", GROUP, user=2)
    [missed] = await bot.channel.missed(first.route, first.cursor, 0)
    assert (missed.sender.name, missed.text) == ("Kestrel", "ask @Wren")


async def test_a_nickname_follows_a_change_and_stays_in_its_server(bot, platform):
    first = await bot.hear("first", GROUP, user=2)
    del platform.nicknames[2]
    assert (await bot.hear("second", GROUP, reply_to=first.key)).quoted.author == "User 2"
    await bot.hear("third", GROUP, user=3)
    await platform.say("privately, <@3>")
    assert (await bot.heard(lambda message: "privately" in message.text)).text == "privately, @User 3"


@pytest.mark.parametrize("fault", ["hang", "blocked"])
async def test_a_failed_look_up_costs_only_the_nickname(connect, platform, monkeypatch, fault):
    monkeypatch.setattr(members, "LOOKUP_WAIT_S", 0.05)
    quoted = await platform.say("the tent", GROUP, user=2, mention=False)
    bot = await connect(message_content_intent=True)
    platform.fail("member", fault)
    question = await bot.hear("true?", GROUP, reply_to=quoted, mentions=[platform._user(platform.bot)])
    assert question.quoted.author == "User 2"
