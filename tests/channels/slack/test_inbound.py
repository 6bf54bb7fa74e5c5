import time

import pytest

from channels.errors import Forbidden, Misconfigured
from channels.inbound import Attachment, Earlier
from channels.slack import people
from channels.slack.inbound import readable
from tests.channels.bot import Bot, words
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE, Place
from tests.fakes.slack import FakeSlack

THREAD = Place(2, group=True, thread=7)
BY_WORKSPACE = {"allow_from": [], "allow_workspaces": ["T1"]}


def configured(**settings):
    return pytest.mark.parametrize("bot", [settings], indirect=True, ids=[""])


@pytest.mark.parametrize(
    ("raw", "read"),
    [
        ("a &lt;b&gt; &amp;lt; &copy;", "a <b> &lt; &copy;"),
        ("<https://a.example/?x=1&amp;y=2>", "https://a.example/?x=1&y=2"),
        ("<http://a.example|a.example>", "a.example"),
        ("<https://a.example|the docs>", "[the docs](https://a.example)"),
        ("<mailto:a@b.example|a@b.example>", "a@b.example"),
        ("<@U1> <@U2> in <#C1|general> or <#C2|>", "@Ann @U2 in #general or #C2"),
        ("<!here|here> <!channel> <!subteam^S1|@ops>", "@here @channel @ops"),
        ("<!date^1^{date}|1 January>", "1 January"),
    ],
)
def test_text_is_made_readable(raw, read):
    assert readable(raw, {"U1": "Ann"}) == read


async def test_both_events_of_a_mention_are_the_same_message(bot, slack):
    ts = await slack.say("", GROUP, raw=f"hi <@{slack.user_id(5)}>", file=("a.txt", "text/plain", b"a"))
    await until(lambda: len(bot.received) == 2)
    first, second = bot.received
    assert first == second
    assert (first.text, first.sender.name, first.route.thread, first.sent_at) == ("hi @User 5", "User 1", ts, 0)


async def test_a_direct_message_is_answered_where_it_was_asked(bot, slack):
    inline = await bot.hear("one")
    threaded = await bot.hear("two", reply_to=inline.cursor)
    assert (inline.route.thread, threaded.route.thread) == ("", inline.cursor)
    assert (bot.channel.native(inline.route), bot.channel.native(threaded.route)) == (None, "stream")


async def test_a_thread_under_the_bots_message_is_addressed(bot, slack):
    await slack.slash("status", GROUP)
    command = await bot.heard(lambda message: message.text == "/status")
    ts = await bot.channel.send(command.route, words("fine"), "nonce")
    assert (await bot.hear("thanks", GROUP, mention=False, reply_to=ts)).addressed


async def test_edits_and_joins_are_left_out(bot, slack):
    await slack.say("joined", GROUP, mention=False, subtype="channel_join")
    await slack.event({"type": "message", "subtype": "message_changed", "channel": "C00000002", "ts": "1.1"})
    await bot.hear("real", GROUP)
    assert {message.text for message in bot.received} == {"real"}


async def test_a_shared_message_is_quoted(bot):
    shared = {"is_msg_unfurl": True, "ts": "1.1", "author_name": "Ann", "text": "a &amp; b"}
    assert (await bot.hear("is it so?", attachments=[shared])).quoted == Earlier("1.1", "Ann", "a & b")


@pytest.mark.parametrize(("typed", "text"), [("stop", "/stop"), (" model big", "/model big"), ("", "/help")])
async def test_the_slash_command(bot, slack, typed, text):
    await slack.slash(typed, GROUP)
    message = await bot.heard(lambda message: True)
    assert (message.text, message.route.thread, message.addressed) == (text, "", True)


async def test_slacks_stop_button(bot, slack):
    route = await bot.route(THREAD)
    await slack.press_stop(THREAD, user=3)
    stop = await bot.heard(lambda message: message.text == "/stop")
    assert (stop.route.chat, stop.route.thread, stop.sender.id) == (route.chat, route.thread, slack.user_id(3))


async def test_no_look_up_where_nothing_needs_one(bot, slack):
    await bot.hear("private")
    await bot.hear("among ourselves", GROUP, mention=False)
    assert slack.count(op="user") == 0


@configured(**BY_WORKSPACE)
@pytest.mark.parametrize(
    ("info", "standing", "groups"),
    [
        ({}, "member", ("workspace:T1",)),
        ({"is_restricted": True}, "guest", ("workspace:T1",)),
        ({"is_ultra_restricted": True}, "guest", ("workspace:T1",)),
        ({"team_id": "T9"}, "external", ("workspace:T1", "workspace:T9")),
        ({"is_stranger": True}, "external", ("workspace:T1",)),
    ],
)
async def test_standing_is_looked_up_once(bot, slack, info, standing, groups):
    slack.users[1] = info
    await bot.hear("one")
    sender = (await bot.hear("two")).sender
    assert (sender.standing, sender.groups, slack.count(op="user")) == (standing, groups, 1)


@pytest.mark.parametrize("opt_in", [{}, {"allow_guests": True}, {"allow_external": True}])
@pytest.mark.parametrize("fault", ["502", "429:30"])
async def test_an_unknown_standing_is_not_admitted(slack, opt_in, fault):
    slack.fail("user", fault)
    async with Bot(slack, **BY_WORKSPACE, **opt_in) as bot:
        await bot.listen()
        assert (await bot.hear("one")).sender.standing not in bot.channel.settings.admitted_standings
        await bot.hear("two")
    assert slack.count(op="user") == (2 if fault == "502" else 1)


async def test_the_oldest_person_is_forgotten(bot, slack, monkeypatch):
    monkeypatch.setattr(people, "CACHE_SIZE", 2)
    for number, user in enumerate([1, 2, 3, 3, 1]):
        await bot.hear(f"message {number}", GROUP, user=user)
    assert slack.count(op="user") == 4


async def test_a_slow_look_up_keeps_its_chat_in_order_and_holds_no_other(bot, slack):
    slack.fail("user", "hang")
    await slack.say("first", GROUP)
    await slack.say("second", GROUP, mention=False)
    await bot.hear("elsewhere")
    await bot.heard(lambda message: message.text == "second")
    assert [message.text for message in bot.received] == ["elsewhere", "first", "first", "second"]


async def test_earlier_gives_the_end_of_the_thread(bot, slack):
    slack.page_size = 2
    root = await slack.say("", GROUP, user=9, bot=True, mention=False, attachments=[{"fallback": "disk full"}])
    asked = await bot.hear("note 0", GROUP, reply_to=root)
    await bot.channel.send(asked.route, words("mine"), "nonce")
    for number in (1, 2, 3):
        await slack.say(f"note {number}", GROUP, user=3, mention=False, reply_to=root)
    message = await bot.hear("summarise", GROUP, reply_to=root)
    await slack.say("later", GROUP, mention=False, reply_to=root)
    last = await bot.channel.earlier(message, 2)
    assert [(item.author, item.text) for item in last] == [("User 3", "note 2"), ("User 3", "note 3")]
    whole = await bot.channel.earlier(message, 30)
    assert (whole[0].text, len(whole)) == ("disk full", 5)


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


async def test_a_file_without_the_scope_names_it(bot, slack):
    page = b"<!DOCTYPE html><p>a real page"
    [file] = (await bot.hear("look", file=("page.html", "text/plain", page))).attachments
    assert await bot.channel.download(file, 1000) == page
    slack.scopes.remove("files:read")
    with pytest.raises(Misconfigured, match="files:read"):
        await bot.channel.download(file, 1000)


async def test_the_token_goes_to_no_other_server(bot):
    async with FakeSlack() as other:
        other.files["F1"] = b"served only to the token's bearer"
        for address in (f"{other.url}/files/F1", "", "/files/F1"):
            with pytest.raises(Forbidden, match="not kept by Slack"):
                await bot.channel.download(Attachment("a.txt", "text/plain", ref=address), 1000)
