import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.channels.web.site import Visitor, sites
from tests.daemon import free_port
from tests.real.postgres import postgres, postgres_url  # noqa: F401
from tests.real.servers import started_once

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


@contextmanager
def _running(chromium):
    """Gives the address at which Chromium is controlled. Playwright's own event loop needs a thread to itself."""
    from playwright.sync_api import sync_playwright

    port = free_port()
    microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    flags = [*microphone, f"--disable-features={','.join(UNWANTED_FEATURES)}", f"--remote-debugging-port={port}"]
    with ThreadPoolExecutor(1) as thread:
        playwright = thread.submit(sync_playwright().start).result()
        try:
            thread.submit(playwright.chromium.launch, executable_path=chromium, args=flags).result()
            yield f"http://127.0.0.1:{port}"
        finally:
            thread.submit(playwright.stop).result()


@pytest.fixture
async def browser(pytestconfig):
    """A connection to a Chromium that the tests share. A test's contexts share nothing, and end with it."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip)("no chromium on PATH")
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    address = started_once(pytestconfig, _running, chromium)
    async with async_playwright() as playwright:
        yield (browser := await playwright.chromium.connect_over_cdp(address))
        await browser.close()


@pytest.fixture
async def page(browser):
    """A page on which any script error, or any breach of the content security policy, fails the test."""
    page, faults = await (await browser.new_context()).new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: faults.append(line.text) if "Content Security Policy" in line.text else None)
    yield page
    assert not faults
