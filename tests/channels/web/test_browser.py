import asyncio
import re
import signal
import struct
from contextlib import suppress
from itertools import cycle

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.channels.web.site import PIXEL, Site, questions
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.speech import FakeSpeech
from tests.gateway.readiness import connected

pytestmark = pytest.mark.browser


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("")


def stop_button(page):
    return page.get_by_role("button", name="Stop", exact=True)


async def finished(page, last_words):
    await expect(page.get_by_role("log")).to_contain_text(last_words)
    await expect(stop_button(page)).to_be_hidden()


async def assert_same_after_a_restart(site, page):
    await expect(stop_button(page)).to_be_hidden()
    live = await page.get_by_role("log").inner_html()
    await site.restart()
    await page.reload()
    await expect(page.get_by_role("article").first).to_be_visible()
    assert await page.get_by_role("log").inner_html() == live


async def shown_words(page):
    return words(await page.get_by_role("log").inner_text())


async def test_with_no_model_the_tour_streams_and_fits_a_phone(tmp_path, page):
    agents = {"default": {"provider": "tour", "tools": ["current_time"]}}
    site, fetched = Site(tmp_path, {"channels": {"web": {}}, "agents": agents}, warm=True), []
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

    await assert_same_after_a_restart(site, page)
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
    await connected(owner)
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
    assert [questions(request) for request in model.requests] == [["are you there"]]


async def test_messages_sent_during_a_reply_and_a_kill_show_once_above_their_answer(start, model, page):
    site, gate = await start(), asyncio.Event()
    model.respond = lambda body: Answer(["Answer to ", gate, questions(body)[-1].replace("\n\n", " and ")])
    await page.goto(site.url)
    await say(page, "one")
    await expect(page.get_by_role("article")).to_contain_text("Answer to")
    await say(page, "two")
    await expect(page.locator(".question:not(.unsent)")).to_have_count(2)
    await site.kill()
    await say(page, "three")
    await site.start()
    await expect(page.locator(".question:not(.unsent)")).to_have_count(3)
    gate.set()
    for _ in range(2):
        shown = ["one", "Answer to one", "two", "three", "Answer to two and three"]
        await expect(page.locator(".question p, article")).to_have_text(shown)
        await page.reload()


async def test_an_approval_fits_a_phone_and_a_new_chat_drops_old_work(start, model, page):
    site = await start(agents={"default": {"tools": ["send_file"], "tool_policy": {"send_file": "ask"}}})
    call = ("send_file", {"name": "note.txt", "content": "a long line " * 20})
    model.script = [Answer(["Looking."], [call]), Answer(["It is sent."]), Answer(["Slowly ", asyncio.Event()])]
    model.respond = lambda body: Answer(["ok"]) if questions(body) == ["afresh"] else Answer(calls=[call])
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(site.url)
    await say(page, "a note, please")
    await expect(page.get_by_role("log")).to_contain_text("Waiting for approval")
    assert await page.locator("article pre").evaluate("pre => pre.scrollWidth <= pre.clientWidth")
    await page.get_by_role("button", name="Approve", exact=True).click()
    shown = ["Looking.", re.compile("Approved by you"), "It is sent.", re.compile(r"note\.txt")]
    await expect(page.get_by_role("article")).to_have_text(shown)
    await assert_same_after_a_restart(site, page)

    await say(page, "slowly")
    await expect(page.get_by_role("log")).to_contain_text("Slowly")
    await say(page, "another note")
    await page.get_by_role("button", name="New chat").click()
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    assert not model.hung_up
    await page.get_by_role("button", name="New chat").click()
    await page.get_by_role("button", name="Start afresh").click()
    await say(page, "afresh")
    for _ in range(2):
        await expect(page.get_by_role("article")).to_have_text(["Started a fresh conversation.", "ok"])
        await page.reload()
    assert "another note" not in str(model.requests)


async def test_the_composer_and_code_in_a_draft(start, model, page):
    site, gates = await start({"max_attachment_mb": 0.01}), [asyncio.Event(), asyncio.Event()]
    code = "".join(f"line_{n} = '{'wide ' * 20}'\n" for n in range(700))
    model.script = [Answer(["```python\n", code[:3000], gates[0], code[3000:], gates[1], "```\nDone."])]
    box = page.get_by_label("Message", exact=True)
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(site.url)
    await say(page, "code, please")

    # A selection and a block's scroll position outlive the next draft.
    block = page.locator("article pre")
    await expect(block).to_contain_text("line_20 ")
    await block.evaluate("""pre => {
        pre.scrollLeft = 50;
        getSelection().setBaseAndExtent(pre.firstChild.firstChild, 0, pre.firstChild.firstChild, 6);
    }""")
    gates[0].set()
    await expect(block).to_contain_text("line_699 ")
    assert await block.evaluate("pre => [pre.scrollLeft, getSelection().toString()]") == [50, "line_0"]

    # Esc closes the menu, and does not stop the reply.
    await box.fill("/re")
    await expect(page.get_by_role("option")).to_have_count(1)
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("option")).to_have_count(0)
    gates[1].set()
    await finished(page, "Done.")
    await page.get_by_role("button", name="Copy").click()
    await expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert await page.evaluate("navigator.clipboard.readText()") == code.rstrip()

    await box.fill("/st")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        await page.keyboard.press(key)
    await finished(page, "Model: main (fake)")
    assert len(model.requests) == 1

    names = {"a-very-" + "long-" * 30 + "name.txt": b"short", "big.txt": bytes(10_001)}
    files = [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in names.items()]
    await page.locator("#picker").set_input_files(files)
    await expect(page.get_by_text("×")).to_be_in_viewport(ratio=1)
    await box.press_sequentially("not sent yet")
    await expect(page.get_by_role("alert")).to_contain_text("big.txt is too large: the limit is 0.01 MB")
    await page.reload()
    await expect(box).to_have_value("not sent yet")

    model.script = [Answer(["Paris"]), Answer(["Rome"])]
    await say(page, "France?")
    await finished(page, "Paris")
    await page.get_by_role("button", name="Edit").click()
    await expect(box).to_have_value("France?")
    await say(page, "Italy?")
    await expect(page.locator("section").last.locator(".question p, article")).to_have_text(["Italy?", "Rome"])


async def test_escape_stops_a_reply_that_has_no_words_yet(start, model, page):
    site = await start({"stream_drafts": False})
    model.script = [Answer([asyncio.Event()])]
    await page.goto(site.url)
    await say(page, "think")
    await expect(page.get_by_text("Working…")).to_be_visible()
    await page.keyboard.press("Escape")
    await finished(page, "Stopped.")


async def test_files_and_speech_go_both_ways_and_outlast_a_restart(start, model, page):
    chart = '<svg xmlns="http://www.w3.org/2000/svg" width="900" height="40"><script>top.ran = 1</script></svg>'
    sent = {"chart.svg": chart, "page.html": "<script>window.ran = 1</script>"}
    table = "|" + "a heading|" * 12 + "\n" + "|-" * 12 + "|\n" + "|" + "unbreakable|" * 12
    answer = f"$$\\frac{{a}}{{b}}$$\n\n{table}\n\n- [x] see https://example.com/a"
    calls = [("send_file", {"name": name, "content": content}) for name, content in sent.items()]
    model.script = [Answer(calls=calls), Answer([answer])]
    async with FakeSpeech() as speech:
        site = await start(agents={"default": {"tools": ["send_file"]}}, speech=speech.config())
        await page.set_viewport_size({"width": 360, "height": 700})
        await page.goto(site.url)
        await expect(page.get_by_text("Say something")).to_be_visible()
        uploads = {"dot.png": PIXEL, "notes.txt": "café".encode(), "odd.bin": bytes(range(256)) * 4}
        files = [{"name": name, "mimeType": "", "buffer": content} for name, content in uploads.items()]
        await page.locator("#picker").set_input_files(files)
        await say(page, "look")
        await finished(page, "page.html")
        await expect(page.locator(".question .chip")).to_have_text(list(uploads))
        await expect(page.get_by_role("article").first).to_contain_text("odd.bin")
        text, image = model.requests[0]["messages"][-1]["content"]
        assert "café" in text["text"]
        assert image["type"] == "image_url"
        await expect(page.locator("article mfrac")).to_be_visible()
        await expect(page.locator("article li.task a")).to_have_attribute("href", "https://example.com/a")
        await expect(page.get_by_role("img", name="chart.svg")).to_have_js_property("naturalWidth", 900)
        assert await page.locator("main").evaluate("main => main.scrollWidth") <= 360

        speech.script = [web.json_response({"text": "Water the garden."}), web.Response(body=silence())]
        await page.get_by_role("button", name="Record").click()
        await expect(page.get_by_role("button", name="Record")).to_have_attribute("aria-pressed", "true")
        await asyncio.sleep(0.3)
        await page.get_by_role("button", name="Send").click()
        await expect(page.locator("audio")).to_have_js_property("duration", 1)
        assert "Water the garden." in questions(model.requests[-1])[-1]
        await assert_same_after_a_restart(site, page)

    for name, content in sent.items():
        async with page.expect_download() as download:
            await page.get_by_role("link", name=name).evaluate("link => { location.href = link.href }")
        saved = await download.value
        assert (saved.suggested_filename, (await saved.path()).read_text()) == (name, content)
    assert await page.evaluate("window.ran") is None


def silence():
    """One second of it, as Ogg Opus."""
    head, tags = b"OpusHead\1\1\0\0\x80\xbb\0\0\0\0\0", b"OpusTags" + bytes(8)
    pages = b""
    for number, (flags, samples, packets) in enumerate([(2, 0, [head]), (0, 0, [tags]), (4, 48_000, [b"\xf8"] * 50)]):
        start = struct.pack("<4sBBqII", b"OggS", 0, flags, samples, 1, number)
        rest = bytes([len(packets), *map(len, packets)]) + b"".join(packets)
        checksum = 0
        for byte in start + bytes(4) + rest:
            checksum ^= byte << 24
            for _ in range(8):
                checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
        pages += start + struct.pack("<I", checksum) + rest
    return pages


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


async def test_the_model_is_told_the_time_in_the_browsers_zone(start, model, browser):
    site, page = await start(), await (await browser.new_context(timezone_id="America/Lima")).new_page()
    await page.goto(site.url)
    await say(page, "what time is it?")
    await until(lambda: model.requests)
    assert "(America/Lima)" in str(model.requests[0]["messages"])
