from tests.daemon import until
from tests.fakes.platform import GROUP


async def test_a_mention_carries_the_senders_locale(bot, slack):
    slack.users[1]["locale"] = "ja-JP"
    assert (await bot.hear("hi", GROUP)).sender.language == "ja-JP"


async def test_opening_the_app_spares_a_direct_message_the_look_up(bot, slack):
    slack.users[1]["locale"] = "es-ES"
    await slack.open_app()
    await until(lambda: not slack.unacknowledged)
    assert slack.count(op="user") == 1
    assert ((await bot.hear("one")).sender.language, slack.count(op="user")) == ("es-ES", 1)
