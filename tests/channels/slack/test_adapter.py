import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from channels.abilities import StreamUpdate, ToolStatus
from channels.base import Button, Content
from channels.contract.bot import Bot, words
from channels.errors import BadMarkup, Forbidden, NativeRefused, OutcomeUnknown, Refused, RetryAfter, TooLong
from channels.slack.doctor import SCOPES
from tests.conftest import native
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)


@pytest.fixture
async def route(bot):
    return await bot.route(THREAD)


async def test_a_stream_with_a_tool(bot, slack, route):
    ts = await bot.channel.start_stream(route, StreamUpdate("", [ToolStatus("1", "clock", "running")]))
    assert slack.streams[ts].tasks == {"1": ("clock", "in_progress")}
    await bot.channel.append_stream(route, ts, StreamUpdate("It is **noon", [ToolStatus("1", "clock", "done")]))
    await bot.channel.append_stream(route, ts, StreamUpdate("", []))
    await bot.channel.append_stream(route, ts, StreamUpdate("**.", [ToolStatus("2" * 300, "<!here>" * 99, "failed")]))
    await bot.channel.stop_stream(route, ts, StreamUpdate("", []))
    [shown] = slack.messages(THREAD)
    assert (shown.text, shown.open) == ("It is noon.", False)
    assert [state for _, state in slack.streams[ts].tasks.values()] == ["complete", "error"]


@pytest.mark.parametrize("ended_by", ["time", "user"])
async def test_an_ended_stream_refuses_appends_and_takes_edits(bot, slack, route, ended_by):
    ts = await bot.channel.start_stream(route, StreamUpdate("one", []))
    with pytest.raises(NativeRefused, match="streaming_state_conflict"):
        await bot.channel.edit(route, ts, words("too early"))
    slack.expire_streams() if ended_by == "time" else await slack.press_stop(THREAD)
    for call in (bot.channel.append_stream, bot.channel.stop_stream):
        with pytest.raises(NativeRefused):
            await call(route, ts, StreamUpdate(" two"))
    await bot.channel.edit(route, ts, words("one two"))
    assert slack.text(THREAD) == "one two"


@pytest.mark.parametrize(("code", "after"), [("channel_type_not_supported", "stream"), ("unknown_method", None)])
async def test_only_a_refusal_for_the_whole_app_is_remembered(bot, slack, route, code, after):
    slack.refuse["start_stream"] = code
    with pytest.raises(NativeRefused):
        await bot.channel.start_stream(route, StreamUpdate("one", []))
    assert native(bot.channel, route) == after


async def test_streams_can_be_switched_off_live(bot, route):
    bot.channel.settings = bot.channel.settings.model_copy(update={"native_streams": False})
    assert native(bot.channel, route) is None


async def test_faults_of_an_append(bot, slack, route):
    ts = await bot.channel.start_stream(route, StreamUpdate("one", []))
    for fault, kind in (("lost", OutcomeUnknown), ("429:7", RetryAfter)):
        slack.fail("append_stream", fault)
        with pytest.raises(kind) as raised:
            await bot.channel.append_stream(route, ts, StreamUpdate(" two", []))
    assert [raised.value.scope] == [limit.scope for limit in bot.channel.limits("append_stream", route)]
    with pytest.raises(TooLong):
        await bot.channel.append_stream(route, ts, StreamUpdate("é" * 6000, []))
    assert slack.text(THREAD) == "one two"


@pytest.mark.parametrize("text", ["word " * 1799 + "end", "a <b>\n" * 1499 + "end", "x" * 9000, "x&<" * 3000])
async def test_long_plain_text_fits_and_stays_whole(bot, slack, route, text):
    ts = await bot.channel.send(route, Content(None, text), "nonce")
    await bot.channel.edit(route, ts, Content(None, text))
    assert slack.frames == [text, text]


async def test_plain_text_can_replace_a_stream_that_a_lone_heading_cannot(bot, slack, route):
    ts = await bot.channel.start_stream(route, StreamUpdate("one", []))
    await bot.channel.stop_stream(route, ts, StreamUpdate("", []))
    with pytest.raises(BadMarkup, match="block_mismatch"):
        await bot.channel.edit(route, ts, Content("# Heading", "Heading"))
    await bot.channel.edit(route, ts, Content(None, "Heading <!here>"))
    assert (slack.text(THREAD), slack.pings) == ("Heading <!here>", [])


@pytest.mark.parametrize(
    "markdown",
    ["# Part\n\ntext\n\n" * 26, "|a|\n|-|\n" + "|b|\n" * 100, "|a" * 21 + "|\n" + "|-" * 21 + "|"],
    ids=["blocks", "rows", "columns"],
)
async def test_markdown_that_becomes_too_much_is_bad_markup(bot, route, markdown):
    with pytest.raises(BadMarkup):
        await bot.channel.send(route, Content(markdown, "plain"), "nonce")


@pytest.mark.parametrize(
    ("op", "code", "kind"),
    [
        ("edit", "a_code_of_the_future", Refused),
        ("edit", "is_inactive", Forbidden),
        ("stop_stream", "user_not_found", Refused),
        ("stop_stream", "not_in_channel", Refused),
    ],
)
async def test_only_a_known_code_ends_the_reply(bot, slack, route, op, code, kind):
    ts = await bot.channel.start_stream(route, StreamUpdate("one", []))
    slack.refuse[op] = code
    with pytest.raises(kind, match=code):
        await (
            bot.channel.edit(route, ts, words("two"))
            if op == "edit"
            else bot.channel.stop_stream(route, ts, StreamUpdate("", []))
        )


@pytest.mark.parametrize("place", [GROUP, PRIVATE])
async def test_a_slash_command_is_answered_where_the_bot_is_no_member(bot, slack, place):
    slack.strange_chats.add(place.chat)
    await slack.slash("help", place)
    route = (await bot.heard(lambda message: message.text == "/help")).route
    sent = await bot.channel.send(route, words("first"), "nonce")
    for number in range(9):
        await bot.channel.edit(route, sent, words(f"draft {number}", Button("Stop", "/stop")))
    await bot.channel.edit(route, sent, words("final"))
    assert slack.text(place) == "final"
    await bot.channel.delete(route, sent)
    assert slack.messages(place) == []


async def test_the_clock_is_compared_with_slacks(slack, monkeypatch):
    monkeypatch.setattr("channels.http.time", SimpleNamespace(time=lambda: time.time() + 7200))
    async with Bot(slack) as bot:
        assert bot.channel.clock_ahead_s == pytest.approx(7200, abs=60)


async def test_a_status_is_shown_only_in_a_thread(bot, slack, route):
    inline = await bot.route()
    await bot.channel.typing(inline, "Thinking")
    assert (slack.count(op="typing"), bot.channel.limits("typing", inline)) == (0, ())
    assert (bot.channel.typing_lingers(inline), bot.channel.typing_lingers(route)) == (False, True)
    await bot.channel.typing(route, "Thinking")
    assert slack.statuses == {THREAD: "processing"}
    await bot.channel.typing(route, "")
    assert slack.statuses == {THREAD: "active"}


@pytest.mark.parametrize("code", ["not_authorized", "missing_scope", "thread_not_found", "invalid_arguments"])
async def test_a_refused_status_is_harmless(bot, slack, route, code):
    slack.refuse["typing"] = code
    await bot.channel.typing(route, "Thinking")
    assert slack.count(op="typing", outcome="refused") == 1


@pytest.mark.parametrize(("settings", "level"), [({}, "warning"), ({"allow_workspaces": ["T1"]}, "error")])
async def test_diagnose_names_a_missing_scope(slack, settings, level):
    slack.scopes.remove("users:read")
    async with Bot(slack, **settings) as bot:
        [fault] = [finding for finding in await bot.channel.diagnose() if finding.level != "ok"]
    assert fault.level == level
    assert "users:read" in fault.message


def test_the_manifest_and_the_manual_have_every_scope():
    root = Path(__file__).parents[3]
    manifest = YAML(typ="safe").load(root / "deploy/slack-manifest.yaml")
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == set(SCOPES)
    assert [scope for scope in SCOPES if f"`{scope}`" not in (root / "docs/platforms/slack.md").read_text()] == []
