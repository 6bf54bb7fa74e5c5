import time
from types import SimpleNamespace

import pytest

from channels.contract.bot import words
from channels.discord import listener, shards
from channels.errors import Misconfigured, Unavailable
from tests.daemon import until
from tests.fakes import discord_server
from tests.fakes.discord_server import SERVER
from tests.fakes.platform import GROUP


async def failure(bot):
    await until(bot.listening.done)
    return bot.listening.exception()


async def test_heartbeats_are_signs_of_life(connect, platform):
    platform.gateway.heartbeat_ms = 20
    bot = await connect()
    await bot.hear("connected")
    before = bot.signs_of_life
    await until(lambda: bot.signs_of_life > before + 3)


@pytest.mark.parametrize("how", ["drop", "ask_to_reconnect"])
async def test_a_connection_that_is_resumed_at_once_loses_nothing_and_is_no_fault(bot, platform, how):
    await bot.hear("before")
    await getattr(platform.gateway, how)()
    await bot.hear("meanwhile")
    assert [message.text for message in bot.received] == ["before", "meanwhile"]
    assert (len(bot.faults), bot.sessions, platform.gateway.resumed) == (0, 1, 1)


async def test_a_failed_attempt_to_resume_is_a_fault(bot, platform):
    await bot.hear("before")
    platform.gateway.reachable = False
    await platform.gateway.ask_to_reconnect()
    await until(lambda: bot.faults)


async def test_the_clock_is_compared_with_discords(connect, monkeypatch):
    monkeypatch.setattr("channels.http.time", SimpleNamespace(time=lambda: time.time() + 7200))
    assert (await connect(listen=False)).channel.clock_ahead_s == pytest.approx(7200, abs=60)


async def test_a_session_that_cannot_be_resumed_asks_to_catch_up(bot, platform):
    await bot.hear("before")
    await platform.gateway.drop(4009, resumable=False)
    await until(lambda: bot.sessions == 2)
    assert (await bot.hear("after", GROUP)).text == "after"


async def test_an_unreachable_gateway_is_named_and_can_be_tried_again(connect, platform):
    bot = await connect(listen=False)
    platform.gateway.reachable = False
    with pytest.raises(Unavailable, match="gateway"):
        await bot.listen()
    platform.gateway.reachable = True
    await bot.listen()
    assert (await bot.hear("back")).text == "back"


@pytest.mark.parametrize(("code", "remedy"), [(4004, "reset it"), (4014, "switch on Message Content Intent")])
async def test_a_fatal_close_names_the_remedy_and_leaves_writes_working(bot, platform, code, remedy):
    route = await bot.route()
    await platform.gateway.drop(code)
    error = await failure(bot)
    assert isinstance(error, Misconfigured)
    assert remedy in str(error)
    await bot.channel.send(route, words("still here"), "nonce")
    assert platform.text() == "still here"


async def test_a_missing_intent_is_found_before_connecting_and_can_be_granted_later(connect, platform):
    platform.content_granted = platform.gateway.reachable = False
    bot = await connect(listen=False, message_content_intent=True)
    with pytest.raises(Misconfigured, match="Message Content Intent"):
        await bot.listen()
    platform.content_granted = platform.gateway.reachable = True
    await bot.listen()
    assert (await bot.hear("overheard", GROUP, mention=False)).text == "overheard"


async def test_too_many_waiting_events_end_the_session_once_those_kept_are_stored(connect, platform, monkeypatch):
    monkeypatch.setattr(listener, "MAX_WAITING_EVENTS", 3)
    bot = await connect()
    bot.store_is_up.clear()
    await bot.hear("0")
    for number in "1234":
        await platform.say(number)
    await until(lambda: bot.faults)
    bot.store_is_up.set()
    assert isinstance(await failure(bot), Unavailable)
    last = bot.received[-1]
    missed = await bot.channel.missed(last.route, last.cursor, 0)
    assert [message.text for message in bot.received + missed] == list("01234")


@pytest.mark.parametrize(
    ("granted", "settings", "level", "told"),
    [
        (False, {"message_content_intent": True}, "error", "switch on Message Content Intent"),
        (False, {"respond": "always"}, "error", "`respond`"),
        (False, {"chats": {"1": {"respond": "thread"}}}, "error", "`respond`"),
        (False, {"auto_thread": True}, "warning", "must still mention"),
        (True, {"allow_servers": ["5"]}, "warning", "not in server 5"),
        (True, {"chats": {SERVER: {}}}, "error", "write `server:` before it"),
    ],
)
async def test_diagnosis(connect, platform, granted, settings, level, told):
    platform.content_granted = granted
    bot = await connect(listen=False, **settings)
    [fault] = [finding for finding in await bot.channel.diagnose() if finding.level != "ok"]
    assert fault.level == level
    assert told in fault.message


async def test_diagnosis_names_the_permissions_that_the_settings_need(connect, platform):
    platform.permissions -= {"history", "open_threads"}
    for auto_thread, lacking in (False, "Read Message History:"), (True, "Read Message History, Create Public"):
        bot = await connect(listen=False, auto_thread=auto_thread)
        assert f"lacks {lacking}" in (await bot.channel.diagnose())[-1].message


@pytest.mark.parametrize("name", ["MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE"])
async def test_an_odd_event_does_not_end_the_session(bot, platform, name):
    platform.gateway.dispatch(name, {"edited_timestamp": 1, "content": "half \ud83d"})
    await bot.hear("after")
    assert (len(bot.faults), bot.sessions, platform.gateway.resumed) == (0, 1, 0)


@pytest.fixture
def many_servers(monkeypatch):
    """The ids of 2,600 servers. Of two shards, the second has the server in which people write."""
    monkeypatch.setattr(shards, "IDENTIFY_INTERVAL_S", 0.2)
    monkeypatch.setattr(discord_server, "SERVER", str(1 << 22))
    return [number << 22 for number in range(2, 2602)]


async def test_two_shards_each_bring_their_own_events_once(connect, platform, many_servers):
    platform.gateway.other_servers = many_servers
    bot = await connect()
    await until(lambda: bot.signs_of_life)
    first, second = platform.gateway.identified_at
    assert second - first >= 0.2
    await bot.hear("in private")
    in_server = await bot.hear("in the server", GROUP)
    await platform.gateway.drop()
    await bot.hear("while the second shard resumes", GROUP)
    assert [each.text for each in bot.received] == ["in private", "in the server", "while the second shard resumes"]
    assert in_server.sender.groups[0] == f"server:{1 << 22}"
    assert bot.channel._client.get_guild(1 << 22).name == "Testers"
    assert (bot.faults, platform.gateway.resumed) == ([], 1)


async def test_a_bot_that_outgrows_its_connection_comes_back_with_shards(connect, platform, many_servers):
    bot = await connect()
    await bot.hear("before")
    platform.gateway.other_servers = many_servers
    await platform.gateway.drop(4011, resumable=False)
    assert isinstance(await failure(bot), Unavailable)
    await bot.listen()
    await until(lambda: bot.sessions == 3)
    assert (await bot.hear("after", GROUP)).text == "after"


async def test_diagnosis_reads_every_page_of_servers(connect, platform):
    platform.gateway.other_servers = range(1000, 1450)
    findings = await (await connect(listen=False, allow_servers=["1449"])).channel.diagnose()
    assert {finding.level for finding in findings} == {"ok"}
    assert findings[-1].message == "the bot has its permissions in 431 more servers"
