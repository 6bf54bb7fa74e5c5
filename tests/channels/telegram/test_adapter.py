import asyncio
import itertools
import logging
import time
import types

import pytest

from channels import http
from channels.base import Button, Content
from channels.contract.bot import COMMANDS, Bot, channel_for, words
from channels.errors import (
    BadMarkup,
    Forbidden,
    Gone,
    Misconfigured,
    NativeRefused,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    TooLong,
    Unavailable,
    Unchanged,
)
from channels.inbound import Route
from channels.telegram import listener, transport
from tests.conftest import native
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE, Place

pytestmark = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


@pytest.fixture
async def bot(platform):
    async with Bot(platform, native_drafts=True) as bot:
        await bot.listen()
        yield bot


def last_args(platform, op):
    return [call.args for call in platform.calls if call.op == op][-1]


async def test_an_update_is_acknowledged_only_once_stored(bot, platform):
    bot.store_is_up.clear()
    await bot.hear("keep me")
    await bot.channel.diagnose()  # Time enough for a poll that should not happen.
    await bot.hang_up()
    assert len(platform.updates) == 1
    bot.store_is_up.set()
    await bot.listen()
    await until(lambda: not platform.updates)
    assert [message.text for message in bot.received] == ["keep me", "keep me"]


async def test_what_came_while_away_survives_the_removal_of_a_webhook(platform):
    platform.webhook = {"url": "https://example.org/old"}
    await platform.say("while away")
    async with Bot(platform, replace_webhook=True) as bot:
        await bot.listen()
        await bot.heard(lambda message: message.text == "while away")


async def test_update_ids_may_start_afresh(platform, monkeypatch):
    monkeypatch.setattr(listener, "POLL_S", 0.05)
    async with Bot(platform) as bot:
        await bot.listen()
        await bot.hear("before the quiet week")
        polls = platform.count(op="getUpdates")
        await until(lambda: platform.count(op="getUpdates") > polls + 1)
        platform.update_ids = itertools.count(1)
        assert (await bot.hear("after it")).text == "after it"


async def test_an_unreadable_update_is_skipped(bot, platform):
    platform.push(message={"text": "no chat, no sender"})
    platform.push(callback_query=["not an object"])
    await bot.hear("still here")
    await until(lambda: not platform.updates)
    assert len(bot.received) == 1


async def test_a_hanging_poll_ends_at_its_deadline(platform, monkeypatch):
    monkeypatch.setattr(transport, "POLL_GRACE_S", 0.1)
    platform.fail("getUpdates", "hang")
    async with Bot(platform) as bot:
        with pytest.raises(OutcomeUnknown, match="no answer in time"):
            await bot.channel.listen(bot, COMMANDS)
    assert bot.signs_of_life == 0


async def test_a_second_poller_is_named(platform):
    platform.fail("getUpdates", "409:Conflict: terminated by other getUpdates request")
    async with Bot(platform) as bot:
        with pytest.raises(Unavailable, match="another program is polling"):
            await bot.channel.listen(bot, COMMANDS)


async def test_a_revoked_token_ends_listening(platform):
    async with Bot(platform) as bot:
        platform.token += "new"
        with pytest.raises(Misconfigured, match="BotFather"):
            await bot.channel.listen(bot, COMMANDS)


async def test_a_malformed_token(platform):
    with pytest.raises(Misconfigured, match="`token`"):
        await channel_for(platform, token="nonsense").open()


async def test_stray_space_and_slash_do_no_harm(platform):
    async with Bot(platform, token=f"{platform.token}\n", api_base_url=f"{platform.url}/") as bot:
        assert bot.id == "4242"


async def test_commands_are_registered(bot, platform):
    assert await until(lambda: platform.commands) == list(COMMANDS)


@pytest.mark.parametrize("fault", ["hang", "429:600"])
async def test_polling_does_not_depend_on_the_command_menu(platform, fault):
    platform.fail("setMyCommands", fault)
    async with Bot(platform) as bot:
        await bot.listen()
        await until(lambda: platform.count(op="setMyCommands"))
        assert (await bot.hear("hello")).text == "hello"


async def test_a_failed_lookup_of_the_webhooks_host_may_pass(platform):
    platform.fail("setWebhook", "400:Bad Request: bad webhook: Failed to resolve host: Temporary failure")
    async with Bot(platform, webhook_url="http://127.0.0.1:1/") as bot:
        with pytest.raises(Unavailable, match="resolve host"):
            await bot.channel.listen(bot, COMMANDS)


async def test_a_wrong_clock_is_measured(platform, monkeypatch):
    monkeypatch.setattr(http, "time", types.SimpleNamespace(time=lambda: time.time() + 7200))
    async with Bot(platform) as bot:
        assert bot.channel.clock_ahead_s == pytest.approx(7200, abs=60)


async def test_calls_by_name_cause_no_warning(platform, recwarn):
    async with Bot(platform):
        assert [warning for warning in recwarn if "do_api_request" in str(warning.message)] == []


async def test_an_edit_arrives_only_if_it_changes_the_words(bot, platform):
    asked = await platform.say("one", GROUP)
    await platform.edit(asked, "one")
    await platform.edit(asked, "two")
    await bot.heard(lambda message: message.text == "two")
    heard = [(message.text, message.edited, message.route.reply_to) for message in bot.received]
    assert heard == [("one", False, asked), ("two", True, asked)]


async def test_each_person_who_writes_to_a_channel_is_answered_in_their_own_topic(bot, platform):
    platform.direct_messages_chats.add(int(platform.chat_id(GROUP)))
    for user in (7, 8):
        topic = {"direct_messages_topic": {"topic_id": user, "user": platform._user(user)}}
        platform.push(message=platform._message(GROUP, platform._user(user)) | topic | {"text": f"from {user}"})
    await bot.heard(lambda message: message.text == "from 8")
    first, second = (message.route for message in bot.received)
    assert first.thread != second.thread
    await bot.channel.typing(second, "")
    await bot.channel.send(second, words("hello"), "")
    assert last_args(platform, "send")["direct_messages_topic_id"] == 8
    assert "message_thread_id" not in last_args(platform, "send")


async def test_clicks_are_answered(bot, platform):
    await bot.channel.send(await bot.route(), words("working", Button("Stop", "/stop")), "")
    await platform.click(platform.messages()[0], "Stop")
    await until(lambda: not platform.unanswered_clicks)


@pytest.mark.parametrize("place", [PRIVATE, GROUP])
async def test_only_groups_quote_the_question_and_nothing_previews_links(bot, platform, place):
    route = await bot.route(place)
    await bot.channel.edit(route, await bot.channel.send(route, words("one"), ""), words("two"))
    quote = {"message_id": int(route.reply_to), "allow_sending_without_reply": True}
    assert last_args(platform, "send").get("reply_parameters") == (quote if place.group else None)
    assert all(last_args(platform, op)["link_preview_options"] == {"is_disabled": True} for op in ("send", "edit"))


async def test_every_call_carries_the_topic(bot, platform):
    route = await bot.route(topic := Place(thread=7))
    await bot.channel.typing(route, "")
    await bot.channel.draft(route, 1, words("so far"))
    await bot.channel.send(route, Content(None, "all"), "")
    assert [call.place for call in platform.calls if call.place] == [topic] * 3


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (Content("<b>open", ""), BadMarkup),
        (Content("<b> </b>", ""), BadMarkup),
        (Content("<b>a</b> " * 101, ""), BadMarkup),
        (Content("a" * 4097, ""), TooLong),
        (Content("same", ""), Unchanged),
    ],
)
async def test_refused_content(bot, content, kind):
    route = await bot.route()
    with pytest.raises(kind):
        await bot.channel.edit(route, await bot.channel.send(route, words("same"), ""), content)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("400:Bad Request: MESSAGE_TOO_LONG", TooLong),
        ("400:Bad Request: MESSAGE_ID_INVALID", Gone),
        ("400:Bad Request: message can't be edited", Gone),
        ("400:Bad Request: message thread not found", Forbidden),
        ("400:Bad Request: TOPIC_CLOSED", Forbidden),
        ("400:Bad Request: not enough rights to send text messages to the chat", Forbidden),
        ("400:Bad Request: PEER_ID_INVALID", Forbidden),
        ("400:Bad Request: CHAT_RESTRICTED", Forbidden),
        ("400:Bad Request: FROZEN_METHOD_INVALID", Forbidden),
        ("400:Bad Request: something new", Refused),
        ("403:", Unavailable),
        ("429:3", RetryAfter),
        ("500:Internal Server Error", OutcomeUnknown),
    ],
)
async def test_refusals(bot, platform, fault, kind):
    platform.fail("edit", fault)
    with pytest.raises(kind):
        await bot.channel.edit(Route("1"), "5", words("text"))


async def test_more_mentions_than_entities_ping_nobody(bot, platform):
    text = " ".join(f"🦊 @person{number}" for number in range(150))
    await bot.channel.send(route := await bot.route(), Content(None, text), "")
    assert (platform.text(), platform.pings) == (text, [])
    await bot.channel.send(route, Content("🦊 @person1", ""), "")
    assert platform.pings == ["@person1"]


async def test_half_a_character_does_not_stop_a_send(bot, platform):
    await bot.channel.send(await bot.route(), words("a\ud83eb"), "")
    assert platform.text() == "a?b"


async def test_a_reply_follows_its_group_into_a_supergroup(bot, platform):
    route = await bot.route(GROUP)
    old = await bot.channel.send(route, words("before"), "")
    platform.supergroups[GROUP] = moved = Place(3, group=True)
    with pytest.raises(Unavailable):
        await bot.channel.send(route, words("after"), "")
    new = await bot.channel.send(route, words("after"), "")
    async with Bot(platform) as restarted:
        await restarted.channel.edit(route, new, words("after, whole"))
    with pytest.raises(Gone):
        await bot.channel.edit(route, old, words("before, whole"))
    assert platform.text(moved) == "after, whole"


async def test_native_drafts_are_opt_in_and_private(bot, platform):
    private, group = await bot.route(), await bot.route(GROUP)
    assert (native(bot.channel, private), native(bot.channel, group)) == ("draft", None)
    assert native(channel_for(platform), private) is None


async def test_only_an_unknown_method_switches_drafts_off(bot, platform):
    route = await bot.route()
    platform.fail("draft", "400:Bad Request: TEXTDRAFT_PEER_INVALID")
    platform.offers_drafts = False
    for still_native in ("draft", None):
        with pytest.raises(NativeRefused):
            await bot.channel.draft(route, 1, words("so far"))
        assert native(bot.channel, route) == still_native


async def test_telegrams_own_stop_is_a_stop_command(bot, platform):
    route = await bot.route(topic := Place(thread=7))
    await bot.channel.draft(route, 1, words("so far"))
    await platform.stop_draft(topic)
    stop = await bot.heard(lambda message: message.text == "/stop")
    assert (stop.sender.id, stop.route) == ("1", Route("1", "7", private=True))


@pytest.mark.parametrize("op", ["send", "edit", "delete", "typing", "draft"])
async def test_a_429_pauses_every_call_to_that_chat_and_no_other(bot, platform, op):
    here, there = await bot.route(), await bot.route(GROUP)
    platform.fail("typing", "429:50")
    with pytest.raises(RetryAfter) as raised:
        await bot.channel.typing(here, "")
    assert raised.value.scope in {limit.scope for limit in bot.channel.limits(op, here)}
    assert raised.value.scope not in {limit.scope for limit in bot.channel.limits(op, there)}


async def test_topics_share_their_chats_limits(platform):
    channel = channel_for(platform)
    assert channel.limits("send", Route("-5", "1")) == channel.limits("edit", Route("-5", "2"))
    assert {(limit.calls, limit.seconds) for limit in channel.limits("send", Route("-5"))} == {
        (5, 5),
        (20, 60),
        (30, 1),
    }


async def test_the_sixth_quick_write_is_refused(bot):
    route = await bot.route()
    sends = (bot.channel.send(route, words(f"message {number}"), "") for number in range(6))
    assert [type(outcome) for outcome in await asyncio.gather(*sends, return_exceptions=True)].count(RetryAfter) == 1


async def test_a_photo_is_downloaded_at_its_largest(bot, platform):
    [photo] = (await bot.hear("look", file=("any.jpg", "image/jpeg", b"pixels"))).attachments
    assert await bot.channel.download(photo, 100) == b"pixels"


async def test_diagnose_names_privacy_mode_and_a_foreign_webhook(platform):
    platform.privacy_mode, platform.webhook = True, {"url": "https://example.org/old"}
    async with Bot(platform) as bot:
        privacy, webhook = await bot.channel.diagnose()
    assert (privacy.level, webhook.level) == ("warning", "error")
    assert "/setprivacy" in privacy.message
    assert platform.webhook


async def test_the_sdk_logs_neither_token_nor_text(platform, caplog):
    caplog.set_level(logging.DEBUG)
    async with Bot(platform) as bot:
        await bot.channel.send(Route("1", private=True), words("confidential"), "")
    assert platform.token not in caplog.text
    assert "confidential" not in caplog.text


async def test_thread_1_of_a_group_is_its_general_topic(bot):
    threads = [bot.channel.route_to(*place).thread for place in (("-100", "1"), ("-100", "11"), ("5", "1"))]
    assert threads == ["", "11", "1"]


async def test_diagnose_names_a_group_whose_members_may_be_hidden_from_the_bot(platform):
    async with Bot(platform, allow_chats=[platform.chat_id(GROUP)]) as bot:
        finding = (await bot.channel.diagnose())[-1]
    assert finding.level == "warning"
    assert "no admin of the group" in finding.message
