"""A signed request to a webhook is taken or refused with a 4xx, and the same without its signature stores nothing."""

import hashlib
import hmac
import json
import time
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import aiohttp
from aiohttp import web

from channels.slack.adapter import SlackChannel
from channels.teams.adapter import TeamsChannel
from channels.telegram.adapter import TelegramChannel
from tests.fakes.server import LoopbackServer
from tests.fakes.teams import FakeTeams
from tests.fuzz import slack, teams, telegram
from tests.fuzz.inbox import OPEN_TO_ALL, open_inbox
from tests.fuzz.mutation import changed_text, encoded, json_mutator

SECRET = "0123456789abcdef0123456789abcdef"
_CONSENT = {"type": "invoke", "name": "fileConsent/invoke", "replyToId": "1", "value": {"action": "decline"}}
SEEDS = [
    *(seed[1:-1] for seed in telegram.SEEDS),
    *(encoded(json.loads(seed)["payload"]) for seed in slack.SEEDS),
    encoded({"type": "url_verification", "challenge": "a"}),
    *teams.SEEDS,
    encoded(json.loads(teams.SEEDS[0]) | _CONSENT),
]
_mutate_json = json_mutator(SEEDS)


def mutate(data, random):
    if random.random() < 0.9:
        return _mutate_json(data, random)
    return changed_text(data.decode("latin-1"), random, ["\0", "\xff", "\\u", '"']).encode("latin-1")


class Webhook(LoopbackServer):
    def __init__(self, channel, inbox):
        super().__init__()
        self._channel, self._inbox, self.error = channel, inbox, None

    def routes(self):
        return [web.post("/", self._take)]

    async def _take(self, request):
        try:
            return await self._channel.webhook(request, self._inbox)
        except web.HTTPException:
            raise
        except Exception as error:
            self.error = error
            raise web.HTTPInternalServerError from None


def _slack_signature(data):
    at = str(int(time.time()))
    digest = hmac.new(SECRET.encode(), f"v0:{at}:".encode() + data, hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": f"v0={digest}"}


@asynccontextmanager
async def rig():
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        telegram_api, slack_api = await enter(telegram.Platform()), await enter(slack.Platform())
        teams_api = await enter(FakeTeams())
        teams_api.metered = False
        service_url = teams_api.message("a")["serviceUrl"]
        token = teams_api.token({"serviceUrl": service_url}, exp=2**32)
        for_telegram = {"type": "telegram", "token": "42:" + "a" * 35, "api_base_url": telegram_api.url}
        for_telegram |= {"webhook_url": "https://example.com/webhooks/bot", "webhook_secret": SECRET}
        for_slack = {"type": "slack", "bot_token": "xoxb-1", "signing_secret": SECRET}
        for_slack |= {"api_base_url": f"{slack_api.url}/api"}
        routes = []
        for adapter, settings, sign in (
            (TelegramChannel, for_telegram, lambda data: {"X-Telegram-Bot-Api-Secret-Token": SECRET}),
            (SlackChannel, for_slack, _slack_signature),
            (TeamsChannel, teams_api.config(), lambda data: {"Authorization": f"Bearer {token}"}),
        ):
            inbox = await enter(open_inbox(settings | OPEN_TO_ALL))
            inbox.attach(channel := adapter("bot", inbox.settings))
            await channel.open()
            stack.push_async_callback(channel.close)
            routes.append(SimpleNamespace(server=await enter(Webhook(channel, inbox)), inbox=inbox, sign=sign))
        session = await enter(aiohttp.ClientSession(headers={"Content-Type": "application/json"}))
        yield session, routes, service_url


async def check(data, session, routes, service_url):
    # Only the fake's address is allowed, so the adapter calls no other.
    data = data.replace(json.loads(teams.SEEDS[0])["serviceUrl"].encode(), service_url.encode())
    for route in routes:
        route.server.error = None
        async with session.post(route.server.url, data=data) as response:
            assert response.status in (401, 403) and not await route.inbox.store.inbox.pending_ids()
        async with session.post(route.server.url, data=data, headers=route.sign(data)) as response:
            await route.inbox.take_jobs()
            if route.server.error:
                raise route.server.error
            assert response.status < 500
