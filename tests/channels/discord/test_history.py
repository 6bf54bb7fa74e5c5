import time
from dataclasses import replace

import pytest

from channels.contract.bot import words
from channels.discord import history
from channels.errors import Misconfigured
from tests.fakes.discord_server import BOT_ROLE
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)


def texts(messages):
    return [message.text for message in messages]


@pytest.mark.parametrize("place", [PRIVATE, GROUP, THREAD])
async def test_a_missed_message_is_the_same_as_a_live_one(connect, platform, place):
    platform.roles[1] = ["5"]
    bot = await connect()
    first = await bot.hear("first", place)
    await bot.channel.send(first.route, words("the bot's own"), "nonce")
    await platform.say(f"<@&{BOT_ROLE}> second" if place.group else "second", place, mention=False, reply_to=first.key)
    live = await bot.heard(lambda message: message.text == "second")
    restarted = await connect(listen=False)
    [missed] = await restarted.channel.missed(first.route, first.cursor, 0)
    assert missed.sent_at == pytest.approx(time.time(), abs=120)
    assert missed == replace(live, sent_at=missed.sent_at)


async def test_missed_messages_are_paged_and_bounded(bot, platform, monkeypatch):
    first = await bot.hear("first")
    await bot.hang_up()
    for number in range(250):
        await platform.say(str(number))
    assert texts(await bot.channel.missed(first.route, first.cursor, 0)) == [str(number) for number in range(250)]
    assert await bot.channel.missed(first.route, first.cursor, time.time() + 1) == []
    monkeypatch.setattr(history, "MISSED_PAGES", 2)
    assert len(await bot.channel.missed(first.route, first.cursor, 0)) == 200


async def test_roles_are_fetched_once_and_only_for_those_who_may_be_answered(bot, platform):
    first = await bot.hear("first", GROUP)
    await bot.hang_up()
    platform.roles[3] = None
    for user, mention in (1, True), (1, True), (2, False), (3, True):
        await platform.say("hello", GROUP, user=user, mention=mention)
    missed = await bot.channel.missed(first.route, first.cursor, 0)
    assert [bool(message.sender.groups) for message in missed] == [True, True, False, False]
    assert platform.count(op="member") == 2


async def test_a_thread_is_read_from_the_message_it_was_opened_on(bot, platform):
    thread = platform.open_thread(await platform.say("topic", GROUP, mention=False))
    await platform.say("opinion", thread, user=3, mention=False, file=("a.png", "image/png", b"x"))
    await bot.channel.send(await bot.route(thread), words("the bot's own"), "nonce")
    question = await bot.hear("summarise", thread)
    await platform.say("afterwards", thread)
    earlier = await bot.channel.earlier(question, 30)
    assert [(one.author, one.text) for one in earlier[:2]] == [("User 1", "topic"), ("User 3", "opinion")]
    assert (earlier[1].attachments[0].name, earlier[1].author_id) == ("a.png", "3")
    assert earlier[1].sent_at == pytest.approx(time.time(), abs=120)
    assert len(earlier) == 3
    assert await bot.channel.earlier(question, 2) == [earlier[0], earlier[2]]


async def test_a_long_thread_still_brings_its_first_file(bot, platform):
    file = ("minutes.txt", "text/plain", b"7 to 2")
    thread = platform.open_thread(await platform.say("", GROUP, mention=False, file=file))
    for number in range(120):
        await platform.say(str(number), thread, mention=False)
    earlier = await bot.channel.earlier(await bot.hear("result?", thread), 3)
    assert texts(earlier) == ["", "118", "119"]
    assert await bot.channel.download(earlier[0].attachments[0], 100) == b"7 to 2"


async def test_a_thread_on_the_bots_message_begins_with_it(bot, platform):
    thread = platform.open_thread(await bot.channel.send(await bot.route(GROUP), words("the digest"), "nonce"))
    assert texts(await bot.channel.earlier(await bot.hear("why?", thread), 30)) == ["the digest"]


async def test_a_forum_posts_title_is_part_of_its_first_message(bot, platform):
    post = await platform.post_in_forum("Printer offline", "see title")
    first = await bot.heard(lambda message: True)
    assert (first.text, await bot.channel.earlier(first, 30)) == ("[Post title: Printer offline]\nsee title", [])
    [earlier] = await bot.channel.earlier(await bot.hear("any idea?", post), 30)
    assert earlier.text.startswith("[Post title: Printer offline]\n")


async def test_recent_gives_what_others_wrote_in_the_channel(bot, platform):
    for number in range(3):
        await platform.say(f"note {number}", GROUP, user=3, mention=False)
    await platform.say("pinned", GROUP, mention=False, type=6)
    await platform.say("aside", THREAD, mention=False)
    question = await bot.hear("summarise", GROUP)
    await platform.say("later", GROUP, mention=False)
    assert texts(await bot.channel.recent(question, 2)) == ["note 1", "note 2"]


async def test_recent_names_the_missing_intent_without_a_call(connect, platform):
    bot = await connect(message_content_intent=False)
    with pytest.raises(Misconfigured, match="Content Intent"):
        await bot.channel.recent(await bot.hear("summarise", GROUP), 30)
    assert platform.count(op="history") == 0


@pytest.mark.parametrize("auto_thread", [False, True])
async def test_a_reply_chain_is_followed_past_other_talk(connect, platform, auto_thread):
    bot, link = await connect(auto_thread=auto_thread), None
    for number in range(4):
        link = await platform.say(f"link {number}", GROUP, mention=False, reply_to=link)
        for _ in range(40):
            await platform.say("noise", GROUP, mention=False)
    question = await bot.channel.open_thread(await bot.hear("summarise", GROUP, reply_to=link))
    assert texts(await bot.channel.earlier(question, 30)) == [f"link {number}" for number in range(4)]
    assert platform.count(op="history") == 2


async def test_nothing_is_read_outside_a_thread_or_chain(connect, platform):
    bot = await connect(auto_thread=True)
    question = await bot.hear("question", GROUP)
    for message in question, await bot.channel.open_thread(question):
        assert await bot.channel.earlier(message, 30) == []
    assert platform.count(op="history") == 0


async def test_the_first_message_of_a_thread_has_nothing_before_it(bot):
    assert await bot.channel.earlier(await bot.hear("first", THREAD), 30) == []


@pytest.mark.parametrize("lacking", ["history", "view", "intent"])
async def test_what_is_lacking_is_named(connect, platform, lacking):
    platform.permissions.discard(lacking)
    platform.content_granted = lacking != "intent"
    bot = await connect()
    await platform.say("opinion", THREAD, mention=False)
    question = await bot.hear("summarise", THREAD)
    with pytest.raises(Misconfigured, match="Content Intent" if lacking == "intent" else "Read Message History"):
        await bot.channel.earlier(question, 30)
