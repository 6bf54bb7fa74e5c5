"""What safe defaults need to know of stored records. Like every migration, it imports none of the gateway's classes."""

import json
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Text, false, text, true

revision = "0003"
down_revision = "0002"

UNREADABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError)


def upgrade() -> None:
    _mark_untrusted_text()
    op.add_column("schedules", Column("paused", Boolean, nullable=False, server_default=false()))
    op.add_column("facts", Column("author_name", Text, nullable=False, server_default=""))


def _mark_untrusted_text() -> None:
    """Nobody judged what was stored so far, so it is untrusted unless it plainly holds only its asker's words."""
    op.add_column("turns", Column("untrusted", Boolean, nullable=False, server_default=true()))
    op.add_column("turns", Column("addresses", Text, nullable=False, server_default=""))
    db = op.get_bind()
    for turn in db.scalars(text("SELECT id FROM turns WHERE author != '' AND author NOT LIKE 'api%'")).all():
        if _holds_only_askers_words(turn):
            db.execute(text("UPDATE turns SET untrusted = FALSE WHERE id = :turn"), {"turn": turn})
    for key in db.scalars(text("SELECT conversation FROM summaries")).all():
        stored = db.scalar(text("SELECT summary FROM summaries WHERE conversation = :key"), {"key": key})
        try:
            summary = json.loads(stored)
            summary["value"]["untrusted"] = bool(summary["value"]["text"])
        except UNREADABLE:
            continue
        change = text("UPDATE summaries SET summary = :summary WHERE conversation = :key")
        db.execute(change, {"key": key, "summary": json.dumps(summary, separators=(",", ":"))})


def _holds_only_askers_words(turn: int) -> bool:
    db, this = op.get_bind(), {"turn": turn}
    row = db.execute(text("SELECT sources, exchange FROM turns WHERE id = :turn"), this).one()
    messages = db.scalars(text("SELECT message FROM turn_items WHERE turn = :turn"), this).all()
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
