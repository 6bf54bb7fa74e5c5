"""The activity page and its command, with a real daemon."""

import json
import re
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from playwright.async_api import expect

from tests.channels.web.test_status import bot_on, telegram  # noqa: F401
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import Place
from tests.gateway.readiness import reload, reported
from tests.gateway.test_accounting import draftwire
from tests.outcomes import replied

ADMIN, TOKEN = "the-admins-token-0123", "the-chats-token-0123"
MARKUP = "<img src=x onerror=alert(1)>"


async def get(site, path, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.request("GET", site.url + path, headers=headers, **options) as response:
        return response.status, await response.text()


async def test_only_the_admins_token_opens_it(start, visitor):
    site, paths = await start(), ("/activity", "/activity.json", "/activity.json?entry=1")

    async def statuses(token=None):
        return {(await get(site, path, token))[0] for path in paths}

    assert await statuses() == {403}
    async with aiohttp.request("GET", f"{site.url}/activity", headers={"Accept": "text/html"}) as closed:
        page = await closed.text()
    assert closed.content_type == "text/html" and "width=device-width" in page and "server.admin_token" in page
    site.configure({"server": {"token": TOKEN, "admin_token": TOKEN}})
    assert "is the same as another token" in await until(lambda: reported(site, "config_error"))
    await reload(site, {"server": {"admin_token": ADMIN}})
    assert (await statuses(), await statuses(TOKEN), await statuses(ADMIN)) == ({401}, {401}, {200, 404})
    for query in ("since=yesterday", "entry=" + "9" * 30, "after=x"):
        assert (await get(site, f"/activity.json?{query}", ADMIN))[0] == 400

    await visitor.http.post(site.url, data={"token": TOKEN})
    assert (await visitor.http.get(f"{site.url}/activity.json")).status == 401
    assert (await visitor.http.post(f"{site.url}/activity", data={"token": ADMIN})).status == 200
    copied = {cookie.key: cookie.value for cookie in visitor.http.cookie_jar}
    await site.restart()
    assert (await get(site, "/activity.json", cookies=copied))[0] == 200
    await visitor.http.post(f"{site.url}/sign-out")
    await site.restart()
    assert [(await get(site, path, cookies=copied))[0] for path in ("/activity.json", "/status.json")] == [401, 401]


@pytest.mark.browser
async def test_a_failed_message_is_found_by_its_person_and_time_after_a_restart(start, model, telegram, page):  # noqa: F811
    providers = {"main": {"max_retries": 0}}
    site = await start(channels=bot_on(telegram), providers=providers, server={"admin_token": ADMIN})
    model.respond = lambda body: Answer(status=500, error=MARKUP) if "Ann asks" in str(body) else Answer(status=401)
    await telegram.say(f"Ann asks {MARKUP}", Place(71), user=71)
    await telegram.say("Bob asks", Place(72), user=72)
    await replied(site, 2)
    await site.restart()

    await page.set_viewport_size({"width": 320, "height": 600})
    await page.goto(f"{site.url}/status")
    await page.locator("#channels .card", has_text="telegram").locator("[data-show=failed]").click()
    await page.get_by_label("server.admin_token").fill(ADMIN)
    await page.keyboard.press("Enter")
    await expect(page.locator(".entry")).to_have_count(2)
    await page.get_by_label("Person").fill("71")
    for minutes, found in ((-10, 0), (10, 1)):
        await page.get_by_label("Until").fill(f"{datetime.now() + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}")
        await page.get_by_role("button", name="Search").click()
        await expect(page.get_by_role("status")).to_contain_text("Times are in" if found else "No entries")
    await page.reload()
    await expect(page.locator(".entry")).to_contain_text(re.compile(r"failed.*HTTP 500", re.S))
    await page.get_by_role("link", name="Ann asks").click()
    await expect(page.locator("#timeline li", has_text="Question")).to_contain_text(MARKUP)
    await expect(page.locator("#timeline")).to_contain_text(f"HTTP 500: {MARKUP}")
    assert await page.locator("main img").count() == 0
    assert await page.evaluate("document.documentElement.scrollWidth") <= 320

    today = f"{datetime.now(UTC) - timedelta(hours=1):%Y-%m-%d}"
    options = ("--user", "71", "--outcome", "failed", "--since", today, "--format", "json")
    [row] = json.loads(await draftwire(site, "activity", *options))
    assert (row["channel"], row["chat"], row["user"]) == ("telegram", "71", "71")
    await expect(page.locator(".run")).to_have_text(row["run"])
    assert row["run"] in site.log
