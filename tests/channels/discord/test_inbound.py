import pytest

from channels.base import Button
from channels.contract.bot import words
from channels.discord.settings import DiscordSettings
from channels.errors import Forbidden
from config import people
from config.admission import denial
from tests.daemon import until
from tests.fakes.discord_gateway import GUILDS
from tests.fakes.discord_server import BOT_ROLE, LONG_AGO, SERVER
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)


async def test_the_sender_has_their_server_and_roles(bot, platform):
    platform.roles[1] = ["5", "6"]
    sender = (await bot.hear("in the server", GROUP)).sender
    assert (sender.name, sender.groups) == ("User 1", (f"server:{SERVER}", "role:5", "role:6"))
    assert (await bot.hear("in private")).sender.groups == ()


async def test_the_bots_own_role_addresses_it_and_another_does_not(bot, platform):
    await platform.say(f"<@&{BOT_ROLE}> ask <@3>", GROUP, mention=False)
    other = await bot.hear("<@&5> meeting", GROUP, mention=False)
    assert (bot.received[0].text, bot.received[0].addressed, other.addressed) == ("ask @User 3", True, False)


async def test_a_reply_to_the_bot_addresses_it_also_with_the_ping_off(bot, platform):
    answer = await bot.channel.send(await bot.route(GROUP), words("42"), "nonce")
    message = await bot.hear("why?", GROUP, mention=False, reply_to=answer, mentions=[])
    assert (message.addressed, message.quoted.id, message.quoted.text) == (True, answer, "42")


@pytest.mark.parametrize("place", [PRIVATE, GROUP, THREAD])
async def test_an_edit_is_a_new_wording_in_the_same_place(bot, platform, place):
    first = await bot.hear("2 + 2", place)
    await platform.edit(first.key, "2 + 3")
    await platform.change(first.key, embeds=[{"type": "link", "title": "A preview after the edit"}])
    await platform.edit(first.key, "2 + 4")
    await bot.hear("done", place)
    edit, preview, second = bot.received[1:4]
    assert (edit.text, edit.route, edit.cursor, edit.edited) == ("2 + 3", first.route, "", True)
    assert edit.key == preview.key
    assert len({first.key, edit.key, second.key}) == 3


async def test_a_change_that_alters_no_words_is_no_edit(bot, platform):
    sent = await platform.say("see https://a.example")
    await platform.change(sent, embeds=[{"type": "link", "title": "A page"}])
    await platform.change(sent, pinned=True, edited_timestamp=LONG_AGO)
    route = await bot.route()
    await bot.channel.edit(route, await bot.channel.send(route, words("a"), "nonce"), words("b"))
    await bot.hear("done")
    assert [message.edited for message in bot.received] == [False, False, False]


async def test_an_edit_of_a_question_belongs_to_the_thread_that_was_opened_on_it(connect, platform):
    bot = await connect(auto_thread=True)
    route = await bot.route(GROUP)
    await platform.edit(route.reply_to, "reworded")
    edit = await bot.heard(lambda message: message.edited)
    assert (edit.route, bot.channel.wants_thread(edit)) == (route, False)


async def test_notices_and_webhooks_are_left_out(bot, platform):
    await platform.say("pinned", type=6)
    await platform.say("hook", GROUP, webhook_id="1")
    await bot.hear("a person")
    assert len(bot.received) == 1


async def test_without_the_intent_mentions_work_and_hidden_text_is_explained(connect, platform):
    platform.content_granted = False
    bot = await connect()
    await platform.say("among ourselves", GROUP, mention=False)
    await platform.say(f"<@&{BOT_ROLE}> hello", GROUP, mention=False)
    mention, private = await bot.hear("mention", GROUP), await bot.hear("private")
    hidden, *readable = bot.received
    assert "message_content_intent" in hidden.unreadable
    assert readable == [mention, private]
    assert not mention.unreadable


async def test_order_is_kept_through_a_lookup_and_a_slow_store(bot, platform):
    # A thread that the gateway never announced has to be fetched.
    platform.gateway.intents &= ~GUILDS
    platform.latency_s = 0.05
    bot.store_is_up.clear()
    for number in range(30):
        await platform.say(str(number), THREAD if number in (0, 9) else PRIVATE)
    await until(lambda: bot.received)
    bot.store_is_up.set()
    await bot.hear("30")
    assert [message.text for message in bot.received] == [str(number) for number in range(31)]
    assert bot.received[0].route.chat == platform.chat_id(GROUP)


@pytest.mark.parametrize(("fault", "sessions"), [("429:200", 2), ("blocked", 1)])
async def test_a_failed_lookup_skips_one_message_and_catches_up_if_that_can_help(bot, platform, fault, sessions):
    platform.gateway.intents &= ~GUILDS
    platform.fail("channel", fault)
    await platform.say("from nowhere", THREAD)
    await bot.hear("next")
    assert ([message.text for message in bot.received], bot.sessions) == (["next"], sessions)


@pytest.mark.parametrize("place", [PRIVATE, THREAD])
async def test_a_slash_command_is_acknowledged_for_its_sender_alone(bot, platform, place):
    await until(lambda: platform.commands)
    key = await platform.slash("new", place)
    message = await bot.heard(lambda message: message.key == key)
    assert (message.text, message.addressed, message.clicked, message.cursor) == ("/new", True, False, "")
    assert message.route.thread == (platform.channel_id(place) if place.thread else "")
    answer = await until(lambda: platform.interactions[key])
    assert (answer["type"], answer["data"]["flags"] & 64) == (4, 64)


async def test_a_click_is_acknowledged_while_the_store_is_away(bot, platform):
    await bot.channel.send(await bot.route(), words("draft", Button("Stop", "/stop")), "nonce")
    bot.store_is_up.clear()
    await bot.hear("stuck")
    key = await platform.click(platform.messages()[0], "Stop")
    assert await until(lambda: platform.interactions[key]) == {"type": 6}


@pytest.mark.parametrize("fault", ["hang", "blocked", "429:200"])
async def test_messages_arrive_when_commands_cannot_be_registered(connect, platform, fault):
    platform.fail("commands", fault)
    bot = await connect()
    await until(lambda: platform.count(op="commands"))
    assert (await bot.hear("/new")).text == "/new"


def test_a_threads_id_alone_is_a_key_of_chats():
    settings = DiscordSettings(token="a.b.c", chats={"7": {"deny_from": "1"}})
    places = (people.Place("4", "7", server="9"), people.Place("4", server="9"))
    assert [denial(settings, place, settings.person("1")) for place in places] == ["chats.7.deny_from", None]


async def test_a_roles_holders_are_listed_where_the_intent_is_on(bot, platform):
    platform.roles |= {user: [] for user in range(5000, 6200)} | {7: ["90"], 9000: ["90"]}
    await bot.hear("hello", GROUP)
    with pytest.raises(Forbidden, match="Server Members Intent"):
        await bot.channel.holders_of("90")
    platform.members_granted = True
    assert await bot.channel.holders_of("90") == await bot.channel.holders_of("90") == ["7", "9000"]
    assert platform.count(op="members", outcome="ok") == 2
    assert await bot.channel.holders_of("7") is None
