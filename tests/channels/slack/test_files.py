import pytest

from channels.errors import Misconfigured, OutcomeUnknown, RetryAfter, TooLong, Unavailable
from channels.files import File
from tests.channels.bot import words
from tests.fakes.platform import PRIVATE, Place

REPORT = File("Bericht März.csv", b"a,b\n" * 400_000, "text/csv")


@pytest.mark.parametrize("place", [PRIVATE, Place(2, group=True, thread=7)])
async def test_a_file_is_shared_where_the_question_was_asked_and_can_be_deleted(bot, slack, place):
    route = await bot.route(place)
    sent = await bot.channel.send_file(route, REPORT, "nonce")
    [shown] = slack.messages(place)
    assert (shown.place, shown.file) == (place, (REPORT.name, "text/csv", REPORT.content))
    await bot.channel.delete(route, sent)
    assert slack.messages(place) == []


@pytest.mark.parametrize(
    ("step", "kind"), [("upload_url", Unavailable), ("upload", Unavailable), ("send_file", OutcomeUnknown)]
)
@pytest.mark.parametrize("fault", ["502", "lost"])
async def test_only_a_failure_of_the_last_step_leaves_the_outcome_unknown(bot, slack, step, kind, fault):
    slack.fail(step, fault, times=2)
    with pytest.raises(kind):
        await bot.channel.send_file(await bot.route(), File("a.txt", b"a"), "nonce")


@pytest.mark.parametrize("step", ["upload_url", "send_file"])
async def test_a_rate_limit_pauses_later_files(bot, slack, step):
    route = await bot.route()
    slack.fail(step, "429:7")
    with pytest.raises(RetryAfter) as raised:
        await bot.channel.send_file(route, File("a.txt", b"a"), "nonce")
    assert raised.value.scope in [limit.scope for limit in bot.channel.limits("send_file", route)]


async def test_a_file_past_the_workspaces_limit_is_too_long(bot, slack):
    slack.max_file_bytes = 1000
    with pytest.raises(TooLong):
        await bot.channel.send_file(await bot.route(), REPORT, "nonce")


async def test_an_app_without_the_scope_is_told_which_and_still_answers(bot, slack):
    slack.scopes.remove("files:write")
    route = await bot.route()
    with pytest.raises(Misconfigured, match="files:write"):
        await bot.channel.send_file(route, REPORT, "nonce")
    await bot.channel.send(route, words("answer"), "nonce")
    assert slack.text() == "answer"
