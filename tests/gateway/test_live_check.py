"""`draftwire doctor --live`."""

import asyncio

import pytest

from channels.registry import installed_platforms
from config.loading.loader import load
from gateway.app.live_check import check_live
from tests.conftest import EVERY_PLATFORM, only
from tests.daemon import DRAFTWIRE, Daemon, until
from tests.fakes.platform import GROUP, PRIVATE
from tests.real.synapse import synapse, synapse_process  # noqa: F401


@pytest.fixture
def check(tmp_path, model):
    async def run(channel, chat):
        channels = {"bot": channel | {"allow_from": ["*"], "rate_limit": False}}
        path = Daemon(tmp_path, {"providers": {"main": model.config()}, "channels": channels}).path
        lines = []
        passed = await check_live(load(path, installed_platforms()).settings, "bot", chat, lines.append)
        return passed, "\n".join(lines)

    return run


async def set_up(platform):
    platform.metered = False
    if platform.type == "discord":
        platform._visit(GROUP)


@only(*EVERY_PLATFORM)
async def test_it_passes_and_leaves_nothing(platform, check):
    await set_up(platform)
    passed, report = await check(platform.config(), platform.chat_id(GROUP))
    assert passed, report
    assert report.count("\nok ") == (8 if platform.type == "teams" else 9), report
    assert any("Table" in frame for frame in platform.frames)
    assert not platform.screen
    assert not platform.connected.is_set()


@only("teams")
async def test_in_a_personal_chat_on_teams_it_offers_a_file(platform, check):
    platform.metered = platform.consents = False
    passed, report = await check(platform.config(), platform.chat_id(PRIVATE))
    assert passed and "ok       send a file" in report and "skipped  lose an answer" in report, report
    assert not platform.screen


@pytest.mark.parametrize(
    ("platform", "take_away", "step", "cause"),
    [
        ("telegram", lambda fake: fake.forbidden_kinds.add("document"), "send a file", "rights to send documents"),
        ("telegram", lambda fake: setattr(fake, "_replied_to", lambda call: {}), "lose an answer", "was not found"),
        ("discord", lambda fake: fake.permissions.remove("files"), "send a file", "Attach Files"),
        ("discord", lambda fake: fake.permissions.remove("send"), "stream a reply", "Missing Permissions"),
        ("slack", lambda fake: fake.scopes.remove("files:write"), "send a file", "files:write"),
        ("teams", lambda fake: fake.fail("send", "blocked", times=9), "stream a reply", "MessageWritesBlocked"),
        ("teams", lambda fake: fake.permissions.clear(), "lose an answer", "ChatMessage.Read.Chat"),
    ],
    indirect=["platform"],
)
async def test_a_missing_permission_is_named(platform, check, take_away, step, cause):
    await set_up(platform)
    take_away(platform)
    passed, report = await check(platform.config(), chat := platform.chat_id(GROUP))
    assert not passed
    assert report.count("\nerror ") == 1, report
    assert cause in report.partition(f"error    {step}")[2].splitlines()[1], report
    assert chat not in report
    assert not platform.screen


@only("telegram")
async def test_the_command_works_beside_a_gateway(platform, launch):
    platform.metered = False
    daemon = await launch(platform, {"rate_limit": False}, warm=True)
    command = DRAFTWIRE, "doctor", "--config", daemon.path, "--live", f"bot:{platform.chat_id(PRIVATE)}"
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    await until(platform.messages, 30)
    await platform.say("/help")
    output, _ = await process.communicate()
    assert process.returncode == 0, output
    [answer] = platform.messages()
    assert "/new" in answer.text


@pytest.mark.synapse
@pytest.mark.parametrize("secret", [{}, {"encryption_secret": "a long enough secret for the keys, 0123456789"}])
async def test_on_synapse(synapse, check, secret):  # noqa: F811
    ann, bot = await synapse.register("Ann"), await synapse.register("Bot")

    async def new_room(**options):
        room = await ann.create_room(bot, **options)
        await bot.call("POST", f"/_matrix/client/v3/rooms/{room}/join", json={})
        return room

    room = await new_room()
    passed, report = await check(bot.config() | secret, room)
    assert passed, report
    assert report.count("\nok ") == 9, report
    assert not await ann.sees(room, bot)

    levels = f"/_matrix/client/v3/rooms/{room}/state/m.room.power_levels"
    await ann.call("PUT", levels, json=await ann.call("GET", levels) | {"events_default": 50})
    passed, report = await check(bot.config() | secret, room)
    assert not passed
    assert "send_level (50)" in report
    assert room not in report

    passed, report = await check(bot.config() | secret, room := await new_room(encrypted=True))
    assert not passed
    assert "encrypt" in report
    assert not await ann.events(room, bot)
    keys = await ann.call("POST", "/_matrix/client/v3/keys/query", json={"device_keys": {bot.id: []}})
    assert not keys["device_keys"].get(bot.id)
