import time

import pytest

from channels.contract.bot import Bot, words
from channels.errors import Misconfigured
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)


async def test_earlier_gives_the_first_message_and_the_end_of_the_thread(bot, slack):
    slack.page_size = 2
    root = await slack.say("", GROUP, user=9, bot=True, mention=False, attachments=[{"fallback": "disk full"}])
    asked = await bot.hear("note 0", GROUP, reply_to=root)
    await bot.channel.send(asked.route, words("mine"), "nonce")
    for number in (1, 2, 3):
        await slack.say(f"note {number}", GROUP, user=3, mention=False, reply_to=root)
    message = await bot.hear("summarise", GROUP, reply_to=root)
    await slack.say("later", GROUP, mention=False, reply_to=root)
    last = await bot.channel.earlier(message, 3)
    assert [item.text for item in last] == ["[Attached]\ndisk full", "note 2", "note 3"]
    whole = await bot.channel.earlier(message, 30)
    assert [item.author for item in whole] == ["User 9", "User 1", "User 3", "User 3", "User 3"]


async def test_earlier_makes_no_call_outside_a_thread(bot, slack):
    for place in (PRIVATE, GROUP):
        assert await bot.channel.earlier(await bot.hear(f"in {place.chat}", place), 30) == []
    assert slack.count(op="replies") == 0


async def test_earlier_names_the_missing_scope(bot, slack):
    slack.scopes.remove("channels:history")
    with pytest.raises(Misconfigured, match="channels:history"):
        await bot.channel.earlier(await bot.hear("summarise", THREAD), 30)


async def test_missed_direct_messages(bot, slack):
    slack.page_size = 2
    last = await bot.hear("seen")
    await bot.channel.send(last.route, words("mine"), "nonce")
    await bot.hang_up()
    sent = [await slack.say(f"missed {number}") for number in range(5)]
    missed = await bot.channel.missed(last.route, last.cursor, 0)
    assert [(message.cursor, message.sent_at) for message in missed] == [(ts, float(ts)) for ts in sent]
    assert {message.route.thread for message in missed} == {""}
    assert await bot.channel.missed(last.route, last.cursor, time.time() + 60) == []


async def test_missed_replies_and_new_mentions_in_a_channel(bot, slack):
    first, second = await bot.hear("one", GROUP), await bot.hear("two", GROUP)
    await bot.hang_up()
    await slack.say("follow-up", GROUP, reply_to=second.cursor)
    await slack.say("chatter", GROUP, mention=False)
    await slack.say("new question", GROUP)
    found = [await bot.channel.missed(known.route, known.cursor, 0) for known in (first, second)]
    assert [[message.text for message in part] for part in found] == [["two", "new question"], ["follow-up"]]
    assert found[0][0].key == second.key
    assert slack.count(op="history") == 1


async def test_a_channel_is_searched_once_whatever_the_order_of_its_threads(bot, slack):
    known = [await bot.hear(f"question {number}", GROUP) for number in range(4)]
    await bot.hang_up()
    await slack.say("new question", GROUP)
    found = [await bot.channel.missed(one.route, one.cursor, 0) for one in reversed(known)]
    assert ([message.text for part in found for message in part], slack.count(op="history")) == (["new question"], 1)
    await bot.listen()
    await bot.hear("connected again")
    await bot.channel.missed(known[0].route, known[0].cursor, 0)
    assert slack.count(op="history") == 2


async def test_a_thread_brings_its_first_file(bot, slack):
    root = await slack.say("minutes", GROUP, user=3, mention=False, file=("m.txt", "text/plain", b"7 to 2"))
    [first] = await bot.channel.earlier(await bot.hear("result?", GROUP, reply_to=root), 30)
    assert (first.author_id, first.sent_at) == (slack.user_id(3), float(root))
    assert await bot.channel.download(first.attachments[0], 100) == b"7 to 2"


async def test_a_thread_under_the_bots_message_begins_with_it(bot, slack):
    await slack.slash("status", GROUP)
    command = await bot.heard(lambda message: message.text == "/status")
    root = await bot.channel.send(command.route, words("the digest"), "nonce")
    earlier = await bot.channel.earlier(await bot.hear("why?", GROUP, reply_to=root), 30)
    assert [one.text for one in earlier] == ["the digest"]


async def test_recent_gives_the_top_level_of_the_channel(bot, slack):
    said = [await slack.say(f"note {number}", GROUP, user=3, mention=False) for number in range(3)]
    await slack.say("aside", GROUP, mention=False, reply_to=said[1])
    await slack.say("joined", GROUP, mention=False, subtype="channel_join")
    question = await bot.hear("summarise", GROUP)
    await slack.say("later", GROUP, mention=False)
    recent = await bot.channel.recent(question, 2)
    assert [(one.author, one.text) for one in recent] == [("User 3", "note 1"), ("User 3", "note 2")]


async def test_recent_names_the_missing_scope_without_a_call_and_notices_a_reinstall(slack):
    everything, slack.scopes = slack.scopes, {scope for scope in slack.scopes if "history" not in scope}
    async with Bot(slack) as bot:
        await bot.listen()
        question = await bot.hear("summarise", GROUP)
        with pytest.raises(Misconfigured, match="channels:history"):
            await bot.channel.recent(question, 30)
        assert slack.count(op="history") == 0
        slack.scopes = everything
        await bot.channel.send(question.route, words("I cannot read them."), "nonce")
        assert await bot.channel.recent(question, 30) == []
