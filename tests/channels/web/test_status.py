import asyncio
import re
import sqlite3
import time
from contextlib import closing

import pytest
from playwright.async_api import expect

from channels.inbound import Sender
from gateway.store.bot_store import BotStore
from gateway.store.database import create_database
from gateway.store.schedules import Schedule
from tests.daemon import free_port, until
from tests.fakes.model import Answer, FakeModel
from tests.fakes.platform import Place
from tests.fakes.telegram import FakeTelegram
from tests.gateway.readiness import reload
from tests.outcomes import replied
from tests.real.postgres import store_url  # noqa: F401


async def problems(site):
    return {problem["title"]: problem for problem in (await site.report())["problems"]}


async def problem(site, title):
    async def found():
        return (await problems(site)).get(title)

    return await until(found)


async def test_a_provider_that_fails_behind_a_fallback_is_named_until_it_recovers(start, model, visitor):
    async with FakeModel() as spare:
        site = await start(providers={"spare": spare.config()}, agents={"default": {"fallback": ["spare"]}})
        model.script, began_at = [Answer(status=401, error="bad credentials")], time.time()
        await visitor.connect(site)
        assert await problems(site) == {}
        assert await visitor.ask("hello") == "<p>ok</p>"
        fault = await problem(site, "The provider main is failing")
        assert "bad credentials" in fault["cause"]
        assert fault["at"] >= began_at

        spare.script = [Answer(status=401)]
        await visitor.ask("again")
        main, other = (await site.report())["providers"]
        assert (main["name"], main["failing"], other["failing"]) == ("main", False, True)
        assert "bad credentials" in main["last_error"]
        assert main["recovered_at"] > main["last_error_at"]


@pytest.fixture
async def telegram():
    async with FakeTelegram() as telegram:
        telegram.metered = False
        yield telegram


def bot_on(telegram, **settings):
    return {"telegram": telegram.config() | {"allow_from": ["*"], "rate_limit": False} | settings}


def change_store(site, statement):
    with closing(sqlite3.connect(site.home / "data/draftwire.db")) as store, store:
        return store.execute(statement).rowcount


async def channel_is(site, **expected):
    async def has_them():
        channel = next(each for each in (await site.report())["channels"] if each["name"] == "telegram")
        return channel.items() >= expected.items()

    await until(has_them)


async def test_figures_and_failures_outlast_a_restart_and_every_replica_has_them(start, model, telegram, store_url):  # noqa: F811
    channels = bot_on(telegram, deny_from=["9"], limits={"user_messages_per_minute": 4})
    sections = {"channels": channels, "storage": {"url": store_url}}
    site = await start(**sections)
    model.script = [Answer(["fine"]), *[Answer(status=401)] * 3]
    for count in range(1, 5):
        await telegram.say("hello")
        await replied(site, count)
    await telegram.say("one too many")
    await telegram.say("unwelcome", Place(9), user=9)
    figures = {"delivered": 1, "failed": 3, "undelivered": 0, "refused": 2}
    await channel_is(site, **figures, unanswered=0)
    if "postgres" in store_url:
        site = await start(**sections)
    else:
        await site.restart()
    await channel_is(site, **figures, replies=4)
    report = await site.report()
    assert {name: sum(period[name] for period in report["activity"]) for name in figures} == figures
    assert [(each["title"], each["is_fault"]) for each in report["problems"]] == [
        ("The latest messages on telegram failed", True)
    ]


async def test_failing_writes_and_a_spent_limit_are_faults_and_replies_are_counted_apart(start, model, telegram):
    site = await start(channels=bot_on(telegram, limits={"tokens_per_day": 200}))
    telegram.fail("send", "blocked")
    await telegram.say("one")
    await channel_is(site, state="connected", undelivered=1)

    telegram.fault = lambda call: "502" if call.op == "send" else None
    model.script = [Answer(["word "] * 200, delay_s=0)]
    await telegram.say("two")
    assert (await problem(site, "Writes to telegram are failing"))["cause"].startswith("send: ")
    telegram.fault = lambda call: None
    await channel_is(site, delivered=1)
    channels = {each["name"]: each for each in (await site.report())["channels"]}
    assert channels["telegram"]["writes"]["recovered_at"]
    assert list(await problems(site)) == ["The daily limit of telegram is spent"]

    await telegram.say("three")
    figures = {"delivered": 1, "failed": 0, "undelivered": 1, "refused": 1}
    await channel_is(site, **figures, replies=2)
    periods = (await site.report())["activity"]
    assert {name: sum(period[name] for period in periods) for name in figures} == figures


@pytest.mark.postgres
async def test_a_replica_that_stands_by_shows_that_the_owner_is_down(start, telegram, postgres_url):
    sections = {"channels": bot_on(telegram), "storage": {"url": postgres_url}}
    one, other = await start(**sections), await start(**sections)
    await telegram.__aexit__(None, None, None)

    async def titles_match():
        titles = sorted([*await problems(one), *await problems(other)])
        return titles == ["The channel telegram is down", "The channel telegram is down on the replica that owns it"]

    await until(titles_match)


async def test_a_changed_provider_starts_afresh(start, model, visitor):
    site = await start()
    model.script = [Answer(status=401)] * 2
    await visitor.connect(site)
    await visitor.ask("hello")
    began_at = (await problem(site, "The provider main is failing"))["at"]
    await visitor.ask("again")
    assert (await problem(site, "The provider main is failing"))["at"] == began_at
    await reload(site, {"providers": {"main": {"model": "another"}}})
    report = await site.report()
    assert (report["providers"][0]["last_error"], report["providers"][0]["worked_at"]) == (None, None)
    assert report["config_applied_at"] > began_at


async def test_schedules_are_listed_while_their_platform_is_away(start, telegram):
    digest = {"cron": "0 9 1 1 *", "channel": "telegram", "chat": "1", "text": "Happy new year"}
    site = await start(channels=bot_on(telegram), schedules={"digest": digest})
    await site.stop()
    database = create_database(f"sqlite:///{site.home}/data/draftwire.db")
    for person in map(str, range(100, 112)):
        reminder = Schedule(person, "", Sender(person), "UTC", text="Stretch")
        await BotStore(database, f"telegram:{telegram.bot}").schedules.add(reminder, time.time() + 3600, 1)
    await database.close()
    await telegram.__aexit__(None, None, None)
    await site.start()
    await problem(site, "The channel telegram is down")
    schedules = (await site.report())["schedules"]
    assert len(schedules) == 13 and "Stretch" not in str(schedules)
    assert schedules[-1]["detail"] == "telegram · chat 111 · made by 111 · once"


@pytest.mark.browser
async def test_the_page_is_green_only_while_people_get_replies(start, model, telegram, page):
    site, summary = await start(channels=bot_on(telegram)), page.get_by_role("status")
    card = page.locator("#channels .card", has_text="telegram")
    await page.goto(f"{site.url}/status")

    async def reads(headline, tone, state):
        await expect(summary).to_have_text(headline)
        await expect(summary).to_have_class(tone)
        await expect(card.locator(".pill")).to_have_text(state)

    # One person blocks the bot, and later writes again.
    telegram.fail("send", "blocked")
    await telegram.say("hello", Place(77), user=77)
    await reads("A reply could not be delivered in the chat 77 on telegram", "warn", "connected")
    await expect(page.get_by_role("link", name="Show entries")).to_have_attribute("href", re.compile("chat=77"))
    await telegram.say("I am back", Place(77), user=77)
    await reads("Every channel is ready", "good", "connected")

    # The model freezes. Moving the stored times back saves waiting for a minute.
    model.script = [Answer([thaw := asyncio.Event(), "late"])]
    await telegram.say("hello")
    await until(
        lambda: change_store(site, "UPDATE usage SET updated_at = updated_at - 60 WHERE outcome = 'unfinished'")
    )
    change_store(site, "UPDATE outcomes SET received_at = received_at - 60 WHERE outcome = 'waiting'")
    await reads("The provider main is not answering", "bad", "connected")
    await expect(page.locator("#providers .pill")).to_have_text("not answering")
    await expect(card.locator("[data-show=oldest]")).to_have_text(re.compile(r"^\d\d\.\d s"))
    thaw.set()
    await reads("Every channel is ready", "good", "connected")

    # The limit is lowered below today's spending, and raised again.
    site.configure({"channels": {"telegram": {"limits": {"tokens_per_day": 5}}}})
    await reads("The daily limit of telegram is spent", "bad", "limit spent")
    await site.restart()
    await page.reload()
    await reads("The daily limit of telegram is spent", "bad", "limit spent")
    site.configure({"channels": {"telegram": {"limits": {"tokens_per_day": 10**6, "user_tokens_per_day": 5}}}})
    await expect(page.locator("#problems")).to_contain_text("The daily limit of 77 on telegram is spent")
    site.configure({"channels": {"telegram": {"limits": {"user_tokens_per_day": 10**6}}}})
    await reads("Every channel is ready", "good", "connected")
    await expect(card).to_contain_text(re.compile(r"Left today: 99\d,\d+ of 1,000,000 tokens"))
    await expect(page.locator("#store")).to_contain_text("The last edit was applied at")

    # The platform orders a wait of ten minutes.
    telegram.fail("send", "429:600")
    await telegram.say("hello")
    await reads("The platform has told telegram to wait", "bad", re.compile("held until"))


async def test_the_tokens_of_a_summary_are_counted(start, model, visitor):
    site = await start(agents={"default": {"history_tokens": 200}})
    model.script = [Answer(["long " * 100]), Answer(["longer " * 100]), Answer(["the gist"])]
    await visitor.connect(site)
    for text in ("one", "two"):
        await visitor.ask(text)

    async def all_are_counted():
        return (await site.report())["channels"][0]["input_tokens"] == 30

    await until(all_are_counted)
    assert "Summarise" in model.requests[2]["messages"][0]["content"]


async def test_servers_agents_schedules_and_settings_show_their_faults(start, model, visitor):
    model.respond = lambda body: Answer(status=401)
    site = await start(
        channels={"closed": {"type": "web", "allow_from": []}, "help": {"type": "web", "agent": "support"}},
        agents={"support": {"type": "ag_ui", "url": f"{model.url}/no-agent"}},
        tools={"mcp": {"broken": {"command": "no-such-program"}}},
        schedules={"digest": {"cron": "0 9 1 1 *", "channel": "web", "chat": "somebody", "prompt": "News?"}},
    )
    await visitor.connect(site, "?channel=help")
    await visitor.ask("hello")
    assert (await problem(site, "The agent support is failing"))["at"]
    assert "No such file" in (await problem(site, "The MCP server broken is failing"))["cause"]
    assert "nobody is allowed" in (await problem(site, "Check the configuration"))["cause"]
    (schedule,) = (await site.report())["schedules"]
    assert (schedule["name"], schedule["failing"]) == ("digest", False)

    await site.stop()
    with closing(sqlite3.connect(site.home / "data/draftwire.db")) as store, store:
        store.execute("UPDATE schedules SET due_at = ?1, wake_at = ?1", [time.time()])
    await site.start()
    fault = await problem(site, "The schedule digest on web failed")
    assert "key" in fault["cause"]
    assert fault["at"]


@pytest.mark.browser
async def test_the_status_page_follows_the_daemon(start, model, page, visitor):
    site, gate, name = await start(recovery={"shutdown_grace_s": 60}), asyncio.Event(), "long_name_" * 6
    summary = page.get_by_role("status")
    model.script = [Answer(status=401, error="<b>no</b>"), Answer(["one ", gate, "two"]), Answer([asyncio.Event()])]
    await page.set_viewport_size({"width": 320, "height": 600})
    await page.goto(f"{site.url}/status")
    await expect(summary).to_have_text("Every channel is ready")
    await visitor.connect(site)
    await visitor.ask("hello")
    await expect(summary).to_have_text("The provider main is failing")
    await visitor.say("again")
    await expect(page.locator("[data-show=unanswered]")).to_have_text("1")
    gate.set()
    await expect(page.locator("#providers")).to_contain_text(re.compile(r"Last error at \d.*recovered at \d.*<b>no"))
    await expect(page.locator("figcaption strong")).to_have_text(["1", "1", "0", re.compile(r"\d m?s")])
    await expect(summary).to_have_text("Every channel is ready")

    port = site.config["server"]["port"]
    site.configure({"server": {"port": free_port()}, "channels": {name: {"type": "web"}}})
    await expect(page.locator("#problems")).to_contain_text(re.compile(r"A restart is needed.*server\.port"))
    await expect(page.locator("#channels")).to_contain_text(name)
    assert await page.evaluate("document.documentElement.scrollWidth") <= 320
    site.configure({"server": {"port": port}, "channels": {"web": {"agent": "<b>nobody</b>"}}})
    await expect(page.locator("#problems")).to_contain_text("<b>nobody</b>")

    await page.route("**/status.json", lambda route: route.fulfill(status=403, body="Not from here."))
    await expect(summary).to_have_text("Not from here.")
    await page.unroute("**/status.json")
    await visitor.say("never ending")
    site.process.terminate()
    await expect(summary).to_have_text("Stopping")
    await expect(page.locator("#channels .pill")).to_have_text(["stopping"] * 2)
    await site.kill()
    await expect(page.locator("#store")).to_contain_text("as of")
    await expect(page.locator(".pill")).to_have_text(["unknown"] * 3)


@pytest.mark.browser
async def test_signing_in_and_out_and_a_new_token(start, page):
    site = await start(server={"token": "first-token-0123"})
    await page.goto(site.url)
    for token in ("a guess", "first-token-0123"):
        await expect(page.get_by_role("alert")).to_have_count(int(token != "a guess"))
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")
    await expect(page.get_by_text("Say something")).to_be_visible()
    assert await page.evaluate("document.cookie") == ""

    other_tab = await page.context.new_page()
    await other_tab.goto(f"{site.url}/status")
    await other_tab.get_by_role("button", name="Sign out").click()
    await expect(other_tab.get_by_label("Token")).to_be_visible()
    await page.get_by_label("Token").fill("first-token-0123")
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_text("Say something")).to_be_visible()
    site.configure({"server": {"token": "second-token-0123"}})
    await expect(page.get_by_label("Token")).to_be_visible()
