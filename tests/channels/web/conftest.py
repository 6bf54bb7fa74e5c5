import os
import shutil

import pytest

from tests.channels.web.site import Visitor, sites
from tests.real.postgres import postgres, postgres_url  # noqa: F401

UNWANTED_FEATURES = (
    # Chromium draws its address bar's menus for each new window, which costs twice as much as the page itself.
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup",
    # This list replaces Playwright's own, so it repeats those that use the network or disturb a test.
    "AimEnabled", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch",
    "DestroyProfileOnBrowserClose", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "PaintHolding",
)  # fmt: skip


@pytest.fixture
async def start(tmp_path, model):
    async with sites(tmp_path, model) as start:
        yield start


@pytest.fixture
async def visitor():
    async with Visitor() as visitor:
        yield visitor


@pytest.fixture
async def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip)("no chromium on PATH")
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        flags = [*microphone, f"--disable-features={','.join(UNWANTED_FEATURES)}"]
        yield (browser := await playwright.chromium.launch(executable_path=chromium, args=flags))
        await browser.close()


@pytest.fixture
async def page(browser):
    """A page on which any script error, or any breach of the content security policy, fails the test."""
    page, faults = await (await browser.new_context()).new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: faults.append(line.text) if "Content Security Policy" in line.text else None)
    yield page
    assert not faults
