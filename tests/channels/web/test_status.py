import asyncio
import re
import sqlite3
import time
from contextlib import closing

import pytest
from playwright.async_api import expect

from tests.daemon import free_port, until
from tests.fakes.model import Answer, FakeModel
from tests.fakes.telegram import FakeTelegram


async def problems(site):
    return {problem["title"]: problem for problem in (await site.report())["problems"]}


async def problem(site, title):
    async def found():
        return (await problems(site)).get(title)

    return await until(found)


async def replies(site, count):
    await until(lambda: site.log.count('"reply finished"') == count)
    return {channel["name"]: channel for channel in (await site.report())["channels"]}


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


async def test_failing_writes_and_a_spent_limit_are_faults_and_replies_are_counted_apart(start, model):
    async with FakeTelegram() as telegram:
        telegram.metered = False
        bot = telegram.config() | {"allow_from": ["*"], "rate_limit": False}
        site = await start(channels={"telegram": bot | {"limits": {"tokens_per_day": 200}}})
        telegram.fail("send", "blocked")
        await telegram.say("one")
        assert (await replies(site, 1))["telegram"]["state"] == "connected"
        assert "blocked by the user" in (await problem(site, "Writes to telegram are failing"))["cause"]
        model.script = [Answer(["word "] * 200, delay_s=0)]
        await telegram.say("two")
        assert (await replies(site, 2))["telegram"]["writes"]["recovered_at"]
        assert list(await problems(site)) == ["The daily limit of telegram is spent"]
        await telegram.say("three")
        channel = (await replies(site, 3))["telegram"]
        assert [channel[name] for name in ("replies", "delivered", "failed", "undelivered")] == [3, 1, 1, 1]
        periods = (await site.report())["activity"]
        assert [sum(period[name] for period in periods) for name in ("delivered", "failed", "undelivered")] == [1, 1, 1]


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
    await expect(page.locator("[data-show=in_flight]")).to_have_text("1")
    gate.set()
    await expect(page.locator("#providers")).to_contain_text(re.compile(r"Last error at \d.*recovered at \d.*<b>no"))
    await expect(page.locator("figcaption strong")).to_have_text(["1", "1", re.compile(r"\d m?s")])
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
