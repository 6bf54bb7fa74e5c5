import pytest
from playwright.async_api import expect

from tests.conftest import only

pytestmark = pytest.mark.browser


@only("discord", "slack", "matrix")
async def test_the_status_page_tells_whether_the_platform_takes_replies(platform, launch, page):
    daemon, summary = await launch(platform, warm=True), page.get_by_role("status")
    await page.goto(f"{daemon.url}/status")
    await expect(page.locator("#channels .pill")).to_have_text("connected")
    await expect(summary).to_have_class("good")
    platform.fail("send", "429:600", times=100)
    await platform.say("hello")
    await expect(summary).to_have_text("The platform has told bot to wait")
    await expect(summary).to_have_class("bad")
