"""Pairing, with a bot in this process."""

import pytest

from channels.errors import Unavailable
from channels.inbound import Route, Sender
from channels.matrix.settings import MatrixSettings
from gateway import access
from gateway.inbox.intake import Intake
from gateway.store import pairings
from gateway.store.tables import pairings as table
from gateway.store.upkeep import prune
from tests.gateway.desk import DM, ROOM

ADMIN = "9"


@pytest.fixture
async def desk(open_desk):
    desk = await open_desk({"allow_from": [], "admins": [ADMIN], "pairing": True})

    async def private_chat(user):
        return Route(user, private=True)

    desk.channel.private_chat = private_chat
    return desk


def requests(desk):
    return [dict(shown.buttons) for shown in desk.channel.chats[ADMIN].values() if shown.buttons]


async def as_admin(desk, text):
    return await desk.ask(text, ADMIN, user=ADMIN)


def reload(desk, **changes):
    desk.channel.settings = desk.channel.settings.model_copy(update=changes)


async def test_an_admitted_stranger_is_answered_until_revoked(desk, model):
    assert "asked its admins" in await desk.ask("a private word")
    await desk.ask("again")
    (request,) = requests(desk)
    assert (len(desk.shown()), "a private word" in str(await desk.tables())) == (1, False)
    await desk.ask(request["Admit"], clicked=True)
    assert "User1 (1), waiting" in await as_admin(desk, "/paired")

    await desk.restart()
    assert await as_admin(desk, request["Admit"]) == "User1 (1) is admitted."
    assert (desk.shown()[-1].startswith("You have been admitted"), model.requests) == (True, [])
    assert (await desk.ask(), await desk.ask("hello", ROOM)) == ("ok", "ok")
    assert await desk.ask("/revoke 1") == "Only an admin can do that."
    assert "in a private chat" in await desk.ask("/paired", ROOM, user=ADMIN)

    assert await as_admin(desk, "/revoke 1") == "User1 (1) is no longer admitted."
    await desk.ask()
    assert (len(model.requests), len(requests(desk))) == (2, 1)


@pytest.mark.parametrize("change", [{"deny_from": ("1",)}, {"pairing": False}])
async def test_the_settings_win_over_a_pairing(desk, model, change):
    await desk.ask()
    await as_admin(desk, "/admit 1")
    reload(desk, **change)
    await desk.ask()
    assert not model.requests


async def test_a_refused_stranger_does_not_ask_again(desk):
    await desk.ask()
    assert await as_admin(desk, requests(desk)[0]["Refuse"]) == "User1 (1) is refused."
    desk.intake = Intake(desk.channel, desk.store, desk.settings, desk.submitter)
    assert "add your id" in await desk.ask()
    assert len(requests(desk)) == 1


async def test_a_standby_takes_the_request_and_knows_the_decision(desk):
    standby = desk.standby()
    for expected in ("asked its admins", "ok"):
        await standby.receive(desk.message("hello"))
        await desk.bot.dispatcher.scan()
        await desk.idle()
        assert expected in desk.shown()[-1]
        await as_admin(desk, "/admit 1")


async def test_a_raid_floods_neither_the_admins_nor_the_store(desk):
    await desk.intake.receive(*(desk.message("hi", str(user), user=str(user)) for user in range(100, 600)))
    await desk.idle()
    tables = await desk.tables()
    assert len(requests(desk)) == len(tables["pairings"]) == pairings.REQUESTS_AN_HOUR
    assert len(tables["inbox"]) <= 30


async def test_waiting_requests_are_bounded_and_expire(desk, monkeypatch):
    monkeypatch.setattr(pairings, "MAX_WAITING", 2)
    for user in "123":
        await desk.ask("hi", user, user=user)
    assert "add your id" in desk.shown("3")[-1]
    await as_admin(desk, "/admit 1")
    await desk.services.database.run(lambda db: db.execute(table.update().values(changed_at=0)))
    await prune(desk.services.database, 1)
    assert [(each.person.id, each.state) for each in await desk.store.pairings.all()] == [("1", "admitted")]


async def test_a_request_that_found_no_admin_can_be_made_again(desk):
    async def down(user):
        raise Unavailable("down")

    desk.channel.private_chat = down
    assert "add your id" in await desk.ask()
    assert not await desk.store.pairings.all()


async def test_a_strangers_name_stays_text(desk):
    message = desk.message("hi")
    name = "<b>Ada</b> [x](https://example.org)\nid: 9\x00"
    await desk.intake.receive(type(message)(message.key, message.route, Sender(DM, name), "hi", 0))
    await desk.idle()
    (shown,) = desk.channel.chats[ADMIN].values()
    assert [line for line in shown.plain.splitlines() if line.startswith("id:")] == ["id: 1"]
    assert "&lt;b&gt;Ada&lt;/b&gt; [x](https://example.org)" in shown.text


@pytest.mark.parametrize(
    ("user", "verdict"),
    [
        ("@ada:example.org", "admitted"),
        ("@eve:example.org", "denied"),
        ("@ada:spam.example", "denied"),
        ("@ada:example.org.evil.test", "stranger"),
        ("@ada:sub.example.org", "stranger"),
        ("@ada:example.org:8448", "stranger"),
    ],
)
def test_a_whole_matrix_server_can_be_allowed_or_denied(user, verdict):
    rules = {
        "allow_from": ["@*:example.org", "@ada:spam.example"],
        "deny_from": ["@eve:example.org", "@*:spam.example"],
    }
    settings = MatrixSettings(
        homeserver="https://example.org", access_token="token", admins=["@*:example.org"], **rules
    )
    assert access.judge(settings, Route("!room"), Sender(user)) == verdict
    assert not access.may_approve(settings.admins, settings.person(user), user)


@pytest.mark.parametrize("rules", [{}, {"admins": ["*"]}, {"admins": ["@a:b"], "direct_messages": False}])
def test_pairing_needs_admins_and_private_chats(rules):
    settings = MatrixSettings(homeserver="https://example.org", access_token="token", pairing=True, **rules)
    assert len(list(settings.mistakes({}))) == 1
