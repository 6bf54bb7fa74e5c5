"""`draftwire doctor --live`: writes sample messages through the delivery engine in a real chat, and deletes them.

It never listens and never writes to the store, so a running gateway loses nothing to it.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar
from uuid import uuid4

from channels.abilities import FindsAlike, FindsSent, NumbersMessages, SendsFiles
from channels.base import Button, Channel, Content, Op
from channels.errors import ChannelError, Gone, OutcomeUnknown, Unavailable, Unchanged
from channels.files import File, StoredFile
from channels.inbound import Route
from channels.markup.page import Segment
from channels.registry import create_channel
from config.redaction import redact_error
from config.schema.root import Settings
from gateway.delivery.outlet import Outlet
from gateway.delivery.reply import Card, Display, Reply
from gateway.delivery.retrying import with_retries
from gateway.delivery.strays import Strays
from gateway.delivery.writer import Style, Writer
from gateway.store import offline
from gateway.store.bot_store import BotStore
from gateway.store.errors import StoreRefused
from gateway.store.progress import Progress
from gateway.tasks import Tasks

T = TypeVar("T")
STEP_TIMEOUT_S = 75.0
"""Long enough to wait out a limit that counts by the minute."""
GIVE_UP_S = 2.0
BUTTONS = (Button("A sample button", "/help"),)
SENTENCES = ("This is a check of Draftwire.", "It writes a few sample messages.", "Then it deletes them.")
FORMATTED = (
    "**Bold**, *italic* and `code`\n\n| Step | Result |\n|---|---|\n| Table | shown |\n\n```python\nprint(1 < 2)\n```"
)
FILE = File("check.txt", "A sample file.\n")


class _Skipped(Exception):
    """The platform does not offer what a step tries."""


class _PassingState:
    """Keeps in memory what would expire anyway. Lasting values, such as encryption keys, are the gateway's alone."""

    def __init__(self) -> None:
        self._values: dict[str, str | None] = {}

    async def read(self, key: str) -> str | None:
        return self._values.get(key)

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        if keep_s is None:
            raise Unavailable("only the gateway may use the bot's stored keys, so try a chat that is not encrypted")
        self._values |= values


class _WatchedOutlet(Outlet):
    """Notes every error, also those that the engine works around, and every message that is made."""

    def __init__(self, channel: Channel[Any]) -> None:
        super().__init__(channel, lambda scope, seconds: asyncio.sleep(0), unclaimed=self._only_the_lost)
        self.errors: list[tuple[Op, Exception]] = []
        self.made: dict[str, None] = {}
        self.loses_answer = False
        """The answer to the next send is thrown away."""
        self.lost = ""

    async def _only_the_lost(self, route: Route, ids: Sequence[str]) -> list[str]:
        # Any other message may belong to a running gateway.
        return [id for id in ids if id == self.lost]

    async def call(self, op: Op, make: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await super().call(op, make)
        except ChannelError as error:
            if not isinstance(error, Unchanged):
                self.errors.append((op, error))
            raise
        if op in ("send", "send_file", "start_stream") and result:
            self.made[str(result)] = None
        if op == "send" and self.loses_answer:
            self.loses_answer = False
            self.lost = str(result)
            raise OutcomeUnknown("the check threw the answer away")
        return result


class _Check:
    def __init__(self, channel: Channel[Any], chat: str, store_url: str, say: Callable[[str], None]) -> None:
        self._channel = channel
        self._store_url = store_url
        self._say = say
        self._route = channel.route_to(chat, "")
        self._private = {chat: "<chat>"}
        """What the report leaves out, with what stands in its place."""
        self._outlet = _WatchedOutlet(channel)
        self._tasks = Tasks()
        self._strays = Strays(self._outlet, self._tasks, lambda route, at: asyncio.sleep(0, 0))
        self._progress = Progress()
        """Of the latest reply."""
        self.passed = True

    async def run(self) -> None:
        if not (await self._step("sign in", self._sign_in) and await self._step("find the chat", self._locate)):
            return
        try:
            if await self._step("stream a reply", self._stream) or self._outlet.made:
                await self._step("overflow a page", self._overflow)
                await self._step("table, code, buttons", self._format)
                await self._step("edit", self._edit)
                await self._step("send a file", self._send_file)
                await self._step("lose an answer", self._lose_answer)
        finally:
            await self._tasks.close()
            if self._outlet.made:
                await self._step("delete", self._delete)

    async def _step(self, name: str, work: Callable[[], Awaitable[None]]) -> bool:
        began_at = time.monotonic()
        self._outlet.errors.clear()
        level = "ok"
        ending = ""
        try:
            async with asyncio.timeout(STEP_TIMEOUT_S):
                await work()
        except _Skipped as why:
            level, ending = "skipped", str(why)
        except Exception as error:
            level, ending = "error", str(error) or type(error).__name__
        errors = self._outlet.errors
        if errors and level == "ok":
            level = "warning" if all(getattr(error, "transient", False) for _, error in errors) else "error"
        self._say(f"{level:<8} {name:<21} {time.monotonic() - began_at:5.2f} s")
        for cause in dict.fromkeys(f"{op}: {error}" for op, error in errors) or filter(None, [ending]):
            self._say(f"{'':<8} {self._shareable(cause)}")
        self.passed &= level != "error"
        return level != "error"

    def _shareable(self, text: str) -> str:
        text = re.sub(r"https?://\S+|(?<=connect to )\S+", "<address>", redact_error(text))
        for id, name in self._private.items():
            text = re.sub(rf"(?<!\w){re.escape(id)}(?!\w)", name, text)
        return " ".join("".join(each if each.isprintable() else " " for each in text).split())

    async def _sign_in(self) -> None:
        if self._channel.drawn_from_transcript:
            raise ChannelError("this channel is served by the gateway itself, so there is no platform to check")
        bot = await self._channel.open()
        self._channel.state = _PassingState()
        self._private |= {bot: "<bot>"} if bot else {}
        if self._channel.learns_chats:
            with suppress(StoreRefused):
                async with offline.open_beside_gateway(self._store_url, create=False) as database:
                    store = BotStore(database, f"{self._channel.settings.type}:{bot}")
                    if known := await store.conversations.route_in_chat(self._route):
                        self._route = replace(
                            self._route, private=known.private, server=known.server, extra=known.extra
                        )

    async def _locate(self) -> None:
        self._route = await self._channel.locate(self._route)

    async def _deliver(self, reply: Reply, style: Style | None = None, progress: Progress | None = None) -> None:
        async def save(progress: Progress) -> None:
            self._progress = progress

        style = replace(style or Style(), give_up_s=GIVE_UP_S)
        load = lambda file: asyncio.sleep(0, FILE.content)  # noqa: E731
        self._progress = progress or Progress()
        writer = Writer(self._outlet, self._route, reply, style, uuid4().hex, self._progress, save, load, self._strays)
        if not await writer.run():
            raise ChannelError(writer.failure)

    async def _stream(self) -> None:
        reply = Reply(Display(), BUTTONS)

        async def grow() -> None:
            for sentence in SENTENCES[:-1]:
                reply.add(Segment("answer", sentence))
                await asyncio.sleep(1.2)
            reply.finish(Segment("answer", SENTENCES[-1]))

        self._tasks.spawn(grow())
        drafts = self._channel.supports_draft_updates
        await self._deliver(reply, Style("partial" if drafts else "off", answering=True))

    async def _overflow(self) -> None:
        line = "This line is repeated until one message cannot hold them all.\n\n"
        limit = (self._channel.rich_dialect or self._channel.dialect).limits[0]
        await self._deliver(_finished(line * (limit // len(line) * 11 // 10 + 1)))
        if self._channel.supports_draft_updates and len(self._progress.messages) < 2:
            raise ChannelError("the text was not split")

    async def _format(self) -> None:
        reply = Reply(Display())
        reply.show_card(Card("sample", (Segment("answer", FORMATTED),), BUTTONS))
        reply.finish()
        await self._deliver(reply)

    async def _edit(self) -> None:
        self._need_edits()
        if not self._progress.messages:
            raise _Skipped("there is no message to edit")
        await self._deliver(_finished(f"{FORMATTED}\n\nThis was edited."), progress=self._progress.for_new_answer())

    async def _send_file(self) -> None:
        if not isinstance(self._channel, SendsFiles):
            raise _Skipped("this channel takes no files")
        if refusal := self._channel.file_refusal(self._route, FILE):
            raise _Skipped(refusal)
        reply = Reply(Display())
        reply.attach(StoredFile(name=FILE.name, media_type=FILE.media_type, blob="sample", size=len(FILE.content)))
        reply.finish()
        await self._deliver(reply)
        if [upload.state for upload in self._progress.uploads] != ["sent"]:
            raise ChannelError("the file was not sent")

    async def _lose_answer(self) -> None:
        channel = self._channel
        outlet = self._outlet
        self._need_edits()
        text = "This message should be here once."
        is_readable = isinstance(channel, FindsAlike) and channel.fingerprint_in(self._route, Content(text, text))
        if not (channel.idempotent_sends or isinstance(channel, FindsSent | NumbersMessages) or is_readable):
            raise _Skipped("in this chat there is no way to find a message whose send got no answer")
        reply = Reply(Display())
        reply.show_card(Card("sample", (Segment("answer", text),), BUTTONS))
        reply.finish()
        outlet.loses_answer = True
        await self._deliver(reply)
        await self._tasks.close(STEP_TIMEOUT_S)
        if await self._is_deleted(outlet.lost):
            outlet.made.pop(outlet.lost, None)
        elif self._progress.messages != (outlet.lost,):
            raise ChannelError("the message was sent twice, and the first copy was not found")

    async def _is_deleted(self, id: str) -> bool:
        if not isinstance(channel := self._channel, NumbersMessages):
            return False
        async with self._outlet.budget.spend(channel.limits("find", self._route)):
            with suppress(Gone):
                await channel.check_own(self._route, id)
                return False
        return True

    async def _delete(self) -> None:
        self._need_edits()

        async def delete(id: str) -> None:
            async with self._outlet.budget.spend(self._channel.limits("delete", self._route)):
                await self._outlet.call("delete", partial(self._channel.delete, self._route, id))

        left = 0
        for id in list(self._outlet.made):
            try:
                await with_retries(partial(delete, id), attempts=3, within_s=STEP_TIMEOUT_S)
            except ChannelError:
                left += 1
        if left:
            raise ChannelError(f"{left} messages were not deleted")

    def _need_edits(self) -> None:
        if not self._channel.supports_draft_updates:
            raise _Skipped("this channel can neither edit nor delete")


def _finished(text: str) -> Reply:
    reply = Reply(Display())
    reply.finish(Segment("answer", text))
    return reply


async def check_live(settings: Settings, name: str, chat: str, say: Callable[[str], None]) -> bool:
    """Says each line of the report as soon as it is known, and gives whether no step failed."""
    channel = create_channel(name, settings.channels[name])
    say(f"Draftwire {version('draftwire')}, live check on {channel.settings.type}")
    check = _Check(channel, chat, settings.storage.url.get_secret_value(), say)
    try:
        await check.run()
    finally:
        await channel.close()
    return check.passed
