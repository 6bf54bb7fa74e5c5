import asyncio
from dataclasses import replace

import pytest

from channels.inbound import Earlier
from channels.telegram.settings import TelegramSettings
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP
from tests.gateway.desk import ROOM, said

OWNER, MODERATOR, TROLL = "10", "20", "30"
RULES = {"allow_from": ["*"], "admins": [OWNER], "chats": {"server:A": {"admins": [MODERATOR]}}}


@pytest.fixture
async def desk(open_desk, monkeypatch):
    """The web chat's settings stand in for a platform's, which tells people apart."""
    monkeypatch.setattr("channels.web.settings.WebSettings.user_id_format", TelegramSettings.user_id_format)
    return await open_desk(RULES)


async def tell(desk, text, user, server="A", intake=None, **fields):
    """Gives the bot's answer, if there is one. Each message is in a chat of its own, so no notices are merged."""
    message = desk.message(text, ROOM, user=user, **fields)
    route = replace(message.route, chat=f"chat{message.key}", server=server)
    await (intake or desk.intake).receive(replace(message, route=route))
    if intake:
        await desk.restart()
    await desk.idle()
    return "".join(desk.shown(route.chat))


async def answered_in(desk):
    return [server for server in "AB" if await tell(desk, "hello", TROLL, server)]


async def test_a_ban_reaches_as_far_as_its_admin_and_outlasts_a_restart_and_a_reload(desk):
    assert "banned in server:A" in await tell(desk, f"/ban {TROLL}", MODERATOR)
    await desk.restart()
    desk.settings.replace(desk.settings.root)
    assert await answered_in(desk) == ["B"]
    assert "banned everywhere" in await tell(desk, f"/ban {TROLL}", OWNER)
    assert "still refused here" in await tell(desk, f"/unban {TROLL}", MODERATOR)
    assert "no such ban" in await tell(desk, "/unban", MODERATOR)
    assert await answered_in(desk) == []
    assert "an admin has banned its sender" in [row["cause"] for row in (await desk.tables())["outcomes"]]
    assert f"{TROLL} is banned everywhere" in await tell(desk, "/unban", OWNER)
    # A kill can repeat the command.
    for _ in range(2):
        assert "no longer banned" in await tell(desk, f"/unban {TROLL}", OWNER, "B")
    assert await answered_in(desk) == ["A", "B"]


@pytest.mark.parametrize(
    ("text", "user", "server", "told"),
    [
        (f"/ban {TROLL}", MODERATOR, "B", "Only an admin"),
        (f"/ban {MODERATOR}", TROLL, "A", "Only an admin"),
        (f"/ban {OWNER}", MODERATOR, "A", "An admin cannot be banned"),
        (f"/ban {OWNER}", OWNER, "A", "An admin cannot be banned"),
        ("/ban *", OWNER, "A", "Give the person's id"),
        ("/ban @Big Troll", OWNER, "A", "Give the person's id"),
        ("/ban 1", OWNER, "A", "Give the person's id"),  # The bot itself.
        ("/ban", OWNER, "A", "Give the person's id"),
    ],
)
async def test_what_cannot_be_banned(desk, text, user, server, told):
    assert told in await tell(desk, text, user, server)
    assert await desk.store.bans.all() == []


async def test_a_ban_in_reply_stops_the_answer_and_drops_what_waits(desk, model):
    model.script = [Answer(["Once upon ", asyncio.Event()])]
    await desk.say("a story", ROOM, user=TROLL)
    await desk.sees("Once upon", ROOM)
    await desk.say("another", ROOM, user=TROLL)
    await desk.ask("/ban", ROOM, user=OWNER, quoted=Earlier("1", "Troll", "a story", author_id=TROLL))
    assert [said(request) for request in model.requests] == [["a story"]]


@pytest.mark.parametrize("text", ["hello", "/status"])
async def test_the_owner_refuses_what_another_replica_took_in(desk, text):
    await tell(desk, f"/ban {TROLL}", OWNER)
    await desk.crash()
    assert await tell(desk, text, TROLL, intake=desk.standby()) == ""


@pytest.mark.parametrize("platform", ["telegram", "discord", "slack", "matrix"], indirect=True)
async def test_a_ban_outlasts_a_kill(begin, platform, model):
    scene = await begin({"admins": [platform.user_id(1)]})
    await platform.say(f"!ban {platform.user_id(2)}")
    await scene.sees("is banned everywhere")
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    await platform.say("let me in", GROUP, user=2)
    await platform.say("and me", GROUP, user=3)
    await until(lambda: model.requests)
    assert "and me" in str(model.requests)
    assert "let me in" not in str(model.requests)


@only("discord", "slack")
async def test_a_mention_names_the_person_to_ban(begin, platform):
    scene = await begin({"admins": [platform.user_id(1)]})
    text = f"!ban <@{platform.user_id(4)}>"
    await platform.say(text, GROUP, **{"raw": text} if platform.type == "slack" else {})
    await scene.sees(f"{platform.user_id(4)} is banned", GROUP)
