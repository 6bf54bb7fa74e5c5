"""What only some platforms can do. An adapter has an ability if it has that ability's methods."""

from typing import Literal, NamedTuple, Protocol, runtime_checkable

from channels.base import Content, Op
from channels.files import File
from channels.inbound import Deferred, Earlier, Inbound, Route


@runtime_checkable
class SendsFiles(Protocol):
    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        """Posts one file as a message of its own, and gives that message's id.

        Raises `TooLong` for its size, and `Forbidden` or `Misconfigured` naming a permission that is missing.
        """


@runtime_checkable
class FindsSent(Protocol):
    async def find_sent(self, route: Route, op: Op, nonce: str, at: float) -> list[str]:
        """The ids of what a `send` or `send_file` with this nonce has made, for where sends are not idempotent.

        A `send` began at the time `at` on the platform's clock. So did a `start_stream`, which has no nonce: give every
        message that may be its stream, the likeliest first. Raises where it cannot tell, and the send is then repeated.
        """


@runtime_checkable
class FindsAlike(Protocol):
    """A message can bear no nonce, but the chat can be read, so a send is known by the words that it shows."""

    def fingerprint_in(self, route: Route, content: Content) -> str:
        """Stands for what a send there shows. Empty where it could not be looked for. It makes no call."""

    async def find_alike(self, route: Route, fingerprint: str, at: float) -> list[str]:
        """The ids of the bot's messages there that show this, oldest first. Raises where it cannot tell.

        Give only those that were never edited, and were sent since the time `at` on the platform's clock.
        """


class OwnMessage(NamedTuple):
    """One of the bot's messages, as the platform shows it now."""

    sent_at: float
    """On the platform's clock."""
    fingerprint: str


class Reading(NamedTuple):
    reply: str
    """The id of the message that was sent in order to read another."""
    message: OwnMessage | None
    """None if the platform did not show it."""


@runtime_checkable
class NumbersMessages(Protocol):
    """Ids are numbers that rise by one, so the copy that a repeated send leaves can be found without reading a chat."""

    def newest_id(self, route: Route) -> int:
        """The highest id seen so far in the sequence that numbers this chat's messages, or 0. It makes no call."""

    def fingerprint(self, sent: Content | File) -> str:
        """Stands for what a send shows. Empty for a file that the platform changes."""

    async def check_own(self, route: Route, message_id: str) -> OwnMessage | None:
        """Raises `Gone` unless it is one of the bot's messages in this chat. Gives it if the answer shows it."""

    async def reply_to(self, route: Route, message_id: str, content: Content) -> Reading:
        """Replies to one of the bot's messages without a notification, because the answer to that shows it."""


@runtime_checkable
class Defers(Protocol):
    """An adapter that hands the gateway a `Deferred` gets it back on the replica that owns the bot."""

    async def carry_out(self, work: Deferred) -> None:
        """It is paced like `send_file`, and called again after an error that may pass and after a crash.

        So it must note in `state` what it cannot repeat. One chat's work is done in order, one piece at a time.
        """

    def apology_for(self, work: Deferred) -> str:
        """What the chat is told when the work is given up."""


@runtime_checkable
class ReadsRecent(Protocol):
    """Without it, the gateway knows only the messages that it keeps itself."""

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        """The last `limit` messages before it in a shared chat, outside any thread, oldest first, without the bot's.

        Raises `Misconfigured` naming a permission that is missing, with no call where that is known beforehand.
        """


@runtime_checkable
class OpensThreads(Protocol):
    def wants_thread(self, message: Inbound) -> bool:
        """Whether this question is to be answered in a new thread."""

    async def open_thread(self, message: Inbound) -> Inbound:
        """Gives the question with its route in the new thread, or unchanged if none could be opened."""


@runtime_checkable
class ShowsDrafts(Protocol):
    """The platform streams by a passing draft, which the next `send` replaces."""

    def draft_lasts_s(self, route: Route) -> float:
        """How long a draft there can be relied on after its last update. With 0, the reply grows by edits."""

    async def draft(self, route: Route, draft_id: int, content: Content) -> None: ...


@runtime_checkable
class ListsRoles(Protocol):
    """Without it, the holders of a platform's role are not written to in private, as approvers or admins."""

    async def holders_of(self, role: str) -> list[str] | None:
        """Their user ids. None if this is the id of no role, and so may be a person's."""


class ToolStatus(NamedTuple):
    id: str
    name: str
    state: Literal["running", "done", "failed"]


class StreamUpdate(NamedTuple):
    """One step of a stream, from which an adapter takes what its platform's protocol needs."""

    added: str = ""
    tools: tuple[ToolStatus, ...] = ()
    """Those whose state has changed."""
    text: str | None = None
    """The whole text so far, with `added`. None where that is not known, as after a restart."""
    sequence: int = 1
    """Counts the stream's calls."""


@runtime_checkable
class Streams(Protocol):
    """The platform streams into a message whose text can only grow until the stream is stopped."""

    def stream_lasts_s(self, route: Route) -> float:
        """How long a stream there can be relied on after its start. With 0, the reply grows by edits."""

    async def start_stream(self, route: Route, update: StreamUpdate) -> str:
        """Gives its message's id."""

    async def append_stream(self, route: Route, message_id: str, update: StreamUpdate) -> None: ...

    async def stop_stream(self, route: Route, message_id: str, update: StreamUpdate) -> None: ...


class Native(NamedTuple):
    """A platform's own way to stream one reply."""

    way: Literal["draft", "stream"]
    lasts_s: float


def native_way(channel: object, route: Route) -> Native | None:
    if isinstance(channel, Streams) and (lasts_s := channel.stream_lasts_s(route)):
        return Native("stream", lasts_s)
    if isinstance(channel, ShowsDrafts) and (lasts_s := channel.draft_lasts_s(route)):
        return Native("draft", lasts_s)
    return None
