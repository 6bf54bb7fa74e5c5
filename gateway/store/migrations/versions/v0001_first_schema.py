"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text, UniqueConstraint, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial, pending = BigInteger().with_variant(Integer, "sqlite"), text("message IS NOT NULL")
    op.create_table(
        "inbox",
        Column("id", serial, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("bot", "key", "conversation")),
        Column("message", Text),
        *(Column(name, Integer, nullable=False, server_default="0") for name in ("nth_in_minute", "attempts")),
        Column("received_at", Double, nullable=False),
        UniqueConstraint("bot", "key", name="inbox_once"),
        sqlite_autoincrement=True,
    )
    op.create_index("inbox_pending", "inbox", ["bot", "id"], sqlite_where=pending, postgresql_where=pending)
    op.create_index("inbox_age", "inbox", ["received_at"])
    op.create_table(
        "conversations",
        Column("key", Text, primary_key=True),
        Column("bot", Text, nullable=False),
        Column("place", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("route", "cursor")),
        *(Column(name, Text, nullable=False, server_default="") for name in ("provider", "last_asker")),
        Column("forgotten", Text, nullable=False, server_default="[]"),
        *(Column(name, BigInteger, nullable=False, server_default="0") for name in ("input_tokens", "output_tokens")),
        Column("updated_at", Double, nullable=False),
    )
    op.create_index("conversations_recent", "conversations", ["bot", "updated_at"])
    op.create_table(
        "history",
        Column("id", serial, primary_key=True),
        Column("conversation", Text, nullable=False),
        Column("turn", BigInteger, nullable=False),
        Column("position", Integer, nullable=False),
        Column("message", Text, nullable=False),
        Column("sources", Text, nullable=False, server_default="[]"),
        Column("created_at", Double, nullable=False, index=True),
        UniqueConstraint("conversation", "turn", "position", name="history_once"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        Column("id", Text, primary_key=True),
        Column("bot", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("conversation", "route", "progress")),
        Column("answer", Text),
        Column("created_at", Double, nullable=False),
    )
    op.create_table(
        "counters",
        *(Column(name, Text, primary_key=True) for name in ("bot", "name")),
        Column("amount", BigInteger, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "pauses",
        *(Column(name, Text, primary_key=True) for name in ("bot", "scope")),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table("positions", Column("bot", Text, primary_key=True), Column("position", Text, nullable=False))
    op.create_table(
        "leases",
        Column("bot", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("epoch", BigInteger, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "replicas",
        Column("id", Text, primary_key=True),
        Column("bots", Text, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
