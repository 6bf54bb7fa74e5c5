"""A store's worth of records, with every kind of message. `schema_0001.sql` is a dump of what `fill` writes."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from sqlalchemy import inspect

from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from channels.markup.page import Segment
from gateway.store import schema
from gateway.store.database import create_database
from gateway.store.progress import Progress
from gateway.store.records import Conversation, Delivery, Remembered, conversation_key
from providers.messages import (
    AssistantMessage,
    ImageContent,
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
    UserMessage([TextContent(ODD), ImageContent("AAEC", "image/png")]),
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


async def receive(journal, key, conversation=CONVERSATION, **changes):
    [entry] = await journal.receive([(replace(QUESTION, key=key, **changes), conversation, True)])
    return entry


async def begin(journal, entry):
    return await journal.begin(entry, Delivery(f"reply/{entry.id}", entry.conversation, ROUTE))


async def history(journal):
    """What the next turn would be given."""
    entry = await receive(journal, f"probe{len(await journal.pending_ids())}")
    return (await begin(journal, entry)).history


async def answer(journal, entry, messages=MESSAGES):
    await begin(journal, entry)
    for position, message in enumerate(messages[:-1]):
        await journal.remember(entry, position, Remembered(entry.id, message, ("18.1",)))
    last = len(messages) - 1, Remembered(entry.id, messages[-1], ("18.1",))
    await journal.complete(entry, f"reply/{entry.id}", ANSWER, last, Usage(30, 12))


async def fill(journal):
    await answer(journal, await receive(journal, QUESTION.key))
    await journal.save_progress("reply/1", PROGRESS)
    await journal.choose_provider(CONVERSATION, "spare")
    await journal.receive([(UNANSWERED, CONVERSATION, True)])
    await journal.save_position("s72")
    await journal.pause("chat.update", 10**10)


async def assert_filled(journal):
    [entry] = await journal.entries(await journal.pending_ids())
    assert (entry.message, entry.conversation) == (UNANSWERED, CONVERSATION)
    assert await journal.undelivered() == [Delivery("reply/1", CONVERSATION, ROUTE, PROGRESS, ANSWER)]
    assert await journal.cursors(0, 10) == [(ROUTE, "20.1")]
    assert (await journal.position(), list(await journal.pauses())) == ("s72", ["chat.update"])
    assert await journal.receive([(QUESTION, CONVERSATION, True)]) == []
    opening = await begin(journal, entry)
    assert opening.history == [Remembered(1, message, ("18.1",)) for message in MESSAGES]
    assert opening.conversation == Conversation("spare", "U7", 30, 12)


async def on(url, work):
    """Runs one transaction on a database that is not opened as a store."""
    database = create_database(url)
    try:
        return await database.transact(work)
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
