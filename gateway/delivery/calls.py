"""Carries out one step, and records on the screen what came of it."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

import structlog

from channels.base import Content
from channels.errors import BadMarkup, ChannelError, Forbidden, Gone, NativeRefused, OutcomeUnknown, TooLong, Unchanged
from channels.inbound import Route
from gateway import metrics
from gateway.delivery.outlet import Outlet
from gateway.delivery.plan import DRAFT_LIFE_S, STREAM_LIFE_S, Posted, Screen, Step, Stream
from gateway.store.progress import Progress

MAX_RESENDS = 5
"""Past this, something is deleting the bot's messages on purpose."""
log = structlog.get_logger()


Save = Callable[[Progress], Awaitable[None]]


class Calls:
    def __init__(self, outlet: Outlet, route: Route, delivery_id: str, progress: Progress, save: Save) -> None:
        self.screen = Screen(
            [Posted(id, stream=Stream(None) if id in progress.streams else None) for id in progress.messages]
        )
        self.send_in_doubt = progress.sending
        self.stream_lost = False
        self._outlet, self._channel, self._route = outlet, outlet.channel, route
        self._id, self._sends, self._save = delivery_id, progress.sends, save
        self._resends = 0

    async def make(self, step: Step) -> None:
        """Raises the `ChannelError` that the call met, after the screen has been corrected for it."""
        await self._outlet.admit()
        try:
            if step.op in ("send", "start_stream"):
                with self._outlet.creating():
                    await self._create(step)
            elif step.op == "draft":
                await self._draft(step)
            else:
                await self._change(step, self.screen.posted[step.index])
        except ChannelError as error:
            await self._correct(step, error)
            raise
        self.screen.tools.update((tool.id, tool) for tool in step.tools)

    async def _create(self, step: Step) -> None:
        channel, route, repeated = self._channel, self._route_for(step), self.send_in_doubt
        await self._store(sending=True)
        if content := step.content:
            posted = Posted(await self._outlet.call("send", lambda: channel.send(route, content, self._nonce())))
            # A repeated nonce gives back the first message, with the text it had then.
            posted.content = None if repeated and channel.idempotent_sends else content
        else:
            message_id = await self._outlet.call(step.op, lambda: channel.start_stream(route, step.text, step.tools))
            posted = Posted(message_id, stream=Stream(step.text, _now() + STREAM_LIFE_S))
        if repeated and not channel.idempotent_sends:
            metrics.POSSIBLE_DUPLICATES.labels(channel.name).inc()
            log.warning("possible duplicate: an earlier send had no known outcome")
        self.screen.posted.append(posted)
        self.screen.draft, self.send_in_doubt = None, False
        self._sends += 1
        await self._store()

    async def _draft(self, step: Step) -> None:
        draft_id = int(self._nonce()[:7], 16) + 1
        await self._outlet.call("draft", lambda: self._channel.draft(self._route, draft_id, _content(step)))
        self.screen.draft, self.screen.draft_expires_at = step.content, _now() + DRAFT_LIFE_S

    async def _change(self, step: Step, posted: Posted) -> None:
        channel, route, call = self._channel, self._route, self._outlet.call
        if step.op == "edit":
            try:
                await call("edit", lambda: channel.edit(route, posted.id, _content(step)))
            except Unchanged:
                log.debug("already shown")
            posted.content = step.content
        elif step.op == "delete":
            await call("delete", lambda: channel.delete(route, posted.id))
            await self._forget(step)
        elif step.op == "stop_stream":
            await call(step.op, lambda: channel.stop_stream(route, posted.id, step.text, step.tools))
            await self._stream_ended(posted, step.content)
        elif posted.stream:
            await call(step.op, lambda: channel.append_stream(route, posted.id, step.text, step.tools))
            posted.stream.text = (posted.stream.text or "") + step.text

    async def _correct(self, step: Step, error: ChannelError) -> None:
        screen = self.screen
        posted = screen.posted[step.index] if step.index < len(screen.posted) and step.op != "send" else None
        refused = isinstance(error, BadMarkup | TooLong | NativeRefused)
        if isinstance(error, BadMarkup) and step.op in ("send", "edit", "draft"):
            screen.plain.add(step.index)
        elif not posted:
            if isinstance(error, Gone):
                raise Forbidden(str(error)) from None
            if isinstance(error, OutcomeUnknown) and step.op != "draft":
                self.send_in_doubt = True
            if refused and step.op != "send":
                screen.native = None
        elif isinstance(error, Gone) or (step.op == "delete" and isinstance(error, Forbidden)):
            await self._forget(step)
            self._resends += step.op != "delete"
            if self._resends > MAX_RESENDS:
                raise Forbidden("the reply's messages keep being deleted") from None
        elif posted.stream and isinstance(error, NativeRefused):
            self.stream_lost = True
            await self._stream_ended(posted, None)
        elif isinstance(error, NativeRefused) or (posted.stream and (refused or isinstance(error, OutcomeUnknown))):
            # An append is never repeated: the stream is stopped, and an edit puts the text right.
            posted.stream = Stream(None)
        elif isinstance(error, OutcomeUnknown):
            posted.content = None
        if not posted and step.op != "draft" and not self.send_in_doubt:
            await self._store()

    async def _stream_ended(self, posted: Posted, content: Content | None) -> None:
        posted.stream, posted.content = None, content
        if not content:
            self.screen.native = None
        await self._store()

    async def _forget(self, step: Step) -> None:
        # Later messages move up a place and are edited, which keeps the text in order.
        del self.screen.posted[step.index]
        await self._store()

    async def _store(self, *, sending: bool = False) -> None:
        posted = self.screen.posted
        messages, streams = tuple(p.id for p in posted), tuple(p.id for p in posted if p.stream)
        await self._save(Progress(messages, streams, self._sends, sending or self.send_in_doubt))

    def _route_for(self, step: Step) -> Route:
        return self._route if step.index == 0 else replace(self._route, reply_to="")

    def _nonce(self) -> str:
        return hashlib.sha256(f"{self._id}/{self._sends}".encode()).hexdigest()[:24]


def _content(step: Step) -> Content:
    assert step.content
    return step.content


def _now() -> float:
    return asyncio.get_running_loop().time()
