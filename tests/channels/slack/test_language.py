from tests.daemon import until
from tests.fakes.platform import GROUP


async def test_a_mention_carries_the_senders_locale(bot, slack):
    slack.users[1]["locale"] = "ja-JP"
    assert (await bot.hear("hi", GROUP)).sender.language == "ja-JP"


async def test_a_direct_message_waits_for_no_locale_but_gets_it_once_the_app_was_opened(bot, slack):
    slack.users[1]["locale"] = "es-ES"
    assert ((await bot.hear("one")).sender.language, slack.count(op="user")) == ("", 0)
    await slack.open_app()
    await until(lambda: not slack.unacknowledged)
    assert ((await bot.hear("two")).sender.language, slack.count(op="user")) == ("es-ES", 1)
