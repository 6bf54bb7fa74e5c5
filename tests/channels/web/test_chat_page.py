"""The chat page's controls in a browser: thumbs, edits, commands, requests for approval and waiting files."""

import pytest
from playwright.async_api import expect

from gateway.store.database import create_database
from gateway.store.tables import feedback
from tests.channels.web.site import questions
from tests.channels.web.test_browser import finished, say
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.readiness import connected

pytestmark = pytest.mark.browser
ASKING = {"default": {"tools": ["send_file"], "tool_policy": {"send_file": "ask"}}}
CALL = ("send_file", {"name": "note.txt", "content": "a long line " * 60})


def named(page, name):
    return page.get_by_role("button", name=name, exact=True)


def text_file(name, size=5):
    return {"name": name, "mimeType": "text/plain", "buffer": b"a" * size}


@pytest.mark.postgres
async def test_a_thumb_is_shared_by_tabs_and_outlasts_its_replica(start, page, postgres_url):
    async def stored(*values):
        return await database.run(lambda db: tuple(row.value for row in db.execute(feedback.select()))) == values

    owner = await start(storage={"url": postgres_url})
    await connected(owner)
    other, tab = await start(storage={"url": postgres_url}), await page.context.new_page()
    await (database := create_database(postgres_url)).open()
    try:
        await page.goto(owner.url)
        await say(page, "/status")
        await say(page, "hello")
        await finished(page, "ok")
        await tab.goto(owner.url)
        await expect(named(tab, "Good answer")).to_have_count(1)
        await named(page, "Good answer").click()
        await until(lambda: stored("up"))
        await named(tab, "Bad answer").click()
        await expect(named(page, "Bad answer")).to_have_attribute("aria-pressed", "true")
        await until(lambda: stored("down"))

        await owner.stop()
        await page.goto(other.url)
        await expect(named(page, "Bad answer")).to_have_attribute("aria-pressed", "true")
        await named(page, "Bad answer").click()
        await until(stored)
    finally:
        await database.close()


async def test_an_edit_is_answered_or_run_or_given_back(start, model, page):
    site, tab, box = await start(), await page.context.new_page(), page.get_by_label("Message", exact=True)
    model.respond = lambda body: Answer([f"On {questions(body)[-1]}"])
    await page.goto(site.url)
    await say(page, "one")
    await finished(page, "On one")

    # A command leaves the question editable, and an edit into a command is that command.
    await named(page, "Edit").click()
    await say(page, "/schedules cancel 10")
    await expect(page.locator("section.command .question p")).to_have_text("/schedules cancel 10")
    await expect(page.locator("section.command article")).to_be_visible()
    await named(page, "Edit").click()
    await say(page, "two")
    await expect(page.locator("section").first.locator(".question p, article")).to_have_text(["two", "On two"])

    await named(page, "Edit").click()
    await page.locator("#picker").set_input_files(text_file("a.txt"))
    await box.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("An edit cannot bring files")
    await expect(box).to_have_value("two")
    await page.reload()
    await named(page, "Remove a.txt").click()

    await box.fill("")
    await named(page, "Edit").click()
    await tab.goto(site.url)
    await say(tab, "newer")
    await finished(page, "On newer")
    await box.fill("late")
    await box.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("Only the latest question")
    await expect(box).to_have_value("late")
    for each in (page, tab):
        await expect(each.locator(".question p")).to_have_text(["two", "/schedules cancel 10", "newer"])


async def test_the_menu_fits_a_low_screen_and_a_typed_new_is_confirmed(start, page):
    site, box = await start(), page.get_by_label("Message", exact=True)
    await page.set_viewport_size({"width": 360, "height": 420})
    await page.goto(site.url)
    await say(page, "hello")
    await finished(page, "ok")
    await box.fill("/")
    await box.press("ArrowUp")
    await expect(page.get_by_role("option").last).to_be_in_viewport(ratio=0.9)
    await expect(box).to_be_in_viewport(ratio=1)
    for typed in ("/n", "!NEW"):
        await say(page, typed)
        await named(page, "Keep it").click()
    await page.reload()
    await expect(page.locator(".question p, article")).to_have_text(["hello", "ok"])


async def test_a_request_in_german_is_shown_whole_and_decided_once(start, model, browser):
    site = await start(agents=ASKING)
    page = await (await browser.new_context(locale="de", viewport={"width": 360, "height": 700})).new_page()
    model.script = [Answer(calls=[CALL])]
    await page.goto(site.url)
    await page.locator("#text").fill("eine Notiz")
    await page.keyboard.press("Enter")
    await page.locator("[value^='/details']").click()
    whole = page.locator(".unasked pre")
    assert await whole.evaluate("pre => pre.scrollWidth <= pre.clientWidth")
    code, copy = await whole.bounding_box(), await page.locator(".unasked .copy").bounding_box()
    assert code["x"] + code["width"] <= copy["x"]
    await page.locator("[value^='/deny']").dblclick()
    await expect(page.get_by_role("log")).to_contain_text("Von dir abgelehnt.")
    await page.locator("#text").fill("/status")
    await page.keyboard.press("Enter")
    await expect(page.locator(".command article")).to_be_visible()
    await expect(page.locator(".unasked")).to_have_count(1)


async def test_a_request_that_nobody_answers_loses_its_buttons(start, model, page):
    site = await start(agents=ASKING, tools={"approval_timeout_s": 0.3})
    model.script = [Answer(calls=[CALL])]
    await page.goto(site.url)
    await say(page, "a note")
    await finished(page, "nobody approved it in time")
    await expect(page.locator("#log :is(.actions button, .file)")).to_have_count(0)


async def test_a_reminder_stands_apart_and_is_set_in_the_browsers_zone(start, model, browser):
    site = await start(agents={"default": {"tools": ["schedule_create"]}})
    page = await (await browser.new_context(timezone_id="America/Lima")).new_page()
    model.script = [Answer(calls=[("schedule_create", {"text": "Tea is ready", "in_s": 1})])]
    await page.goto(site.url)
    await say(page, "remind me")
    await expect(page.locator(".asked")).to_contain_text("(America/Lima)")
    await expect(page.locator(".unasked")).to_contain_text("Tea is ready")
    await expect(page.locator(".unasked")).to_have_css("border-left-width", "3px")


async def test_files_are_pasted_and_dropped_and_none_is_left_out_in_silence(start, model, page):
    site, box = await start({"max_attachment_mb": 0.01}), page.get_by_label("Message", exact=True)
    await page.goto(site.url)
    await expect(page.get_by_text("Say something")).to_be_visible()
    await box.fill("read these")
    await box.evaluate("""box => {
        const holding = (name) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([name.repeat(600)], name, { type: "text/plain" }));
            return transfer;
        };
        box.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding("pasted") }));
        for (const name of ["dropped", "surplus"]) {
            box.dispatchEvent(new DragEvent("drop", { dataTransfer: holding(name), bubbles: true }));
        }
        box.form.requestSubmit();
    }""")
    await expect(page.get_by_role("alert")).to_contain_text("surplus is too large")
    await expect(box).to_have_value("read these")
    await box.press("Enter")
    await finished(page, "ok")
    [request] = model.requests
    assert [name * 600 in str(request) for name in ("pasted", "dropped", "surplus")] == [True, True, False]
