"""People sign in to an MCP server on the official SDK, each with their own account."""

import json
import re
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import expect

from channels.errors import Unavailable
from channels.inbound import Route, Sender
from config.schema.tools import ToolSettings
from gateway.http.connect import ConnectPages
from gateway.job import Question
from gateway.store.connections import Account
from gateway.store.forget.procedure import forget
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key
from gateway.store.schedules import Schedule
from gateway.store.sealing import Sealer
from gateway.store.tables import sign_ins
from gateway.tools.toolbox import Toolbox
from tests.channels.web.conftest import browser, start  # noqa: F401
from tests.channels.web.test_browser import say
from tests.conftest import only
from tests.daemon import free_port, until
from tests.fakes.mcp_oauth import Authority
from tests.fakes.mcp_server import serving
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP, PRIVATE, Place
from tests.gateway.desk import DM, ROOM, open_desk, with_private_chats  # noqa: F401
from tests.gateway.readiness import connected, readiness
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

LINK = r"http://127\.0\.0\.1:\d+/connect/[0-9a-f]{32}"
CODE = r"connections (\w{4}-\w{4})"


@pytest.fixture
async def tracker(model):
    """The model signs in where it must, asks the tracker who it is, and repeats the result."""

    def respond(body):
        last, offered = body["messages"][-1], [tool["function"]["name"] for tool in body.get("tools", ())]
        if last["role"] == "user" and "just talk" in str(last["content"]):
            return Answer(["ok"])
        if last["role"] == "tool" and not re.search("They are signed in|must sign in again", last["content"]):
            return Answer([f"Result: {last['content'].replace('secret of ', '')}"])
        return Answer([], [("tracker_sign_in" if "tracker_sign_in" in offered else "tracker_whoami", {})])

    model.respond = respond
    authority = Authority(asks_who=True)
    async with serving(authority.app):
        yield authority


def sections(tracker, port=None, policy="allow", **storage):
    port = port or free_port()
    return {
        "tools": {"mcp": {"tracker": {"url": tracker.resource, "oauth": {"per_user": True}}}},
        "agents": {"default": {"tools": ["tracker_*"], "tool_policy": {"tracker_*": policy}}},
        "server": {"port": port, "public_url": f"http://127.0.0.1:{port}"},
        "storage": {"secret": "a-long-enough-secret", **storage},
    }


def new_browser():
    return aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))


async def submit(http, page, name):
    async with http.post(page, data={"name": name}) as response:
        return await response.text()


async def sign_in(link, name):
    """Gives the last page."""
    async with new_browser() as http, http.get(link) as response:
        return await submit(http, response.url, name) if response.ok else await response.text()


async def code_for(link, name):
    return re.search(CODE, await sign_in(link, name))[1]


async def link_in(text, count=1):
    return (await until(lambda: re.findall(LINK, text())[count - 1 :]))[0]


@pytest.fixture
async def office(open_desk, tracker):  # noqa: F811
    """`await office()` gives a desk that also serves the sign-in pages."""
    runners = []

    async def begin(channel=None, agent=(), **options):
        config = sections(tracker, **options)
        config["agents"]["default"].update(agent)
        desk = await open_desk({"approvers": "asker"} | (channel or {}), **config)
        with_private_chats(desk)
        app = web.Application()
        app.add_routes(ConnectPages(SimpleNamespace(services=desk.services, serving=True)).routes())
        runners.append(runner := web.AppRunner(app))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", config["server"]["port"]).start()
        return desk

    yield begin
    for runner in runners:
        await runner.cleanup()


def chat(desk, id=DM):
    return lambda: "\n".join(desk.shown(id))


async def connect(desk, user, name):
    await desk.ask("/connections add tracker", user, user=user)
    code = await code_for(re.findall(LINK, chat(desk, user)())[-1], name)
    assert "signed in" in await desk.ask(f"/connections {code.lower()}", user, user=user)


@asynccontextmanager
async def visiting(browser, address):  # noqa: F811
    async with await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(address)
        yield page


async def agree(page, name):
    await page.get_by_label("Name").fill(name)
    await page.get_by_role("button", name="Agree").click()


@pytest.mark.browser
@only("telegram")
async def test_two_people_sign_in_and_a_forwarded_link_gains_nothing(platform, begin, tracker, browser):  # noqa: F811
    scene, other = await begin(**sections(tracker)), Place(2)
    await platform.say("who am I?")
    await scene.sees("Waiting for you to sign in")
    forwarded = await link_in(platform.text)
    async with visiting(browser, forwarded) as page:
        await agree(page, "bob")
        await platform.say(await page.locator("code").inner_text(), other, user=2)
        await scene.sees("somebody else's link", other)
        assert (await page.goto(forwarded)).status == 410
    assert not scene.rows("SELECT * FROM connections") and not tracker.callers

    await platform.say("/connections add tracker")
    await platform.say("who am I?", other, user=2)
    for user, name, link in [
        (2, "bob", await link_in(lambda: platform.text(other))),
        (1, "alice", await link_in(platform.text, 2)),
    ]:
        async with visiting(browser, link) as page:
            await agree(page, name)
            await platform.say(await page.locator("code").inner_text(), Place(user), user=user)
        await scene.sees(f"Result: {name}", Place(user))
    assert tracker.callers == ["bob", "alice"]
    assert not [token for token in tracker.issued if scene.stored(token) or token in scene.daemon.log]


@pytest.mark.browser
async def test_the_web_chat_needs_no_code_in_its_own_browser(start, tracker, browser):  # noqa: F811
    site = await start(**sections(tracker))
    async with visiting(browser, site.url) as page:
        await say(page, "who am I?")
        async with page.context.expect_page() as opened:
            await page.get_by_role("link", name="/connect/").click()
        await agree(await opened.value, "alice")
        await expect(page.get_by_role("log")).to_contain_text("Result: alice")


async def test_in_a_shared_chat_the_link_is_private_and_the_asker_confirms(platform, begin, tracker):
    scene = await begin(**sections(tracker))
    await platform.say("who am I?", GROUP)
    await scene.sees("have sent you a link in private", GROUP)

    def elsewhere():
        return "\n".join(shown.text for shown in platform.screen.values() if not shown.place.group)

    await platform.say(f"!connections {await code_for(await link_in(elsewhere), 'alice')}", PRIVATE)
    await scene.sees("This uses your own account", GROUP)
    assert not tracker.callers and "/connect/" not in platform.text(GROUP)
    request = await scene.sees("This uses your own account", GROUP)
    if request.buttons:
        await platform.click(request, "Approve")
    else:
        await platform.say(re.search(r"!approve \w+", platform.text(GROUP))[0], GROUP)
    await scene.sees("Result: alice", GROUP)


@pytest.mark.postgres
@only("telegram")
async def test_a_takeover_in_the_middle_of_a_sign_in(platform, begin, tracker, model, postgres_url):  # noqa: F811
    config = sections(tracker, url=postgres_url)
    owner = await begin(**config)
    config["server"]["port"] = free_port()
    other = await begin(home="other", wait=False, **config)
    await readiness(other.daemon, 200)
    model.respond = lambda body: Answer([body["messages"][-1]["content"]]) if model.requests[1:] else first
    first = Answer([], [("tracker_whoami", {})])
    await platform.say("who am I?")
    await owner.sees("Waiting for you to sign in")
    async with new_browser() as http:
        async with http.get(link := await link_in(platform.text)) as response:
            page = response.url
        await owner.daemon.kill()
        async with http.post(page, data={"name": "alice"}, allow_redirects=False) as response:
            # A load balancer now sends the browser to the replica that is left.
            callback = response.headers["Location"].replace(owner.daemon.url, other.daemon.url)
        await connected(other.daemon)
        async with http.get(callback) as response:
            await platform.say(f"/connections {re.search(CODE, await response.text())[1]}")
    await other.sees("secret of alice")
    await other.finished()
    assert tracker.callers == ["alice"] and len(model.requests) == 2
    assert set(re.findall(LINK, platform.text())) == {link} and "Waiting" not in platform.text()


async def test_tools_and_results_serve_only_their_person(office, tracker, model):
    desk = await office({"session_scope": "chat", "approvers": ["9"]}, policy="ask")
    await connect(desk, "1", "alice")
    await desk.say("who am I?", ROOM)
    await desk.sees("May I run", ROOM)
    await desk.say("/approve", ROOM, user="9")
    await desk.sees("This uses your own account", ROOM)
    await desk.say("/approve", ROOM, user="9")
    await desk.sees("Only the person who asked", ROOM)
    assert not tracker.callers
    await desk.ask("/approve", ROOM)
    assert tracker.callers == ["alice"]

    await desk.ask("just talk", ROOM, user="2")
    assert [tool["function"]["name"] for tool in model.requests[-1]["tools"]] == ["tracker_sign_in"]
    assert "Result: alice" in json.dumps(model.requests[-1]) and "secret of" not in json.dumps(model.requests[-1])
    await desk.ask("just talk", ROOM)
    assert "secret of alice" in json.dumps(model.requests[-1])


async def test_tokens_are_refreshed_removed_and_forgotten(office, tracker, store_url):  # noqa: F811
    desk = await office(url=store_url)
    for user, name in (("1", "alice"), ("2", "bob")):
        await connect(desk, user, name)
    tracker.expire_access_tokens()
    assert "Result: alice" in await desk.ask() and tracker.refreshes == 1
    assert "tracker: connected" in await desk.ask("/connections")
    for _ in range(2):
        assert "no longer connected" in await desk.ask("/connections remove Tracker")
    assert {token.subject for token in tracker.refresh.values()} == {"bob"}
    assert "tracker: not connected" in await desk.ask("/connections")
    assert "Result: bob" in await desk.ask("hello", "2", user="2")
    await forget(desk.services.database, [desk.store.bot], "2")
    assert not await desk.services.credentials.connections.of(desk.store.bot, "2")


async def test_a_revoked_account_signs_in_again_across_a_crash(office, tracker):
    desk = await office()
    await connect(desk, "1", "alice")
    await desk.ask()
    await tracker.revoke_token(None)
    await desk.say("again")
    link = await link_in(chat(desk), 2)
    await desk.restart()
    await desk.ask(f"/connections {await code_for(link, 'carol')}")
    assert tracker.callers == ["alice", "carol"] and len(set(re.findall(LINK, chat(desk)()))) == 2


@pytest.mark.parametrize("ending", ["declined", "expired", "stopped"])
async def test_a_sign_in_that_does_not_happen_ends_the_wait(office, tracker, ending):
    desk = await office()
    await desk.say("who am I?")
    link = await link_in(chat(desk))
    if ending == "declined":
        assert "did not sign in" in await sign_in(link, "")
    elif ending == "expired":
        await desk.services.database.run(lambda db: db.execute(sign_ins.update().values(expires_at=1)))
        assert "has expired" in await sign_in(link, "alice")
    else:
        await desk.say("/stop")
    await desk.idle()
    assert "You did not sign in to tracker" in chat(desk)() and "Waiting" not in chat(desk)()
    assert not tracker.issued


async def test_only_the_browser_that_opened_the_link_can_return(office, tracker):
    desk = await office()
    link = re.search(LINK, await desk.ask("/connections add tracker"))[0]
    assert "private chat" in await desk.ask("/connections add tracker", ROOM)
    async with new_browser() as first, new_browser() as second, first.get(link) as response:
        assert "another browser" in await submit(second, response.url, "bob")
        assert re.search(CODE, await submit(first, response.url, "alice"))
    assert "wrong" in await desk.ask("/connections AAAA-AAAA")


async def test_an_asker_who_may_approve_is_asked_once(office, tracker):
    desk = await office(policy="ask")
    await connect(desk, "1", "alice")
    await desk.say("who am I?", ROOM)
    await desk.sees("This uses your own account", ROOM)
    assert "Result: alice" in await desk.ask("/approve", ROOM)


async def test_a_server_that_wants_another_scope_has_the_person_sign_in_again(office, tracker):
    desk = await office()
    await connect(desk, "1", "alice")
    await desk.ask()
    for token in tracker.access.values():
        token.scopes = []
    await desk.say("again")
    await desk.ask(f"/connections {await code_for(await link_in(chat(desk), 2), 'alice')}")
    assert tracker.callers == ["alice", "alice"]


@only("telegram")
async def test_someone_whom_the_bot_cannot_write_to_is_told_what_to_send(platform, begin, tracker):
    scene = await begin(**sections(tracker))
    platform.fault = lambda call: "blocked" if call.op == "send" and not call.place.group else None
    await platform.say("who am I?", GROUP)
    await scene.sees("Send me /connections add tracker in a private chat", GROUP)


async def test_the_link_is_sent_although_the_private_chat_does_not_open_at_once(office):
    desk, faults = await office(), [Unavailable("HTTP 502")]

    async def private_chat(user):
        if faults:
            raise faults.pop()
        return Route(user, private=True)

    desk.channel.private_chat = private_chat
    await desk.say("who am I?", ROOM)
    assert await link_in(chat(desk)) and not faults


async def test_doctor_says_whether_people_can_sign_in(tracker):
    urls = {"up": tracker.resource, "down": f"http://127.0.0.1:{free_port()}/mcp"}
    settings = ToolSettings(mcp={name: {"url": url, "oauth": {"per_user": True}} for name, url in urls.items()})
    assert [finding.level for finding in await Toolbox(settings).diagnose()] == ["ok", "error"]


async def test_after_the_secret_has_changed_people_sign_in_again(office, tracker):
    desk = await office()
    await connect(desk, "1", "alice")
    desk.services.credentials.sealer = Sealer("another-long-enough-secret")
    await desk.say("who am I?")
    await desk.ask(f"/connections {await code_for(await link_in(chat(desk), 2), 'alice')}")
    assert tracker.callers == ["alice"]


async def test_a_mistyped_secret_loses_no_connection(office, tracker):
    desk = await office()
    await connect(desk, "1", "alice")
    credentials = desk.services.credentials
    right, credentials.sealer = credentials.sealer, Sealer("another-long-enough-secret")
    await desk.ask("just talk")
    credentials.sealer = right
    assert await credentials.connections.tokens(Account(desk.store.bot, "1", "tracker"))


async def test_a_persons_results_stay_out_of_a_shared_summary(office, tracker, model):
    desk = await office(agent={"history_tokens": 400})
    await connect(desk, "1", "alice")
    await desk.say("who am I?", ROOM)
    await desk.sees("This uses your own account", ROOM)
    await desk.ask("/approve", ROOM)
    await desk.ask("just talk " * 200, ROOM)
    summarised = json.dumps(model.requests[-1])
    assert "Summarise" in summarised and "Result: alice" in summarised and "secret of" not in summarised


@pytest.mark.parametrize(
    ("rule", "is_offered"), [("tracker_whoamii", False), ("tracker_WhoAm*", False), ("tracker_delete", True)]
)
async def test_a_mistyped_deny_rule_leaves_no_personal_tool_open(office, tracker, model, rule, is_offered):
    desk = await office(agent={"tool_policy": {"tracker_*": "allow", rule: "deny"}})
    await connect(desk, "1", "alice")
    await desk.ask()
    assert tracker.callers == ["alice"] * is_offered


async def test_a_persons_schedule_has_their_account_and_a_client_has_none(office, tracker, model):
    desk = await office(agent={"tools": ["tracker_*", "schedule_create"]})
    await connect(desk, "1", "alice")
    await desk.store.schedules.add(Schedule(DM, "", Sender("1"), "UTC", "", "", "who am I?", private=True), 1, 5)
    desk.channel.route_to = lambda chat, thread: Route(chat, thread, private=True)
    scheduler = desk.bot.tasks.spawn(desk.bot.scheduler.run())
    await desk.sees("Result: alice")
    scheduler.cancel()
    await desk.idle()
    message = desk.message("who am I?")
    # Even one with the person's own id, in their own chat.
    asked = {"key": "api", "conversation": conversation_key(desk.store.bot, message.route), "messages": (message,)}
    job = Question(**asked, route=message.route, author=message.sender, source="operator")
    await desk.submitter.submit([Arrival(job)])
    await desk.sees("There is no tool named")
    assert tracker.callers == ["alice"] and "tracker" not in json.dumps(model.requests[-1]["tools"])


async def test_connections_is_listed_only_where_there_are_accounts(office, open_desk, tmp_path):  # noqa: F811
    plain = await open_desk(storage={"url": f"sqlite:///{tmp_path}/plain.db"})
    assert "connections" not in await plain.ask("/help")
    assert "connections" in await (await office()).ask("/help")
