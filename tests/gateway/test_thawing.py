"""A replica that was frozen may handle a poll's answer before the timer that would have ended its lease."""

import asyncio

from channels.contract.bot import Bot
from gateway.bots.connection import Connection
from tests.conftest import only
from tests.daemon import until
from tests.fakes.telegram import FakeTelegram


@only("matrix", "telegram")
async def test_an_answer_that_shows_the_lease_to_be_lost_is_followed_by_no_request(platform):
    requests_at_the_loss = []

    def lose_lease():
        requests_at_the_loss.append(platform.requests_begun)
        bot.listening.cancel()

    async with Bot(platform) as bot:
        await bot.listen()
        await bot.hear("before")
        if isinstance(platform, FakeTelegram):
            # The menus are set beside the polling, and one that is on its way would be counted as a later request.
            await until(lambda: len(platform.menus) == 7)
        bot.alive = Connection(bot.channel, settings=None, database=None, signals=None, check_lease=lose_lease).alive
        await platform.say("hello")
        await until(bot.listening.done)
        await asyncio.sleep(0.2)
    assert requests_at_the_loss == [platform.requests_begun]
