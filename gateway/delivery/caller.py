"""Makes the call that a step names, tells the screen what came of it, and stores what a restart must know."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import cast

import structlog

from channels.abilities import FindsAlike, NumbersMessages, SendsFiles, ShowsDrafts, Streams, StreamUpdate
from channels.base import Content
from channels.errors import ChannelError, Forbidden, Misconfigured, OutcomeUnknown, Refused, TooLong, Unchanged
from channels.files import File, StoredFile
from channels.inbound import Route
from gateway import metrics
from gateway.delivery.outlet import Outlet
from gateway.delivery.screen import MAX_UNANSWERED, Screen
from gateway.delivery.step import CREATING, FileStep, Step, TextStep
from gateway.delivery.strays import Search, Strays
from gateway.delivery.trail import Trail
from gateway.store.progress import Progress, SentFile, UnansweredSend, UploadState

MAX_SLOW_UPLOADS = 3
"""An upload that keeps failing only after a long time is given up, because each try may have posted the file."""
log = structlog.get_logger()

Save = Callable[[Progress], Awaitable[None]]
Load = Callable[[StoredFile], Awaitable[bytes]]


class Caller:
    def __init__(
        self,
        outlet: Outlet,
        route: Route,
        screen: Screen,
        delivery_id: str,
        save: Save,
        load: Load,
        strays: Strays | None,
    ) -> None:
        self._outlet = outlet
        self._channel = outlet.channel
        self._route = route
        self._screen = screen
        self._delivery_id = delivery_id
        self._save = save
        self._load = load
        self.trail = Trail()
        self._stored = Progress()
        self._slow_uploads = 0
        self._strays = strays
        self._searches: list[Search] = []

    async def search_for_strays(self) -> None:
        """For when the reply is done, so that a search takes none of its calls."""
        # A send is not repeated if the next attempt at the answer is shorter.
        if self._strays and (search := await self._strays.note(self._route, self._screen.unanswered, "0")):
            self._searches.append(search)
        while self._strays and self._searches:
            self._strays.begin(self._searches.pop(0))

    async def store_screen(self) -> None:
        await self._store(self._screen.progress)

    async def perform(self, step: Step) -> None:
        """Raises the `ChannelError` that the call met, once the screen has been corrected for it.

        `Forbidden` is raised only if the reply can never be shown.
        """
        await self._outlet.admit()
        creating = self._outlet.creating(self._route) if step.op in CREATING else nullcontext()
        with creating, self.trail.step(step.op, self._channel.call_timeout_s):
            try:
                if isinstance(step, TextStep):
                    await self._write_text(step)
                elif step.file:
                    await self._send_file(step.key, step.file)
                else:
                    await self._delete_file(step)
            except ChannelError:
                await self.store_screen()
                raise
            await self.store_screen()

    async def _write_text(self, step: TextStep) -> None:
        try:
            if step.op in ("send", "start_stream"):
                await self._create(step)
            else:
                await self._change(step)
        except ChannelError as error:
            self._screen.failed(step, error)
            if isinstance(error, Forbidden):
                # Only this kind of call is forbidden, and the screen has already chosen a plainer one.
                raise Refused(str(error)) from None
            raise

    async def _create(self, step: TextStep) -> None:
        route = self._route_for(first=step.index == 0)
        screen = self._screen
        # A message that cannot be edited afterwards must not be taken for an earlier one with other text.
        nonce = self.nonce(f"{screen.sends}{step.digest}")
        earlier = screen.unanswered
        sent = _content(step) if step.op == "send" else None
        unanswered = screen.unanswered_with(self._if_unanswered(sent, nonce))
        await self._store(replace(screen.progress_during(step), unanswered=unanswered))
        try:
            message_id = await self._outlet.call(step.op, lambda: self._creation_for(step, route, nonce))
        except OutcomeUnknown:
            screen.unanswered = unanswered
            raise
        self.trail.created, self.trail.created_stream = message_id, step.op == "start_stream"
        if screen.send_in_doubt:
            await self._note_repeat(earlier, message_id)
        screen.created(step, message_id, _now())
        await self.store_screen()

    def _if_unanswered(self, sent: Content | File | None, nonce: str) -> UnansweredSend:
        """`sent` is None for the start of a stream."""
        channel = self._channel
        at = time.time() - channel.clock_ahead_s
        if sent is None:
            return UnansweredSend("start_stream", nonce, at)
        send = UnansweredSend("send_file" if isinstance(sent, File) else "send", nonce, at)
        if isinstance(channel, FindsAlike) and isinstance(sent, Content):
            return replace(send, fingerprint=channel.fingerprint_in(self._route, sent))
        if not isinstance(channel, NumbersMessages):
            return send
        return replace(send, fingerprint=channel.fingerprint(sent), after=channel.newest_id(self._route))

    def _creation_for(self, step: TextStep, route: Route, nonce: str) -> Awaitable[str]:
        if step.op == "send":
            return self._channel.send(route, _content(step), nonce)
        return cast(Streams, self._channel).start_stream(route, StreamUpdate(step.text, step.tools, step.text))

    async def _change(self, step: TextStep) -> None:
        try:
            await self._outlet.call(step.op, lambda: self._call_for(step))
        except Unchanged:
            log.debug("already shown")
        self._screen.changed(step, _now())

    def _call_for(self, step: TextStep) -> Awaitable[None]:
        channel, route = self._channel, self._route
        if step.op == "draft":
            draft_id = int(self.nonce(self._screen.sends)[:7], 16) + 1
            return cast(ShowsDrafts, channel).draft(route, draft_id, _content(step))
        message_id = self._screen.posted[step.index].id
        if step.op == "edit":
            return channel.edit(route, message_id, _content(step))
        if step.op == "delete":
            return channel.delete(route, message_id)
        streams, stream = cast(Streams, channel), self._screen.posted[step.index].stream
        assert stream
        whole = None if stream.text is None else stream.text + step.text
        call = streams.stop_stream if step.op == "stop_stream" else streams.append_stream
        return call(route, message_id, StreamUpdate(step.text, step.tools, whole, stream.calls + 1))

    async def _send_file(self, key: str, stored: StoredFile) -> None:
        screen, route = self._screen, self._route_for(first=not self._screen.message_count)
        if not isinstance(channel := self._channel, SendsFiles):
            return self._give_up_file(key, "unsupported", "this channel takes no files")
        try:
            file = File(stored.name, await self._load(stored), stored.media_type, stored.voice)
        except LookupError:
            return self._give_up_file(key, "missing", "it is no longer stored")
        repeated = key in screen.uploads
        earlier = screen.uploads[key].unanswered if repeated else ()
        nonce = self.nonce(key)
        send = self._if_unanswered(file, nonce)
        unanswered = (*earlier[: MAX_UNANSWERED - 1], send) if isinstance(channel, NumbersMessages) else ()
        screen.record_upload(SentFile(key, "sending", unanswered=unanswered))
        await self.store_screen()
        began_at = _now()
        try:
            message_id = await self._outlet.call("send_file", lambda: channel.send_file(route, file, nonce))
        except ChannelError as error:
            if _now() - began_at > self._channel.call_timeout_s:
                self._slow_uploads += 1
            if not error.transient or self._slow_uploads >= MAX_SLOW_UPLOADS:
                return self._give_up_file(key, _state_after(error), str(error))
            if not repeated and not isinstance(error, OutcomeUnknown):
                screen.forget_upload(key)
            raise
        self.trail.created, self.trail.created_stream = message_id, False
        if repeated:
            await self._note_repeat(earlier, message_id)
        self._slow_uploads = 0
        return screen.record_upload(SentFile(key, "sent", message_id))

    def _give_up_file(self, key: str, state: UploadState, cause: str) -> None:
        log.warning("file not sent", reason=state, cause=cause)
        self._slow_uploads = 0
        self._screen.record_upload(SentFile(key, state))

    async def _delete_file(self, step: FileStep) -> None:
        message_id = self._screen.uploads[step.key].message
        try:
            await self._outlet.call("delete", lambda: self._channel.delete(self._route, message_id))
        except ChannelError as error:
            if error.transient:
                raise
            log.warning("a replaced file was not deleted", cause=str(error))
        self._screen.forget_upload(step.key)

    async def _note_repeat(self, earlier: tuple[UnansweredSend, ...], message_id: str) -> None:
        if not self._channel.idempotent_sends:
            metrics.POSSIBLE_DUPLICATES.labels(self._channel.name).inc()
            log.warning("possible duplicate: an earlier send had no known outcome")
        if self._strays and (search := await self._strays.note(self._route, earlier, message_id)):
            self._searches.append(search)

    async def _store(self, progress: Progress) -> None:
        if progress != self._stored:
            await self._save(progress)
            self._stored = progress

    def _route_for(self, *, first: bool) -> Route:
        """Only a reply's first message points at the question and notifies anyone."""
        return self._route if first else replace(self._route, reply_to="", mentions=())

    def nonce(self, which: int | str) -> str:
        return hashlib.sha256(f"{self._delivery_id}/{which}".encode()).hexdigest()[:24]


def _state_after(error: ChannelError) -> UploadState:
    if isinstance(error, TooLong):
        return "too_large"
    return "forbidden" if isinstance(error, Forbidden | Misconfigured) else "failed"


def _content(step: TextStep) -> Content:
    assert step.content
    return step.content


def _now() -> float:
    return asyncio.get_running_loop().time()
