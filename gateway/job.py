"""Everything that a bot does is a stored job.

Its kind is decided once, where it enters. A job stays in the inbox until the chat shows its outcome: a question that
has been answered becomes a `Post`, and a command that has been carried out becomes a `Notice`. So recovery after a
crash is no more than running whatever the inbox holds.
"""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal

from channels.files import StoredFile
from channels.inbound import Button, Deferred, Inbound, Route, Sender
from channels.markup.page import Segment
from config.language import english
from gateway.store.progress import Progress

CLIENT_PREFIX, SCHEDULE_PREFIX = "api:", "schedule:"
"""An author whose id begins like this is an API client or a configured schedule, and not a person."""
OCCURRENCE_PREFIX = "schedule/"
"""Begins the key of the job that runs one occurrence of a schedule."""
BACKGROUND_SHARE = 4 / 5
"""The most of anything scarce that schedules and API clients hold together, so that a person finds room at once."""

Outcome = Literal["waiting", "answered", "silent", "stopped", "merged", "refused", "dropped", "failed", "undelivered"]
"""`silent` means that there was nothing to say, and `merged` that a job was answered together with another. A job has
`failed` if the chat was told so, and is `undelivered` if the platform never took its reply."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseJob:
    key: str
    """Unique for this bot, so that a job which arrives twice is stored once."""
    conversation: str
    route: Route
    author: Sender
    not_before: float = 0.0
    source: Literal["chat", "member", "operator"] = "chat"
    """What produced it: a chat message, a member's schedule, or something that the configuration vouches for."""
    failure: str = ""
    """Why it counts as failed, even once the chat has been told."""
    untrusted: bool = False
    """Its text was made from a hook's body or, for an answer, by a model that had read untrusted text."""
    # These are recorded when the job is closed.
    outcome: Outcome = "waiting"
    cause: str = ""
    """In the gateway's own English words."""
    started_at: float | None = None
    answered_at: float | None = None

    # The store fills these in.
    id: int = 0
    received_at: float = 0.0
    started: bool = False
    attempts: int = 0
    """How often it was begun and then cut off by a crash."""
    progress: Progress | None = None
    """The chat messages that it has written, if any."""

    @property
    def from_chat(self) -> bool:
        """Any other job stands alone: it is not merged with a person's messages, and neither interrupts the other."""
        return self.source == "chat"

    @property
    def party(self) -> str:
        """Whose share it spends: a person's, an API client's, or the one that all schedules have together."""
        return self.author.id if self.from_chat or self.author.id.startswith(CLIENT_PREFIX) else SCHEDULE_PREFIX

    def as_post(self, *segments: Segment, files: tuple[StoredFile, ...] = ()) -> "Post":
        """The same job, with nothing left to do but to deliver this answer."""
        return Post(**self.envelope(), segments=segments, files=files)

    def as_notice(self, *parts: str | Segment, topic: str = "", quiet_s: float = 0.0) -> "Notice":
        """The same job, refused in the gateway's own words."""
        segments = tuple(Segment("note", part) if isinstance(part, str) else part for part in parts)
        why = english(segments[0].text)
        envelope: dict[str, Any] = self.envelope() | {"outcome": "refused", "cause": why}
        return Notice(**envelope, segments=segments, topic=topic or why, quiet_s=quiet_s)

    def envelope(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in BaseJob.__dataclass_fields__}


@dataclass(frozen=True, slots=True, kw_only=True)
class Question(BaseJob):
    """What one person sent, for an agent to answer."""

    messages: tuple[Inbound, ...]
    retry: bool = False
    """It is a `/retry`, which stands for an earlier question."""
    steers: bool = False
    """Its author's turn in progress hands over to it at the next call to the model."""
    seeks_turn: bool = False
    """It is a `/steer`, which may also mean a turn in a thread, or somebody else's."""
    scheduled: bool = False
    """Its agent may find nothing to report, so the chat shows nothing until the answer is complete."""
    notes: tuple[Segment, ...] = ()
    """What its producer has to say after the answer."""
    kind: Literal["question"] = "question"


@dataclass(frozen=True, slots=True, kw_only=True)
class Command(BaseJob):
    name: str
    argument: str = ""
    message: Inbound
    kind: Literal["command"] = "command"


@dataclass(frozen=True, slots=True, kw_only=True)
class Post(BaseJob):
    """A complete text to deliver, such as a model's finished answer."""

    segments: tuple[Segment, ...]
    files: tuple[StoredFile, ...] = ()
    max_pages: int | None = None
    """Set when its delivery was stopped."""
    is_open: bool = False
    """A client may still replace its text. That text is kept in `open_texts`, and the one segment gives its kind."""
    kind: Literal["post"] = "post"


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice(BaseJob):
    """A refusal, or the answer to a command. It waits for no reply in progress."""

    segments: tuple[Segment, ...]
    topic: str
    """Of several waiting notices on one topic, only the newest is shown."""
    quiet_s: float = 0.0
    """It is dropped if the bot has spoken on its topic within this time."""
    buttons: tuple[Button, ...] = ()
    """They stay under it for good."""
    files: tuple[StoredFile, ...] = ()
    command: str = ""
    """The command that it answers, as it was typed."""
    kind: Literal["notice"] = "notice"


@dataclass(frozen=True, slots=True, kw_only=True)
class Forget(BaseJob):
    """Its author has been erased from the store, and must be from memory too. `Traces` explains the fields."""

    conversations: tuple[str, ...]
    sources: tuple[tuple[str, str], ...]
    private_chats: tuple[str, ...]
    kind: Literal["forget"] = "forget"


@dataclass(frozen=True, slots=True, kw_only=True)
class Withdraw(BaseJob):
    """Messages have been deleted in its chat and erased from the complete turns. Work in progress must follow."""

    ids: tuple[str, ...]
    conversations: tuple[str, ...]
    """Those whose history held them."""
    kind: Literal["withdraw"] = "withdraw"


@dataclass(frozen=True, slots=True, kw_only=True)
class Repair(BaseJob):
    """A replica's calls for a reply may have landed after it had lost the lease. It holds no text."""

    of: int
    """The id of the reply's job."""
    created: str = ""
    """The id of the last message that the replica made, of which the new owner may know nothing."""
    created_stream: bool = False
    has_deleted: bool = False
    """A message that is missing may be the replica's doing, and not a person's."""
    kind: Literal["repair"] = "repair"


@dataclass(frozen=True, slots=True, kw_only=True)
class AdapterWork(BaseJob):
    """What an adapter has deferred, such as an upload after a person's consent. Only the adapter understands it."""

    work: Deferred
    kind: Literal["adapter"] = "adapter"


Job = Question | Command | Post | Notice | Forget | Withdraw | Repair | AdapterWork


def delivery_id(bot: str, job: Job) -> str:
    """Names a job's delivery. It is the same after a restart, so that a platform can recognise a repeated send."""
    return f"{bot}/{job.key}/"


def run_id(bot: str, job: Job) -> str:
    """Names a job in the log and in its Stop button, which must outlive a crash and has room for little."""
    return hashlib.sha256(delivery_id(bot, job).encode()).hexdigest()[:12]
