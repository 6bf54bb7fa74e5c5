import aiohttp
import pytest
from aiohttp import web

from channels.contract.bot import COMMANDS, Bot, MemoryState
from channels.errors import Misconfigured, Unavailable
from channels.telegram import listener
from tests.daemon import until
from tests.fakes.server import LoopbackServer

pytestmark = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


class Front(LoopbackServer):
    """Hands webhook calls to `bot`, as the gateway's server does."""

    bot = None

    def routes(self):
        return [web.post("/", self._handle)]

    async def _handle(self, request):
        return await self.bot.channel.webhook(request, self.bot)

    async def post(self, body, secret):
        headers = {} if secret is None else {"X-Telegram-Bot-Api-Secret-Token": secret}
        async with aiohttp.request("POST", self.url, data=body, headers=headers) as response:
            return response.status


@pytest.fixture
async def front(monkeypatch):
    monkeypatch.setattr(listener, "WEBHOOK_CHECK_S", 0.02)
    async with Front() as front:
        yield front


@pytest.fixture
async def bot(platform, front):
    async with Bot(platform, webhook_url=front.url) as front.bot:
        await front.bot.listen()
        yield front.bot


async def test_an_update_is_acknowledged_only_once_stored(bot, platform):
    bot.store_is_up.clear()
    await bot.hear("keep me")
    await bot.channel.diagnose()  # Time enough for an answer that should not come.
    assert len(platform.updates) == 1
    bot.store_is_up.set()
    await until(lambda: not platform.updates)
    assert platform.count(op="getUpdates") == 0


async def test_a_replica_that_does_not_listen_takes_updates(bot, platform, front):
    async with Bot(platform, webhook_url=front.url) as front.bot:
        await platform.say("hello")
        assert (await until(lambda: front.bot.received))[0].text == "hello"


@pytest.mark.parametrize("secret", [None, "", "wrong", "wröng"])
async def test_a_wrong_secret_is_refused(bot, front, secret):
    assert await front.post("{}", secret) == 403


@pytest.mark.parametrize(
    ("body", "status"),
    [("{", 400), ("[]", 400), (b"\xff", 400), pytest.param("[" * 10**6, 400, id="deep"), ('{"message": 1}', 200)],
)
async def test_a_malformed_body(bot, platform, front, body, status):
    assert await front.post(body, platform.webhook["secret_token"]) == status
    assert bot.received == []


async def test_a_polling_bot_has_no_webhook(platform, front):
    async with Bot(platform, webhook_secret="secret") as front.bot:
        assert await front.post("{}", "secret") == 404


async def test_a_replica_that_is_not_connected_asks_for_a_repeat(platform, front):
    front.bot = Bot(platform, webhook_url=front.url, webhook_secret="secret")
    assert await front.post("{}", "secret") == 503


async def test_failing_deliveries_are_reported_until_they_pass(bot, platform, front):
    front.bot = Bot(platform)
    await platform.say("hello")
    assert "cannot deliver" in (await until(lambda: bot.faults))[0]
    assert (await bot.channel.diagnose())[1].level == "error"
    front.bot = bot
    await until(lambda: not platform.updates)
    signs = bot.signs_of_life
    await until(lambda: bot.signs_of_life > signs)


async def test_a_webhook_taken_away_ends_listening(bot, platform):
    platform.webhook = {}
    with pytest.raises(Unavailable, match="removed the webhook"):
        await bot.listening


async def test_a_refused_address_is_for_the_operator(platform):
    async with Bot(platform, webhook_url="http://example.org") as bot:
        with pytest.raises(Misconfigured, match="HTTPS"):
            await bot.channel.listen(bot, COMMANDS)


@pytest.mark.parametrize("settings", [{}, {"webhook_url": "https://ours.example.org/webhooks/bot"}])
async def test_another_programs_webhook_stays_until_the_owner_confirms(platform, settings):
    platform.webhook = theirs = {"url": "https://theirs.example.org/webhooks/bot"}
    async with Bot(platform, **settings) as bot:
        with pytest.raises(Misconfigured, match="replace_webhook"):
            await bot.channel.listen(bot, COMMANDS)
    assert (platform.webhook, platform.count(op="setMyCommands")) == (theirs, 0)
    async with Bot(platform, replace_webhook=True, **settings) as bot:
        await bot.listen()
    assert platform.webhook.get("url") == settings.get("webhook_url")


async def test_our_own_webhook_can_be_moved_and_given_up_for_polling(platform):
    state = MemoryState()
    for url in ("https://one.example.org/a", "https://two.example.org/b", None, "https://one.example.org/a"):
        async with Bot(platform, webhook_url=url) as bot:
            bot.channel.state = state
            assert (await bot.channel.diagnose())[1].level != "error"
            await bot.listen()
        assert platform.webhook.get("url") == url
