"""The adapter protocol: SDK calls, inbound mapping, declared limits and error translation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from aiohttp import web

from channels.clock import ClockDifference
from channels.errors import Forbidden, Refused
from channels.files import File
from channels.inbound import Attachment, Earlier, Event, Inbound, Route, Sender
from channels.inbound import Button as Button
from channels.markup.dialect import Dialect
from channels.state import NoState, State
from config.finding import Finding
from config.schema.channels import ChannelSettings

Op = Literal[
    "send", "edit", "delete", "typing", "draft", "start_stream", "append_stream", "stop_stream", "send_file",
    "open_thread", "find",
]  # fmt: skip
SettingsT = TypeVar("SettingsT", bound=ChannelSettings)


class Limit(NamedTuple):
    """At most this many `calls` in any `seconds`. Calls that declare equal limits share one window."""

    scope: str
    """What a `RetryAfter` pauses, such as one chat or one method."""
    calls: int
    seconds: float
    kind: str = ""
    """Tells apart windows that are otherwise equal."""
    burst: int = 1
    """How many drafts may go back to back before the rest are spread evenly."""


@dataclass(frozen=True, slots=True)
class Content:
    """All that one message shows. An edit replaces all of it, buttons too."""

    text: str | None
    """In the channel's dialect, or None to show `plain` with no markup and no pings."""
    plain: str
    buttons: tuple[Button, ...] = ()
    rich: str = ""
    """If set, it is shown in place of `text`. See `Channel.rich_dialect`."""


class Sink(Protocol):
    """The gateway, as an adapter sees it."""

    async def receive(self, *events: Event) -> None:
        """Returns once they are stored, however long the store takes: acknowledge only then."""

    async def admits(self, route: Route, sender: Sender) -> bool:
        """Whether to accept this person's invitation to a chat. A no may become a yes, so ask again later."""

    def alive(self) -> None:
        """Reports a real sign of life from the platform: a poll answered, a heartbeat, an event."""

    def disconnected(self, cause: str) -> None:
        """Reports a lost connection that the SDK is mending by itself."""

    def catch_up(self) -> None:
        """Asks for `Channel.missed` to be run: on every connection that replays nothing."""


class Channel(ABC, Generic[SettingsT]):
    """One bot on one platform. Calls raise only `ChannelError`s, and never wait, pace or retry.

    The attributes below describe the platform. What only some platforms can do is in `abilities.py`.
    """

    dialect: Dialect
    supports_buttons: ClassVar[bool] = False
    idempotent_sends: ClassVar[bool] = False
    """A send repeated with its nonce makes no second message."""
    typing_lasts_s: ClassVar[float] = 5.0
    call_timeout_s: ClassVar[float] = 20.0
    upload_timeout_s: ClassVar[float] = 120.0
    """The time limit on `send_file`."""
    silence_limit_s: ClassVar[float | None] = None
    """With no `Sink.alive` for this long the channel is not ready. None where silence is normal."""
    command_prefix: ClassVar[str] = "/"
    """How commands are spelled here."""
    splits_messages: ClassVar[bool] = False
    """One press of Send may arrive as several messages. See `Inbound.album` and `Inbound.incomplete`."""
    catch_up_limits: ClassVar[tuple[Limit, ...]] = ()
    """The windows that each call of `missed` takes a slot from."""
    changing_audiences: ClassVar[bool] = False
    """A private chat keeps its id when it becomes shared or passes to another person, so its route names the person.

    A write to such a route raises `NoLongerPrivate` once somebody else could read it.
    """
    moving_chats: ClassVar[bool] = False
    """A shared chat may get a new id, which the adapter reports with `ChatMoved`."""
    learns_chats: ClassVar[bool] = False
    """Only its messages describe a chat, so `locate` is given the `private`, `server` and `extra` of the latest."""
    drawn_from_transcript: ClassVar[bool] = False
    """The chat keeps no messages itself, so notices are recorded too. An answer is shown under its route's message."""
    clock_ahead_s = ClockDifference()
    """How far this machine's clock is ahead of the platform's. `open` sets it where the platform tells."""

    def __init__(self, name: str, settings: SettingsT) -> None:
        self.name = name
        self.settings = settings
        """Replaced on reload, so read it at each use."""
        self.state: State = NoState()
        """Set once `open` has returned, and replaced each time that this process takes the bot or lets it go."""
        self.slot: Callable[[Sequence[Limit]], AbstractAsyncContextManager[object]] = nullcontext
        """Takes a slot of the bot's budget for a look-up. The calls that `limits` describes already have theirs."""

    @property
    def rich_dialect(self) -> Dialect | None:
        """Used in place of `dialect` until a call with `Content.rich` raises `BadMarkup`."""
        return None

    @property
    def supports_draft_updates(self) -> bool:
        return self.settings.supports_draft_updates

    @property
    def supports_multi_message_streaming(self) -> bool:
        return self.settings.supports_multi_message_streaming

    @property
    def overlaps_listeners(self) -> bool:
        """What is said while nobody listens is lost, and two replicas may `listen` at once.

        A replica that hands the bot over then listens until the next owner does, and cannot write to `state` meanwhile.
        """
        return False

    @abstractmethod
    async def open(self) -> str:
        """Checks the credentials and gives the bot's id. Then every call works, without `listen`.

        Called again after a failure. A platform with no accounts gives an empty id, and the gateway then keeps one.
        """

    async def close(self) -> None:
        """Lets go of whatever `open` took, also after it failed."""

    @abstractmethod
    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        """Registers the commands (name: description), then feeds `sink` until cancelled.

        Raises when the connection fails, and is then called again. Bots' messages are left out.
        """

    async def webhook(self, request: web.Request, sink: Sink) -> web.StreamResponse:
        """Verifies and handles a call to `/webhooks/<name>`, on any replica, with or without `listen`."""
        raise web.HTTPNotFound

    def route_to(self, chat: str, thread: str) -> Route:
        """The route for one message that answers no other, as far as the ids tell. They fit the settings' formats."""
        return Route(chat, thread)

    async def locate(self, route: Route) -> Route:
        """Completes such a route with what only the platform knows, such as whether the chat is private."""
        return route

    async def private_chat(self, user: str) -> Route:
        """The route for one message that only this person reads. It opens that chat if there is none."""
        raise Forbidden("this channel cannot write to a person first")

    async def has_member(self, route: Route, user: str) -> bool | None:
        """Whether this person is in that chat. None where the platform does not tell."""
        return None

    async def has_left(self, route: Route, user: str) -> bool:
        """Whether someone who once wrote in that chat is known to be there no longer."""
        return await self.has_member(route, user) is False

    async def with_present_groups(self, route: Route, sender: Sender) -> Sender:
        """Someone who wrote in this chat a while ago, with the `groups` that they have now, where those can change."""
        return sender

    def command_prefix_at(self, route: Route) -> str:
        """How to spell a command that is to act on this chat or thread."""
        return self.command_prefix

    def mention(self, person: Sender) -> str:
        """The markup that notifies one of a route's `mentions`. Empty where there is none."""
        return ""

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        """The windows that this call takes a slot from."""
        return ()

    @abstractmethod
    async def send(self, route: Route, content: Content, nonce: str) -> str:
        """Gives the new message's id. `route.reply_to` is set on a reply's first message only."""

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        """Like `delete`, it is called only where the settings declare `supports_draft_updates`."""
        raise Refused("this channel cannot edit")

    async def delete(self, route: Route, message_id: str) -> None:
        raise Refused("this channel cannot delete")

    async def typing(self, route: Route, status: str) -> None:
        """Shows activity for `typing_lasts_s`, in the words of `status` where the platform takes any."""

    def typing_lingers(self, route: Route) -> bool:
        """Whether typing outlasts a message, and must be ended by `typing` with an empty status."""
        return False

    def file_refusal(self, route: Route, file: File) -> str:
        """Why this file could not be sent there, if that is known beforehand. The person and the model are told."""
        return ""

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Raises `TooLong` past `max_bytes`, without reading the rest."""
        raise Forbidden("this channel has no files")

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        """The last `limit` messages before it in its thread or reply chain, oldest first, without the bot's.

        Where a thread hangs from a message, that one comes first, also if it is the bot's or the thread is longer.
        Makes no call when it is in neither. Raises `Misconfigured` naming a permission that is missing.
        """
        return []

    async def missed(self, route: Route, cursor: str, not_before: float) -> list[Inbound]:
        """What a known conversation received after `cursor` and after the time `not_before`, oldest first."""
        return []

    async def diagnose(self) -> list[Finding]:
        """After `open`: checks scopes, intents and privacy settings, and changes nothing."""
        return []
