import pytest

from channels.contract.bot import words
from channels.errors import Forbidden, Misconfigured, OutcomeUnknown, RetryAfter, TooLong, Unavailable
from channels.files import File
from channels.inbound import Attachment
from tests.daemon import until
from tests.fakes.platform import PRIVATE, Place
from tests.fakes.slack import FakeSlack

REPORT = File("Bericht März.csv", b"a,b\n" * 400_000, "text/csv")


@pytest.mark.parametrize("place", [PRIVATE, Place(2, group=True, thread=7)])
async def test_a_file_is_shared_where_the_question_was_asked_and_can_be_deleted(bot, slack, place):
    route = await bot.route(place)
    sent = await bot.channel.send_file(route, REPORT, "nonce")
    [shown] = slack.messages(place)
    assert (shown.place, shown.file) == (place, (REPORT.name, "text/csv", REPORT.content))
    await bot.channel.delete(route, sent)
    assert slack.messages(place) == []


@pytest.mark.parametrize("fault", ["502", "lost"])
async def test_a_repeat_posts_one_file_even_before_slack_shows_the_first(bot, slack, fault):
    route, slack.share_delay_s = await bot.route(), 0.3
    slack.fail("send_file", fault)
    with pytest.raises(OutcomeUnknown):
        await bot.channel.send_file(route, File("a.txt", b"a"), "nonce")
    sent = await bot.channel.send_file(route, File("a.txt", b"a"), "nonce")
    await until(slack.messages)
    assert ([shown.id for shown in slack.messages()], slack.count(op="upload")) == ([sent], 1)


async def test_an_upload_that_slack_has_dropped_is_made_again(bot, slack):
    route = await bot.route()
    slack.fail("send_file", "502")
    with pytest.raises(OutcomeUnknown):
        await bot.channel.send_file(route, File("a.txt", b"a"), "nonce")
    slack.uploads.clear()
    sent = await bot.channel.send_file(route, File("a.txt", b"a"), "nonce")
    assert [shown.id for shown in slack.messages()] == [sent]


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


async def test_a_file_without_the_scope_names_it(bot, slack):
    page = b"<!DOCTYPE html><p>a real page"
    [file] = (await bot.hear("look", file=("page.html", "text/plain", page))).attachments
    assert await bot.channel.download(file, 1000) == page
    slack.scopes.remove("files:read")
    with pytest.raises(Misconfigured, match="files:read"):
        await bot.channel.download(file, 1000)


async def test_the_token_goes_to_no_other_server(bot):
    async with FakeSlack() as other:
        other.files["F1"] = b"served only to the token's bearer"
        for address in (f"{other.url}/files/F1", "", "/files/F1"):
            with pytest.raises(Forbidden, match="not kept by Slack"):
                await bot.channel.download(Attachment("a.txt", "text/plain", ref=address), 1000)


@pytest.mark.parametrize(("fault", "name"), [(None, "stock.csv"), ("502", "file")])
async def test_a_file_from_another_organisation_is_looked_up(bot, slack, fault, name):
    slack.file_entry("F1", "stock.csv", "text/csv", b"Quince,14")
    slack.fail("file_info", fault)
    stub = {
        "id": "F1",
        "mode": "file_access",
        "file_access": "check_file_info",
        "created": 0,
        "timestamp": 0,
        "user": "",
    }
    [file] = (await bot.hear("look", subtype="file_share", files=[stub])).attachments
    assert (file.name, bool(file.media_type), await bot.channel.download(file, 100)) == (name, True, b"Quince,14")


async def test_a_clip_is_a_voice_note(bot):
    clip = ("audio_message.m4a", "audio/mp4", b"sound")
    assert (await bot.hear("spoken", file=clip, voice=True)).attachments[0].voice
    assert not (await bot.hear("uploaded", file=clip)).attachments[0].voice


@pytest.mark.parametrize(
    "file",
    [
        {"id": "F1", "mode": "tombstone"},
        {"is_external": True, "mimetype": "text/html", "url_private": "https://a.example"},
    ],
)
async def test_a_file_without_bytes_has_no_media_type(bot, file):
    assert [one.media_type for one in (await bot.hear("look", files=[file])).attachments] == [""]
