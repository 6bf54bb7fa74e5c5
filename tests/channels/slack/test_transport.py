import asyncio
import time

import aiohttp
import pytest
from aiohttp import web

from channels.base import Button
from channels.contract.bot import Bot, words
from channels.errors import Misconfigured, Unavailable
from channels.slack import socket_mode
from tests.daemon import until
from tests.fakes.server import LoopbackServer
from tests.fakes.slack import FakeSlack


class Hook(LoopbackServer):
    def __init__(self, bot):
        super().__init__()
        self.bot = bot

    def routes(self):
        return [web.post("/", self.handle)]

    async def handle(self, request):
        return await self.bot.channel.webhook(request, self.bot)


@pytest.fixture
async def hooked():
    """A bot on the Events API, whose `listen` was never called."""
    async with FakeSlack(events_api=True) as slack, Bot(slack) as bot, Hook(bot) as hook:
        slack.webhook_url = hook.url
        yield bot, slack


async def test_an_envelope_is_acknowledged_only_once_stored(bot, slack):
    slack.ack_timeout_s = 0.01
    bot.store_is_up.clear()
    await bot.hear("hello")
    await bot.hang_up()
    assert slack.unacknowledged
    bot.store_is_up.set()
    await bot.listen()
    await until(lambda: not slack.unacknowledged)
    assert len(bot.received) > 1
    assert len({message.key for message in bot.received}) == 1


async def test_a_malformed_event_does_not_end_the_connection(bot, slack):
    await slack.event({"type": "message"})
    assert (await bot.hear("after")).text == "after"


async def test_a_refresh_with_a_warning_loses_nothing_and_needs_no_catching_up(bot, slack):
    await bot.hear("before")
    asked, old = asyncio.Event(), slack.socket
    bot.catch_up = asked.set
    await slack.disconnect("warning")
    await bot.hear("meanwhile")
    await until(slack.connected.is_set)
    await bot.hear("on the new socket")
    await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await until(lambda: old.closed)
    await bot.hear("after")
    assert (asked.is_set(), bot.faults, slack.count(op="connect"), len(bot.received)) == (False, [], 2, 4)


async def test_a_refresh_without_a_warning_reconnects_and_catches_up(bot, slack):
    await bot.hear("before")
    asked = asyncio.Event()
    bot.catch_up = asked.set
    await slack.disconnect("refresh_requested")
    await until(lambda: asked.is_set() and slack.connected.is_set())
    assert (await bot.hear("after")).text == "after"
    assert bot.faults == []


@pytest.mark.parametrize(("reason", "kind"), [(None, Unavailable), ("link_disabled", Misconfigured)])
async def test_a_lost_socket_is_raised(bot, slack, reason, kind):
    await slack.disconnect(reason)
    with pytest.raises(kind):
        await bot.listening


async def test_a_silent_socket_is_given_up(slack, monkeypatch):
    monkeypatch.setattr(socket_mode, "HEARTBEAT_S", 0.05)
    slack.answers_pings = False
    async with Bot(slack) as bot:
        with pytest.raises(Unavailable):
            await bot.channel.listen(bot, {})


async def test_pongs_are_signs_of_life(slack, monkeypatch):
    monkeypatch.setattr(socket_mode, "HEARTBEAT_S", 1)
    async with Bot(slack) as bot:
        await bot.listen()
        await until(lambda: bot.signs_of_life > 1)


@pytest.mark.parametrize("token", ["xapp-wrong", "xoxb-4242-bot-secret", None])
async def test_a_wrong_or_absent_app_token_is_named(slack, token):
    async with Bot(slack, app_token=token) as bot:
        with pytest.raises(Misconfigured, match="app_token"):
            await bot.channel.listen(bot, {})
        assert "app_token" in next(found.message for found in await bot.channel.diagnose() if found.level == "error")


async def test_one_url_takes_events_clicks_and_commands(hooked):
    bot, slack = hooked
    assert await slack.post("events_api", {"type": "url_verification", "challenge": "abc"}) == (200, "abc")
    await slack.say("héllo")
    await bot.channel.send(bot.received[0].route, words("sure?", Button("Yes", "/approve a")), "nonce")
    await slack.click(slack.messages()[0], "Yes")
    await slack.slash("new")
    assert [message.text for message in bot.received] == ["héllo", "/approve a", "/new"]


async def test_a_request_is_answered_only_once_stored(hooked):
    bot, slack = hooked
    bot.store_is_up.clear()
    saying = asyncio.create_task(slack.say("hello"))
    await until(lambda: bot.received)
    await slack.post("events_api", {"type": "url_verification", "challenge": "abc"})
    assert not saying.done()
    bot.store_is_up.set()
    await saying


@pytest.mark.parametrize("flaw", [{"secret": "another"}, {"age_s": 400}])
async def test_a_bad_signature_is_refused(hooked, flaw):
    bot, slack = hooked
    event = {"type": "message", "channel": "D1", "user": "U1", "ts": "1.1", "text": "hello"}
    assert (await slack.post("events_api", {"event": event}, **flaw))[0] == 401
    assert (bot.received, bot.signs_of_life) == ([], 0)


@pytest.mark.parametrize("body", [["list"], {"type": "url_verification"}, {"event": "text"}])
async def test_a_body_that_is_no_payload_is_refused(hooked, body):
    assert (await hooked[1].post("events_api", body))[0] == 400


async def test_a_body_of_a_million_brackets_is_refused(hooked):
    assert (await hooked[1].post("events_api", None, body="[" * 1_000_000))[0] == 400


@pytest.mark.parametrize(("timestamp", "body"), [("soon", b"{}"), ("9" * 400, b"{}"), (None, b"\xff")])
async def test_a_malformed_request_is_refused_as_unsigned(hooked, timestamp, body):
    headers = {"X-Slack-Request-Timestamp": timestamp or str(int(time.time())), "X-Slack-Signature": "v0=0"}
    async with aiohttp.request("POST", hooked[1].webhook_url, data=body, headers=headers) as response:
        assert response.status == 401


async def test_there_is_no_webhook_without_a_signing_secret(bot, slack):
    async with Hook(bot) as hook:
        slack.webhook_url = hook.url
        assert (await slack.post("events_api", {}))[0] == 404


async def test_half_of_a_surrogate_pair_does_not_end_the_connection(bot, slack):
    await slack.say("half \ud83d")
    await bot.heard(lambda message: message.text == "half ?")
