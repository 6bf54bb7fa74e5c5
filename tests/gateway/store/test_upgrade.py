"""Stores of earlier releases.

Each `killed` file is a dump of what that release's daemon left when it was killed. The few kinds of record that its
chats did not make were then added with that release's own store code.
"""

import base64
import itertools
import json
import re
import sqlite3
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from channels.base import Button
from channels.contract.bot import Bot
from channels.contract.bot import words as plain
from channels.inbound import Deletion, Route
from gateway.store import schema
from gateway.store.bot_store import BotStore
from gateway.store.export import exported_turns
from gateway.store.forget.erasure import Erasure
from gateway.store.forget.traces import Traces
from gateway.store.keys import conversation_key
from gateway.store.usage import Selection
from tests.conftest import only
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP
from tests.gateway.store.samples import BOT, CONVERSATION, ROUTE, contents, execute, load_dump, on


async def load_killed(url, revision="0001"):
    kind = url.partition(":")[0]
    script = Path(__file__).with_name(f"killed_{revision}_{kind}.sql").read_text()
    # The kill is made recent, or the question would be too old to answer.
    script = re.sub(r'"sent_at":\d+', f'"sent_at":{int(time.time())}', script)
    if kind == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as file:
            file.executescript(script)
    else:
        await on(url, execute(*script.removesuffix(";\n").split(";\n"), "UPDATE leases SET expires_at = 0"))


def old_history(turn, *content, role="user", position=0):
    message = json.dumps({"v": 1, "value": {"role": role, "content": content}})
    columns = "conversation, turn, position, message, created_at"
    return f"INSERT INTO history ({columns}) VALUES ('{CONVERSATION}', {turn}, {position}, '{message}', 1)"


@only("telegram")
async def test_a_reply_that_the_first_release_left_is_finished_in_the_same_message(platform, model, begin, store_url):
    await load_killed(store_url)
    # The draft that the killed daemon had posted.
    platform.ids = itertools.count(1008)
    async with Bot(platform) as killed:
        await killed.channel.send(Route("1", private=True), plain("r1w0", Button("Stop", "/stop b0aeec938974")), "")
    model.script = [Answer(prose(30, job=2))]
    scene = await begin(storage={"url": store_url})
    await scene.finished()
    [reply] = platform.messages()
    assert (reply.id, reply.text.startswith("Let me check."), words(reply.text)) == ("1008", True, words(prose(30, 2)))
    scene.assert_closed()
    roles = [message["role"] for message in model.requests[0]["messages"]]
    assert roles == ["system", *["user", "assistant"] * 3, "tool"]
    assert re.search(r"teal.*data:image/png;base64,iVBORw0KGgo.*A single dot", json.dumps(model.requests[0]))
    await scene.ask("/retry", GROUP, user=2)
    assert model.requests[1]["messages"][-1]["content"].endswith("Hello from the group.")


@pytest.mark.parametrize("revision", ["0001", "0002"])
async def test_a_released_store_has_every_kind_of_record_and_loses_none(store_url, connect, revision):
    await load_killed(store_url, revision)
    before = await on(store_url, contents)
    assert {name for name, rows in before.items() if not rows} <= {"leases", "replicas"}
    after = await (await connect(store_url)).run(contents)
    if revision == "0001":
        assert len(after["turn_items"]) == len(before["history"])
        assert [row["value"] for row in after["channel_state"]] == [row["position"] for row in before["positions"]]
        assert after["pauses"] == before["pauses"]
        return
    for row in before["conversations"]:
        row["left_out"] = row.pop("forgotten")
    reshaped = {"alembic_version": "version_num", "turns": "exchange", "summaries": "summary"}
    for name, rows in before.items():
        columns = [column for column in (rows[0] if rows else ()) if column not in (reshaped.get(name), "sources")]
        was, now = ([repr([row[column] for column in columns]) for row in each] for each in (rows, after[name]))
        assert sorted(now) == sorted(was), name


@only("telegram")
async def test_the_second_releases_store_goes_on_where_it_was_killed(platform, model, begin, store_url, connect):
    await load_killed(store_url, "0002")
    platform.ids = itertools.count(1023)
    async with Bot(platform) as killed:
        await killed.channel.send(Route("1", private=True), plain("r1w0", Button("Stop", "/stop aac69c0db7d4")), "")
    model.script = [Answer(prose(30))]
    scene = await begin(agents={"default": {"tools": ["memory_*"]}}, storage={"url": store_url})
    await scene.finished()
    assert [(reply.id, words(reply.text)) for reply in platform.messages()] == [("1023", words(prose(30)))]
    scene.assert_closed()
    assert "teal" in json.dumps(model.requests[0]) and "fresh start" not in json.dumps(model.requests[0])
    await scene.ask("And now?", GROUP)
    told = json.dumps(model.requests[1])
    assert all(text in told for text in ("They meet in the mill.", "Build passed.", "The choir meets in the mill."))
    await scene.daemon.stop()

    database = await connect(store_url)

    async def exported():
        return [turn async for turn in exported_turns(database, {"telegram:4242": "bot"}, Selection())]

    turns = await exported()
    assert [turn["heard"] for turn in turns[:2]] == [[], ["[Music]\nbuy oranges"]]
    assert turns[0]["question"] == "Before the fresh start."
    # Its messages lead to their turns, and its turns to the people whose words they read.
    [asked] = [
        row["id"]
        for row in (await database.run(contents))["messages"]
        if row["job"] == turns[1]["turn"] and row["author"]
    ]
    await BotStore(database, "telegram:4242").corrections.delete(Deletion("1", (asked,)), keep_for_export=False)
    await database.transact(lambda db: Erasure(db, "telegram:4242", Traces("2")).run())
    left = repr(await database.run(contents))
    assert not [text for text in ("teal", "in passing", "Where do we meet?") if text in left]


async def test_a_summary_a_side_message_and_unreadable_rows_are_carried_over(store_url, connect):
    await load_dump(store_url)
    summary = {"type": "text", "text": "[A summary of the conversation so far:]\nthe gist"}
    side = "SELECT 'slack:U1/C1:18.1/notice', bot, '', route, progress, answer, created_at FROM deliveries"
    changes = old_history(0, summary), f"INSERT INTO deliveries {side}", "UPDATE inbox SET message = '{' WHERE id = 2"
    await on(store_url, execute(*changes))
    store = BotStore(database := await connect(store_url), BOT)
    history = await store.transcript.history(conversation_key(BOT, ROUTE))
    assert (history.summary.text, [turn.id for turn in history.turns]) == ("the gist", [1])
    assert sorted(job.kind for job in await store.inbox.load(await store.inbox.pending_ids())) == ["notice", "post"]
    assert [row["set_aside"] for row in (await database.run(contents))["inbox"] if row["id"] == 2] == ["{"]


async def test_a_turn_whose_asker_is_not_known_is_not_taken_for_a_post(store_url, connect):
    await load_dump(store_url)
    questions = (old_history(turn, {"type": "text", "text": "who asked?"}) for turn in (10, 11))
    shared = f"{BOT}/shared//"
    await on(store_url, execute(*(question.replace(CONVERSATION, shared) for question in questions)))
    transcript = BotStore(await connect(store_url), BOT).transcript
    assert await transcript.latest_posts(shared, 0, 5) == []
    assert (await transcript.latest_turn(shared)).record.id == 11


async def test_the_upgrade_holds_one_image_at_a_time(store_url):
    await load_dump(store_url)
    count, size = 30, 300_000
    for turn in range(10, 10 + count):
        image = {"type": "image", "media_type": "image/png", "data": base64.b64encode(bytes([turn]) * size).decode()}
        await on(store_url, execute(old_history(turn, image)))
    import alembic.command  # noqa: F401

    tracemalloc.start()
    try:
        await on(store_url, schema.prepare)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < count * size * 2 / 3
    assert len((await on(store_url, contents))["blobs"]) == count + 1
