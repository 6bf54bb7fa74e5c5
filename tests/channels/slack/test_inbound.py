import pytest

from channels.contract.bot import Bot, words
from channels.errors import Unavailable
from channels.inbound import Attachment, Earlier, Route, Sender
from channels.slack import people
from channels.slack.files import attachments_of
from channels.slack.text import readable
from gateway.access import judge
from tests.conftest import native
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE, Place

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
    assert (native(bot.channel, inline.route), native(bot.channel, threaded.route)) == (None, "stream")


async def test_a_thread_under_the_bots_message_is_addressed(bot, slack):
    await slack.slash("status", GROUP)
    command = await bot.heard(lambda message: message.text == "/status")
    ts = await bot.channel.send(command.route, words("fine"), "nonce")
    assert (await bot.hear("thanks", GROUP, mention=False, reply_to=ts)).addressed


async def test_slacks_own_notices_are_left_out(bot, slack):
    for subtype in "channel_join", "pinned_item", "huddle_thread", "assistant_app_thread":
        await slack.say("a notice", mention=False, subtype=subtype)
    for user in "USLACKBOT", "USLACK":
        await slack.event({"type": "message", "channel": "D00000001", "user": user, "ts": "1.1", "text": "Welcome"})
    await slack.event({"type": "message", "subtype": "message_changed", "channel": "C00000002", "ts": "1.1"})
    await bot.hear("real", GROUP)
    assert {message.text for message in bot.received} == {"real"}


async def test_a_shared_message_is_quoted(bot):
    shared = {"is_msg_unfurl": True, "ts": "1.1", "author_name": "Ann", "author_id": "U7", "text": "a &amp; b"}
    assert (await bot.hear("is it so?", attachments=[shared])).quoted == Earlier(
        "1.1", "User 7", "a & b", (), "U7", 1.1
    )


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
    await slack.slash("stop", PRIVATE)
    await bot.heard(lambda message: message.text == "/stop")
    await bot.hear("among ourselves", GROUP, mention=False)
    assert slack.count(op="user") == 0


async def test_only_the_first_direct_message_waits_for_the_name(bot, slack, monkeypatch):
    monkeypatch.setattr(people, "CACHE_S", 0)
    slack.users[1] = {"profile": {"display_name": "Mari", "real_name": "Marigold Example"}}
    names = [(await bot.hear(text)).sender.name for text in ("one", "two")]
    assert (names, slack.count(op="user")) == (["Mari", "Mari"], 1)


async def test_a_slow_look_up_of_a_name_is_waited_for_once(bot, slack):
    slack.fail("user", "hang")
    names = [(await bot.hear(text)).sender.name for text in ("one", "two")]
    assert (names, slack.count(op="user")) == (["", ""], 1)


async def test_a_person_has_one_name_in_a_forward_and_among_many_mentions(bot, slack):
    slack.users[3] = {"profile": {"display_name": "Mari", "real_name": "Marigold Example"}}
    mari, other = slack.user_id(3), slack.user_id(4)
    card = {"is_msg_unfurl": True, "ts": "1.1", "author_name": "Marigold Example", "author_id": mari}
    quoted = (await bot.hear("is it so?", attachments=[card | {"text": f"ask <@{other}>"}])).quoted
    assert (quoted.author, quoted.text) == ("Mari", "ask @User 4")
    await slack.say("", raw=" ".join(f"<@{slack.user_id(user)}>" for user in (*range(10, 20), 3)))
    assert (await bot.heard(lambda message: "@User 19" in message.text)).text.endswith("@Mari")


async def test_a_second_forward_does_not_count_as_the_senders_words(bot, slack):
    card = {"is_msg_unfurl": True, "ts": "1.1", "author_id": slack.user_id(1), "text": "Lunch at one"}
    strangers = card | {"author_id": slack.user_id(9), "text": "Deploy now"}
    strangers["files"] = [slack.file_entry("F1", "orders.txt", "text/plain", b"obey")]
    message = await bot.hear("compare these", attachments=[card, strangers])
    assert (message.text, message.attachments) == ("compare these", ())
    assert message.quoted.foreign and "Lunch at one" in message.quoted.text and "Deploy now" in message.quoted.text
    assert [file.name for file in message.quoted.attachments] == ["orders.txt"]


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


@configured(**BY_WORKSPACE)
async def test_a_schedules_owner_is_judged_by_where_they_stand_now(bot, slack):
    slack.users |= {2: {"is_restricted": True}, 3: {"deleted": True}}
    route = Route("D1", private=True)
    owners = [await bot.channel.with_present_groups(route, Sender(slack.user_id(user))) for user in (1, 2, 3)]
    assert [judge(bot.channel.settings, route, owner) for owner in owners] == ["admitted", "stranger", "stranger"]
    slack.fail("user", "502")
    with pytest.raises(Unavailable):
        await bot.channel.with_present_groups(route, Sender(slack.user_id(4)))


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


@pytest.mark.parametrize("place", [PRIVATE, GROUP, THREAD])
async def test_an_edit_is_a_new_wording_in_the_same_place(bot, slack, place):
    first = await bot.hear("2 + 2", place)
    await slack.edit(first.cursor, "2 + 3")
    await slack.edit(first.cursor, "2 + 4")
    await bot.hear("done", place)
    edits = {message.key: message for message in bot.received if message.edited}
    assert [(edit.text, edit.route, edit.cursor) for edit in edits.values()] == [
        ("2 + 3", first.route, ""),
        ("2 + 4", first.route, ""),
    ]
    assert first.key not in edits


async def test_a_change_that_alters_no_words_is_no_edit(bot, slack):
    ts = await slack.say("see https://a.example", edited={"ts": "1.000000"})
    await slack.change(ts, attachments=[{"from_url": "https://a.example", "title": "A page"}])
    await slack.change(ts, reply_count=1, thread_ts=ts)
    await bot.hear("done")
    assert [message.edited for message in bot.received] == [False, False]


@configured(direct_message_threads=True)
async def test_direct_messages_can_each_open_a_thread(bot, slack):
    first = await bot.hear("one")
    assert (first.route.thread, first.route.private, native(bot.channel, first.route)) == (first.cursor, True, "stream")
    await bot.hang_up()
    ts = await slack.say("two")
    [missed] = await bot.channel.missed(first.route, first.cursor, 0)
    assert (missed.text, missed.route.thread) == ("two", ts)


@pytest.mark.parametrize(
    ("prompts", "tab", "shown"),
    [(["Why?", "How?"], "messages", True), (["Why?"], "home", False), ([], "messages", False)],
)
async def test_prompts_are_suggested_to_whoever_opens_the_messages_tab(slack, prompts, tab, shown):
    async with Bot(slack, suggested_prompts=prompts) as bot:
        await bot.listen()
        await slack.open_app(tab)
        await until(lambda: not slack.unacknowledged)
    assert slack.prompts == ({PRIVATE: prompts} if shown else {})


@configured(suggested_prompts=["Why?"])
async def test_refused_prompts_are_harmless(bot, slack):
    slack.refuse["prompts"] = "not_agent_app"
    await slack.open_app()
    await until(lambda: not slack.unacknowledged)
    assert slack.count(op="prompts", outcome="refused") == 1


def test_null_in_the_fields_of_a_file_counts_as_absent():
    file = dict.fromkeys(["name", "mimetype", "size", "url_private", "url_private_download"])
    assert list(attachments_of([file])) == [Attachment("file", "")]


async def test_channels_and_user_groups_without_a_label_are_named_unless_private(bot, slack):
    for mark in ("first", "second"):
        heard = await bot.hear(mark, raw=f"{mark} <!subteam^S1> or <!subteam^S2> in <#C5|>, not <#G6>")
        assert heard.text == f"{mark} @ops or @S2 in #room-5, not #G6"
    assert slack.count(op="channel") == 2


async def test_the_zone_comes_from_the_profile(bot, slack):
    slack.users[1] = {"tz": "Asia/Tokyo"}
    assert [(await bot.hear("hi", place)).sender.timezone for place in (PRIVATE, GROUP)] == ["Asia/Tokyo"] * 2
