"""What every adapter must do: its real SDK against its platform's fake."""

import asyncio
import dataclasses
import time
import traceback
from collections import defaultdict
from itertools import cycle, islice
from types import SimpleNamespace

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
from channels.files import File
from channels.inbound import Inbound
from tests.channels.bot import Bot, channel_for, words
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)
PLACES = pytest.mark.parametrize("place", [PRIVATE, GROUP, THREAD], ids=["private", "group", "thread"])
PINGS = "@everyone @here @room @somebody <@1> <@U1> <@&2> <!channel> <!here> @user1:localhost"
TABLE = File("Übersicht 2024.csv", "name,count\r\n🦊,1\r\n".encode(), "text/csv")
ARCHIVE = File("data.zip", bytes(range(256)) * 400, "application/zip")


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
    if op == "send_file":
        return route, lambda: bot.channel.send_file(route, TABLE, "nonce2")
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


@pytest.mark.parametrize("op", ["send", "edit", "delete", "send_file"])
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
@pytest.mark.parametrize("file", [TABLE, ARCHIVE], ids=["text", "bytes"])
async def test_a_file_arrives_as_it_is_and_can_be_deleted(bot, platform, place, file):
    route = await bot.route(place)
    message_id = await bot.channel.send_file(route, file, "nonce")
    assert [shown.file for shown in platform.messages(place)] == [(file.name, file.media_type, file.content)]
    await bot.channel.delete(route, message_id)
    assert platform.messages(place) == []
    assert platform.count(outcome="refused") == 0


async def test_a_file_name_pings_nobody(bot, platform):
    await bot.channel.send_file(await bot.route(GROUP), dataclasses.replace(TABLE, name=f"{PINGS}.csv"), "nonce")
    assert len(platform.messages(GROUP)) == 1
    assert platform.pings == []


async def test_a_lost_answer_leaves_one_file(bot, platform):
    _, call = await write(bot, "send_file")
    platform.fail("send_file", "lost")
    with pytest.raises(OutcomeUnknown):
        await call()
    if bot.channel.idempotent_sends:
        assert await call() == await call()
    assert [shown.file[2] for shown in platform.messages()] == [TABLE.content]


@pytest.fixture
def clock(platform, monkeypatch):
    """Lets a test move the clock by which the platform counts calls."""
    clock, serve = SimpleNamespace(**vars(time), now=1000.0), platform.serve
    clock.monotonic = lambda: clock.now
    for module in ("tests.fakes.platform", type(platform).__module__):
        monkeypatch.setattr(f"{module}.time", clock)

    async def serve_without_hints(*arguments):
        # An SDK that is told to wait would do so by the real clock.
        response = await serve(*arguments)
        for name in [name for name in response.headers if name.lower().startswith("x-ratelimit")]:
            del response.headers[name]
        return response

    monkeypatch.setattr(platform, "serve", serve_without_hints)
    return clock


async def prepared(channel, op, route, number):
    """Makes the message that a call needs, and gives the call."""
    content, nonce = words(f"message {number}"), f"nonce{number}"
    if op in ("edit", "delete"):
        message_id = await channel.send(route, words("first"), nonce)
    elif op in ("append_stream", "stop_stream"):
        message_id = await channel.start_stream(route, "first", ())
    return {
        "send": lambda: channel.send(route, content, nonce),
        "send_file": lambda: channel.send_file(route, TABLE, nonce),
        "edit": lambda: channel.edit(route, message_id, content),
        "delete": lambda: channel.delete(route, message_id),
        "typing": lambda: channel.typing(route, "Working"),
        "draft": lambda: channel.draft(route, 1, content),
        "start_stream": lambda: channel.start_stream(route, "first", ()),
        "append_stream": lambda: channel.append_stream(route, message_id, " more", ()),
        "stop_stream": lambda: channel.stop_stream(route, message_id, " end", ()),
    }[op]


async def rush(channel, platform, clock, calls):
    """Makes each (op, route) at the first moment that its declared limits allow. Gives those refused for rate."""
    clock.now += 1000
    times, refused = defaultdict(list), set()
    for op, route in calls:
        platform.metered = False
        limits = channel.limits(op, route)
        for limit in limits:
            if len(times[limit]) >= limit.calls:
                clock.now = max(clock.now, times[limit][-limit.calls] + limit.seconds + 0.001)
        for limit in limits:
            times[limit].append(clock.now)
        call = await prepared(channel, op, route, len(platform.calls))
        platform.metered = True
        try:
            await call()
        except RetryAfter:
            refused.add(op)
    platform.metered = False
    return refused


def ops_of(channel, route):
    native = {"draft": ["draft"], "stream": ["start_stream", "append_stream", "stop_stream"], None: []}
    return ["send", "send_file", "edit", "delete", "typing", *native[channel.native(route)]]


@pytest.mark.parametrize(
    "places", [[PRIVATE], [THREAD], [Place(chat) for chat in range(10, 22)]], ids=["private", "thread", "many"]
)
async def test_declared_limits_are_not_looser_than_the_platform(bot, platform, clock, places):
    channel, routes = bot.channel, [await bot.route(place) for place in places]
    if platform.type == "telegram":
        channel.settings = channel.settings.model_copy(update={"native_drafts": True})
    ops = ops_of(channel, routes[0])
    # Each kind of call goes alone, and then all go together, which shows the windows that they share.
    for mix in (*([op] for op in ops), ops):
        # That is more than any declared window holds, and enough to meet a window that was not declared at all.
        count = 2 + max([60, *(limit.calls for op in mix for limit in channel.limits(op, routes[0]))])
        calls = islice(cycle((op, route) for route in routes for op in mix), count)
        assert await rush(channel, platform, clock, calls) == set()


async def test_limits_that_are_too_loose_are_noticed(bot, platform, clock):
    route, declared = await bot.route(), bot.channel.limits
    bot.channel.limits = lambda op, route: [limit._replace(calls=limit.calls + 2) for limit in declared(op, route)]
    assert await rush(bot.channel, platform, clock, [("send", route)] * 14) == {"send"}
