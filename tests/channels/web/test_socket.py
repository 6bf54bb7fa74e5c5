import asyncio
import sqlite3
from contextlib import closing

import pytest

from channels.web.inbound import MAX_TEXT_CHARS
from tests.channels.web.site import PIXEL, Visitor, questions, upload
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.gateway.readiness import store_outage
from tests.outcomes import replied


@pytest.mark.parametrize("drafts", [True, False])
async def test_drafts_follow_the_setting(start, model, visitor, drafts):
    site, gate = await start({"stream_drafts": drafts}), asyncio.Event()
    model.script = [Answer(["one ", gate, "two"])]
    await visitor.connect(site)
    await visitor.say("hello")
    first = await visitor.next(lambda event: event["type"] in (("message",) if drafts else ("message", "status")))
    assert first.get("html") == ("<p>one</p>" if drafts else None)
    gate.set()
    final = await visitor.next(lambda event: event.get("buttons") == [])
    assert final["html"] == "<p>one two</p>"
    assert not drafts or final["id"] == first["id"]


async def test_a_message_is_acknowledged_only_once_stored_and_answered_once(start, model, visitor):
    site = await start()
    await visitor.connect(site)
    blocker = sqlite3.connect(site.home / "data/draftwire.db", isolation_level=None)
    blocker.execute("BEGIN IMMEDIATE")
    saying = asyncio.create_task(visitor.ask("hello", id="same"))
    await store_outage(site)
    assert [event["type"] for event in visitor.events] == ["hello"]
    assert not saying.done()
    (problem,) = (await site.report())["problems"]
    assert (problem["title"], bool(problem["at"])) == ("The store is unavailable", True)
    blocker.close()
    assert await saying == "<p>ok</p>"
    await site.restart()
    await visitor.connect(site)
    assert await visitor.say("hello", id="same") == {"type": "stored", "id": "same"}
    await visitor.ask("more")
    assert await visitor.connect(site) == ["hello", "<p>ok</p>", "more", "<p>ok</p>"]
    assert len(model.requests) == 2


async def test_browsers_and_channels_are_apart(start, model, visitor):
    site = await start(channels={"second": {"type": "web"}})
    await visitor.connect(site)
    await visitor.ask("mine")
    async with Visitor() as other:
        assert await other.connect(site) == []
        await other.ask("theirs")
    assert "mine" not in str(model.requests[-1])
    assert await visitor.connect(site, "?channel=second") == []
    assert await visitor.connect(site) == ["mine", "<p>ok</p>"]
    assert all(cookie.value not in site.log for cookie in visitor.http.cookie_jar)


@pytest.mark.parametrize("reasoning", ["status", "full"])
async def test_stored_history_passes_the_filters_of_live_text(start, model, visitor, reasoning):
    secret = "sk-a-secret-0123456789"
    site = await start({"show_reasoning": reasoning}, providers={"main": {"api_key": secret}})
    model.script = [
        Answer(["<think>inline musing</think>", "Checking."], [("current_time", {})]),
        Answer([f"The key is {secret}."], reasoning=["private musing"], finish="length"),
    ]
    await visitor.connect(site)
    live = await visitor.ask("hello", files=[upload('my "notes".txt', b"file body")])
    assert "[redacted]" in live
    assert live.count("musing") == (2 if reasoning == "full" else 0)
    await site.restart()
    assert await visitor.connect(site) == ["hello", live]
    assert visitor.events[1]["files"] == ['my "notes".txt']


async def test_a_long_reply_retries_and_commands_are_read_back(start, model, visitor):
    site, deltas = await start(), prose(14_000)
    model.script = [Answer(["first try"]), Answer(status=401), Answer(["".join(deltas)])]
    await visitor.connect(site)
    for text in ("hello", "/retry", "/model main", "/retry"):
        await visitor.ask(text)
    await replied(site, 3)
    live = await visitor.connect(site)
    await site.restart()
    assert await visitor.connect(site) == live
    assert live[:3] == ["hello", "<p>first try</p>", "/retry"]
    assert "rejected the bot" in live[3]
    assert live[4] == "/model main"
    assert "The model is now" in live[5]
    assert len(live[7:]) > 1
    assert words(live[7:]) == words(deltas)


async def test_a_summary_takes_nothing_off_the_page(start, model, visitor):
    site = await start(agents={"default": {"history_tokens": 200}})
    model.script = [Answer(["long " * 100]), Answer(["longer " * 100]), Answer(["the gist"])]
    await visitor.connect(site)
    log = upload("server.log", b"a line of a log\n" * 9000)
    live = ["one", await visitor.ask("one", files=[log]), "two", await visitor.ask("two")]
    await until(lambda: any("Summarise" in request["messages"][0]["content"] for request in model.requests))
    await site.restart()
    assert await visitor.connect(site) == live


async def test_a_retry_means_the_last_message_even_if_its_file_was_refused(start, model, visitor):
    blind = model.config() | {"images": False}
    site = await start(providers={"blind": blind}, agents={"default": {"provider": "blind", "models": ["main"]}})
    model.script = [Answer(calls=[("current_time", {})]), Answer(["It is late."])]
    await visitor.connect(site)
    await visitor.ask("time?")
    for text, files in (("", [upload("dot.png", PIXEL, "image/png")]), ("/retry", [])):
        assert "dot.png was left out" in await visitor.ask(text, files=files)
    assert len(model.requests) == 2
    await visitor.ask("/model main")
    assert await visitor.ask("/retry") == "<p>ok</p>"
    assert model.requests[-1]["messages"][-1]["content"][-1]["type"] == "image_url"
    assert "<p>It is late.</p>" in await visitor.connect(site)


async def test_an_edit_is_answered_in_the_same_message(start, model, visitor):
    site = await start()
    model.script = [Answer(["Paris"]), Answer(["Rome"])]
    await visitor.connect(site)
    await visitor.ask("capital of France?", id="first", files=[upload("notes.txt", b"file body")])
    await replied(site)
    visitor.events.clear()
    assert await visitor.ask("capital of Italy?", edits="first") == "<p>Rome</p>"
    (question,) = questions(model.requests[-1])
    assert "Italy" in question
    assert "file body" in question
    await site.restart()
    assert await visitor.connect(site) == ["capital of Italy?", "<p>Rome</p>"]
    assert visitor.events[1]["files"] == ["notes.txt"]
    await visitor.ask("and this?", files=[upload("next.txt", b"next body")])
    with closing(sqlite3.connect(site.home / "data/draftwire.db")) as store:
        assert store.execute("SELECT content FROM blobs").fetchall() == [(b"next body",)]


async def test_word_of_the_queue_stays_above_the_answer(start, model, visitor):
    site, gate = await start({"limits": {"concurrent_runs": 1}}), asyncio.Event()
    model.script = [Answer([gate, "theirs"])]
    async with Visitor() as other:
        await other.connect(site)
        await other.say("first")
    await visitor.connect(site)
    waiting = await visitor.ask("second")
    assert "in the queue" in waiting
    assert await visitor.connect(site) == ["second", waiting]
    gate.set()
    await replied(site, 2)
    await site.restart()
    assert await visitor.connect(site) == ["second", waiting, "<p>ok</p>"]


async def test_a_waiting_message_keeps_its_file_across_a_kill(start, model, visitor):
    site = await start()
    model.script = [Answer([asyncio.Event()])]
    await visitor.connect(site)
    await visitor.say("first")
    await until(lambda: model.requests)
    await visitor.say("second", files=[upload("a.md", b"file body", "")])
    await site.kill()
    await site.start()
    await until(lambda: "file body" in str(model.requests))
    assert [text for text in await visitor.connect(site) if "<p>" not in text] == ["first", "second"]


async def test_an_image_of_the_largest_size_is_taken(start, visitor):
    await visitor.connect(await start({"max_attachment_mb": 20}))
    image = upload("large.png", bytes(20_000_000), "image/png")
    assert (await visitor.say("look", files=[image]))["type"] == "stored"


async def test_bad_messages_are_refused_with_the_cause(start, model, visitor):
    await visitor.connect(await start({"max_attachment_mb": 0.001}))
    for fields, cause in [
        ({"text": " "}, "empty"),
        ({"text": "x" * (MAX_TEXT_CHARS + 1)}, "too long"),
        ({"text": 1}, "could not be read"),
        ({"id": "a/b"}, "could not be read"),
        ({"edits": ["a"]}, "could not be read"),
        ({"files": [upload("a.txt", bytes(1_000_000))]}, "too large"),
        ({"files": [upload("a.txt", b"x" * 600)] * 2}, "too large"),
        ({"files": [upload("a.txt", b"x")] * 11}, "at most 10"),
        ({"files": [{"name": "a", "type": "", "data": "é"}]}, "could not be read"),
    ]:
        assert cause in (await visitor.say(**{"text": "hello"} | fields))["why"]
    await visitor.socket.send_str("[" * 100_000)
    await visitor.next(lambda event: event["type"] == "refused")
    assert not model.requests
    assert await visitor.ask("hello") == "<p>ok</p>"
