"""The schema. A change here needs a migration and a new `REVISIONS` entry."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text, UniqueConstraint

REVISIONS = ("0001",)
"""Every schema that this release can open, oldest first."""

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")

inbox = Table(
    "inbox",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("bot", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    # Cleared once the message is dealt with. The row stays a while, to recognise a repeat.
    Column("message", Text),
    Column("nth_in_minute", Integer, nullable=False, server_default="0"),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("received_at", Double, nullable=False),
    UniqueConstraint("bot", "key", name="inbox_once"),
    sqlite_autoincrement=True,
)
_pending = inbox.c.message.is_not(None)
Index("inbox_pending", inbox.c.bot, inbox.c.id, sqlite_where=_pending, postgresql_where=_pending)
Index("inbox_age", inbox.c.received_at)

conversations = Table(
    "conversations",
    metadata,
    Column("key", Text, primary_key=True),
    Column("bot", Text, nullable=False),
    # The chat and thread, whoever the sender is.
    Column("place", Text, nullable=False, index=True),
    Column("route", Text, nullable=False),
    Column("cursor", Text, nullable=False),
    Column("provider", Text, nullable=False, server_default=""),
    Column("last_asker", Text, nullable=False, server_default=""),
    # The platform's ids of the messages before `/new`, which are not read as context again.
    Column("forgotten", Text, nullable=False, server_default="[]"),
    Column("input_tokens", BigInteger, nullable=False, server_default="0"),
    Column("output_tokens", BigInteger, nullable=False, server_default="0"),
    Column("updated_at", Double, nullable=False),
    Index("conversations_recent", "bot", "updated_at"),
)

history = Table(
    "history",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("conversation", Text, nullable=False),
    Column("turn", BigInteger, nullable=False),
    Column("position", Integer, nullable=False),
    Column("message", Text, nullable=False),
    # The platform's ids of the chat messages that it holds, so that none is read to the model twice.
    Column("sources", Text, nullable=False, server_default="[]"),
    # The same for a whole turn, so that retention never parts a call from its result.
    Column("created_at", Double, nullable=False, index=True),
    UniqueConstraint("conversation", "turn", "position", name="history_once"),
    sqlite_autoincrement=True,
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("bot", Text, nullable=False, index=True),
    # Empty for a side message, which does not wait for its conversation.
    Column("conversation", Text, nullable=False),
    Column("route", Text, nullable=False),
    Column("progress", Text, nullable=False),
    # Null until the answer is complete.
    Column("answer", Text),
    Column("created_at", Double, nullable=False),
)

counters = Table(
    "counters",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("amount", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),
)

pauses = Table(
    "pauses",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

positions = Table(
    "positions",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("position", Text, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),
)

replicas = Table(
    "replicas",
    metadata,
    Column("id", Text, primary_key=True),
    # The bots that it is ready to own.
    Column("bots", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)
