import asyncio
import base64
import signal
from contextlib import suppress
from itertools import cycle

import pytest
from playwright.async_api import expect

from tests.channels.web.site import Site
from tests.daemon import until
from tests.fakes.model import Answer, prose, words

pytestmark = pytest.mark.browser
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


def stop_button(page):
    return page.get_by_role("button", name="Stop", exact=True)


async def finished(page, last_words):
    await expect(page.get_by_role("log")).to_contain_text(last_words)
    await expect(stop_button(page)).to_be_hidden()


async def shown_words(page):
    return words(await page.get_by_role("log").inner_text())


async def test_with_no_model_the_tour_streams_and_fits_a_phone(tmp_path, page):
    agents = {"default": {"provider": "tour", "tools": ["current_time"]}}
    site, fetched = Site(tmp_path, {"channels": {"web": {}}, "agents": agents}), []
    page.on("request", lambda request: fetched.append(request.url))
    await page.set_viewport_size({"width": 320, "height": 600})
    try:
        await site.start()
        await page.goto(site.url)
        await say(page, "hello")
        await finished(page, "writes one to start from")
        reply = page.get_by_role("article")
        await expect(reply).to_contain_text("scripted tour")
        await expect(reply).to_contain_text(", UTC)")
        await expect(reply.get_by_role("table")).to_have_count(1)
        await expect(reply.locator("pre")).to_be_in_viewport()
        await expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
        assert await page.locator("main").evaluate("main => main.scrollWidth") <= 320
        assert all(url.startswith(site.url) for url in fetched)
    finally:
        await site.kill()


async def test_a_reply_is_one_message_across_a_reload_a_kill_and_a_restart(start, model, page):
    site, deltas, gate = await start(), prose(60), asyncio.Event()
    model.respond = lambda body: Answer([*deltas[:24], gate, *deltas[24:]])
    await page.goto(site.url)
    await say(page, "tell me")
    await expect(page.locator("article strong").last).to_have_text("r1w22 r1w23")
    await page.reload()
    await expect(page.get_by_role("article")).to_contain_text("r1w23")
    await expect(stop_button(page)).to_be_visible()

    await site.kill()
    await expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    await site.start()
    await expect(page.get_by_role("status")).to_be_hidden()
    gate.set()
    await finished(page, "r1w59")
    await expect(page.get_by_role("article")).to_have_count(1)
    assert await shown_words(page) == words(deltas)
    await expect(page.locator("#announcer")).to_contain_text("r1w59")

    live = await page.locator("article .body").inner_html()
    await site.stop()
    await site.start()
    await page.reload()
    await finished(page, "r1w59")
    assert await page.locator("article .body").inner_html() == live
    await expect(page.locator(".question p")).to_have_text(["tell me"])


async def balancer(*sites):
    """Gives each connection to the next replica that takes it."""
    ports = cycle(site.config["server"]["port"] for site in sites)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def connected(reader, writer):
        for _ in sites:
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", next(ports))
                return await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
        return writer.close()

    return await asyncio.start_server(connected, "127.0.0.1", 0)


@pytest.mark.postgres
async def test_behind_a_balancer_the_page_finds_the_owner_and_follows_a_takeover(start, model, page, postgres_url):
    deltas, gate = prose(40), asyncio.Event()
    model.respond = lambda body: Answer([*deltas[:20], gate, *deltas[20:]])
    owner = await start(storage={"url": postgres_url})
    await until(lambda: "channel connected" in owner.log)
    other = await start(storage={"url": postgres_url})
    await page.goto(other.url)
    await expect(page.get_by_role("status")).to_contain_text("Another replica serves this chat")

    front = await balancer(other, other, other, owner)
    try:
        await page.goto(f"http://127.0.0.1:{front.sockets[0].getsockname()[1]}")
        await say(page, "hello")
        await expect(page.get_by_role("article")).to_contain_text("r1w19")
        await owner.kill()
        gate.set()
        await finished(page, "r1w39")
        await expect(page.get_by_role("article")).to_have_count(1)
        assert await shown_words(page) == words(deltas)
    finally:
        front.close()


async def test_what_is_sent_while_the_daemon_is_away_arrives_once(start, model, page):
    site = await start()
    await page.goto(site.url)
    await expect(page.get_by_text("Say something")).to_be_visible()
    site.process.send_signal(signal.SIGSTOP)
    await say(page, "are you there")
    await expect(page.get_by_text("Sending…")).to_be_visible()
    await site.kill()
    await site.start()
    await page.reload()
    await finished(page, "ok")
    await expect(page.locator(".question")).to_have_text(["You: are you there"])
    assert [request["messages"][-1]["content"] for request in model.requests] == ["are you there"]


async def test_approve_stop_commands_and_a_new_chat(start, model, page):
    site = await start(agents={"default": {"tool_policy": {"current_time": "ask"}}})
    model.script = [Answer(["Looking."], [("current_time", {})]), Answer(["It is late. ", asyncio.Event()])]
    await page.goto(site.url)
    await say(page, "time?")
    await expect(page.get_by_role("article").first).to_contain_text("Running current_time…")
    await page.get_by_role("button", name="Approve").click()
    await expect(page.get_by_role("log")).to_contain_text("Approved by you.")
    await expect(page.get_by_role("log")).to_contain_text("It is late.")
    await expect(page.get_by_role("button", name="Approve")).to_be_hidden()
    await stop_button(page).click()
    await finished(page, "Stopped.")
    await until(lambda: model.hung_up)

    await page.keyboard.type("/sta")
    await page.get_by_role("button", name="/status").click()
    await finished(page, "Model: main (fake)")
    await page.get_by_role("button", name="New chat").click()
    for _ in range(2):
        await expect(page.get_by_role("article")).to_have_text(["Started a fresh conversation."])
        await page.reload()
    await say(page, "afresh")
    await expect(page.get_by_role("article")).to_have_count(2)
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == ["afresh"]


async def test_escape_stops_a_reply_that_has_no_words_yet(start, model, page):
    site = await start({"stream_drafts": False})
    model.script = [Answer([asyncio.Event()])]
    await page.goto(site.url)
    await say(page, "think")
    await expect(page.get_by_text("Working…")).to_be_visible()
    await page.keyboard.press("Escape")
    await finished(page, "Stopped.")


async def test_files_reach_the_model_and_a_large_one_is_refused(start, model, page):
    site = await start({"max_attachment_mb": 0.01})
    await page.goto(site.url)
    await expect(page.get_by_text("Say something")).to_be_visible()
    await page.locator("#picker").set_input_files(
        [
            {"name": "dot.png", "mimeType": "image/png", "buffer": base64.b64decode(PIXEL)},
            {"name": "notes.txt", "mimeType": "text/plain", "buffer": "café".encode()},
            {"name": "big.txt", "mimeType": "text/plain", "buffer": b"x" * 10_001},
        ]
    )
    await expect(page.get_by_role("alert")).to_contain_text("big.txt is too large: the limit is 0.01 MB")
    await say(page, "look")
    await expect(page.get_by_role("article")).to_have_text("ok")
    await expect(page.locator(".question .chip")).to_have_text(["dot.png", "notes.txt"])
    text, image = model.requests[0]["messages"][-1]["content"]
    assert "café" in text["text"]
    assert image["image_url"]["url"].endswith(PIXEL)


async def test_text_stays_text(start, model, page):
    site = await start()
    markup = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'
    links = '[a](javascript:window.ran=1) [b](https://example.com/"onclick="window.ran=1)'
    model.script = [Answer([f'{markup}\n\n{links}\n\n```"><img src=x>\n{markup}\n```\n\n| {markup} |\n|-|\n\nend'])]
    await page.goto(site.url)
    await say(page, markup)
    await finished(page, "end")
    await expect(page.locator(".question p")).to_have_text(markup)
    await expect(page.locator("article pre")).to_have_text(markup)
    await expect(page.locator("#log :is(img, script, [onclick], a:not([href^=https]))")).to_have_count(0)
    assert await page.evaluate("window.ran") is None


async def test_signing_in_and_a_new_token(start, page):
    site = await start(server={"token": "first-token-0123"})
    await page.goto(site.url)
    for token in ("a guess", "first-token-0123"):
        await expect(page.get_by_role("alert")).to_have_count(int(token != "a guess"))
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")
    await say(page, "hello")
    await expect(page.get_by_role("article")).to_have_text("ok")
    assert await page.evaluate("document.cookie") == ""
    site.configure({"server": {"token": "second-token-0123"}})
    await expect(page.get_by_label("Token")).to_be_visible()


async def test_the_status_page_follows_the_daemon(start, model, page, visitor):
    site, gate = await start(), asyncio.Event()
    model.script = [Answer(["one ", gate, "two"])]
    await page.goto(f"{site.url}/status")
    await expect(page.get_by_role("status")).to_have_text("Every channel is ready")
    await visitor.connect(site)
    await visitor.say("hello")
    await expect(page.locator("[data-show=in_flight]")).to_have_text("1")
    gate.set()
    await expect(page.locator("[data-show=input_tokens]")).to_have_text("10")
    site.configure({"channels": {"web": {"agent": "<b>nobody</b>"}}})
    await expect(page.locator("#config")).to_contain_text("<b>nobody</b>")
    await site.kill()
    await expect(page.get_by_role("status")).to_have_text("Draftwire is not answering")


async def test_formulas_are_typeset_and_a_wide_table_scrolls_on_a_phone(start, model, page):
    system = r"$$\begin{aligned} x &= \frac{1}{\sqrt{2}} \\ y &= \boxed{" + "a + " * 30 + r"b} \end{aligned}$$"
    table = "| Way | Good | Bad | Price |\n|-|-|-|-|\n| Train | Uninterruptedly comfortable | Unpredictable | $5 |"
    site, model.script = await start(), [Answer([f"{system}\n\n{table}\n\nThe end."])]
    await page.set_viewport_size({"width": 320, "height": 600})
    await page.goto(site.url)
    await say(page, "hello")
    await finished(page, "The end.")
    above, below = [await part.bounding_box() for part in await page.locator("mfrac > *").all()]
    assert above["y"] + above["height"] <= below["y"]
    assert await page.get_by_role("table").evaluate("table => table.scrollWidth > table.clientWidth")
    assert await page.locator("main").evaluate("main => main.scrollWidth") <= 320
