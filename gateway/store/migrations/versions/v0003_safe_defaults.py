"""Trust, audiences, stored messages and outcomes. Like every migration, it imports none of the gateway's classes."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import structlog
from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    CursorResult,
    Double,
    ForeignKey,
    Integer,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)

revision = "0003"
down_revision = "0002"

UNREADABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError)
NOBODY_KNOWN = "%3F"
"""Stands for the person in a private room in which nobody has written."""
BATCH = 200
TELL_EVERY_ROWS = 20_000
RECORDING = re.compile(r'^\[Recording "[^\n]*", transcribed\]\n(.*?)\n\[End of recording\]$', re.M | re.S)


def upgrade() -> None:
    _mark_untrusted_text()
    op.add_column("schedules", Column("paused", Boolean, nullable=False, server_default=false()))
    op.add_column("facts", Column("author_name", Text, nullable=False, server_default=""))
    op.add_column("conversations", Column("erased", BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE conversations SET erased = cleared")
    op.add_column("conversations", Column("agent", Text, nullable=False, server_default=""))
    op.execute("ALTER TABLE conversations RENAME COLUMN forgotten TO left_out")
    _keep_private_conversations_apart()
    _add_tables()
    _note_audiences()
    _store_outcomes_and_messages()
    _store_sources()
    _add_foreign_keys()
    _add_indexes()
    _record_activity()


def _mark_untrusted_text() -> None:
    """Nobody judged what was stored so far, so it is untrusted unless it plainly holds only its asker's words."""
    op.add_column("turns", Column("untrusted", Boolean, nullable=False, server_default=true()))
    op.add_column("turns", Column("addresses", Text, nullable=False, server_default=""))
    db = op.get_bind()
    for rows in _batches("SELECT id, author, sources, exchange FROM turns", "judging turns"):
        items = defaultdict(list)
        span = {"first": rows[0].id, "last": rows[-1].id}
        for item in _sql("SELECT turn, message FROM turn_items WHERE turn BETWEEN :first AND :last", **span):
            items[item.turn].append(item.message)
        asked = [row for row in rows if row.author and not row.author.startswith("api")]
        trusted = [{"turn": row.id} for row in asked if _holds_only_askers_words(row, items[row.id])]
        _insert("UPDATE turns SET untrusted = FALSE WHERE id = :turn", trusted)
    for key in db.scalars(text("SELECT conversation FROM summaries")).all():
        stored = db.scalar(text("SELECT summary FROM summaries WHERE conversation = :key"), {"key": key})
        try:
            summary = json.loads(stored)
            summary["value"]["untrusted"] = bool(summary["value"]["text"])
        except UNREADABLE:
            continue
        change = text("UPDATE summaries SET summary = :summary WHERE conversation = :key")
        db.execute(change, {"key": key, "summary": json.dumps(summary, separators=(",", ":"))})


def _holds_only_askers_words(row: Any, messages: list[str]) -> bool:
    try:
        asked = _value(row.exchange)["asked"]
        # The first release kept too little of a question to tell. Its turns have no key.
        if any(not each["key"] or each.get("quoted") or each.get("forwarded") for each in asked):
            return False
        if any(each["sender"]["id"].startswith("api:") for each in asked):
            return False
        own = {each["route"].get("reply_to") for each in asked}
        if any(source not in own and not source.startswith("fact ") for source in _value(row.sources)):
            return False
        return all(_value(message).get("tool_name") != "fetch_url" for message in messages)
    except UNREADABLE:
        return False


def _value(stored: str) -> Any:
    return json.loads(stored)["value"]


# Private conversations


def _keep_private_conversations_apart() -> None:
    """A Matrix room kept one history whoever was in it. Each person's private part now gets a key of its own."""
    op.create_index("inbox_while_upgrading", "inbox", ["conversation"])
    for key in _sql("SELECT key FROM conversations WHERE bot LIKE 'matrix:%' AND key = place").scalars().all():
        row = dict(_sql("SELECT * FROM conversations WHERE key = :key", key=key).mappings().one())
        with suppress(*UNREADABLE):
            _split_conversation(row, _value(row["route"]))
    op.drop_index("inbox_while_upgrading")
    for row in map(dict, _sql("SELECT * FROM schedules WHERE bot LIKE 'matrix:%' AND name = ''").mappings().all()):
        keys = _sql("SELECT key FROM conversations WHERE bot = :bot", bot=row["bot"]).scalars()
        chat, owner = f"{row['bot']}/{row['chat']}/", f"/={row['author']}"
        # Nothing says where it was made, so it is private if its author has ever had this room to themselves.
        if any(key.startswith(chat) and key.endswith(owner) for key in keys.all()):
            with suppress(*UNREADABLE):
                schedule = _dump(_value(row["schedule"]) | {"private": True})
                _sql("UPDATE schedules SET schedule = :schedule WHERE id = :id", schedule=schedule, id=row["id"])


def _split_conversation(row: dict[str, Any], route: dict[str, Any]) -> None:
    key = row["key"]
    turns = _sql("SELECT id, author FROM turns WHERE conversation = :key ORDER BY id", key=key).all()
    jobs = _sql("SELECT id, author, job FROM inbox WHERE conversation = :key ORDER BY id", key=key).all()
    people = [each.author for each in (*turns, *jobs) if _is_person(each.author)]
    latest = (people[-1] if people else NOBODY_KNOWN) if route.get("private") else ""

    # An audience is a person, or empty for the whole room. What no person asked for goes with the turn before it.
    known = [_audience_of(turn) for turn in turns]
    audience = next((each for each in known if each is not None), latest)
    audiences: dict[int, str] = {}
    for turn, own in zip(turns, known, strict=True):
        audience = audience if own is None else own
        audiences[turn.id] = audience
        if audience:
            _sql("UPDATE turns SET conversation = :key WHERE id = :id", key=f"{key}={audience}", id=turn.id)
    for entry in (each for each in jobs if each.job):
        with suppress(*UNREADABLE):
            job = _value(entry.job)
            if job["route"].get("private"):
                person = entry.author if _is_person(entry.author) else latest or NOBODY_KNOWN
                person = audiences.get(entry.id) or person
                audiences[entry.id] = person
                job |= {"conversation": f"{key}={person}", "route": job["route"] | {"person": unquote(person)}}
                values = {"key": job["conversation"], "job": _dump(job), "id": entry.id}
                _sql("UPDATE inbox SET conversation = :key, job = :job WHERE id = :id", **values)

    parts = set(audiences.values()) or {latest}
    for person in parts - {""}:
        own_route = _dump(route | {"private": True, "person": unquote(person)})
        columns, values = ", ".join(row), row | {"key": f"{key}={person}", "route": own_route}
        if person != latest:
            # The time says until when the room's messages are private, and the cursor belongs to its present audience.
            asked = _sql("SELECT max(asked_at) FROM turns WHERE conversation = :key", key=values["key"]).scalar()
            values |= {"updated_at": asked or row["updated_at"], "cursor": ""}
        _sql(f"INSERT INTO conversations ({columns}) VALUES ({', '.join(f':{name}' for name in row)})", **values)
    for table in ("summaries", "agent_sessions", "grants"):
        if len(parts) > 1:
            # They mix the audiences. Without its summary, a history is again made of its turns.
            _sql(f"DELETE FROM {table} WHERE conversation = :key", key=key)
        elif person := min(parts):
            _sql(f"UPDATE {table} SET conversation = :new WHERE conversation = :key", new=f"{key}={person}", key=key)
    if parts == {latest} and latest:
        _sql("DELETE FROM conversations WHERE key = :key", key=key)


def _audience_of(turn: Any) -> str | None:
    if _is_person(turn.author):
        with suppress(*UNREADABLE):
            exchange = _value(_sql("SELECT exchange FROM turns WHERE id = :id", id=turn.id).scalar_one())
            return str(turn.author) if exchange["asked"][0]["route"].get("private") else ""
    return None


def _is_person(author: str) -> bool:
    return unquote(author).startswith("@")


# Stored messages and outcomes


def _add_tables() -> None:
    def required(*names: str) -> list[Column[str]]:
        return [Column(name, Text, nullable=False) for name in names]

    def key(*names: str) -> list[Column[str]]:
        return [Column(name, Text, primary_key=True) for name in names]

    op.create_table(
        "outcomes",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("job", BigInteger),
        *required("bot", "run", "kind", "chat", "person", "outcome"),
        Column("cause", Text, nullable=False, server_default=""),
        Column("received_at", Double, nullable=False, index=True),
        *(Column(name, Double) for name in ("started_at", "first_words_at", "answered_at", "ended_at")),
        Column("untrusted", Boolean, nullable=False, server_default=true()),
        UniqueConstraint("job", name="outcomes_of_job"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "connections",
        *key("bot", "person", "server"),
        *required("address", "tokens"),
        Column("connected_at", Double, nullable=False),
    )
    op.create_table(
        "sign_ins",
        *key("link"),
        *required("bot", "person", "server", "state", "scopes", "command_prefix"),
        *(Column(name, Text) for name in ("flow", "address", "tokens", "code")),
        Column("openings", Integer, nullable=False),
        Column("waiting_job", BigInteger),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "messages",
        *key("bot", "chat", "id"),
        Column("job", BigInteger, ForeignKey("outcomes.job", ondelete="CASCADE"), nullable=False, index=True),
        *required("author"),
    )
    op.create_table(
        "feedback",
        *key("bot", "chat", "id", "person"),
        Column("job", BigInteger, ForeignKey("outcomes.job", ondelete="CASCADE"), nullable=False, index=True),
        *required("value"),
        Column("given_at", Double, nullable=False),
    )
    op.create_index("feedback_by_value", "feedback", ["value", "job"])
    op.create_table(
        "chats",
        *key("bot", "identity"),
        Column("id", Text, nullable=False, index=True),
        Column("person", Text, nullable=False, server_default=""),
        *(Column(name, Double, nullable=False, server_default="0") for name in ("private_at", "private_until")),
    )
    op.create_table("preferences", *key("bot", "person"), *required("timezone"))
    op.create_table("bans", *key("bot", "person", "place"), Column("banned_at", Double, nullable=False))
    op.create_table(
        "turn_sources",
        Column("turn", BigInteger, ForeignKey("turns.id", ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True),
        *required("kind"),
        Column("id", Text, nullable=False, index=True),
        *required("author"),
    )
    op.add_column("conversations", Column("rewrites", BigInteger, nullable=False, server_default="0"))
    op.add_column("turns", Column("deleted", Boolean, nullable=False, server_default=false()))
    op.create_index("turns_of_question", "turns", ["question_id"])


def _note_audiences() -> None:
    latest: dict[tuple[str, str], dict[str, Any]] = {}
    for found in _sql("SELECT key, updated_at FROM conversations WHERE bot LIKE 'matrix:%' ORDER BY 2").mappings():
        (bot, chat, _, owner), at = found["key"].rsplit("/", 3), found["updated_at"]
        if owner.startswith("="):
            row = latest.setdefault((bot, chat), {"bot": bot, "chat": chat, "person": "", "at": 0, "until": 0})
            row |= {"until": row["until"] if row["person"] == owner[1:] else row["at"], "person": owner[1:], "at": at}
    _insert("INSERT INTO chats VALUES (:bot, :chat, :chat, :person, :at, :until)", list(latest.values()))


def _store_outcomes_and_messages() -> None:
    """The jobs of the last week say what became of them. Of an older one only its turn is left, if anything."""
    # Only a `forget` that was interrupted leaves such a job.
    _sql("DELETE FROM inbox WHERE key LIKE 'forget/%' AND conversation = ''")
    for rows in _batches("SELECT * FROM inbox", "storing the outcomes of jobs"):
        found = [each for row in rows if (each := _outcome_of_job(row))]
        _insert(_ADD_OUTCOME, [outcome for outcome, _ in found])
        _insert(_ADD_MESSAGE, [message for _, messages in found for message in messages])
    for rows in _batches(
        "SELECT id, conversation, author, asked_at, exchange FROM turns", "storing the outcomes of turns"
    ):
        found = [_outcome_of_turn(row) for row in rows]
        _insert(_ADD_OUTCOME, [outcome for outcome, _ in found])
        _insert(_ADD_MESSAGE, [message for _, messages in found for message in messages])
    _sql("UPDATE outcomes SET untrusted = FALSE WHERE job IN (SELECT id FROM turns WHERE NOT untrusted)")


_ADD_OUTCOME = (
    "INSERT INTO outcomes (job, bot, run, kind, chat, person, outcome, cause, received_at) "
    "VALUES (:job, :bot, :run, :kind, :chat, :person, :outcome, :cause, :at) ON CONFLICT DO NOTHING"
)
_ADD_MESSAGE = "INSERT INTO messages VALUES (:bot, :chat, :id, :job, :author) ON CONFLICT DO NOTHING"
Found = tuple[dict[str, Any], list[dict[str, Any]]]


def _outcome_of_job(row: Any) -> Found | None:
    job: dict[str, Any] = {}
    shown: list[str] = []
    with suppress(*UNREADABLE):
        job = dict(_value(row.job))
    with suppress(*UNREADABLE):
        progress = _value(row.progress)
        shown = [*progress["messages"], *(upload["message"] for upload in progress.get("uploads", ()))]
    chat, person = row.conversation.rsplit("/", 3)[1] if row.conversation.count("/") >= 3 else "", row.author
    asked = []
    with suppress(*UNREADABLE):
        chat, person = _key_part(job["route"]["chat"]), _key_part(job["author"]["id"])
        asked = [] if job.get("retry") else [each for each in job["messages"] if not each.get("edited")]
    if not chat or job.get("kind") == "repair":
        return None
    place = {"bot": row.bot, "chat": chat, "job": row.id}
    outcome = place | {
        "run": hashlib.sha256(f"{row.bot}/{row.key}/".encode()).hexdigest()[:12],
        "kind": "schedule" if row.key.startswith("schedule/") else "message" if row.author else "post",
        "person": person,
        "outcome": "waiting" if row.job else "failed" if row.state == "failed" else "answered",
        "cause": row.failure or "",
        "at": row.received_at,
    }
    return outcome, [*(place | {"id": _key_part(id), "author": ""} for id in shown if id), *_asked(place, asked)]


def _outcome_of_turn(row: Any) -> Found:
    bot, chat, _, _ = row.conversation.rsplit("/", 3)
    place = {"bot": bot, "chat": chat, "job": row.id}
    outcome = {"run": "", "kind": "message" if row.author else "post", "person": row.author, "outcome": "answered"}
    messages = []
    with suppress(*UNREADABLE):
        messages = _asked(place, _value(row.exchange)["asked"])
    return place | outcome | {"cause": "", "at": row.asked_at}, messages


def _asked(place: dict[str, Any], messages: list[Any]) -> list[dict[str, Any]]:
    named = [each for each in messages if each["route"].get("reply_to") and each["sender"]["id"]]
    return [place | {"id": _key_part(m["route"]["reply_to"]), "author": _key_part(m["sender"]["id"])} for m in named]


def _store_sources() -> None:
    """They were strings in the turn's row, and the people behind them were listed in its exchange."""
    for rows in _batches("SELECT id, author, sources, exchange FROM turns", "storing sources"):
        found = []
        for row in rows:
            with suppress(*UNREADABLE):
                exchange = _value(row.exchange)
                for position, (kind, id, author) in enumerate(_sources_of(row, exchange)):
                    ids = {"id": _key_part(id), "author": _key_part(author)}
                    found.append({"turn": row.id, "position": position, "kind": kind} | ids)
                _store_transcriptions(row.id, exchange)
        _insert("INSERT INTO turn_sources VALUES (:turn, :position, :kind, :id, :author)", found)
    op.drop_column("turns", "sources")
    for key in _sql("SELECT conversation FROM summaries").scalars().all():
        with suppress(*UNREADABLE):
            summary = _value(_sql("SELECT summary FROM summaries WHERE conversation = :key", key=key).scalar_one())
            summary["sources"] = [_source(each, {}) for each in summary.get("sources", ())]
            _sql("UPDATE summaries SET summary = :summary WHERE conversation = :key", summary=_dump(summary), key=key)


def _sources_of(row: Any, exchange: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    asked = exchange["asked"]
    authors = {each["route"].get("reply_to"): each["sender"]["id"] for each in asked}
    yield from (_source(each, authors) for each in _value(row.sources))
    yield from (("message" if row.author else "reminder", "", person) for person in exchange.get("draws_on", ()))
    yield from (("quote", quote["id"], quote.get("author_id", "")) for m in asked if (quote := m.get("quoted")))
    # The first release did not record whose messages a question in a shared chat had read.
    if asked and not asked[0]["key"] and not asked[0]["route"].get("private"):
        yield "unknown", "", ""


def _source(old: str, authors: dict[str, str]) -> tuple[str, str, str]:
    mark, _, id = old.partition("/")
    kinds = {"fact told": "fact", "fact withdrawn": "withdrawal", "post": "post", "the chat cannot be read": "fault"}
    return (kinds[mark], id, "") if mark in kinds else ("message", old, authors.get(old, ""))


def _store_transcriptions(turn: int, exchange: dict[str, Any]) -> None:
    """They were kept only inside the question that the model read."""
    files = [file for message in exchange["asked"] for file in message.get("attachments", ())]
    if any(file.get("voice") or file["media_type"].startswith(("audio/", "video/")) for file in files):
        question = _sql("SELECT message FROM turn_items WHERE turn = :turn AND position = 0", turn=turn).scalar()
        heard = RECORDING.findall("".join(block.get("text", "") for block in _value(question or "")["content"]))
        _sql("UPDATE turns SET exchange = :new WHERE id = :turn", new=_dump(exchange | {"heard": heard}), turn=turn)


def _add_foreign_keys() -> None:
    for table, column, parent, key in [
        ("turn_items", "turn", "turns", "id"),
        ("api_messages", "job", "inbox", "id"),
        ("open_texts", "job", "inbox", "id"),
        ("summaries", "conversation", "conversations", "key"),
        ("agent_sessions", "conversation", "conversations", "key"),
        ("grants", "conversation", "conversations", "key"),
    ]:
        # Nothing could reach a row whose parent was gone.
        has_parent = f"EXISTS (SELECT 1 FROM {parent} WHERE {parent}.{key} = {table}.{column})"
        _sql(f"DELETE FROM {table} WHERE {column} IS NOT NULL AND NOT {has_parent}")
        with op.batch_alter_table(table) as batch:
            batch.create_foreign_key(f"{table}_{column}_fkey", parent, [column], [key], ondelete="CASCADE")


def _add_indexes() -> None:
    """With these, no question and no deletion reads more rows because its chat or the store is old."""
    op.drop_index("turns_in_order")
    op.create_index("turns_as_shown", "turns", ["conversation", "id"])
    op.create_index("turns_of_author", "turns", ["conversation", "author", "sequence"])
    op.create_index("ix_conversations_updated_at", "conversations", ["updated_at"])
    op.create_index("ix_recent_messages_id", "recent_messages", ["id"])
    in_history = "in_history = 1" if op.get_bind().dialect.name == "sqlite" else "in_history = true"
    for name, table, columns, rows in [
        ("turns_asked", "turns", ["conversation", "sequence"], "author != ''"),
        ("turns_in_history", "turns", ["conversation", "sequence"], in_history),
        (
            "turns_posted",
            "turns",
            ["conversation", "author", "in_history", "sequence"],
            f"{in_history} AND author = ''",
        ),
    ]:
        op.create_index(name, table, columns, sqlite_where=text(rows), postgresql_where=text(rows))


def _record_activity() -> None:
    op.add_column("outcomes", Column("writes", Text))
    for name in ("run", "person", "chat", "outcome"):
        op.create_index(f"outcomes_by_{name}", "outcomes", [name, "received_at"])
    op.add_column("usage", Column("job", BigInteger))
    op.add_column("usage", Column("agent", Text, nullable=False, server_default=""))
    op.add_column("usage", Column("updated_at", Double))
    op.add_column("replicas", Column("outages", Text, nullable=False, server_default="{}"))
    op.create_index("ix_usage_job", "usage", ["job"])
    op.create_table(
        "turn_approvers",
        Column("turn", BigInteger, ForeignKey("turns.id", ondelete="CASCADE"), primary_key=True),
        Column("after", Integer, primary_key=True),
        Column("call", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("bot", "person")),
    )


def _batches(query: str, step: str = "converting rows") -> Iterator[Any]:
    """Reads a table in the order of its ids, a few rows at a time, and logs how far it has got."""
    total = _sql(f"SELECT count(*) FROM ({query}) AS found").scalar()
    after = -1
    done = 0
    while rows := _sql(f"{query} WHERE id > :after ORDER BY id LIMIT {BATCH}", after=after).all():
        yield rows
        after = rows[-1].id
        if (done := done + len(rows)) % TELL_EVERY_ROWS == 0:
            structlog.get_logger().info("upgrading the store", step=step, done=done, of=total)


def _insert(statement: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        op.get_bind().execute(text(statement), rows)


def _key_part(platform_id: str) -> str:
    part = quote(platform_id, safe="", errors="surrogatepass")
    return part if len(part) <= 600 else hashlib.sha256(part.encode()).hexdigest()


def _dump(value: object) -> str:
    return json.dumps({"v": 1, "value": value}, separators=(",", ":"))


def _sql(statement: str, /, **parameters: object) -> CursorResult[Any]:
    return op.get_bind().execute(text(statement), parameters)
