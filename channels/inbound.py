"""What people send, in no platform's format. All of it is stored as JSON."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from config.people import Place

Thumb = Literal["up", "down"]
_THUMBS: dict[str, Thumb] = {"\N{THUMBS UP SIGN}": "up", "\N{THUMBS DOWN SIGN}": "down"}
_MODIFIERS = "\ufe0f\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff"


class Button(NamedTuple):
    label: str
    command: str
    """Comes back in a `Click`. At most 64 ASCII characters."""


@dataclass(frozen=True, slots=True)
class Sender:
    id: str
    name: str = ""
    groups: tuple[str, ...] = ()
    """Such as `server:1`, `role:2` or `workspace:T3`. With `role:2`, they hold each of the `roles` that lists `2`."""
    standing: Literal["member", "guest", "external"] = "member"
    language: str = ""
    """The tag of the language in which they use the platform, such as `pt-BR`, if the platform gives it."""
    timezone: str = ""
    """The IANA name of the zone in their profile or browser, if the platform gives it. Nobody has checked it."""
    roles_fault: str = ""
    """With `UNKNOWN_ROLES`, a sentence that names the permission which the bot lacks. Whoever it hinders is told."""


@dataclass(frozen=True, slots=True)
class Route:
    """Where a reply goes. `chat` and `thread` also name the conversation."""

    chat: str
    """For a thread, the chat that holds it, so that the chat's rules are inherited."""
    thread: str = ""
    private: bool = False
    reply_to: str = ""
    """The platform's id of the message being answered."""
    extra: dict[str, str] = field(default_factory=dict)
    """Whatever else the adapter needs to write there."""
    mentions: tuple[Sender, ...] = ()
    """The people whom the reply's first message notifies. Nothing in a reply's own text notifies anyone."""
    private_thread: bool = False
    """The rest of the chat cannot read this thread."""
    person: str = ""
    """Whose private chat it is now, on a platform with `changing_audiences`. Their conversation is then kept apart."""
    formerly: str = ""
    """The id that the chat had before it moved. The gateway fills it in."""
    server: str = field(default="", compare=False)
    """The server or team that holds the chat, on a platform that has those."""

    @property
    def place(self) -> Place:
        return Place(self.chat, self.thread, self.private, self.server, self.formerly)

    @property
    def identity(self) -> str:
        """Names the chat in the store, whatever the platform calls it now."""
        return self.formerly or self.chat

    @property
    def chat_ids(self) -> tuple[str, ...]:
        """The ids by which a rule may name the chat, the present one first."""
        return (self.chat, self.formerly) if self.formerly else (self.chat,)


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    media_type: str
    """As the platform declares it. Empty for what is no file and cannot be put into words, such as a game."""
    size: int = 0
    ref: str = ""
    """What the adapter needs to download it. Never a secret."""
    voice: bool = False
    """It was recorded as a spoken message."""
    content: bytes = field(default=b"", repr=False)
    """For a file that comes inside its message. Intake moves these bytes to the store and sets `blob`."""
    blob: str = ""
    unreadable: str = ""
    """Why the bot cannot get this file. Both the person and the model are told."""


UNKNOWN_KIND = Attachment("this kind of message", "")
"""Stands in for a message that shows nothing which the adapter can read, so that its sender is told."""


@dataclass(frozen=True, slots=True)
class Earlier:
    """A message that came before: one replied to, or part of a thread."""

    id: str
    author: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    author_id: str = ""
    sent_at: float = 0.0
    # These only say how far it is trusted, so they do not make it another message.
    foreign: bool = field(default=False, compare=False)
    """A bot wrote it, or it forwards or previews somebody else's words."""
    groups: tuple[str, ...] = field(default=(), compare=False)
    """The author's, like `standing`, where the adapter knows them already."""
    standing: Literal["member", "guest", "external"] = field(default="member", compare=False)


@dataclass(frozen=True, slots=True)
class Inbound:
    """A message to the bot. A job holds edits and clicks in this form too, because they may ask something."""

    key: str
    """Unique for this bot, and the same however often and by whichever way the message arrives."""
    route: Route
    sender: Sender
    text: str
    """Without the bot's mention. A native command or a button's click is its text form, such as `/stop`."""
    sent_at: float
    """Seconds since the epoch, or 0 for one that has just been sent."""
    addressed: bool = True
    """It is private, mentions the bot, replies to it, or is a click or a command that names the bot."""
    clicked: bool = False
    """It stands for a `Click`."""
    quoted: Earlier | None = None
    attachments: tuple[Attachment, ...] = ()
    cursor: str = ""
    """Where `Channel.missed` goes on from, on platforms that replay nothing."""
    unreadable: str = ""
    """Why the bot cannot read this message or, with no `reply_to`, this chat. The model is not called."""
    album: str = ""
    """The parts of one album share this id."""
    incomplete: bool = False
    """The sender's next message is probably the rest of it: more of a long paste, or the comment on a forward."""
    forwarded: bool = False
    """A comment that its sender wrote with it arrives just before it, as a message of its own."""
    foreign: bool = False
    """Its text holds somebody else's words. One that is `forwarded` need not say so."""
    mentioned: str = field(default="", compare=False)
    """The id of the person whom a text such as `/ban @Ada` names, since the text has only their name."""
    edited: bool = False
    """It stands for an `Edit` of the message `route.reply_to`."""
    overheard: bool = False
    """Set by the gateway on a message that is not for the bot, but may be part of one that is."""

    @property
    def id(self) -> str:
        """The platform's id of the message. A click and a native command have none."""
        return self.route.reply_to


@dataclass(frozen=True, slots=True)
class Edit:
    """A person has reworded a message."""

    key: str
    """Each edit has one of its own."""
    message: Inbound
    """As it now reads, with the `key` that it came with and the time of the edit."""

    def as_message(self) -> Inbound:
        return replace(self.message, key=self.key, cursor="", edited=True)


@dataclass(frozen=True, slots=True)
class Click:
    """A person has pressed a button: one of the bot's, or the platform's own for stopping a reply."""

    key: str
    route: Route
    sender: Sender
    command: str

    def as_message(self) -> Inbound:
        return Inbound(self.key, self.route, self.sender, self.command, 0, clicked=True)


@dataclass(frozen=True, slots=True)
class Deletion:
    """Messages have been deleted from a chat, by anyone. It may be reported more than once."""

    chat: str
    """For messages in a thread, the chat that holds it."""
    ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ChatMoved:
    """The platform has given a chat a new id, and numbers its messages afresh."""

    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Reaction:
    """A person gave the message `route.reply_to` a thumb, or took one back. It may be reported more than once."""

    route: Route
    sender: Sender
    value: Thumb
    removed: bool = False
    id: str = ""
    """Names it in its chat, where a person can give one message the same thumb twice. A `Deletion` of it removes it."""


@dataclass(frozen=True, slots=True)
class Deferred:
    """Work of the adapter's own that takes longer than the platform waits. It is stored, and handed to `carry_out`."""

    key: str
    """Like an `Inbound`'s, so that a repeat is carried out once."""
    route: Route
    sender: Sender
    """Who asked for it. It counts as one of their messages."""
    details: dict[str, str]
    """What the adapter needs to do it. Never a secret in the clear."""
    size: int = 0
    """The bytes of the file that it holds in memory, if any."""


def thumb_emoji() -> list[str]:
    """Both thumbs, in every skin tone."""
    return [thumb + modifier for thumb in _THUMBS for modifier in ("", *_MODIFIERS)]


def thumb_of(emoji: str) -> Thumb | None:
    """What an emoji says about an answer, in any skin tone."""
    return _THUMBS.get(emoji.rstrip(_MODIFIERS))


Said = Inbound | Edit | Click
"""The events that may ask something of the bot."""
Event = Said | Deletion | Reaction | ChatMoved | Deferred
"""What an adapter hands to the gateway."""


def message_of(said: Said) -> Inbound:
    return said if isinstance(said, Inbound) else said.as_message()
