"""A store's worth of records, with every kind of message. `schema_0001.sql` holds them as the first release did."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from sqlalchemy import inspect

from channels.files import File, StoredFile, hash_of
from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from channels.markup.page import Segment
from gateway.job import Question
from gateway.store import schema
from gateway.store.database import create_database
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key
from gateway.store.progress import Progress
from gateway.store.records import Exchange, Item, Source, TurnRecord
from gateway.store.usage import Call, save_calls
from providers.messages import (
    AssistantMessage,
    ServerToolCall,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)

BOT = "slack:U1"
ODD = "nul \x00, half a pair \ud83d, a whole one 😀, '); DROP TABLE inbox; -- %s :name \\"
ROUTE = Route("C1", "17.5", False, "18.1", {"recipient_user_id": "U7"})
CONVERSATION = conversation_key(BOT, ROUTE)
QUESTION = Inbound(
    "C1:18.1",
    ROUTE,
    Sender("U7", ODD, ("workspace:T1",), "guest"),
    ODD,
    1_790_000_000.5,
    quoted=Earlier("17.5", "Ada", ODD),
    attachments=(Attachment("plan.png", "image/png", 3, "F1"),),
    cursor="18.1",
)
MESSAGES = [
    UserMessage([TextContent(ODD)]),
    AssistantMessage(
        [
            ThinkingContent(ODD, {"signature": "c2ln"}),
            ServerToolCall("s1", "web_search", {"input": {"query": ODD}}),
            ServerToolResult("s1", {"content": [1, 2.5, None, True, 2**70]}),
            TextContent("Let me look.", {"citations": []}),
            ToolCall("c1", "lookup", {ODD: [ODD]}, native={"id": "fc1"}),
            ToolCall("c2", "lookup", {}, malformed_arguments='{"a":'),
        ],
        "tool_use",
        Usage(10, 5),
        origin="anthropic/some-model",
    ),
    ToolResultMessage("c1", "lookup", [TextContent(ODD)]),
    ToolResultMessage("c2", "lookup", [TextContent("Not JSON.")], is_error=True),
    AssistantMessage([TextContent("It is")], "error", None, "The stream ended early.", "truncated", retries_spent=2),
]
ANSWER = [Segment("reasoning", "Hm."), Segment("answer", ODD), Segment("code", "{}"), Segment("note", "Stopped.")]
PROGRESS = Progress(("19.1", "19.2"), ("19.2",), sends=3, sending=True)
UNANSWERED = replace(QUESTION, key="C1:20.1", cursor="20.1")


IMAGE = b"\x00\x01\x02"
ITEMS = [Item(MESSAGES[0], (StoredFile(hash_of(IMAGE), "Image", "image/png", 3),)), *map(Item, MESSAGES[1:])]


def question(key, message=QUESTION, **changes):
    fields = {"conversation": CONVERSATION, "route": ROUTE, "author": message.sender} | changes
    return Question(key=key, messages=(message,), **fields)


async def receive(store, key, message=QUESTION, **changes):
    [job] = await store.inbox.receive([Arrival(question(key, message, **changes), message.cursor)])
    return job


async def answer(store, job):
    """Gives the post that the question has become."""
    await store.inbox.start(job)
    await store.blobs.save(job.id, File("Image", IMAGE, "image/png"))
    base, items = (await store.conversations.get(job.conversation)).sequence, dict(enumerate(ITEMS))
    record = TurnRecord(
        job.id, job.id, "U7", job.received_at, base, sources=(Source("message", "18.1", "U7"),), items=items
    )
    record.exchange, post = Exchange(job.messages), job.as_post(*ANSWER)
    await store.transcript.finish(post, record, list(items), keep=True, replaces=False)
    return post


async def charge(store):
    whose = {"bot": BOT, "channel": "slack", "chat": ROUTE.chat, "person": "U7", "conversation": CONVERSATION}
    call = Call(**whose, purpose="answer", provider="main", model="m", input_tokens=30, output_tokens=12)
    await store.counters._scope.run(lambda db: save_calls(db, [call]))


async def fill(store):
    post = await answer(store, await receive(store, QUESTION.key))
    await charge(store)
    await store.inbox.save_progress(post.id, PROGRESS)
    await store.conversations.choose_provider(CONVERSATION, "spare")
    await receive(store, UNANSWERED.key, UNANSWERED)
    await store.platform.write({"position": "s72"})
    await store.platform.pause("chat.update", 10**10)


async def assert_filled(store):
    post, job = sorted(await store.inbox.load(await store.inbox.pending_ids()), key=lambda job: job.kind)
    assert (job.messages, job.conversation, job.author) == ((UNANSWERED,), CONVERSATION, QUESTION.sender)
    assert (post.conversation, post.route, post.progress, list(post.segments)) == (
        CONVERSATION,
        ROUTE,
        PROGRESS,
        ANSWER,
    )
    assert await store.conversations.cursors(0, 10) == [(ROUTE, "20.1")]
    assert (await store.platform.read("position"), list(await store.platform.pauses())) == ("s72", ["chat.update"])
    assert await store.inbox.receive([Arrival(question(QUESTION.key))]) == []
    snapshot = await store.transcript.snapshot(job)
    [turn], conversation = snapshot.history.turns, snapshot.conversation
    assert (turn.author, turn.sources[0].id, turn.ordered_items) == ("U7", "18.1", ITEMS)
    assert await store.blobs.load(hash_of(IMAGE)) == IMAGE
    assert (conversation.provider, conversation.input_tokens, conversation.output_tokens) == ("spare", 30, 12)


async def on(url, work):
    """Runs one transaction on a database that is not opened as a store."""
    database = create_database(url)

    def unhurried(db):
        if database.shared:
            # On a busy machine, importing Alembic can outlast what a replica is allowed.
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        return work(db)

    try:
        return await database.transact(unhurried)
    finally:
        await database.close()


def execute(*statements):
    return lambda db: [db.exec_driver_sql(statement).close() for statement in statements]


def contents(db):
    names = inspect(db).get_table_names()
    return {name: [dict(row) for row in db.exec_driver_sql(f"SELECT * FROM {name}").mappings()] for name in names}


async def load_dump(url):
    """The dump is SQLite's. PostgreSQL gets its rows, in the tables that the first migration makes."""
    script = Path(__file__).with_name("schema_0001.sql").read_text()
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as file:
            file.executescript(script)
        return
    with patch.object(schema, "REVISIONS", ("0001",)):
        await on(url, schema.migrate)
    rows = re.findall(r'^INSERT INTO "(?!alembic_|sqlite_).*', script, re.MULTILINE)
    sequences = [f"SELECT setval('{table}_id_seq', max(id)) FROM {table}" for table in ("inbox", "history")]
    await on(url, execute(*rows, *sequences))
