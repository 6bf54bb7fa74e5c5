"""The web chat follows the browser's language."""

import pytest
from playwright.async_api import expect

from tests.fakes.model import Answer

pytestmark = pytest.mark.browser
OWN = {"Copy": "</script><b>Kopie</b>", "Say something": '<i>Sag "was"</i>'}


async def test_the_page_and_the_notices_follow_the_browser(start, browser, model):
    site = await start(language="es", sentences={"de": OWN})
    page = await (await browser.new_context(locale="de-AT", viewport={"width": 320, "height": 600})).new_page()
    await page.goto(site.url)
    await expect(page.locator("html")).to_have_attribute("lang", "de")
    await expect(page.get_by_role("heading", name=OWN["Say something"])).to_be_visible()
    model.script = [Answer(["```\ncode\n```"], finish="length")]
    await page.get_by_placeholder("Nachricht schreiben").fill("/he")
    await expect(page.get_by_role("option")).to_contain_text("Die Befehle auflisten")
    await page.get_by_placeholder("Nachricht schreiben").fill("hallo")
    await page.get_by_role("button", name="Senden").click()
    await expect(page.get_by_role("log")).to_contain_text("Die Antwort wurde durch das Tokenlimit abgeschnitten.")
    await expect(page.get_by_role("button", name=OWN["Copy"])).to_be_attached()
    await page.locator("#picker").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    await expect(page.get_by_role("button", name="a.txt entfernen")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    await page.get_by_role("link", name="Status").click()
    await expect(page.locator("html")).to_have_attribute("lang", "en")

    other = await (await browser.new_context(locale="fr-FR")).new_page()
    await other.goto(site.url)
    await expect(other.get_by_role("button", name="Nuevo chat")).to_be_visible()
