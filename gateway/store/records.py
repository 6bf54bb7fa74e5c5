"""What the store hands out, apart from jobs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from channels.files import StoredFile
from channels.inbound import Button, Earlier, Inbound
from channels.markup.page import Segment
from gateway.store.progress import Progress
from providers.messages import AssistantMessage, Message, ToolResultMessage

DREW_ON_FORGOTTEN = "This answer was removed, because it drew on the words of someone who has been forgotten."
DREW_ON_DELETED = "This answer was removed, because it drew on a message that has been deleted."


class Source(NamedTuple):
    """Something whose words a turn holds. By these a turn is found when a message or a person is to be erased."""

    kind: Literal["message", "quote", "post", "fact", "withdrawal", "fault", "reminder", "unknown"]
    """A `withdrawal` told the model that a fact is gone, and a `fault` that the chat cannot be read. A `reminder` was
    posted for its author. `unknown` stands for the messages of a turn that did not record them."""
    id: str = ""
    author: str = ""

    @property
    def key(self) -> str:
        """Names it within its chat. For a message that is the platform's id."""
        return self.id if self.kind in ("message", "quote") else f"{self.kind}/{self.id}"


class Item(NamedTuple):
    """One message of a turn, as the model reads or wrote it. Its images are kept apart, as blobs."""

    message: Message
    images: tuple[StoredFile, ...] = ()


ApprovalState = Literal["waiting", "approved", "denied", "unanswered", "cancelled"]


@dataclass(slots=True)
class ApprovalRecord:
    """A request for approval, and what came of it."""

    code: str
    after: int
    """How many of the model's messages came before it in its turn."""
    calls: tuple[str, ...]
    """The ids of the calls that it asks about."""
    question: tuple[Segment, ...]
    state: ApprovalState = "waiting"
    outcome: str = ""
    """The state in the words that the chat shows."""
    was_cut_off: bool = False
    """It was approved, and the process ended before the results were stored."""


@dataclass(slots=True)
class Exchange:
    """A turn as the people in the chat saw it."""

    asked: tuple[Inbound, ...] = ()
    asked_again_by: str = ""
    """The platform's id of the `/retry` that began the turn, if one did."""
    unasked_id: str = ""
    """For a turn that no chat message began, the id that stands in for such a message's."""
    command: str = ""
    """For a notice, the command that it answers, if any."""
    buttons: tuple[Button, ...] = ()
    """For a notice, the buttons that stay under it."""
    heard: tuple[str, ...] = ()
    """The transcription of each recording that the model was given."""
    context: tuple[Earlier, ...] = ()
    """The chat's earlier messages that the model was given, so that a later edit of one finds its words."""
    reworded: dict[str, str] = field(default_factory=dict)
    """By their ids, the present words of the messages that were edited after the turn was complete."""
    read_whole: bool = True
    """Every file in the question could be read, so `/retry` need not read them again."""
    notes: tuple[Segment, ...] = ()
    """What is said before the answer, such as which files could not be read."""
    approvals: list[ApprovalRecord] = field(default_factory=list)
    answer: tuple[Segment, ...] = ()
    """The whole reply, notes included, once it is complete."""
    files: tuple[StoredFile, ...] = ()
    originals: tuple[StoredFile, ...] = ()
    """The question's files that go to an outside agent unread."""
    handed_over: bool = False
    """The question has gone to an outside agent, which may have run tools for it."""
    ran_tools_earlier: bool = False
    """An earlier turn of this same question ran tools, so an edit is not answered unasked."""
    draft: str = ""
    """An outside agent's text so far, until the turn is complete."""
    error: str = ""
    """What the backend said when it failed. That may repeat the question, so it is not kept with the outcome."""

    @property
    def question(self) -> str:
        """As it was typed, and as it reads now."""
        return "\n\n".join(self.reworded.get(message.id, message.text) for message in self.asked)

    @property
    def answer_text(self) -> str:
        return "\n\n".join(each.text for each in self.answer if each.kind in ("answer", "code"))

    @property
    def was_removed(self) -> bool:
        return any(self.answer == (Segment("note", why),) for why in (DREW_ON_FORGOTTEN, DREW_ON_DELETED))

    @property
    def was_unasked(self) -> bool:
        """Its question was no chat message, and so has no id, or one that only stands in for a message's."""
        return bool(self.unasked_id or (self.asked and not self.asked[0].id))


@dataclass(slots=True)
class TurnRecord:
    """One turn in the transcript. Its id is that of its job."""

    id: int
    question_id: int
    """The turn in which this question was first asked. A retry or an edit shares it."""
    author: str
    """Empty for a text that was posted, which asks nothing."""
    asked_at: float
    base: int = 0
    """The turn saw the conversation's turns up to this `sequence`."""
    sequence: int | None = None
    """Its place in the conversation, which it gets when it is complete. A notice has 0, since it takes no place."""
    prefix: int = 0
    """A checksum of all that the model had read before this turn."""
    sources: tuple[Source, ...] = ()
    """What it has told the model, so that nothing is told twice. Quotes are stored with them, but not loaded."""
    items: dict[int, Item] = field(default_factory=dict)
    """By position. The question has position 0."""
    exchange: Exchange = field(default_factory=Exchange)
    """Not loaded for the turns of a `History`."""
    untrusted: bool = False
    """It holds text from somebody who is not admitted, another bot, a hook or a fetched page."""
    addresses: tuple[str, ...] = ()
    """The fingerprints of the web addresses in its question, apart from those in the model's own words."""

    @property
    def is_notice(self) -> bool:
        return self.sequence == 0

    def ran_tools(self) -> bool:
        """Whether a tool may have run for its question. A call that was put to a person and not approved has not."""
        exchange = self.exchange
        answers = [item.message for item in self.ordered_items if isinstance(item.message, AssistantMessage)]
        # Some providers reuse the ids of calls, so each is paired with the number of its message.
        calls = Counter((number, call.id) for number, answer in enumerate(answers, 1) for call in answer.tool_calls)
        held = Counter((each.after, id) for each in exchange.approvals if each.state != "approved" for id in each.calls)
        return exchange.handed_over or exchange.ran_tools_earlier or bool(calls - held)

    @property
    def tools(self) -> set[str]:
        """The names of the tools whose results it holds."""
        return {item.message.tool_name for item in self.items.values() if isinstance(item.message, ToolResultMessage)}

    @property
    def ordered_items(self) -> list[Item]:
        return [self.items[position] for position in sorted(self.items)]


@dataclass(frozen=True, slots=True)
class Summary:
    text: str = ""
    through: int = 0
    """It stands for the turns up to this `sequence`."""
    since: float = 0.0
    """When the oldest turn that it draws on was asked. It expires with that turn."""
    sources: tuple[Source, ...] = ()
    untrusted: bool = False
    """Like `sources` and `addresses`, it is taken over from the turns that the summary stands for."""
    addresses: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """The names of the tools whose results it may retell."""


class Window(NamedTuple):
    """The most that is loaded of a history, whatever has become of its summary. By default it counts turns."""

    size: int = 1000
    measure: Callable[[TurnRecord], int] = lambda turn: 1


@dataclass(slots=True)
class History:
    """The part of a transcript that the model is given."""

    summary: Summary = field(default_factory=Summary)
    turns: list[TurnRecord] = field(default_factory=list)
    images_after: int = 0
    """The images of the turns up to this `sequence` are not sent, because the model refused them."""
    rewrites: int = 0
    """The conversation's, when this was read."""


@dataclass(frozen=True, slots=True)
class Conversation:
    provider: str = ""
    """What `/model` chose, if anything."""
    input_tokens: int = 0
    output_tokens: int = 0
    left_out: tuple[str, ...] = ()
    """The keys of the sources that are not read as context again, such as the messages before `/new`."""
    sequence: int = 0
    """That of its latest turn."""
    images_after: int = 0
    rewrites: int = 0


class EarlierTurn(NamedTuple):
    """A complete turn that may be answered again."""

    record: TurnRecord
    progress: Progress | None
    """The chat messages that show its answer, while the inbox still knows them."""


class ShownTurn(NamedTuple):
    """A turn without its items, for drawing a chat."""

    record: TurnRecord
    progress: Progress
    """The chat messages that show it, while the inbox still knows them."""
    is_pending: bool
    """It is still being answered or delivered."""


class Spending(NamedTuple):
    """Today's (UTC), by one person and by the whole channel."""

    user_tokens: int = 0
    tokens: int = 0
    user_usd: float = 0.0
    usd: float = 0.0


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that a turn needs from the store to begin."""

    conversation: Conversation = field(default_factory=Conversation)
    history: History = field(default_factory=History)
    unfinished: TurnRecord | None = None
    """What an earlier attempt at this same turn recorded."""
    spent: Spending = field(default_factory=Spending)
    timezone: str = ""
    """The one that the asker has chosen, if any."""
