"""What every adapter must do: its real SDK against its platform's fake."""

import asyncio
import dataclasses
import time
import traceback

import pytest
from pydantic import TypeAdapter

from channels.base import Button, Content
from channels.errors import (
    BadMarkup,
    Forbidden,
    Gone,
    Misconfigured,
    OutcomeUnknown,
    RetryAfter,
    TooLong,
    Unavailable,
    Unchanged,
)
from channels.inbound import Inbound
from tests.channels.bot import Bot, channel_for, words
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)
PLACES = pytest.mark.parametrize("place", [PRIVATE, GROUP, THREAD], ids=["private", "group", "thread"])
PINGS = "@everyone @here @room @somebody <@1> <@U1> <@&2> <!channel> <!here> @user1:localhost"


@pytest.fixture
async def bot(platform):
    platform.metered = False
    async with Bot(platform) as bot:
        await bot.listen()
        yield bot


def secrets(platform):
    return {key: value for key, value in platform.config().items() if key.endswith("token")}


def assert_keeps_secrets(error, values):
    told = "".join(traceback.format_exception(error))
    assert not [value for value in values if value in told]


async def write(bot, op):
    """Sets the scene for one kind of write, and gives its route and a function that makes the call."""
    route = await bot.route()
    if op == "send":
        return route, lambda: bot.channel.send(route, words("second"), "nonce2")
    message_id = await bot.channel.send(route, words("first"), "nonce1")
    if op == "edit":
        return route, lambda: bot.channel.edit(route, message_id, words("second"))
    return route, lambda: bot.channel.delete(route, message_id)


async def test_open_gives_the_same_id_each_time(platform):
    async with Bot(platform) as first, Bot(platform) as second:
        assert first.id == second.id
        assert str(platform.bot) in first.id


async def test_a_bad_token_is_named_and_not_repeated(platform):
    wrong = {key: f"{value}wrong" for key, value in secrets(platform).items()}
    channel = channel_for(platform, **wrong)
    for _ in range(2):
        with pytest.raises(Misconfigured, match=r"(?i)token") as raised:
            await channel.open()
        assert_keeps_secrets(raised.value, wrong.values())
    await channel.close()


async def test_a_platform_that_is_away_is_unavailable(platform):
    async with type(platform)() as gone:
        channel = channel_for(gone)
    with pytest.raises(Unavailable) as raised:
        await channel.open()
    await channel.close()
    assert_keeps_secrets(raised.value, secrets(gone).values())


async def test_listening_reports_life(bot):
    await until(lambda: bot.signs_of_life)


async def test_listen_can_be_called_again(bot):
    await bot.hear("before")
    await bot.hang_up()
    await bot.listen()
    assert (await bot.hear("after")).text == "after"


async def test_writes_work_without_listening(bot, platform):
    route = await bot.route()
    await bot.hang_up()
    async with Bot(platform) as other:
        await other.channel.send(route, words("hello"), "nonce")
    assert platform.text() == "hello"


async def test_a_sound_setup_has_no_error_to_report(bot):
    assert [finding for finding in await bot.channel.diagnose() if finding.level == "error"] == []


@PLACES
async def test_a_message_is_mapped(bot, platform, place):
    text = "is 1 < 2 & 🦊 > ü?\nsecond line"
    message = await bot.hear(text, place)
    assert (message.text, message.addressed, message.clicked) == (text, True, False)
    assert (message.quoted, message.attachments) == (None, ())
    assert message.sender.id == platform.user_id(1)
    assert message.route.chat == platform.chat_id(Place(place.chat, place.group))
    assert message.route.private is not place.group
    assert message.route.thread or not place.thread
    assert message.sent_at == 0 or abs(message.sent_at - time.time()) < 120
    stored = TypeAdapter(Inbound)
    assert stored.validate_json(stored.dump_json(message)) == message


async def test_threads_and_senders_are_told_apart(bot, platform):
    first, second = await bot.hear("one", THREAD), await bot.hear("two", THREAD, user=3)
    elsewhere = await bot.hear("three", dataclasses.replace(THREAD, thread=8))
    assert first.route.thread == second.route.thread != elsewhere.route.thread
    assert second.sender.id == platform.user_id(3)
    assert len({first.key, second.key, elsewhere.key}) == 3


async def test_group_talk_is_not_addressed(bot, platform):
    await platform.say("among ourselves", GROUP, mention=False)
    await bot.hear("to the bot", GROUP)
    assert {message.text for message in bot.received if message.addressed} == {"to the bot"}


async def test_bots_and_its_own_messages_are_left_out(bot, platform):
    await bot.channel.send(await bot.route(GROUP), words("my own"), "nonce")
    await platform.say("beep", GROUP, user=9, bot=True)
    await bot.hear("a person", GROUP)
    assert {message.text for message in bot.received} == {"question 0.", "a person"}


async def test_a_repeat_has_the_same_key(bot, platform):
    message_id = await platform.say("once")
    await bot.heard(lambda message: message.text == "once")
    await platform.repeat(message_id)
    await bot.hear("later")
    assert len({message.key for message in bot.received if message.text == "once"}) == 1


@PLACES
async def test_send_edit_delete(bot, platform, place):
    route = await bot.route(place)
    first = await bot.channel.send(route, words("one"), "nonce1")
    second = await bot.channel.send(dataclasses.replace(route, reply_to=""), words("two"), "nonce2")
    await bot.channel.edit(route, first, words("one 🦊"))
    assert [shown.text for shown in platform.messages(place)] == ["one 🦊", "two"]
    await bot.channel.delete(route, second)
    assert [shown.text for shown in platform.messages(place)] == ["one 🦊"]
    assert platform.count(outcome="refused") == 0


@PLACES
async def test_typing_is_accepted(bot, platform, place):
    await bot.channel.typing(await bot.route(place), "Thinking")
    assert platform.count(outcome="refused") == 0
    assert platform.messages(place) == []


async def test_plain_content_is_shown_as_it_is(bot, platform):
    text = "<b>1 < 2</b> &amp; **stars** `ticks`"
    await bot.channel.send(await bot.route(), Content(None, text), "nonce")
    assert platform.text() == text


async def test_plain_content_pings_nobody(bot, platform):
    route = await bot.route(GROUP)
    message_id = await bot.channel.send(route, Content(None, f"🦊 {PINGS}"), "nonce")
    await bot.channel.edit(route, message_id, Content(None, f"{PINGS} again"))
    assert "again" in platform.text(GROUP)
    assert platform.pings == []


@PLACES
async def test_buttons_are_clicked_and_go_with_an_edit(bot, platform, place):
    if not bot.channel.supports_buttons:
        pytest.skip("declares no buttons")
    route = await bot.route(place)
    buttons = Button("Approve", "/approve " + "a" * 55), Button("Deny", "/deny a")
    message_id = await bot.channel.send(route, words("May I?", *buttons), "nonce")
    await bot.channel.edit(route, message_id, words("May I, please?", *buttons))
    [shown] = platform.messages(place)
    await platform.click(shown, "Approve")
    first = await bot.heard(lambda message: message.clicked)
    await platform.click(shown, "Approve")
    await bot.heard(lambda message: message.clicked and message.key != first.key)
    assert (first.text, first.sender.id, first.addressed) == (buttons[0].command, platform.user_id(1), True)
    assert (first.route.chat, first.route.thread, first.route.private) == (route.chat, route.thread, route.private)
    await bot.channel.edit(route, message_id, words("Approved"))
    assert platform.messages(place)[0].buttons == {}


async def test_a_file_is_downloaded_up_to_the_cap(bot, platform):
    data = bytes(range(256)) * 400
    await platform.say("look", file=("chart.png", "image/png", data))
    [file] = (await bot.heard(lambda message: message.attachments)).attachments
    assert (file.name, file.media_type, file.size) == ("chart.png", "image/png", len(data))
    assert not [secret for secret in secrets(platform).values() if secret in file.ref]
    assert await bot.channel.download(file, len(data)) == data
    for claimed in (file, dataclasses.replace(file, size=0)):
        with pytest.raises(TooLong):
            await bot.channel.download(claimed, len(data) - 1)


@pytest.mark.parametrize("op", ["send", "edit", "delete"])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [("blocked", Forbidden), ("502", OutcomeUnknown), ("reset", OutcomeUnknown), ("429:50", RetryAfter)],
)
async def test_a_fault_is_translated_and_not_retried(bot, platform, op, fault, kind):
    if (platform.type, op, fault) == ("discord", "delete", "reset"):
        pytest.skip("aiohttp itself repeats a DELETE once when a kept-alive connection is reset")
    route, call = await write(bot, op)
    before = platform.count(op=op)
    platform.fail(op, fault)
    with pytest.raises(kind) as raised:
        await call()
    assert platform.count(op=op) == before + 1
    assert_keeps_secrets(raised.value, secrets(platform).values())
    if kind is RetryAfter:
        assert raised.value.seconds == pytest.approx(50, abs=1)
        assert raised.value.scope in {limit.scope for limit in bot.channel.limits(op, route)}


@pytest.mark.parametrize("op", ["send", "edit"])
async def test_refused_markup(bot, platform, op):
    _, call = await write(bot, op)
    platform.fail(op, "markup")
    with pytest.raises(BadMarkup):
        await call()


async def test_too_long(bot):
    with pytest.raises(TooLong):
        await bot.channel.send(await bot.route(), words("word " * 20_000), "nonce")


async def test_an_edit_that_changes_nothing_is_harmless(bot, platform):
    route = await bot.route()
    message_id = await bot.channel.send(route, words("same"), "nonce")
    [outcome] = await asyncio.gather(bot.channel.edit(route, message_id, words("same")), return_exceptions=True)
    assert outcome is None or isinstance(outcome, Unchanged)
    assert platform.text() == "same"


async def test_editing_a_deleted_message(bot, platform):
    route = await bot.route()
    message_id = await bot.channel.send(route, words("soon gone"), "nonce")
    await bot.channel.delete(route, message_id)
    with pytest.raises(Gone):
        await bot.channel.edit(route, message_id, words("too late"))


async def test_a_lost_answer_leaves_one_message(bot, platform):
    _, call = await write(bot, "send")
    platform.fail("send", "lost")
    [outcome] = await asyncio.gather(call(), return_exceptions=True)
    assert isinstance(outcome, OutcomeUnknown)
    if bot.channel.idempotent_sends:
        assert await call() == await call()
    assert platform.text() == "second"


@PLACES
async def test_declared_limits_are_not_looser_than_the_platform(bot, platform, place):
    route = await bot.route(place)
    platform.metered = True
    for number in range(min(limit.calls for limit in bot.channel.limits("send", route))):
        await bot.channel.send(route, words(f"message {number}"), f"nonce{number}")
    assert platform.count(outcome="429") == 0
