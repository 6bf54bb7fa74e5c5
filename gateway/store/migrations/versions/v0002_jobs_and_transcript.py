"""Stored jobs in place of messages and deliveries, a transcript with authors in place of the history, and blobs.

A migration must mean the same in every later release, so this one reads and writes plain JSON and imports none of
the gateway's classes. It holds one row's content at a time, because a row may hold many megabytes of images.
"""

import base64
import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, CursorResult, Double, Integer, LargeBinary, Text, text

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]
UNREADABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError)
COMMAND = re.compile(r"[/!](?:(new|retry|status|help)|(stop|model|approve|deny|start)(?:\s+(\S+))?)", re.IGNORECASE)
SUMMARY_HEADING = "[A summary of the conversation so far:]\n"
FILE = re.compile(r'^\[File ("(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")\]\n.*?\n\[End of file\]$', re.M | re.S)
UNKNOWN_AUTHOR = "?"
"""It is not empty, because a turn with no author is a post."""
STRANGER = "This bot is private. To use it, ask its owner to add your id to allow_from:"


def upgrade() -> None:
    _create_tables()
    op.drop_index("inbox_pending", "inbox")
    op.execute("ALTER TABLE inbox RENAME COLUMN message TO job")
    op.execute("ALTER TABLE inbox DROP COLUMN nth_in_minute")
    op.add_column("inbox", Column("author", Text, nullable=False, server_default=""))
    op.add_column("inbox", Column("state", Text, nullable=False, server_default="delivered"))
    for name in ("progress", "failure", "set_aside"):
        op.add_column("inbox", Column(name, Text))
    pending = text("job IS NOT NULL")
    op.create_index("inbox_pending", "inbox", ["bot", "id"], sqlite_where=pending, postgresql_where=pending)
    for name in ("sequence", "cleared", "images_after"):
        op.add_column("conversations", Column(name, BigInteger, nullable=False, server_default="0"))

    for job_id in _sql("SELECT id FROM inbox WHERE job IS NOT NULL").scalars().all():
        _convert_message(_sql("SELECT * FROM inbox WHERE id = :id", id=job_id).one())
    for conversation in _sql("SELECT DISTINCT conversation FROM history").scalars().all():
        _convert_history(conversation)
    for delivery_id in _sql("SELECT id FROM deliveries ORDER BY created_at").scalars().all():
        _convert_delivery(_sql("SELECT * FROM deliveries WHERE id = :id", id=delivery_id).one())

    op.execute("INSERT INTO channel_state (bot, key, value) SELECT bot, 'position', position FROM positions")

    op.drop_table("positions")
    op.drop_table("history")
    op.drop_table("deliveries")
    op.execute("ALTER TABLE conversations DROP COLUMN last_asker")


def _create_tables() -> None:
    op.create_table(
        "turns",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("conversation", Text, nullable=False),
        Column("question_id", BigInteger, nullable=False),
        Column("author", Text, nullable=False),
        Column("asked_at", Double, nullable=False, index=True),
        Column("base", BigInteger, nullable=False),
        Column("sequence", BigInteger),
        Column("in_history", Boolean, nullable=False),
        Column("prefix", BigInteger, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("sources", "exchange")),
    )
    op.create_index("turns_in_order", "turns", ["conversation", "sequence"])
    op.create_table(
        "turn_items",
        Column("turn", BigInteger, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("message", Text, nullable=False),
        Column("images", Text),
    )
    op.create_table(
        "summaries",
        Column("conversation", Text, primary_key=True),
        Column("summary", Text, nullable=False),
        Column("through", BigInteger, nullable=False),
        Column("since", Double, index=True),
    )
    op.create_table(
        "blobs",
        Column("hash", Text, primary_key=True),
        Column("stored_at", Double, nullable=False),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "blob_uses", Column("job", BigInteger, primary_key=True), Column("hash", Text, primary_key=True, index=True)
    )
    op.create_table(
        "recent_messages",
        *(Column(name, Text, primary_key=True) for name in ("place", "id")),
        *(Column(name, Text, nullable=False) for name in ("author", "message")),
        Column("received_at", Double, nullable=False, index=True),
    )
    serial = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "facts",
        Column("id", serial, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("bot", "chat")),
        Column("private", Boolean, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("author", "text")),
        sqlite_autoincrement=True,
    )
    op.create_index("facts_of_chat", "facts", ["bot", "chat"])
    op.create_table(
        "schedules",
        Column("id", serial, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("bot", "name", "author", "chat", "schedule")),
        Column("due_at", Double, nullable=False),
        Column("wake_at", Double),
        Column("last_job", BigInteger),
        Column("fault", Text, nullable=False, server_default=""),
        Column("fault_at", Double),
        sqlite_autoincrement=True,
    )
    op.create_index("schedules_in_order", "schedules", ["bot", "wake_at"])
    op.create_index("schedules_of_author", "schedules", ["bot", "author"])
    op.create_index("schedules_of_chat", "schedules", ["bot", "chat"])
    op.create_table(
        "api_messages",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("client", "channel", "chat", "request")),
        Column("job", BigInteger, index=True),
    )
    op.create_table(
        "open_texts",
        Column("job", BigInteger, primary_key=True, autoincrement=False),
        Column("revision", BigInteger, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("state", "hash")),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "agent_sessions",
        *(Column(name, Text, primary_key=True) for name in ("conversation", "agent")),
        Column("session", Text, nullable=False),
        Column("started_at", Double, nullable=False, index=True),
    )
    op.create_table(
        "channel_state",
        *(Column(name, Text, primary_key=True) for name in ("bot", "key")),
        Column("value", Text, nullable=False),
        Column("expires_at", Double, index=True),
    )
    op.create_table(
        "grants",
        *(Column(name, Text, primary_key=True) for name in ("conversation", "asker", "tool")),
        *(Column(name, Text, nullable=False) for name in ("asker_name", "approver")),
        Column("granted_at", Double, nullable=False),
    )
    op.create_table(
        "pairings",
        *(Column(name, Text, primary_key=True) for name in ("bot", "person")),
        *(Column(name, Text, nullable=False) for name in ("name", "language", "code", "state")),
        Column("route", Text),
        Column("job", BigInteger, nullable=False),
        Column("changed_at", Double, nullable=False),
    )
    op.create_table(
        "usage",
        Column("id", Text, primary_key=True),
        Column("started_at", Double, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("bot", "channel", "chat", "person", "purpose")),
        *(Column(name, Text, nullable=False) for name in ("provider", "model", "outcome")),
        Column("estimated", Boolean, nullable=False),
        *(Column(f"{name}_tokens", BigInteger, nullable=False) for name in ("input", "output")),
        *(Column(f"cache_{name}_tokens", BigInteger, nullable=False) for name in ("read", "write")),
        Column("characters", BigInteger, nullable=False),
        Column("audio_seconds", Double, nullable=False),
        Column("cost_usd", Double),
    )
    op.create_table("credentials", Column("name", Text, primary_key=True), Column("value", Text, nullable=False))


# Jobs


def _convert_message(row: Any) -> None:
    # A row that cannot be read stays as it is, and the gateway then sets it aside.
    values = {"job": row.job, "author": ""}
    with suppress(*UNREADABLE):
        message = _load(row.job)
        if "exchange" in message["route"]["extra"]:
            # The chat page's uploads were kept inside their message.
            for file in message["attachments"]:
                file["blob"], file["ref"] = _save_blob(row.id, file["ref"])[0], ""
        job = {"key": row.key, "conversation": row.conversation, "route": message["route"], "author": message["sender"]}
        values = {"job": _dump(job | _work(message, row.conversation)), "author": _key_part(message["sender"]["id"])}
    state = "started" if row.attempts else "queued"
    _sql("UPDATE inbox SET job = :job, author = :author, state = :s WHERE id = :id", id=row.id, s=state, **values)


def _work(message: Json, conversation: str) -> Json:
    if found := COMMAND.fullmatch(message["text"].strip()):
        name = (found[1] or found[2]).lower()
        if name == "retry":
            return {"kind": "question", "messages": [message], "retry": True}
        name = "help" if name == "start" else name
        return {"kind": "command", "name": name, "argument": found[3] or "", "message": message}
    if not conversation:
        segments = [["note", STRANGER], ["code", message["sender"]["id"]]]
        return {"kind": "notice", "segments": segments, "topic": "stranger"}
    if message["unreadable"]:
        return {"kind": "notice", "segments": [["note", message["unreadable"]]], "topic": "unreadable"}
    return {"kind": "question", "messages": [message]}


def _convert_delivery(row: Any) -> None:
    # A reply's id was its message's key between slashes. A side message had a further part, and gets a job of its own.
    key = row.id.removeprefix(f"{row.bot}/").removesuffix("/")
    this = {"bot": row.bot, "key": key}
    if row.answer is None:
        unfinished = "bot = :bot AND key = :key AND job IS NOT NULL"
        _sql(f"UPDATE inbox SET progress = :p, state = 'started' WHERE {unfinished}", p=row.progress, **this)
        return
    asker = _sql("SELECT last_asker FROM conversations WHERE key = :key", key=row.conversation).scalar() or ""
    stored = row.answer
    with suppress(*UNREADABLE):
        job = {"key": key, "conversation": row.conversation, "route": _load(row.route), "author": {"id": asker}}
        job |= {"kind": "post"} if row.conversation else {"kind": "notice", "topic": key}
        stored = _dump(job | {"segments": _load(row.answer)})
    values = {"job": stored, "progress": row.progress, "author": _key_part(asker), "state": "answered"}
    changes = ", ".join(f"{name} = :{name}" for name in values)
    if not _sql(f"UPDATE inbox SET {changes} WHERE bot = :bot AND key = :key", **this, **values).rowcount:
        _insert("inbox", this | values | {"conversation": row.conversation, "received_at": row.created_at})


# The transcript


def _convert_history(conversation: str) -> None:
    """Turns keep their order, because the id of each becomes its `sequence`."""
    known = _sql("SELECT route, last_asker FROM conversations WHERE key = :key", key=conversation).first()
    route: Json = {"chat": ""}
    with suppress(*UNREADABLE):
        route = _load(known.route) if known else route
    # Only a conversation that belongs to one person tells who asked. Of any other, the latest asker is known.
    last_asker = known.last_asker if known else ""
    owner = unquote(conversation.rpartition("/")[2]) or (last_asker if route.get("private") else "")
    here = {"conversation": conversation}
    ids = sorted(_sql("SELECT DISTINCT turn FROM history WHERE conversation = :conversation", **here).scalars())
    jobs = _sql("SELECT id, author FROM inbox WHERE job IS NOT NULL AND conversation = :conversation", **here)
    pending = {job.id: job.author for job in jobs}
    sequence = max((turn for turn in ids if turn not in pending), default=0)
    for turn in ids:
        author = unquote(pending.get(turn, "")) or owner or (last_asker if turn == sequence else "") or UNKNOWN_AUTHOR
        place = {"base": sequence, "sequence": None} if turn in pending else {"base": 0, "sequence": turn}
        _convert_turn(conversation, turn, route, author, place, may_be_summary=turn == ids[0] and turn not in pending)
    _sql("UPDATE conversations SET sequence = :sequence WHERE key = :key", sequence=sequence, key=conversation)


def _convert_turn(conversation: str, turn: int, route: Json, author: str, place: Json, may_be_summary: bool) -> None:
    question, images, asked_at, count = "", 0, 0.0, 0
    answer: list[list[str]] = []
    sources: list[str] = []
    for row in _rows_of(conversation, turn):
        stored, files, asked_at, count = row.message, [], row.created_at, count + 1
        with suppress(*UNREADABLE):
            message = _load(row.message)
            files = [_save_image(turn, block) for block in message["content"] if block["type"] == "image"]
            message["content"] = [block for block in message["content"] if block["type"] != "image"]
            stored, said = _dump(message), "".join(b["text"] for b in message["content"] if b["type"] == "text")
            if message["role"] == "user":
                question, images, sources = said, len(files), json.loads(row.sources)
            elif message["role"] == "assistant" and said.strip():
                answer.append(["answer", said])
        item = {"turn": turn, "position": row.position, "message": stored, "images": _dump(files) if files else None}
        _insert("turn_items", item)
    if may_be_summary and count == 1 and question.startswith(SUMMARY_HEADING):
        summary = {"text": question.removeprefix(SUMMARY_HEADING), "through": turn, "since": asked_at}
        stored = _dump(summary | {"sources": sources})
        _insert("summaries", {"conversation": conversation, "summary": stored, "through": turn, "since": asked_at})
        _sql("DELETE FROM turn_items WHERE turn = :turn", turn=turn)
        return
    asked: Json = {"key": "", "route": route | {"reply_to": sources[0] if sources else ""}, "sender": {"id": author}}
    asked |= {"sent_at": asked_at, **_as_written(question, images)}
    row_values = {"id": turn, "question_id": turn, "conversation": conversation, "author": _key_part(author)}
    row_values |= {"asked_at": asked_at, "in_history": place["sequence"] is not None, "prefix": 0, **place}
    _insert("turns", row_values | {"sources": _dump(sources), "exchange": _dump({"asked": [asked], "answer": answer})})


def _rows_of(conversation: str, turn: int) -> Iterator[Any]:
    query = "SELECT id FROM history WHERE conversation = :c AND turn = :turn ORDER BY position"
    for row_id in _sql(query, c=conversation, turn=turn).scalars().all():
        yield _sql("SELECT * FROM history WHERE id = :id", id=row_id).one()


def _as_written(question: str, images: int) -> Json:
    """What the person wrote and the names of their files, from the text that the model was given."""
    # The search ends with the last file, so that openings which nothing closes cannot make it quadratic.
    before, end, after = f"{question}\n".rpartition("\n[End of file]\n")
    names = [json.loads(name, strict=False) for name in FILE.findall(before + end)] + ["Image"] * images
    attachments = [{"name": name, "media_type": ""} for name in names]
    return {"text": (FILE.sub("", before + end) + after).strip(), "attachments": attachments}


def _save_image(turn: int, block: Json) -> Json:
    blob, size = _save_blob(turn, block["data"])
    return {"blob": blob, "name": "Image", "media_type": block["media_type"], "size": size}


def _save_blob(job_id: int, encoded: str) -> tuple[str, int]:
    content = base64.b64decode(encoded)
    blob = hashlib.sha256(content).hexdigest()
    _insert("blobs", {"hash": blob, "stored_at": time.time(), "content": content})
    _insert("blob_uses", {"job": job_id, "hash": blob})
    return blob, len(content)


def _key_part(platform_id: str) -> str:
    part = quote(platform_id, safe="", errors="surrogatepass")
    return part if len(part) <= 600 else hashlib.sha256(part.encode()).hexdigest()


def _load(stored: str) -> Any:
    return json.loads(stored)["value"]


def _dump(value: object) -> str:
    return json.dumps({"v": 1, "value": value}, separators=(",", ":"))


def _insert(table: str, row: Json) -> None:
    values = ", ".join(f":{name}" for name in row)
    _sql(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values}) ON CONFLICT DO NOTHING", **row)


def _sql(statement: str, /, **parameters: object) -> CursorResult[Any]:
    return op.get_bind().execute(text(statement), parameters)
