"""The schema. A change here needs a migration and a new `REVISIONS` entry, and a table needs rules in `kinds.py`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    event,
    false,
    literal_column,
    true,
)

REVISIONS = ("0001", "0002", "0003")
"""Every schema that this release can open, oldest first."""

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _within(parent: str) -> ForeignKey:
    """The row is deleted with its parent."""
    return ForeignKey(parent, ondelete="CASCADE")


def _index_some(name: str, rows: ColumnElement[bool], *columns: ColumnElement[Any]) -> None:
    """A query uses it only if it has this very condition, with no parameter in it."""

    # `postgresql_where=` would import PostgreSQL's dialect, 2.4 MB, for a store on SQLite too.
    @event.listens_for(Index(name, *columns), "before_create")
    def set_condition(index: Index, connection: Connection, **options: object) -> None:
        index.dialect_options[connection.dialect.name]["where"] = rows


inbox = Table(
    "inbox",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("bot", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    # Cleared once the job is done. The row stays a while, to recognise a repeat.
    Column("job", Text),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("received_at", Double, nullable=False),
    # Empty for a message that was not meant for the bot.
    Column("author", Text, nullable=False, server_default=""),
    # Queued, started or answered while there is a job, and then delivered or failed.
    Column("state", Text, nullable=False, server_default="delivered"),
    Column("progress", Text),
    Column("failure", Text),
    # A job that could not be read is kept here for the operator.
    Column("set_aside", Text),
    UniqueConstraint("bot", "key", name="inbox_once"),
    sqlite_autoincrement=True,
)
is_pending = inbox.c.job.is_not(None)
_index_some("inbox_pending", is_pending, inbox.c.bot, inbox.c.id)
Index("inbox_age", inbox.c.received_at)

# What became of each job, and of each message that was refused without one. `outcomes.py` explains the columns.
outcomes = Table(
    "outcomes",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("job", BigInteger),
    Column("bot", Text, nullable=False),
    Column("run", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("chat", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("cause", Text, nullable=False, server_default=""),
    Column("received_at", Double, nullable=False, index=True),
    Column("started_at", Double),
    Column("first_words_at", Double),
    Column("answered_at", Double),
    Column("ended_at", Double),
    # Its reply may retell untrusted text. That still holds once its turn is gone.
    Column("untrusted", Boolean, nullable=False, server_default=true()),
    # How many calls of each kind its reply made to the platform, as a JSON object.
    Column("writes", Text),
    UniqueConstraint("job", name="outcomes_of_job"),
    *(Index(f"outcomes_by_{name}", name, "received_at") for name in ("run", "person", "chat", "outcome")),
    sqlite_autoincrement=True,
)
is_refusal = outcomes.c.outcome == literal_column("'refused'")

# Leads from a message in a chat to the job, and so to the turn, that it asked or that it shows.
messages = Table(
    "messages",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("chat", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("job", BigInteger, _within("outcomes.job"), nullable=False, index=True),
    # Empty for the bot's own.
    Column("author", Text, nullable=False),
)

# People's thumbs on the answer that a job shows.
feedback = Table(
    "feedback",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("chat", Text, primary_key=True),
    # The reaction's own, and not its message's.
    Column("id", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("job", BigInteger, _within("outcomes.job"), nullable=False, index=True),
    # `up` or `down`.
    Column("value", Text, nullable=False),
    Column("given_at", Double, nullable=False),
    Index("feedback_by_value", "value", "job"),
)

# The chats whose id or audience has changed, or can. `chats.py` explains the columns.
chats = Table(
    "chats",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("identity", Text, primary_key=True),
    Column("id", Text, nullable=False, index=True),
    Column("person", Text, nullable=False, server_default=""),
    Column("private_at", Double, nullable=False, server_default="0"),
    Column("private_until", Double, nullable=False, server_default="0"),
)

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
    Column("left_out", Text, nullable=False, server_default="[]"),
    Column("input_tokens", BigInteger, nullable=False, server_default="0"),
    Column("output_tokens", BigInteger, nullable=False, server_default="0"),
    Column("updated_at", Double, nullable=False, index=True),
    # Counts up with each complete turn and each `/new`. The next two columns hold values of it.
    Column("sequence", BigInteger, nullable=False, server_default="0"),
    Column("cleared", BigInteger, nullable=False, server_default="0"),
    Column("images_after", BigInteger, nullable=False, server_default="0"),
    # Like `cleared`, but only for a `/new` that deleted everybody's turns.
    Column("erased", BigInteger, nullable=False, server_default="0"),
    # What `/agent` chose. That agent's own conversation has this one's key, and then its name.
    Column("agent", Text, nullable=False, server_default=""),
    # Counts up whenever words are taken out of its turns, so that a summary which was begun before is not kept.
    Column("rewrites", BigInteger, nullable=False, server_default="0"),
    Index("conversations_recent", "bot", "updated_at"),
)

# The transcript. `records.TurnRecord` explains the columns.
turns = Table(
    "turns",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("conversation", Text, nullable=False),
    Column("question_id", BigInteger, nullable=False),
    Column("author", Text, nullable=False),
    Column("asked_at", Double, nullable=False, index=True),
    Column("base", BigInteger, nullable=False),
    Column("sequence", BigInteger),
    # False for a turn that is unfinished, was refused or has been answered again.
    Column("in_history", Boolean, nullable=False),
    Column("prefix", BigInteger, nullable=False),
    Column("exchange", Text, nullable=False),
    Column("untrusted", Boolean, nullable=False, server_default=true()),
    Column("addresses", Text, nullable=False, server_default=""),
    # Its question was deleted in the chat, and the turn is kept for export only.
    Column("deleted", Boolean, nullable=False, server_default=false()),
    Index("turns_of_question", "question_id"),
    Index("turns_as_shown", "conversation", "id"),
    Index("turns_of_author", "conversation", "author", "sequence"),
)
is_in_history = turns.c.in_history == true()
is_post_in_history = is_in_history & (turns.c.author == literal_column("''"))
has_author = turns.c.author != literal_column("''")
_index_some("turns_asked", has_author, turns.c.conversation, turns.c.sequence)
_index_some("turns_in_history", is_in_history, turns.c.conversation, turns.c.sequence)
# Without `in_history` among its columns, SQLite would as soon use `turns_of_author`.
_index_some("turns_posted", is_post_in_history, *turns.c["conversation", "author", "in_history", "sequence"])

items = Table(
    "turn_items",
    metadata,
    Column("turn", BigInteger, _within("turns.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("message", Text, nullable=False),
    Column("images", Text),
)

# Whose words a turn holds. `records.Source` explains the columns.
sources = Table(
    "turn_sources",
    metadata,
    Column("turn", BigInteger, _within("turns.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False, index=True),
    Column("author", Text, nullable=False),
)

# Who approved or denied a tool call. `after` counts the model's messages up to the one that made the call.
approvers = Table(
    "turn_approvers",
    metadata,
    Column("turn", BigInteger, _within("turns.id"), primary_key=True),
    Column("after", Integer, primary_key=True),
    Column("call", Text, primary_key=True),
    Column("bot", Text, nullable=False),
    Column("person", Text, nullable=False),
)

summaries = Table(
    "summaries",
    metadata,
    Column("conversation", Text, _within("conversations.key"), primary_key=True),
    Column("summary", Text, nullable=False),
    Column("through", BigInteger, nullable=False),
    # Null once the summary has expired. `through` stays, so that the history does not grow back.
    Column("since", Double, index=True),
)

blobs = Table(
    "blobs",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("stored_at", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# A blob is kept while a job, or the turn with that job's id, uses it.
blob_uses = Table(
    "blob_uses",
    metadata,
    Column("job", BigInteger, primary_key=True),
    Column("hash", Text, primary_key=True, index=True),
)

# What was said lately in shared chats, where the platform offers no history and the owner has opted in.
recent_messages = Table(
    "recent_messages",
    metadata,
    Column("place", Text, primary_key=True),
    Column("id", Text, primary_key=True, index=True),
    Column("author", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("received_at", Double, nullable=False, index=True),
)

# Each conversation's session with an outside agent.
agent_sessions = Table(
    "agent_sessions",
    metadata,
    Column("conversation", Text, _within("conversations.key"), primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("session", Text, nullable=False),
    Column("started_at", Double, nullable=False, index=True),
)

# What the gateway has been given by signing in, such as an MCP server's OAuth tokens.
credentials = Table(
    "credentials",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# People's own accounts on MCP servers. `connections.py` explains this table and the next.
connections = Table(
    "connections",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("server", Text, primary_key=True),
    Column("address", Text, nullable=False),
    Column("tokens", Text, nullable=False),
    Column("connected_at", Double, nullable=False),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("link", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("bot", "person", "server", "state", "scopes", "command_prefix")),
    *(Column(name, Text) for name in ("flow", "address", "tokens", "code")),
    Column("openings", Integer, nullable=False),
    Column("waiting_job", BigInteger),
    Column("expires_at", Double, nullable=False),
)

# What API clients have posted.
api_messages = Table(
    "api_messages",
    metadata,
    Column("id", Text, primary_key=True),
    Column("client", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("chat", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("job", BigInteger, _within("inbox.id"), index=True),
)

# `open_texts.OpenText` explains the columns.
open_texts = Table(
    "open_texts",
    metadata,
    Column("job", BigInteger, _within("inbox.id"), primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# What agents remember for a chat.
facts = Table(
    "facts",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("bot", Text, nullable=False),
    Column("chat", Text, nullable=False),
    Column("private", Boolean, nullable=False),
    # The person in answer to whom it was saved.
    Column("author", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("author_name", Text, nullable=False, server_default=""),
    Index("facts_of_chat", "bot", "chat"),
    sqlite_autoincrement=True,
)

schedules = Table(
    "schedules",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("bot", Text, nullable=False),
    # One from the configuration has a name, and one that a person made has an author.
    Column("name", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("chat", Text, nullable=False),
    Column("schedule", Text, nullable=False),
    Column("due_at", Double, nullable=False),
    # Later than `due_at` while an occurrence is postponed. Null for a row that cannot be read.
    Column("wake_at", Double),
    Column("last_job", BigInteger),
    # Why the latest occurrence has no job.
    Column("fault", Text, nullable=False, server_default=""),
    Column("fault_at", Double),
    Column("paused", Boolean, nullable=False, server_default=false()),
    Index("schedules_in_order", "bot", "wake_at"),
    Index("schedules_of_author", "bot", "author"),
    Index("schedules_of_chat", "bot", "chat"),
    sqlite_autoincrement=True,
)

# The tools that an approver has allowed one person for the rest of a conversation.
grants = Table(
    "grants",
    metadata,
    Column("conversation", Text, _within("conversations.key"), primary_key=True),
    Column("asker", Text, primary_key=True),
    Column("tool", Text, primary_key=True),
    Column("asker_name", Text, nullable=False),
    Column("approver", Text, nullable=False),
    Column("granted_at", Double, nullable=False),
)

# The strangers who have asked to use a bot. `pairings.Pairing` explains the columns.
pairings = Table(
    "pairings",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("language", Text, nullable=False),
    Column("code", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("route", Text),
    Column("job", BigInteger, nullable=False),
    Column("changed_at", Double, nullable=False),
)

# What people have chosen for themselves. An empty value is no choice.
preferences = Table(
    "preferences",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("timezone", Text, nullable=False),
)

# `people.Ban` explains the columns.
bans = Table(
    "bans",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Column("place", Text, primary_key=True),
    Column("banned_at", Double, nullable=False),
)

# One row for each call to a model. `usage.Call` explains the columns.
usage = Table(
    "usage",
    metadata,
    Column("id", Text, primary_key=True),
    Column("started_at", Double, nullable=False, index=True),
    Column("bot", Text, nullable=False),
    Column("channel", Text, nullable=False),
    # The person, and a private chat, are empty once that person has been forgotten.
    Column("chat", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("provider", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("estimated", Boolean, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cache_read_tokens", BigInteger, nullable=False),
    Column("cache_write_tokens", BigInteger, nullable=False),
    Column("characters", BigInteger, nullable=False),
    Column("audio_seconds", Double, nullable=False),
    Column("cost_usd", Double),
    Column("job", BigInteger, index=True),
    Column("agent", Text, nullable=False, server_default=""),
    Column("updated_at", Double),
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

# What an adapter keeps for itself, such as how far it has read.
channel_state = Table(
    "channel_state",
    metadata,
    Column("bot", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("expires_at", Double, index=True),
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
    # By channel, why it cannot connect and since when, as a JSON object.
    Column("outages", Text, nullable=False, server_default="{}"),
)
